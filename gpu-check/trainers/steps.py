"""Image steps and arithmetic on rows."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse
import torch

import bunchline as bl

from .rig import Rig, drain, passed, report

MEAN, STD = [125.3, 123.0, 113.9], [63.0, 62.1, 66.7]
X = bl.col("x")


def right_bytes(rig: Rig) -> None:
    rng, rows = np.random.default_rng(0), rig.scaled(20_011)
    counts = scipy.sparse.random_array((rows, 3001), density=0.1, format="csr", dtype=np.float32, rng=rng)
    pixels, dense = rng.integers(0, 256, (rows, 32, 32, 3), np.uint8), rng.lognormal(0, 9, (rows, 301))
    data = bl.open({"x": pixels, "s": counts, "d": dense, "y": rng.integers(0, 11, rows)})
    logs = [bl.col(name).normalize_total(1e4).log1p() for name in "sd"]
    columns = [
        X.random_crop(32, pad=4, mode="reflect").random_flip().normalize(MEAN, STD).cutout(8).permute(2, 0, 1),
        X.random_crop(28, pad=4, fill=9).random_flip(alternate=True).normalize(MEAN, STD).cast("bf16"),
        X.random_resized_crop(24).random_flip(vertical=True),
        X.random_resized_crop(40, filter="nearest").view(1),
        bl.col("s")[5:900],
        *logs,
        *(it.select(rng.integers(0, 301, 99)).normalize(rng.random(99), 0.5).clip(-3, 3).cast("f16") for it in logs),
    ]
    cases: list[dict[str, Any]] = [{}, {"cache_rows": rows // 4}, {"balance": "y"}]
    for settings in cases:
        both = [bl.Loader(data, 64, columns=columns, device=it, **settings) for it in (rig.device, "cpu")]
        for ours, due in zip(*both, strict=True):
            for column, got, wanted in zip(columns, ours, due, strict=True):
                if not torch.equal(got.cpu(), wanted):
                    raise RuntimeError(f"{column} is wrong with {settings}")
    passed(f"{len(columns)} columns with steps equal the CPU's: resident, streamed and weighted")


def whole_set_passes(padded: Any, size: int, epoch: int) -> Iterator[Any]:
    """airbench's way. The set is normalised, flipped once and padded beforehand, which is not timed. Each epoch then
    crops all of it, a masked copy for each shift along each axis, flips it in odd epochs, and indexes each batch."""
    rows, shifts = len(padded), padded.shape[-1] - 31
    tops, lefts = torch.randint(shifts, (2, rows), device=padded.device)
    lines, images = padded.new_empty(rows, 3, 32, padded.shape[-1]), padded.new_empty(rows, 3, 32, 32)
    for shift in range(shifts):
        chosen = tops == shift
        lines[chosen] = padded[chosen, :, shift : shift + 32]
    for shift in range(shifts):
        chosen = lefts == shift
        images[chosen] = lines[chosen, :, :, shift : shift + 32]
    images = images.flip(-1) if epoch % 2 else images
    return (images[at] for at in torch.split(torch.randperm(rows, device=padded.device), size))


def images(rig: Rig) -> None:
    pixels = np.random.default_rng(0).integers(0, 256, (rig.scaled(400_000), 32, 32, 3), np.uint8)
    source = torch.empty(rig.scaled(2**30), dtype=torch.uint8, device=rig.device)
    target = torch.empty_like(source)
    copy = len(source) / rig.timed(lambda: target.copy_(source)).seconds
    moved = X.random_crop(32, pad=4, mode="reflect").random_flip(alternate=True).normalize(MEAN, STD).permute(2, 0, 1)

    def seconds(rows: Any, column: bl.Col, size: int) -> float:
        loader = bl.Loader({"x": rows}, size, columns=column, tail="short", device=rig.device)
        return rig.timed(lambda: drain(chain(loader, loader))).seconds / 2

    for dtype, size in (("f32", 4), ("f16", 2)):
        rate = pixels.size * size / seconds(pixels, moved.cast(dtype), rig.scaled(4096))
        report(f"crop, flip and normalise to {dtype}", rate / copy, "a copy of its output", least=0.65)
    rate = pixels.size * 4 / seconds(pixels, X.random_resized_crop(32).normalize(MEAN, STD), rig.scaled(4096))
    report("resized crop and normalise to f32", rate / copy, "a copy of its output")

    few = pixels[: rig.scaled(50_000)]
    held = torch.from_numpy(np.pad(few, [(0, 0), (4, 4), (4, 4), (0, 0)], "reflect")).to(rig.device)
    padded = held.half().permute(0, 3, 1, 2)
    theirs = rig.timed(lambda: drain(chain(whole_set_passes(padded, 1024, 0), whole_set_passes(padded, 1024, 1))))
    ratio = theirs.seconds / 2 / seconds(few, moved.cast("f16"), 1024)
    report("an epoch of CIFAR-10's size, in batches of 1,024", ratio, "airbench's way of loading", least=3)


def counts(rig: Rig) -> None:
    rows, genes, each = rig.scaled(200_000), 20_000, 1000
    jitter = np.random.default_rng(0).integers(0, 20, (rows, each), dtype=np.int32)
    places, ends = (np.arange(each, dtype=np.int32) * 20 + jitter).ravel(), np.arange(rows + 1, dtype=np.int32) * each
    matrix = scipy.sparse.csr_array((np.ones(rows * each, np.float32), places, ends), (rows, genes))

    def seconds(column: bl.Col) -> float:
        loader = bl.Loader({"x": matrix}, rig.scaled(4096), columns=column, tail="short", device=rig.device)
        return rig.timed(lambda: drain(loader), 3).seconds

    ratio = seconds(X) / seconds(X.normalize_total(1e4).log1p())
    report("`normalize_total` and `log1p` on sparse rows", ratio, "the same rows, plain", least=0.8)
