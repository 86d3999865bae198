"""Image steps against NumPy, and their distributions."""

import pickle

import numpy as np
import pytest

import bunchline as bl

H, W = 12, 20
RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (16, H, W, 3), dtype=np.uint8)
MEAN, STD = np.float32([120, 110, 90]), np.float32([60, 50, 70])


def places(rows, height=H, width=W):
    """Images in which each pixel holds its own place, from 1."""
    return np.tile(np.arange(1, height * width + 1, dtype=np.int16).reshape(height, width), (rows, 1, 1))


def fed(data, *columns, epoch=0):
    loader = bl.Loader(data, 1 << 14, columns=columns, shuffle=False, framework="numpy", device="cpu")
    loader.set_epoch(epoch)
    return [np.array(column) for column in next(iter(loader))]


def normalized(images):
    return (images.astype(np.float32) - MEAN) * (1 / STD)


def assert_even(values, count):
    """Pearson's statistic is within five deviations of its mean."""
    seen = np.bincount(values, minlength=count)
    assert len(seen) == count and seen.min() > 0
    assert ((seen - seen.mean()) ** 2).sum() / seen.mean() < count - 1 + 5 * np.sqrt(2 * (count - 1))


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (1, 0, 2), (0, 2, 1), (2, 1, 0), (1, 2, 0)])
@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_a_crop_and_a_flip_are_a_window_of_the_padded_image(dtype, axes, mode):
    def moved(name):
        return bl.col(name).random_crop((10, 19), pad=(2, 3), mode=mode).random_flip()

    pixels = PIXELS.astype(dtype)
    data = {"x": pixels, "planes": pixels.transpose(0, 3, 1, 2).copy(), "at": places(16)}
    from_planes = moved("planes").channels_first().permute(1, 2, 0).normalize(MEAN, STD).permute(axes)
    got, planes, at = fed(data, moved("x").permute(axes), from_planes, moved("at"))
    padding = [(0, 0), (2, 2), (3, 3)]
    padded, padded_at = np.pad(pixels, [*padding, (0, 0)], mode), np.pad(data["at"], padding, mode)
    for row in range(16):
        windows = (np.s_[row, y : y + 10, x : x + 19] for y in range(7) for x in range(8))
        found = [
            padded[it][:, ::way] for it in windows for way in (1, -1) if (padded_at[it][:, ::way] == at[row]).all()
        ]
        assert np.array_equal(got[row], found[0].transpose(axes)) and got.dtype == dtype
        assert np.array_equal(planes[row], normalized(found[0]).transpose(axes))


def test_padding_and_holes_go_through_the_steps_after_them_only():
    x, at = bl.col("x"), bl.col("at")
    columns = [
        x.random_crop(12, pad=4, fill=9).normalize(MEAN, STD),
        x.normalize(MEAN, STD).random_crop(12, pad=4, fill=9),
        at.random_crop(12, pad=4),
        x.cutout((3, 5)).normalize(MEAN, STD),
        x.normalize(MEAN, STD).cutout((3, 5)),
        at.cutout((3, 5)),
        at.cutout(6).random_crop(12, pad=4, fill=-1).cutout(2).cast("i64"),
        at.cutout(6),
    ]
    early, late, crop, dark, mean, hole, layered, large = fed({"x": PIXELS, "at": places(16)}, *columns)
    taken = np.take_along_axis(PIXELS.reshape(16, -1, 3), crop.reshape(16, -1, 1) - 1, 1).reshape(early.shape)
    outside, cut = crop[..., None] == 0, hole[..., None] == 0
    assert outside.any() and (cut.sum((1, 2, 3)) == 15).all()
    assert np.array_equal(early, normalized(np.where(outside, 9, taken)))
    assert np.array_equal(late, np.where(outside, 9, normalized(taken)))
    assert np.array_equal(dark, normalized(np.where(cut, 0, PIXELS)))
    assert np.array_equal(mean, np.where(cut, 0, normalized(PIXELS)))
    under = np.take_along_axis(large.reshape(16, -1), crop.reshape(16, -1) - 1, 1).reshape(crop.shape)
    differs = layered != np.where(crop == 0, -1, under)
    assert differs.any() and (layered[differs] == 0).all() and (differs.sum((1, 2)) <= 4).all()


