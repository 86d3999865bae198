"""Windows within series, against a few lines of NumPy."""

import numpy as np
import pytest

import bunchline as bl


@pytest.mark.parametrize("cache_rows", [None, 32], ids=["resident", "streamed"])
@pytest.mark.parametrize("stride", [1, 3])
def test_context_and_horizon_stay_within_a_series(stride, cache_rows, tmp_path):
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 40, 30)
    shop = np.repeat(rng.permutation(30), lengths)
    sales, price = rng.normal(size=len(shop)), rng.normal(size=(len(shop), 2))
    data = bl.pack({"sales": sales, "price": price, "shop": shop}, tmp_path / "a.bpk", compress="zstd", tile_rows=16)
    with pytest.warns(RuntimeWarning, match=f"{(lengths < 10).sum()} of its 30 series are too short"):
        windows = data.windows(["sales", "price"], 10, stride, groups="shop", keep=["shop"])
    ends = lengths.cumsum()
    starts = np.concatenate([np.arange(end - rows, end - 9, stride) for rows, end in zip(lengths, ends, strict=True)])
    columns = [bl.col("sales")[:7], bl.col("sales")[7:], "price", "shop", "@row"]
    loader = bl.Loader(windows, 8, columns=columns, cache_rows=cache_rows, tail="short", framework="numpy")
    past, future, prices, shops, rows = (np.concatenate(column) for column in zip(*loader, strict=True))
    assert sorted(rows) == list(range(len(starts)))
    frames = starts[rows, None] + np.arange(10)
    np.testing.assert_array_equal(np.hstack([past, future]), sales[frames], strict=True)
    np.testing.assert_array_equal(prices, price[frames], strict=True)
    np.testing.assert_array_equal(shops, shop[starts[rows]], strict=True)


def test_columns_are_kept_without_series():
    windows = bl.open({"v": np.arange(7), "day": np.arange(7) + 100}).windows("v", 3, 2, keep="day")[:]
    assert (windows["v"].tolist(), windows["day"].tolist()) == ([[0, 1, 2], [2, 3, 4], [4, 5, 6]], [100, 102, 104])


def test_rows_in_order_of_time_are_refused_until_they_are_taken_by_series():
    shop = np.tile([5, 3], 3)
    data = bl.open({"v": np.arange(6), "shop": shop})
    with pytest.raises(ValueError, match=r"row 2 .* comes back"):
        data.windows("v", 2, groups="shop")
    windows = data.take(np.argsort(shop, kind="stable")).windows("v", 2, 1, groups="shop")
    assert windows[:]["v"].tolist() == [[1, 3], [3, 5], [0, 2], [2, 4]]
