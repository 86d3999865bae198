"""Times the packing of a folder of JPEGs beside Pillow, on as many processes as there are cores, in the same run.

pip install pillow
python benches/images.py [IMAGES]
"""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import bunchline as bl

# The commonest size in ImageNet.
WIDTH, HEIGHT = 500, 375
SIDES, CLASSES, DISTINCT, ROUNDS = (64, 224), 10, 50, 3


def photograph(seed: int) -> Image.Image:
    """Noise at every scale, which compresses about as a photograph does."""
    rng, total = np.random.default_rng(seed), np.full((HEIGHT, WIDTH, 3), 128.0)
    for step, strength in [(128, 0.5), (32, 0.3), (8, 0.2), (2, 0.15)]:
        noise = Image.fromarray(rng.integers(0, 256, (HEIGHT // step + 2, WIDTH // step + 2, 3), np.uint8))
        total += strength * (np.asarray(noise.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)) - 128.0)
    return Image.fromarray(total.clip(0, 255).astype(np.uint8))


def make(folder: Path, count: int) -> None:
    images = [photograph(seed) for seed in range(DISTINCT)]
    for index in range(count):
        (folder / str(index % CLASSES)).mkdir(parents=True, exist_ok=True)
        images[index % DISTINCT].save(folder / f"{index % CLASSES}/{index}.jpg", quality=90)


def row(path: Path, side: int, draft: bool) -> bytes:
    with Image.open(path) as image:
        if draft:
            image.draft("RGB", (side, side))
        ImageOps.exif_transpose(image, in_place=True)
        rgb = image if image.mode == "RGB" else image.convert("RGB")
        return bytes(ImageOps.fit(rgb, (side, side), Image.Resampling.BILINEAR).tobytes())


def with_pillow(folder: Path, out: Path, side: int, draft: bool) -> None:
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool, out.open("wb") as file:
        file.writelines(pool.imap(partial(row, side=side, draft=draft), sorted(folder.glob("*/*.jpg")), chunksize=32))
        file.flush()
        os.fsync(file.fileno())


def main(count: int, scratch: Path) -> None:
    folder, packed = scratch / "images", scratch / "out.bpk"
    make(folder, count)
    mean_bytes = statistics.mean(path.stat().st_size for path in folder.glob("*/*.jpg"))
    print(f"{count} JPEGs of {WIDTH}x{HEIGHT} and {mean_bytes / 1000:.0f} kB, on {len(os.sched_getaffinity(0))} cores")
    for side in SIDES:
        ways: dict[str, Callable[[], object]] = {
            "bunchline": partial(bl.pack, folder, packed, image_size=side, cache_dir="", progress=False),
            "Pillow": partial(with_pillow, folder, scratch / "plain", side, False),
            "Pillow with draft": partial(with_pillow, folder, scratch / "draft", side, True),
        }
        seconds: dict[str, list[float]] = {name: [] for name in ways}
        for name, work in list(ways.items()) * ROUNDS:
            start = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - start)
        ours = bl.open(packed)[:200]["images"].ravel()
        error = np.abs(ours.astype(int) - np.fromfile(scratch / "plain", np.uint8, len(ours))).mean()
        print(f"to {side}x{side}, with a mean difference from Pillow of {error:.2f} in 255")
        for name, times in seconds.items():
            ratio = statistics.median(times) / statistics.median(seconds["bunchline"])
            print(f"  {name:18} {count / statistics.median(times):7,.0f} images/s, {ratio:.2f} times bunchline's time")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000, Path(scratch))
