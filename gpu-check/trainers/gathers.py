"""Rows that are on the device already."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
import torch

import bunchline as bl

from .rig import Rig, drain, passed, report


def right_bytes(rig: Rig) -> None:
    """Every kind of column equals PyTorch's, by every route."""
    rng, rows = np.random.default_rng(0), 20_011
    x, y = rng.standard_normal((rows, 37), dtype=np.float32), rng.integers(0, 11, rows)
    sparse = scipy.sparse.random_array((rows, 3001), density=0.03, format="csr", dtype=np.float32, rng=rng)
    np.save(rig.folder / "x.npy", x)
    data = bl.open([bl.open(rig.folder / "x.npy"), bl.open({"y": y, "s": sparse})])
    cases: list[tuple[Any, Any]] = [
        (bl.col("x"), lambda at: torch.from_numpy(x[at])),
        (bl.col("x").cast("bf16"), lambda at: torch.from_numpy(x[at]).bfloat16()),
        (bl.col("x")[3:30], lambda at: torch.from_numpy(x[at, 3:30])),
        (
            bl.col("x").splice(2, 3),
            lambda at: torch.from_numpy(x[np.clip(at[:, None] + np.arange(-2, 4), 0, rows - 1)]),
        ),
        (bl.col("y").cast("i32"), lambda at: torch.from_numpy(y[at]).int()),
        (bl.col("y").one_hot(11), lambda at: torch.eye(11)[y[at]]),
        (bl.col("s").cast("f16"), lambda at: torch.from_numpy(sparse[at].toarray()).half()),
    ]
    columns = [*(column for column, _ in cases), "@row"]
    for cache_rows in (None, 2048):
        for balance in (None, "y"):
            for direct in (False, True):
                settings: dict[str, Any] = {"cache_rows": cache_rows, "balance": balance, "direct": direct}
                loader = bl.Loader(data, 128, columns=columns, device=rig.device, block_rows=64, **settings)
                *delivered, numbers = (torch.cat(column).cpu() for column in zip(*loader, strict=True))
                for got, (column, due) in zip(delivered, cases, strict=True):
                    if not torch.equal(got, due(numbers.numpy())):
                        raise RuntimeError(f"{column} is wrong with {settings}")
    passed(f"{len(cases)} kinds of column equal PyTorch's: resident and streamed, weighted or not, by either route")


def beside_hand_written(rig: Rig, name: str, x: Any, size: int) -> None:
    y = np.arange(len(x))
    held_x, held_y = (torch.from_numpy(it).to(rig.device) for it in (x, y))

    def finish(rows: Any) -> Any:
        return rows.float().sub_(72.9).div_(90.0) if name == "images" else rows

    def per_batch() -> Iterator[Any]:
        return ((finish(held_x[at]), held_y[at]) for at in torch.split(torch.randperm(len(x), device=rig.device), size))

    def per_epoch() -> Iterator[Any]:
        order = torch.randperm(len(x), device=rig.device)
        return zip(finish(held_x.index_select(0, order)).split(size), torch.split(held_y[order], size), strict=True)

    features = bl.col("x").normalize(72.9, 90.0) if name == "images" else "x"
    loader = bl.Loader({"x": x, "y": y}, size, columns=[features, "y"], tail="short", device=rig.device)
    ours = rig.timed(lambda: drain(loader)).seconds
    what = f"{name}, batches of {size} ({ours / len(loader) * 1e6:.1f} µs each)"
    report(what, rig.timed(lambda: drain(per_batch())).seconds / ours, "an index for each batch", least=1)
    report(what, rig.timed(lambda: drain(per_epoch())).seconds / ours, "a shuffled copy for each epoch", least=1)


def delivery(rig: Rig) -> None:
    workloads = [("narrow", 4_000_000, 28, "f4"), ("images", 240_000, 784, "u1"), ("wide", 250_000, 1024, "f4")]
    for name, rows, width, dtype in workloads:
        x = np.random.default_rng(0).integers(0, 255, (rig.scaled(rows), width), dtype=np.uint8).astype(dtype)
        for size in (256, 4096, 65536):
            beside_hand_written(rig, name, x, size)


