"""Streams files that are not in the page cache, beside fio's random reads of the same size in the same run.

python benches/disk.py

It needs Linux and fio, and 9 GB in a temporary folder on the disk to be measured.
"""

import json
import os
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import bunchline as bl

ROUNDS = 5
PAGE = 4096


def evict(path: Path) -> None:
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def fio_rate(path: Path, block_bytes: int, depth: int) -> float:
    """Bytes a second for random reads past the page cache, with `depth` of them in flight on each core."""
    settings = f"--rw=randread --bs={block_bytes} --direct=1 --ioengine=libaio --iodepth={depth}"
    command = ["fio", "--name=disk", "--readonly", "--filename", path.name, *settings.split()]
    command += [f"--numjobs={os.cpu_count()}", "--runtime=1", "--time_based", "--group_reporting"]
    output = subprocess.run([*command, "--output-format=json"], cwd=path.parent, capture_output=True, check=True).stdout
    return float(json.loads(output)["jobs"][0]["read"]["bw_bytes"])


def loader(source: Any, **settings: Any) -> bl.Loader:
    return bl.Loader(source, 256, framework="numpy", device="cpu", **settings)


def compare(title: str, path: Path, ours: Callable[[], bl.Loader], batches: int | None, **fio: int) -> None:
    """They take turns, since a disk's rate drifts."""
    rounds = []
    for _ in range(ROUNDS):
        evict(path)
        disk, start = fio_rate(path, **fio), time.perf_counter()
        rate = sum(batch.nbytes for batch in islice(ours(), batches)) / (time.perf_counter() - start)
        rounds.append((rate / disk, rate, disk))
    share, rate, disk = sorted(rounds)[ROUNDS // 2]
    spread = f"{min(rounds)[0]:.0%} to {max(rounds)[0]:.0%}"
    print(f"| {title} | {rate / 1e6:,.0f} | {disk / 1e6:,.0f} | {share:.0%} | {spread} |", flush=True)


def small_blocks(folder: Path) -> None:
    """A cache of 6,000 images makes blocks of five rows, which is about a page."""
    path = folder / "images.npy"
    for rows in (60_000, 600_000):
        np.save(path, np.random.default_rng(0).integers(0, 256, (rows, 784), "u1"))
        title = f"{rows:,} images in blocks of 4 KiB"
        compare(title, path, lambda: loader(path, cache_rows=6000), None, block_bytes=PAGE, depth=128)


def larger_than_memory(path: Path) -> None:
    """The shards are links to one file. The reads keep nothing in the page cache, so each is a cold one."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    shards = [path.with_stem(f"shard-{index}") for index in range(2 + memory // path.stat().st_size)]
    for shard in shards:
        shard.hardlink_to(path)
    data = bl.open([f"x={shard}" for shard in shards] if path.suffix == ".npy" else shards)

    def ours() -> bl.Loader:
        made = loader(data, cache_rows=65_536, block_rows=64)
        if "past the page cache" not in made.route:
            raise SystemExit(f"{len(shards)} times {path} is {made.route}")
        return made

    title = f"More {path.suffix} files than memory holds, in blocks of 256 KiB"
    compare(title, path, ours, 4096, block_bytes=64 * PAGE, depth=32)


def main() -> None:
    if not shutil.which("fio"):
        raise SystemExit("fio is not installed")
    warnings.simplefilter("ignore")
    print("| Data | Our MB/s | fio's | Share | Its range |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        plain, packed = Path(name, "x.npy"), Path(name, "x.bpk")
        small_blocks(Path(name))
        np.save(plain, np.random.default_rng(0).random((1 << 20, PAGE // 4), "f4"))
        bl.pack(plain, packed, compress=None, progress=False)
        larger_than_memory(plain)
        larger_than_memory(packed)


if __name__ == "__main__":
    main()
