"""The rows that every contender gets, and how an epoch of them is timed."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

WIDTH, BATCH, SHARD_BYTES = 256, 1024, 64 << 20
ROW_BYTES = 4 * WIDTH + 8


def shards(rows: int) -> Iterator[tuple[Any, Any]]:
    """Random `x` as f32, and the row's number as `y`."""
    rng, step = np.random.default_rng(0), SHARD_BYTES // ROW_BYTES
    for start in range(0, rows, step):
        y = np.arange(start, min(start + step, rows))
        yield rng.random((len(y), WIDTH), np.float32), y


def consume(batches: Iterable[Any], deadline: float = float("inf")) -> dict[str, int]:
    """Takes batches to the last, or until `time.perf_counter` passes `deadline`. Counts rows, and sums `y`."""
    rows = total = 0
    for batch in batches:
        assert batch["x"].shape[1] == WIDTH
        rows, total = rows + len(batch["y"]), total + int(batch["y"].sum())
        if time.perf_counter() > deadline:
            break
    return {"rows": rows, "total": total}
