"""Times the planning of packed sequences beside trl's best fit in the same run, and gives the padding of both.

pip install trl datasets
python benches/packing.py [DOCUMENTS_FOR_THE_LARGE_PLAN]
"""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from trl import pack_dataset

import bunchline as bl

DOCUMENTS, LENGTH = 200_000, 2048
# The median and the spread of log-normal lengths.
KINDS = {"short": (40, 0.6), "chat": (300, 0.9), "web": (600, 1.2)}


def offsets(kind: str, count: int) -> Any:
    median, spread = KINDS[kind]
    rng, ends = np.random.default_rng(0), np.zeros(count + 1, np.uint64)
    # In parts, so that making the lengths does not set the process's peak of memory.
    for start in range(1, count + 1, 1 << 16):
        part = ends[start : start + (1 << 16)]
        part[:] = ends[start - 1] + np.ceil(rng.lognormal(np.log(median), spread, len(part))).astype(np.uint64).cumsum()
    return ends


def documents(ends: Any) -> bl.Dataset:
    """Planning reads no token, so these take no memory."""
    return bl.open({"ids": bl.ragged(np.zeros(int(ends[-1]), np.uint8), ends)})


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def large(count: int) -> None:
    ends = offsets("short", count)
    data = documents(ends)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds, _ = timed(partial(data.pack_sequences, "ids", LENGTH))
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * (1 if sys.platform == "darwin" else 1024)
    print(f"{count:,} documents: {seconds:.2f} s, {seconds / count * 1e9:.0f} ns and {grown / count:.1f} bytes each")


def main() -> None:
    large(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000)
    datasets.disable_progress_bars()
    print(f"{'lengths':8} {'ours, s':>8} {'padding':>8} {'trl, s':>8} {'padding':>8} {'ratio':>6}")
    for kind in KINDS:
        ends = offsets(kind, DOCUMENTS)
        runs = [timed(partial(documents(ends).pack_sequences, "ids", LENGTH)) for _ in range(5)]
        ours, share = statistics.median(seconds for seconds, _ in runs), runs[0][1].packing.padding_share
        lists = pa.ListArray.from_arrays(ends.astype(np.int32), np.zeros(int(ends[-1]), np.uint8))
        table = datasets.Dataset(pa.table({"ids": lists}), fingerprint=kind)
        theirs, rows = timed(partial(pack_dataset, table, LENGTH, strategy="bfd_split"))
        their_share = 1 - int(ends[-1]) / (len(rows) * LENGTH)
        print(f"{kind:8} {ours:8.4f} {share:8.3%} {theirs:8.2f} {their_share:8.3%} {theirs / ours:6.0f}")


if __name__ == "__main__":
    main()
