"""Paths, globs, arrays and tensors, of every type."""

import gc
import sys
import weakref

import numpy as np
import pytest

import bunchline as bl

DTYPES = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 float32 float64".split()


def read(source, **options):
    """Every column, whole."""
    names = list(bl.open(source).columns)
    batches = bl.Loader(source, 4, columns=names, shuffle=False, framework="numpy", **options)
    return {
        name: np.concatenate(column).tolist() for name, column in zip(names, zip(*batches, strict=True), strict=True)
    }


def test_paths_globs_and_arrays_join(tmp_path):
    for shard, values in {2: [0, 1], 10: [2, 3, 4]}.items():
        np.save(tmp_path / f"x-{shard}.npy", values)
    x = [0, 1, 2, 3, 4]
    assert read(tmp_path / "x-*.npy") == read(str(tmp_path / "x-*.npy")) == {"x": x}
    assert read({"a": tmp_path / "x-*.npy", "b": -np.arange(5)}) == {"a": x, "b": [0, -1, -2, -3, -4]}
    assert read({"a": [tmp_path / "x-2.npy", np.arange(2, 5)]}) == {"a": x}
    assert read([f"y={tmp_path}/x-*.npy", np.arange(5), bl.open({"z": np.arange(5)})]) == {"y": x, "1": x, "z": x}


def test_a_dataset_describes_itself():
    data = bl.open({"x": np.zeros((5, 2), np.float32), "other": np.zeros(3, bool)})
    assert data.columns["x"] == bl.Column("x", "f32", (5, 2))
    assert len(data.select("x")) == 5
    with pytest.raises(ValueError, match="the columns differ in rows"):
        len(data)


def test_arrays_of_any_layout_read_right():
    grid = np.arange(60, dtype=np.int32).reshape(10, 6)
    unaligned = np.frombuffer(b"\0" + grid.tobytes(), np.int32, offset=1)
    for array in (
        grid.T,
        grid[::-1, ::2],
        grid.astype(">i4"),
        np.broadcast_to(grid[0], (9, 6)),
        unaligned,
        grid[:, :0],
    ):
        assert read(array) == {"0": array.tolist()}


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_gets_every_type(dtype):
    array = (np.arange(-5, 7) * 9).astype(dtype).reshape(6, 2)
    (batch,) = bl.Loader(array, 6, shuffle=False, framework="numpy")
    assert batch.dtype == array.dtype and (batch == array).all()


@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16"])
def test_torch_gives_and_gets_every_type(dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.arange(12).to(getattr(torch, dtype)).reshape(2, 6).T
    tensor.requires_grad_(tensor.is_floating_point())
    first, second = bl.Loader(tensor, 4, shuffle=False)
    assert first.dtype == tensor.dtype and first.tolist() + second.tolist() == tensor.tolist()


def test_numpy_needs_ml_dtypes_for_bf16(monkeypatch):
    def loader():
        return bl.Loader(np.arange(4), 4, columns=bl.col("0").cast("bf16"), shuffle=False, framework="numpy")

    with monkeypatch.context() as patch, pytest.raises(TypeError, match="NumPy has no bf16"):
        patch.setitem(sys.modules, "ml_dtypes", None)
        loader()
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    (batch,) = loader()
    assert batch.dtype == bfloat16 and read(batch) == {"0": [0, 1, 2, 3]}


def test_an_array_lives_as_long_as_it_is_needed():
    array = np.arange(64)
    reference = weakref.ref(array)
    batches = iter(bl.Loader(array, 8, shuffle=False, cache_rows=16, framework="numpy"))
    del array
    gc.collect()
    assert reference() is not None
    assert np.concatenate(list(batches)).tolist() == list(range(64))
    assert reference() is None


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("missing.npy", FileNotFoundError, "missing.npy"),
        ({"x": "missing-*.npy"}, FileNotFoundError, "no file matches"),
        ({"a=b": "x.npy"}, ValueError, "cannot hold '='"),
        ({0: np.zeros(3)}, TypeError, "name must be a string"),
        ({"x": [1, 2, 3]}, TypeError, "expected an array or a tensor, not int"),
        ([[1, 2], [3, 4]], TypeError, "holds a list"),
        (range(3), TypeError, "cannot open range"),
        (np.float32(1), ValueError, "a scalar has no rows"),
        (np.array(["a"]), TypeError, "convert it to bools, integers or floats"),
        (np.zeros(3, complex), TypeError, "its dtype is complex128"),
        (np.ma.masked_equal([1, 2], 1), TypeError, "would lose its mask"),
    ],
)
def test_a_bad_source_names_its_fault(source, error, message):
    with pytest.raises(error, match=message):
        bl.open(source)


def test_code_of_a_tensor_dataset_is_not_skipped_in_silence():
    torch = pytest.importorskip("torch")

    class Augmented(torch.utils.data.TensorDataset):
        def __getitem__(self, index):
            return -self.tensors[0][index]

    with pytest.raises(TypeError, match="the __getitem__ of Augmented would not be called"):
        bl.open(Augmented(torch.zeros(3)))


def test_faults_of_files(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.arange(64))
    whole = path.read_bytes()
    loader = bl.Loader(path, 8, framework="numpy")
    path.write_bytes(whole[:-8])
    with pytest.raises(OSError, match="changed after it was opened"):
        list(loader)
    with pytest.raises(ValueError, match="x.npy"):
        bl.open(path)
    path.write_bytes(whole + b"\0\0\0")
    with pytest.warns(RuntimeWarning, match="ignoring 3 bytes"):
        bl.open(path)
