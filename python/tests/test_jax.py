"""JAX on the CPU."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import bunchline as bl
from bunchline import _jax

jax = pytest.importorskip("jax")


@pytest.fixture(autouse=True)
def on_the_cpu():
    """Where JAX has a GPU, it would make its arrays there, and a cache on the CPU refuses those."""
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        yield


@pytest.mark.parametrize("batch_size", [7, 256])
def test_values_equal_those_of_numpy(batch_size):
    data = {"x": np.arange(3075, dtype=np.float32).reshape(-1, 3), "y": np.arange(1025), "empty": np.zeros((1025, 0))}
    columns = [*data, bl.col("x").cast(jax.numpy.bfloat16), "@mask"]
    options = {"batch_size": batch_size, "columns": columns, "tail": "short", "rank": 1, "world_size": 2}
    loaders = (bl.Loader(data, framework=framework, **options) for framework in ("jax", "numpy"))
    for ours, expected in zip(*loaders, strict=True):
        for array, twin in zip(ours, expected, strict=True):
            assert isinstance(array, jax.Array) and array.dtype == jax.dtypes.canonicalize_dtype(twin.dtype)
            np.testing.assert_array_equal(array, twin)


@pytest.mark.parametrize("batch_size", [7, 32])
def test_batches_are_aligned_so_that_jax_need_not_copy(monkeypatch, batch_size):
    addresses, cut = [], _jax.Importer.cut
    monkeypatch.setattr(
        _jax.Importer, "cut", lambda *it: addresses.extend(part.address for part in it[1].split(it[2])) or cut(*it)
    )
    rows, cache = jax.numpy.arange(10.0 * batch_size), bl.Cache(10 * batch_size, batch_size, framework="jax")
    cache.push(rows)
    batches = [*bl.Loader(rows, batch_size, framework="jax"), *cache]
    assert [batch.unsafe_buffer_pointer() for batch in batches] == addresses
    assert [address % 128 for address in addresses] == [0] * 20


@pytest.mark.parametrize("private", ["as it is", "gone", "wrong"])
def test_the_public_import_is_called_once_or_takes_over(monkeypatch, private):
    calls, from_dlpack = [], pytest.importorskip("jax.dlpack").from_dlpack
    monkeypatch.setattr(jax.dlpack, "from_dlpack", lambda it: calls.append(it) or from_dlpack(it))
    if private != "as it is":
        wrong = SimpleNamespace(dlpack_managed_tensor_to_buffer=lambda *_: jax.numpy.zeros(32, "i4"))
        monkeypatch.setitem(sys.modules, "jaxlib._jax", wrong if private == "wrong" else None)
    batches = list(bl.Loader(np.arange(320), 32, shuffle=False, framework="jax"))
    assert np.concatenate(batches).tolist() == list(range(320))
    assert len(calls) == (1 if private == "as it is" else 11)


def test_the_gather_narrows_without_changing_the_order():
    data = {"i": np.arange(-500, 500), "u": np.arange(1000, dtype="u8"), "f": np.arange(1000) / 3}
    options = {"batch_size": 32, "cache": 7000}
    loader = bl.Loader(data, framework="jax", **options)
    assert all(f"{dtype}[32]" in repr(loader) for dtype in ("i32", "u32", "f32"))
    for ours, expected in zip(loader, bl.Loader(data, framework="numpy", **options), strict=True):
        assert [it.tolist() for it in ours] == [it.astype(f"{it.dtype.kind}4").tolist() for it in expected]


def test_what_the_gather_leaves_wide_is_checked_on_the_host():
    data = {"lazy": bl.lazy(np.arange(70)), "float": np.arange(70.0), "large": np.full(70, 2.0**31)}
    columns = ["lazy", bl.col("float").cast("i64"), "@row"]
    for column in zip(*bl.Loader(data, 32, columns=columns, shuffle=False, framework="jax"), strict=True):
        assert [it.dtype for it in column] == [np.int32] * 3 and np.concatenate(column).tolist() == list(range(70))
    with pytest.raises(OverflowError, match="2147483648 does not fit.*jax_enable_x64"):
        list(bl.Loader(data, 32, columns=bl.col("large").cast("i64"), framework="jax"))


@pytest.mark.parametrize("values", [np.array([1, -(2**31) - 1]), np.array([1, 2**32], np.uint64)])
def test_wide_integers_are_never_cut(values):
    loader = bl.Loader(values, 2, shuffle=False, framework="jax")
    with pytest.raises(OverflowError, match=f"{values[1]} does not fit.*jax_enable_x64"):
        list(loader)
    with jax.enable_x64(True):
        assert [batch.tolist() for batch in loader] == [values.tolist()]
