"""Times padded batches on the CPU, beside hand-written NumPy and `datasets` in the same run.

python benches/padding.py [ROWS]
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import bunchline as bl

Way = Callable[[], Iterable[Any]]
RNG = np.random.default_rng(0)
SIZE = 32
# `datasets` is slow and even, so it is timed on no more batches than this.
FEW = 500


def rate(way: Way) -> float:
    """Rows per second: the median of three passes after a warm-up."""
    rates = []
    for _ in range(4):
        start = time.perf_counter()
        rows = sum(len(ids) for ids, _ in way())
        rates.append(rows / (time.perf_counter() - start))
    return statistics.median(rates[1:])


def by_numpy(values: Any, offsets: Any) -> dict[str, Callable[[Any], tuple[Any, Any]]]:
    """Ways from the numbers of some rows to their i64 tokens and their mask."""
    lengths = np.diff(offsets)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, (0, lengths.max())), lengths.max())

    def mask_of(at: Any) -> Any:
        return np.arange(lengths[at].max()) < lengths[at, None]

    def looped(at: Any) -> tuple[Any, Any]:
        mask = mask_of(at)
        ids = np.zeros(mask.shape, np.int64)
        for nth, (start, end) in enumerate(zip(offsets[at].tolist(), offsets[at + 1].tolist(), strict=True)):
            ids[nth, : end - start] = values[start:end]
        return ids, mask

    def joined(at: Any) -> tuple[Any, Any]:
        mask, spans = mask_of(at), zip(offsets[at].tolist(), offsets[at + 1].tolist(), strict=True)
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate([values[start:end] for start, end in spans])
        return ids, mask

    def windowed(at: Any) -> tuple[Any, Any]:
        mask = mask_of(at)
        return (windows[offsets[at], : mask.shape[1]] * mask).astype(np.int64), mask

    return {"a loop over rows": looped, "concatenate and mask": joined, "sliding windows": windowed}


def shuffled(rows: int, batch: Callable[[Any], tuple[Any, Any]]) -> Way:
    def way() -> Iterator[Any]:
        for at in RNG.permutation(rows)[: rows // SIZE * SIZE].reshape(-1, SIZE):
            ids, mask = batch(at)
            yield torch.from_numpy(ids), torch.from_numpy(mask)

    return way


def collate(rows: list[dict[str, Any]]) -> tuple[Any, Any]:
    each = [torch.as_tensor(row["ids"]) for row in rows]
    ids = pad_sequence(each, batch_first=True)
    return ids, torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in each])[:, None]


def through_datasets(table: datasets.Dataset, workers: int) -> Way:
    loader: Any = DataLoader(
        table, SIZE, shuffle=True, collate_fn=collate, num_workers=workers, persistent_workers=workers > 0
    )
    return lambda: islice(loader, FEW)


def main(rows: int) -> None:
    torch.set_num_threads(1)
    lengths = RNG.lognormal(5, 0.8, rows).astype(np.int64).clip(1, 2048)
    offsets = np.concatenate([[0], lengths.cumsum()])
    values = RNG.integers(1, 50257, offsets[-1], np.int32)
    table = datasets.Dataset(pa.table({"ids": pa.LargeListArray.from_arrays(offsets, values)}))
    data, padded = bl.open({"ids": bl.ragged(values, offsets)}), bl.col("ids").pad("longest")
    columns, batches = [padded.cast("i64"), padded.mask()], by_numpy(values, offsets)

    ids, mask, at = bl.Loader(data, SIZE, columns=[*columns, "@row"], device="cpu").peek()
    for theirs in [*(batch(at.numpy()) for batch in batches.values()), collate([table[it] for it in at.tolist()])]:
        assert np.array_equal(ids, theirs[0]) and np.array_equal(mask, theirs[1])

    numpy = {f"NumPy, {name}": rate(shuffled(rows, batch)) for name, batch in batches.items()}
    hub = {
        f"datasets, {form or 'lists'}, {workers} workers": rate(through_datasets(table.with_format(form), workers))
        for form in (None, "numpy")
        for workers in (0, 2)
    }
    print(f"Batches of {SIZE} from {rows:,} rows of {lengths.mean():.0f} tokens on average, in rows/s")
    for name, each in {**numpy, **hub}.items():
        print(f"  {name:36} {each:12,.0f}")
    ours: dict[str, dict[str, Any]] = {
        "resident": {"cache_rows": rows},
        "a cache of 10%": {"cache_rows": rows // 10},
        "resident, bucketed": {"cache_rows": rows, "bucket": "ids"},
    }
    for name, settings in ours.items():
        each = rate(bl.Loader(data, SIZE, columns=columns, device="cpu", **settings).__iter__)
        ratios = f"{each / max(numpy.values()):.1f}x NumPy (target 2), {each / max(hub.values()):.0f}x datasets (30)"
        print(f"  bunchline, {name:25} {each:12,.0f}  {ratios}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200_000)
