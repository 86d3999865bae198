"""JAX on the CPU."""

import numpy as np
import pytest

import bunchline as bl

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


def test_odd_batches_are_aligned_so_that_jax_need_not_copy(monkeypatch):
    addresses, from_dlpack = [], pytest.importorskip("jax.dlpack").from_dlpack
    monkeypatch.setattr(jax.dlpack, "from_dlpack", lambda it: addresses.append(it.address) or from_dlpack(it))
    rows, cache = jax.numpy.arange(70.0), bl.Cache(70, 7, framework="jax")
    cache.push(rows)
    batches = [*bl.Loader(rows, 7, framework="jax"), *cache]
    assert [batch.unsafe_buffer_pointer() for batch in batches] == addresses
    assert [address % 256 for address in addresses] == [0] * 20


@pytest.mark.parametrize("values", [np.array([1, -(2**31) - 1]), np.array([1, 2**32], np.uint64)])
def test_wide_integers_are_never_cut(values):
    loader = bl.Loader(values, 2, shuffle=False, framework="jax")
    with pytest.raises(OverflowError, match=f"{values[1]} does not fit.*jax_enable_x64"):
        list(loader)
    with jax.enable_x64(True):
        assert [batch.tolist() for batch in loader] == [values.tolist()]
