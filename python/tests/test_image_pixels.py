"""Decoded images beside Pillow's, and images that cannot be decoded."""

import struct
import zlib

import numpy as np
import pytest
from image_helpers import Image, encoded, flat, pillows, scene, shades, write

import bunchline as bl

pytestmark = pytest.mark.filterwarnings("ignore:.*converted each time")


def decoded(folder, contents, size, **options):
    data = bl.open(write(folder, {"one.jpg": contents}), image_size=size, **options)
    return data[:]["images"][0]


def assert_near(ours, theirs, most, mean):
    assert (ours.dtype, ours.shape) == (np.uint8, theirs.shape)
    errors = np.abs(ours.astype(int) - theirs)
    assert errors.max() <= most and errors.mean() <= mean, (errors.max(), errors.mean())


def in_mode(mode, *size):
    image = scene(*size).convert(mode)
    if mode.endswith("A"):
        image.putalpha(scene(*size, seed=1).convert("L"))
    return image


@pytest.mark.parametrize(
    ("form", "mode", "options"),
    [
        *[("PNG", mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]],
        ("PNG", "P", {"transparency": 3}),
        ("PNG", "RGB", {"save_all": True, "append_images": [scene(seed=2)]}),
        ("WEBP", "RGB", {"lossless": True}),
        ("WEBP", "RGBA", {"lossless": True}),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {}),
        ("WEBP", "RGB", {"lossless": True, "save_all": True, "append_images": [scene(seed=2)]}),
    ],
)
def test_png_and_webp_give_pillows_pixels(form, mode, options, tmp_path):
    contents = encoded(in_mode(mode), form, **options)
    assert_near(decoded(tmp_path, contents, (24, 32)), pillows(contents, (24, 32)), 1, 0 if form == "PNG" else 1)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg_is_near_pillows_at_every_scale(mode, options, tmp_path):
    image = in_mode(mode, 131, 173)
    if mode == "CMYK":
        image = Image.merge("CMYK", [*image.split()[:3], scene(131, 173, 1).convert("L")])
    contents = encoded(image, "JPEG", quality=90, **options)
    for size in [(131, 173), (40, 40), (20, 24), (10, 9)]:
        assert_near(decoded(tmp_path, contents, size), pillows(contents, size), 6, 1.5)


def test_jpeg_with_rgb_samples_or_harmless_stray_bytes(tmp_path):
    plain = encoded(scene(), "JPEG")
    tables = plain.index(b"\xff\xdb")
    padded = [plain + b"trailer", plain[:tables] + b"\0\1\2\3\4" + plain[tables:], plain[:-2] + bytes(20) + plain[-2:]]
    for contents in [encoded(scene(), "JPEG", keep_rgb=True), *padded]:
        for size in [(24, 32), (8, 8)]:
            assert_near(decoded(tmp_path, contents, size), pillows(contents, size), 8, 2)


def test_sixteen_bits_keep_their_high_byte(tmp_path):
    values = np.random.default_rng(0).integers(0, 1 << 16, (6, 7), np.uint16)
    assert (decoded(tmp_path, encoded(Image.fromarray(values)), (6, 7)) == (values >> 8)[..., None]).all()


@pytest.mark.parametrize("size", [(8, 8), (5, 21), (21, 5), (24, 9), (50, 41), (1, 1)])
def test_the_centre_is_resized_as_pillow_fits_it(size, tmp_path):
    noise = encoded(Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)))
    assert_near(decoded(tmp_path, noise, size), pillows(noise, size), 1, 0.5)
    assert_near(decoded(tmp_path, noise, size, image_channels=1), pillows(noise, size, "L")[..., None], 1, 0.5)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_turns_the_image_upright(form, orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    contents = encoded(scene(48, 64), form, exif=exif, quality=95)
    assert_near(decoded(tmp_path, contents, (10, 14)), pillows(contents, (10, 14)), 8, 2)


def with_size(png, width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def faults():
    image = scene(64, 64)
    jpeg, png = encoded(image, "JPEG", quality=95), encoded(image)
    whole = {"jpeg": jpeg, "png": png, "webp": encoded(image, "WEBP")}
    whole["progressive"] = encoded(image, "JPEG", quality=95, progressive=True)
    for name, contents in whole.items():
        for kept in [20, len(contents) * 2 // 3, len(contents) - 12]:
            yield pytest.param(contents[:kept], "damaged or cut off", id=f"{name}-{kept}")
    frame = jpeg.index(b"\xff\xc0") + 5
    yield pytest.param(jpeg[:-300] + jpeg[-2:], "damaged or cut off", id="short-scan")
    yield pytest.param(png[:100] + b"????" + png[104:], "damaged or cut off", id="png-checksum")
    yield pytest.param(b"", "empty", id="empty")
    yield pytest.param(b"<html>404</html>", "no image.*<html>", id="html")
    yield pytest.param(encoded(image, "GIF"), "is GIF", id="gif")
    yield pytest.param(with_size(png, 20_000, 9_001), "limit of 180000000 pixels", id="huge-png")
    yield pytest.param(jpeg[:frame] + b"\xf0\0\xf0\0" + jpeg[frame + 4 :], "limit of 180000000", id="huge-jpeg")


@pytest.mark.parametrize(("contents", "cause"), list(faults()))
@pytest.mark.parametrize("size", [4, 64])
def test_a_bad_image_is_named_or_left_out(contents, cause, size, tmp_path):
    write(tmp_path, {"a/1.png": 1, "a/2.jpg": contents, "b/3.png": flat(3)})
    with pytest.raises(ValueError, match=f"a/2.jpg.*{cause}.*skip_damaged"):
        bl.open(tmp_path, image_size=size)
    with pytest.warns(RuntimeWarning, match="leaving out 1 of 3 images.*a/2.jpg"):
        data = bl.open(tmp_path, image_size=size, skip_damaged=True)
    assert (shades(data), data[:]["labels"].tolist()) == ([1, 3], [0, 1])