def test_fixed_steps_apply_in_the_order_written():
    x, means = bl.col("x"), RNG.random((H, W, 3), np.float32)
    columns = [
        x.center_crop((7, 17)),
        x.normalize(means, 1)[2:].permute(2, 1, 0)[1:],
        x.random_flip(1, vertical=True)[:3],
    ]
    middle, shifted, turned = fed({"x": PIXELS}, *columns)
    # Halves are rounded to even: 2.5 to 2, and 1.5 to 2.
    assert np.array_equal(middle, PIXELS[:, 2:9, 2:19])
    assert np.array_equal(shifted, (PIXELS - means)[:, 2:].transpose(0, 3, 2, 1)[:, 1:])
    assert np.array_equal(turned, PIXELS[:, ::-1][:, :3])
    stats = bl.open({"x": PIXELS}).stats(x.center_crop((7, 17)).permute(2, 0, 1), pool=(1, 2))
    assert np.allclose(stats.std, middle.std((0, 1, 2))[:, None, None])


def test_crops_flips_and_holes_are_even_and_independent():
    at = bl.col("at")
    columns = [at.random_crop((2, 4), pad=1), at.random_flip(), at.random_flip(0.2, vertical=True), at.cutout(2)]
    data = {"at": places(6000, 3, 4)}
    whole = at.random_crop((5, 6), pad=2)
    crop, flip, rare, hole, other, padded = fed(data, at.random_crop(2), *columns[1:], columns[1].view(1), whole)
    corner, flipped = crop[:, 0, 0] - 1, (flip[:, 0, 0] != 1).astype(int)
    corner, cut = corner // 4 * 3 + corner % 4, hole.reshape(6000, -1).argmin(1)
    assert_even((corner * 6 + cut // 4 * 3 + cut % 4) * 2 + flipped, 72)
    first = (padded == 1).reshape(6000, -1).argmax(1)
    assert_even(first // 6 * 3 + first % 6, 9)
    assert abs((rare[:, 0, 0] != 1).mean() - 0.2) < 0.02
    (later,) = fed(data, columns[1], epoch=1)
    assert_even(flipped * 4 + (other[:, 0, 0] != 1) * 2 + (later[:, 0, 0] != 1), 8)
    assert_even(flipped[::2] * 2 + flipped[1::2], 4)


def test_an_alternating_flip_shows_both_sides_in_any_two_epochs():
    column, data = bl.col("at").random_flip(alternate=True), {"at": places(2000, 1, 2)}
    sides = [fed(data, column, epoch=epoch)[0][:, 0, 0] - 1 for epoch in range(3)]
    assert_even(sides[0], 2)
    assert (sides[0] != sides[1]).all() and (sides[1] != sides[2]).all()


def windows_of(at, width):
    """The top, left, height and width behind images of places that were enlarged by the nearest pixel."""
    (top, left), (bottom, right) = divmod(at[:, 0, 0] - 1, width), divmod(at[:, -1, -1] - 1, width)
    return np.stack([top, left, bottom - top + 1, right - left + 1], 1)


def triangle(length, size):
    scale = length / size
    distances = np.arange(length) + 0.5 - scale * (np.arange(size)[:, None] + 0.5)
    weights = np.maximum(1 - np.abs(distances) / max(scale, 1), 0)
    return weights / weights.sum(1, keepdims=True)


@pytest.mark.parametrize("size", [(4, 5), (16, 9), (25, 31)])
def test_a_resized_crop_is_filtered_by_a_triangle_or_takes_the_nearest_pixel(size):
    data = {"x": PIXELS, "planes": PIXELS.transpose(0, 3, 1, 2).copy(), "at": places(16)}
    smooth, planes, nearest, at = fed(
        data,
        bl.col("x").random_resized_crop(size),
        bl.col("planes").channels_first().random_resized_crop(size).random_flip(1),
        bl.col("x").random_resized_crop(size, filter="nearest"),
        bl.col("at").random_resized_crop((H, W), filter="nearest"),
    )
    assert np.array_equal(planes[..., ::-1].transpose(0, 2, 3, 1), smooth)
    for row, (top, left, height, width) in enumerate(windows_of(at, W)):
        window = PIXELS[row, top : top + height, left : left + width]
        due = np.einsum("yh,xw,hwc->yxc", triangle(height, size[0]), triangle(width, size[1]), window)
        assert np.allclose(smooth[row], due, atol=1e-4)
        ys, xs = ((2 * np.arange(to) + 1) * side // (2 * to) for side, to in zip((height, width), size, strict=True))
        assert np.array_equal(nearest[row], window[np.ix_(ys, xs)])


@pytest.mark.parametrize(("height", "width"), [(12, 12), (3, 30)])
def test_resized_crops_have_the_distribution_of_ten_tries_and_a_fallback(height, width):
    rows, many = 4000, 100_000
    column = bl.col("at").random_resized_crop((height, width), filter="nearest")
    ours = windows_of(fed({"at": places(rows, height, width)}, column)[0], width)

    area = height * width * RNG.uniform(0.08, 1, (many, 10))
    ratio = np.exp(RNG.uniform(np.log(3 / 4), np.log(4 / 3), (many, 10)))
    sides = np.sqrt(np.stack([area / ratio, area * ratio], -1)).round().astype(int)
    fits = ((sides > 0) & (sides <= (height, width))).all(-1)
    sides = np.where(
        fits.any(1)[:, None], sides[np.arange(many), fits.argmax(1)], (height, min(width, height * 4 // 3))
    )
    room = (height, width) - sides
    due = np.hstack([np.where(fits.any(1)[:, None], RNG.integers(0, room + 1), room // 2), sides])
    for figure in [*(lambda it, n=n: it[:, n] for n in range(4)), lambda it: it[:, 2] * 40 + it[:, 3]]:
        shares = [np.bincount(figure(it), minlength=600).cumsum() / len(it) for it in (ours, due)]
        assert np.abs(shares[0] - shares[1]).max() < 2 / np.sqrt(rows)


def test_a_column_shows_and_keeps_its_steps():
    x = bl.col("x")
    column = x.normalize(1, 2)[1:].random_crop(8, pad=2, mode="reflect").random_flip().permute(-1, 0, 1).cast("f16")
    steps = ".normalize(1, 2)[1:].random_crop(8, pad=2, mode='reflect').random_flip().permute(2, 0, 1).cast('f16')"
    assert repr(column) == "col('x')" + steps and pickle.loads(pickle.dumps(column)) == column
    assert x.cast("f16").normalize(1, 2) == x.normalize(1, 2).cast("f16")
    assert x.log1p().normalize(1, 2) != x.normalize(1, 2).log1p()
    with pytest.raises(ValueError, match="height, width"):
        x.cutout((1, 2, 3))
    with pytest.raises(ValueError, match="need rows of one shape"):
        fed({"x": PIXELS}, x.normalize(1, 2).log1p().mask())


def test_what_would_not_be_exact_is_refused():
    data = {"x": np.zeros((8, 6, 6), np.int64), "w": np.ones(8), "ids": bl.ragged([np.arange(n) for n in range(1, 9)])}
    with pytest.raises(ValueError, match="not exact for integers"):
        bl.Loader(data, 4, columns=bl.col("x").random_crop(6, pad=1, fill=2**31 - 1))
    with pytest.raises(ValueError, match="both weights and bucket"):
        bl.Loader(data, 4, columns=bl.col("x").random_flip(), weights="w", bucket="ids")
