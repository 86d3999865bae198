"""Times image steps beside batched PyTorch, and arithmetic on sparse rows beside plain ones, on the CPU in one run.

python benches/steps.py [ROWS]
"""

import statistics
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import scipy.sparse
import torch

import bunchline as bl

Way = Callable[[], Iterable[Any]]
RNG = np.random.default_rng(0)
SIZE, SIDE, PAD = 512, 32, 4
MEAN, STD = [125.3, 123.0, 113.9], [63.0, 62.1, 66.7]


def rates(ways: dict[str, Way], rows: int) -> dict[str, float]:
    """Rows per second: the median of five passes after a warm-up. The ways take turns, so drift slows them alike."""
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(6):
        for name, way in ways.items():
            start = time.perf_counter()
            deque(way(), maxlen=0)
            seconds[name].append(time.perf_counter() - start)
    return {name: rows / statistics.median(each[1:]) for name, each in seconds.items()}


def ours(data: Any, column: bl.Col, size: int = SIZE) -> Way:
    loader = bl.Loader({"x": data}, size, columns=column, tail="short", device="cpu")
    return lambda: loader


def by_pytorch(pixels: Any) -> dict[str, Way]:
    """Each gives f32 NCHW batches. Padding the whole set beforehand is not timed."""
    padded = torch.from_numpy(np.pad(pixels, [(0, 0), (PAD, PAD), (PAD, PAD), (0, 0)], "reflect"))
    planes = padded.permute(0, 3, 1, 2).contiguous()
    mean, scale = torch.tensor(MEAN).view(3, 1, 1), 1 / torch.tensor(STD).view(3, 1, 1)
    windows = planes.unfold(2, SIDE, 1).unfold(3, SIDE, 1).permute(0, 2, 3, 1, 4, 5)
    mirrored = torch.stack([planes, planes.flip(3)]).unfold(3, SIDE, 1).unfold(4, SIDE, 1).permute(0, 1, 3, 4, 2, 5, 6)
    along = torch.arange(SIDE)

    def indexed(at: Any, top: Any, left: Any, flip: Any) -> Any:
        ys, xs = top[:, None] + along, left[:, None] + torch.where(flip[:, None], along.flip(0), along)
        return padded[at[:, None, None], ys[:, :, None], xs[:, None, :]].permute(0, 3, 1, 2)

    def windowed(at: Any, top: Any, left: Any, flip: Any) -> Any:
        batch = windows[at, top, left]
        batch[flip] = batch[flip].flip(3)
        return batch

    def doubled(at: Any, top: Any, left: Any, flip: Any) -> Any:
        return mirrored[flip.long(), at, top, left]

    def way(crop: Callable[[Any, Any, Any, Any], Any]) -> Way:
        def batches() -> Iterator[Any]:
            for at in torch.split(torch.randperm(len(pixels)), SIZE):
                top, left = torch.randint(2 * PAD + 1, (2, len(at)))
                yield crop(at, top, left, torch.rand(len(at)) < 0.5).float().sub_(mean).mul_(scale)

        return batches

    return {"an index for each pixel": way(indexed), "windows": way(windowed), "windows, mirrored copy": way(doubled)}


def images(rows: int) -> None:
    pixels, x = RNG.integers(0, 256, (rows, SIDE, SIDE, 3), np.uint8), bl.col("x")
    moved = x.random_crop(SIDE, pad=PAD, mode="reflect").random_flip().normalize(MEAN, STD)
    columns = {
        "normalize alone": x.normalize(MEAN, STD),
        "crop, flip, normalize": moved,
        "the same as NCHW": moved.permute(2, 0, 1),
        "the same with cutout": moved.cutout(8).permute(2, 0, 1),
        "resized crop, flip, normalize": x.random_resized_crop(SIDE).random_flip().normalize(MEAN, STD),
    }
    peers = {f"PyTorch: {name}": way for name, way in by_pytorch(pixels).items()}
    measured = rates({name: ours(pixels, column) for name, column in columns.items()} | peers, rows)
    best = max(measured[name] for name in peers)
    print("| 32x32x3 images | Rows/s | Over the best PyTorch (target for a crop: 2.5) |\n|---|---|---|")
    for name, rate in measured.items():
        print(f"| {name} | {rate:,.0f} | {rate / best:.2f} |")


def counts(rows: int) -> None:
    genes, each = 20_000, 1000
    places = (np.arange(each, dtype=np.int32) * 20 + RNG.integers(0, 20, (rows, each), np.int32)).ravel()
    values, ends = RNG.geometric(0.4, rows * each).astype(np.float32), np.arange(rows + 1, dtype=np.int32) * each
    matrix, x = scipy.sparse.csr_array((values, places, ends), (rows, genes)), bl.col("x")
    logs = x.normalize_total(1e4).log1p()
    chosen = logs.select(RNG.permutation(genes)[:2000]).normalize(RNG.random(2000), 1).clip(-10, 10)
    columns = {"plain": x, "normalize_total, log1p": logs, "and 2,000 genes, normalize, clip": chosen}
    measured = rates({name: ours(matrix, column, 128) for name, column in columns.items()}, rows)
    print("\n| 1,000 counts in 20,000 genes | Rows/s | Time over plain (target: 1.25) |\n|---|---|---|")
    for name, rate in measured.items():
        print(f"| {name} | {rate:,.0f} | {measured['plain'] / rate:.2f} |")


if __name__ == "__main__":
    ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000
    images(ROWS)
    counts(ROWS // 2)