def sparse(rig: Rig) -> None:
    rows, genes, each = rig.scaled(200_000), 20_000, 1000
    jitter = np.random.default_rng(0).integers(0, 20, (rows, each), dtype=np.int32)
    places, ends = (np.arange(each, dtype=np.int32) * 20 + jitter).ravel(), np.arange(rows + 1, dtype=np.int32) * each
    counts = scipy.sparse.csr_array((np.ones(rows * each, np.float32), places, ends), (rows, genes))
    filled = torch.empty(rig.scaled(2**30), dtype=torch.uint8, device=rig.device)
    fill = len(filled) / rig.timed(lambda: filled.fill_(3)).seconds

    def rate(cache_rows: int) -> float:
        loader = bl.Loader({"x": counts}, rig.scaled(4096), cache_rows=cache_rows, tail="short", device=rig.device)
        return rows * genes * 4 / rig.timed(lambda: drain(loader), 3).seconds

    report("sparse rows, resident", rate(rows) / fill, "a plain fill", least=0.8)
    report("sparse rows, streamed", rate(rows // 10) / fill, "a plain fill")


def padding(rig: Rig) -> None:
    rng, rows = np.random.default_rng(0), rig.scaled(500_000)
    lengths = rng.lognormal(5, 0.8, rows).astype(np.int64).clip(0, 1024)
    offsets = np.concatenate([[0], lengths.cumsum()])
    data = bl.open({"ids": bl.ragged(rng.integers(1, 50257, offsets[-1], np.int32), offsets)})
    fixed, longest = bl.col("ids").pad(1024), bl.col("ids").pad("longest", side="left")

    ids = bl.col("ids")
    columns = [fixed, longest.lm_labels(), longest.mask(), longest.lengths(), ids[:9].multi_hot(50257), ids]
    few = data.take(range(1003))
    ways: list[dict[str, Any]] = [{}, {"cache_rows": 256, "bucket": "ids"}]
    for settings in ways:
        both = [bl.Loader(few, 32, columns=columns, tail="pad", device=it, **settings) for it in (rig.device, "cpu")]
        for (*ours, our_pair), (*due, due_pair) in zip(*both, strict=True):
            if not all(torch.equal(a.cpu(), b) for a, b in zip([*ours, *our_pair], [*due, *due_pair], strict=True)):
                raise RuntimeError(f"ragged rows are wrong with {settings}")
    passed("ragged rows in every form equal the CPU's, resident and streamed")

    source = torch.empty(rig.scaled(2**30), dtype=torch.uint8, device=rig.device)
    target = torch.empty_like(source)
    copy = len(source) / rig.timed(lambda: target.copy_(source)).seconds

    def rate(column: bl.Col) -> float:
        loader = bl.Loader(data, rig.scaled(4096), columns=column, device=rig.device)
        return float(sum(batch.nbytes for batch in loader) / rig.timed(lambda: drain(loader)).seconds)

    for column in (fixed, fixed.cast("i64"), longest.cast("i64")):
        report(f"{column}, resident", rate(column) / copy, "a copy of its output", least=0.7)


def cache(rig: Rig) -> None:
    pushed = torch.randn(rig.scaled(32768), 2304, device=rig.device, dtype=torch.bfloat16)
    size, half = rig.scaled(4096), 4 * len(pushed)
    buffer = bl.Cache(capacity=2 * half, batch_size=size, keep=0.5, device=rig.device)

    def ours() -> None:
        for _ in range(64):
            buffer.push(pushed)
            drain(buffer)

    def theirs() -> None:
        kept = pushed[:0]
        for _ in range(16):
            whole = torch.cat([kept, *[pushed] * 4])
            whole = whole[torch.randperm(len(whole), device=rig.device)]
            kept = whole[:half]
            drain(torch.split(whole[half:], size))

    report("`Cache`", rig.timed(theirs).seconds / rig.timed(ours).seconds, "cat and permute", least=1.8)
