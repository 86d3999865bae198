"""Rows that come from a file."""

import os
import subprocess
import time
from itertools import islice
from pathlib import Path
from typing import Any

import torch

import bunchline as bl

from .rig import WIDTH, Rig, drain, report


def link_rate(rig: Rig) -> float:
    source = torch.ones(rig.scaled(2**30), dtype=torch.uint8, pin_memory=rig.device != "cpu")
    target = torch.empty_like(source, device=rig.device)
    return len(source) / rig.timed(lambda: target.copy_(source, non_blocking=True)).seconds


def stream(rig: Rig, path: Path, link: float, what: str, **settings: Any) -> None:
    start = time.perf_counter()
    loader = bl.Loader(path, rig.scaled(4096), device=rig.device, **settings)
    next(iter(loader))
    rig.synchronize()
    first = time.perf_counter() - start
    timing = rig.timed(lambda: drain(loader), 3)
    aims = settings.get("direct") is not False
    what = f"{what}: {loader.route}, first batch after {first:.2f} s"
    report(what, path.stat().st_size / timing.seconds / link, "a pinned upload", least=0.95 if aims else None)
    report("the cores that this keeps busy", timing.cores, "", most=1 if aims else None)


def warm(rig: Rig) -> None:
    """From the page cache. The smaller the cache, the smaller the blocks."""
    link, path = link_rate(rig), rig.activations(4)
    for mib in (16, 256, 2048):
        for direct in (None, False):
            rows = max(rig.scaled(4096), rig.scaled(mib << 20) // (2 * WIDTH))
            stream(rig, path, link, f"4 GiB in fills of {mib} MiB", cache_rows=rows, direct=direct)


def large(rig: Rig) -> None:
    link, path = link_rate(rig), rig.activations(24)
    stream(rig, path, link, "24 GiB by default", cache=None if rig.shrink == 1 else rig.scaled(20 << 30))
    for threads in (2, 16):
        stream(
            rig, path, link, f"24 GiB on {threads} threads", cache=rig.scaled(2 << 30), threads=threads, direct=False
        )


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def disk_rate(rig: Rig, path: Path) -> float:
    """Of 8 readers that pass the page cache by, in a file of 4 GiB."""
    evict(path)
    count, start = rig.scaled(128), time.perf_counter()
    read = ["dd", f"if={path}", "of=/dev/null", "bs=4M", f"count={count}", "iflag=direct", "status=none"]
    readers = [subprocess.Popen([*read, f"skip={count * index}"]) for index in range(8)]
    if any([reader.wait() for reader in readers]):
        raise RuntimeError(f"dd could not read {path} past the page cache")
    return path.stat().st_size / (time.perf_counter() - start)


def report_cold(what: str, rate: float, disk: float) -> None:
    report(what, rate / disk, f"8 direct readers, at {disk / 1e9:.1f} GB/s", least=0.85)


def cold(rig: Rig) -> None:
    """The first epoch of a file that the page cache has room for."""
    path = rig.activations(4)
    disk = disk_rate(rig, path)
    for mib in (256, 2048):
        evict(path)
        start = time.perf_counter()
        drain(bl.Loader(path, rig.scaled(4096), cache=rig.scaled(mib << 20), device=rig.device))
        report_cold(f"cold, with a cache of {mib} MiB", path.stat().st_size / (time.perf_counter() - start), disk)


def past_the_cache(rig: Rig) -> None:
    """Data larger than memory, whose shards are all one file. The reads keep nothing, so each is a cold one."""
    plain, size = rig.activations(4), rig.scaled(4096)
    bl.pack(plain, packed := rig.folder / "x.bpk", compress=None)
    disk, memory = disk_rate(rig, plain), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in (plain, packed):
        shards = [rig.folder / f"shard-{index}{path.suffix}" for index in range(2 + memory // path.stat().st_size)]
        for shard in shards:
            shard.hardlink_to(path)
        data = bl.open([f"x={shard}" for shard in shards] if path == plain else shards)
        # Blocks of 256 KiB, of which a rehearsal's fills have fewer.
        loader = bl.Loader(data, size, cache_rows=16 * size, block_rows=64, device=rig.device)
        if "past the page cache" not in loader.route:
            raise RuntimeError(f"{len(shards)} times {path} is {loader.route}")
        evict(path)
        start, batches = time.perf_counter(), 512
        drain(islice(loader, batches))
        rig.synchronize()
        rate = batches * size * 2 * WIDTH / (time.perf_counter() - start)
        report_cold(f"larger than memory, from {path.suffix} files", rate, disk)
    packed.unlink()
    for shard in rig.folder.glob("shard-*"):
        shard.unlink()


def train_beside_constant(rig: Rig, size: int, hidden: int, **settings: Any) -> None:
    layers = torch.nn.Linear(WIDTH, hidden), torch.nn.ReLU(), torch.nn.Linear(hidden, WIDTH)
    model = torch.nn.Sequential(*layers).to(rig.device, torch.bfloat16)
    optimiser = torch.optim.Adam(model.parameters(), 1e-4, fused=True)

    def train(batches: Any) -> None:
        for x in batches:
            optimiser.zero_grad()
            (model(x) - x).square().mean().backward()
            optimiser.step()

    loader = bl.Loader(rig.activations(4), size, columns=bl.col("x").cast("bf16"), device=rig.device, **settings)
    steps = rig.scaled(len(loader))
    constant = [next(iter(loader)).clone()] * steps
    floor, ours = rig.timed(lambda: train(constant), 2), rig.timed(lambda: train(islice(loader, steps)), 2)
    what = f"the time of steps of {floor.seconds / steps * 1e3:.2f} ms with {settings}, on {ours.cores:.1f} cores"
    report(what, ours.seconds / floor.seconds, "a constant batch", most=1.03)


def training(rig: Rig) -> None:
    for size, hidden in ((1024, 512), (4096, 16384)):
        for cache in (None, rig.scaled(1 << 30)):
            for reuse in ("device", "streams"):
                train_beside_constant(rig, rig.scaled(size), rig.scaled(hidden), cache=cache, reuse=reuse)
