"""Reads of many small ranges, each beside the same rows read the easy way. Ratios are of processor time.

usage: small_reads.py [--scale N] [CASE...]
"""

import argparse
import resource
import statistics
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq

import bunchline as bl

ROUNDS = 7


def epoch(data: bl.Dataset, **settings: Any) -> float:
    """The processor seconds for one epoch of a new loader, so that no work is done ahead."""
    loader = bl.Loader(data, 256, framework="numpy", device="cpu", **settings)
    start = time.process_time()
    for _ in loader:
        pass
    return time.process_time() - start


def compare(title: str, cache_rows: int, base: bl.Dataset, **others: bl.Dataset) -> None:
    """They take turns, so that a drifting machine slows them alike."""
    rounds = [[epoch(data, cache_rows=cache_rows) for data in (base, *others.values())] for _ in range(ROUNDS)]
    easy, *rest = (statistics.median(seconds) for seconds in zip(*rounds, strict=True))
    ratios = ", ".join(f"{name} {seconds / easy:.2f}x" for name, seconds in zip(others, rest, strict=True))
    print(f"{title} ({easy * 1e3:.0f} ms): {ratios}", flush=True)


def table(folder: Path, scale: int) -> None:
    rows = 200_000 * scale
    columns: dict[str, Any] = {f"c{index}": np.random.default_rng(index).random(rows, "f4") for index in range(50)}
    pq.write_table(pa.table(columns), folder / "t.parquet")
    np.savez(folder / "t.npz", **columns)
    feather.write_feather(pa.table(columns), folder / "t.arrow", compression="uncompressed", chunksize=1000)
    tables = {kind: bl.open(folder / f"t.{kind}", label="c0") for kind in ("parquet", "npz", "arrow")}
    packed = bl.pack(tables["parquet"], folder / "t.bpk")
    for share in (4, 40):
        compare(f"50 columns, a cache of 1/{share}, over packed", rows // share, packed, **tables)


def shards(folder: Path, scale: int) -> None:
    rows = 200_000 * scale
    listed = np.random.default_rng(0).permutation(rows)[: rows // 2]
    for count in (1, 20, 200, 2000):
        for shard in range(count):
            np.save(folder / f"of{count}-{shard}.npy", np.ones((rows // count, 64), "i4"))
        data = bl.open(folder / f"of{count}-*.npy")
        title = f"half the rows of {count} shards, over a sorted list"
        compare(title, 25_600 * scale, data.take(np.sort(listed)), unsorted=data.take(listed))


def step(folder: Path, scale: int) -> None:
    with open(folder / "x.bin", "wb") as file:
        file.truncate(10**8 * scale)
    data, before = bl.raw(folder / "x.bin", "u8"), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    rows = len(data.take(slice(None, None, 2)))
    print(f"every other row, {rows} in all: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before} KiB more")


def main() -> None:
    # The peak of memory only grows, so its case comes first.
    cases = {case.__name__: case for case in (step, table, shards)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("cases", nargs="*", default=list(cases))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            cases[name](Path(folder), arguments.scale)


if __name__ == "__main__":
    main()
