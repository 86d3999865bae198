"""Images that Pillow writes, and the pixels that it reads from them."""

import io

import numpy as np
import pytest

Image = pytest.importorskip("PIL.Image")
ImageOps = pytest.importorskip("PIL.ImageOps")


def scene(height=24, width=32, seed=0):
    """Smooth colours without any symmetry."""
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def encoded(image, form="PNG", **options):
    out = io.BytesIO()
    image.save(out, form, **options)
    return out.getvalue()


def flat(shade):
    """A PNG that any resizing leaves at this shade."""
    return encoded(Image.new("L", (5, 3), shade))


def write(folder, files):
    """A number stands for an image of that shade."""
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(flat(contents) if isinstance(contents, int) else contents)
    return folder


def pillows(contents, size, mode="RGB"):
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(contents))).convert("RGB")
    return np.asarray(ImageOps.fit(upright, size[::-1], Image.Resampling.BILINEAR).convert(mode))


def shades(data, column="images"):
    return data[:][column][:, 0, 0, 0].tolist()


def names(data, column):
    return [data.columns[column].classes[code] for code in data[:][column]]
