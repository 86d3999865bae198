"""Arithmetic on dense and sparse rows, against NumPy."""

import numpy as np
import pytest

import bunchline as bl

sparse = pytest.importorskip("scipy.sparse")

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(RNG.gamma(0.1, 4, (60, 700))).astype(np.float64)
COUNTS[7] = 0
GENES = RNG.integers(0, 700, 90)
X = bl.col("X")


def fed(data, *columns):
    loader = bl.Loader(data, 64, columns=columns, shuffle=False, framework="numpy", device="cpu")
    return [np.array(column) for column in next(iter(loader))]


def scaled(rows, target=1e4):
    totals = rows.sum(1, keepdims=True)
    return rows / np.where(totals == 0, 1, totals / target)


@pytest.fixture(params=["i4", "f4", "f8", "sparse i4", "sparse f4", "sparse f8"])
def data(request):
    *kind, dtype = request.param.split()
    return bl.open({"X": (sparse.csr_array if kind else np.array)(COUNTS.astype(dtype))})


def test_the_total_is_over_what_the_row_has_where_it_is_written(data):
    mask = COUNTS[0] > 0
    cases = [
        (X.normalize_total(1e4).log1p(), np.log1p(scaled(COUNTS))),
        (X.normalize_total(1e4).select(GENES), scaled(COUNTS)[:, GENES]),
        (X.select(GENES).normalize_total(1), scaled(COUNTS[:, GENES], 1)),
        (X[5:-5].normalize_total(50)[3:].clip(max=2), scaled(COUNTS[:, 5:-5], 50)[:, 3:].clip(max=2)),
        (X.log1p().select(mask).select([-1, 0]), np.log1p(COUNTS)[:, mask][:, [-1, 0]]),
        (X.clip(2, 5).log1p(), np.log1p(COUNTS.clip(2, 5))),
        (X.normalize(np.arange(700), 2).select(GENES), ((COUNTS - np.arange(700)) / 2)[:, GENES]),
    ]
    for got, (column, due) in zip(fed(data, *(column for column, _ in cases)), cases, strict=True):
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, due, rtol=1e-6, err_msg=repr(column))


def test_stats_of_a_column_with_steps_standardise_what_is_fed(data):
    column, due = X.normalize_total(1e4).log1p().select(GENES), np.log1p(scaled(COUNTS))[:, GENES]
    stats = data.stats(column)
    np.testing.assert_allclose([stats.mean, stats.std, stats.max], [due.mean(0), due.std(0), due.max(0)], rtol=1e-6)
    (got,) = fed(data, column.normalize(stats).clip(-3, 3))
    np.testing.assert_allclose(got, ((due - due.mean(0)) / due.std(0)).clip(-3, 3), atol=1e-5)
    assert data.stats(X[10:20].normalize(1, 2), pool="all").mean == pytest.approx((COUNTS[:, 10:20].mean() - 1) / 2)


def test_select_keeps_the_type_and_rows_stay_sparse(data):
    (got,) = fed(data, X.select(GENES))
    assert got.dtype.itemsize * 8 == int(data.columns["X"].dtype[1:]) and np.array_equal(got, COUNTS[:, GENES])
    loader = bl.Loader(data, 4, columns=X.normalize_total(1).select([3]), framework="numpy", device="cpu")
    assert ("its rows are sparse" in loader.route) == data.columns["X"].sparse
    with pytest.raises(TypeError, match="of bools or of names"):
        X.select([0.5])


def test_only_what_is_selected_must_fit_a_cast():
    rows = {"X": np.array([[1, 300, 2], [3, 400, 4]])}
    assert fed(rows, X.select([2, 0]).cast("i8"), X[:1].permute(0).cast("i8"))[0].tolist() == [[2, 1], [4, 3]]
    with pytest.raises(OverflowError, match="300 does not fit"):
        fed(rows, X.select([2, 1]).cast("i8"), X)
