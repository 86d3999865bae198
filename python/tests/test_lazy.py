"""Array-likes that are read on demand."""

import threading
import time
import traceback

import numpy as np
import pytest

import bunchline as bl

pytestmark = pytest.mark.filterwarnings("ignore:each fill mixes only")

X = np.arange(2000 * 6, dtype=np.float32).reshape(2000, 6)
Y = np.arange(2000) % 5


class Logged:
    """Has no `__array__`. It notes each call, and passes each result through `change`."""

    def __init__(self, array, chunks=None, change=lambda rows: rows):
        self.array, self.shape, self.dtype, self.chunks, self.change = array, array.shape, array.dtype, chunks, change
        self.calls = []

    def __getitem__(self, rows):
        self.calls.append(range(rows.start, rows.stop))
        return self.change(self.array[rows])


def loader_of(source, **options):
    return bl.Loader(source, **{"batch_size": 20, "framework": "numpy"} | options)


def flat(batches):
    return [
        [(part.dtype, part.shape, part.tobytes()) for part in (batch if isinstance(batch, tuple) else [batch])]
        for batch in batches
    ]


def epoch(source, **options):
    batches = flat(loader_of(source, **options))
    assert batches
    return batches


def logged(array):
    return bl.lazy(Logged(array))


CASES = {
    "bare": lambda wrap: (wrap(X), {}),
    "list": lambda wrap: ([wrap(X), Y, wrap(Y)], {"columns": ["2", "1", "0"]}),
    "shards": lambda wrap: ({"x": [wrap(X[:700]), wrap(X[:0]), X[700:900], wrap(X[900:])], "y": wrap(Y)}, {}),
    "take": lambda wrap: (bl.open(wrap(X)).take(np.arange(900) ** 2 % 2000), {}),
    "split": lambda wrap: (bl.open({"x": wrap(X), "y": wrap(Y)}).split([0.6, 0.4], groups="y")[0], {}),
    "flatten": lambda wrap: (bl.open([wrap(X), wrap(Y)]).flatten(), {}),
    "windows": lambda wrap: (bl.open(wrap(X.ravel())).windows("0", 16, 5), {}),
    "splice": lambda wrap: ({"x": wrap(X), "y": wrap(Y)}, {"columns": bl.col("x").splice(2, 1, groups="y")}),
    "label": lambda wrap: ({"a": wrap(X), "b": wrap(Y), "y": wrap(Y)}, {"label": "y"}),
    "mix": lambda wrap: (bl.mix([wrap(X[:100]), wrap(X)], [3, 1]), {}),
    "weights": lambda wrap: ({"x": wrap(X), "w": wrap(Y)}, {"weights": "w"}),
    "ranks": lambda wrap: (wrap(X), {"rank": 2, "world_size": 3}),
    "empty rows": lambda wrap: ([wrap(X[:, :0]), wrap(Y > 2)], {}),
}


@pytest.mark.parametrize("cache_rows", [400, 100_000])
@pytest.mark.parametrize("case", CASES)
def test_it_delivers_what_an_array_does(case, cache_rows):
    (ours, options), (due, _) = CASES[case](logged), CASES[case](np.asarray)
    assert epoch(ours, cache_rows=cache_rows, **options) == epoch(due, cache_rows=cache_rows, **options)


def with_h5py(folder, **options):
    h5py = pytest.importorskip("h5py")
    with h5py.File(folder / "x.h5", "w") as file:
        file.create_dataset("x", data=X.astype(">f4"), **options)
    return h5py.File(folder / "x.h5")["x"]


def with_zarr(folder):
    return pytest.importorskip("zarr").create_array(folder / "x.zarr", data=X, chunks=(64, 4))


def with_memmap(folder):
    np.save(folder / "x.npy", np.asfortranarray(X))
    return np.load(folder / "x.npy", mmap_mode="r")


LIBRARIES = {
    "h5py": (with_h5py, 1),
    "h5py in chunks": (lambda folder: with_h5py(folder, chunks=(50, 3), compression="gzip"), 50),
    "zarr": (with_zarr, 64),
    "dask": (lambda _: pytest.importorskip("dask.array").from_array(X, chunks=((100, *[190] * 10), (2, 4))), 190),
    "memmap": (with_memmap, 1),
    "torch": (lambda _: pytest.importorskip("torch").tensor(X, requires_grad=True), 1),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_real_libraries_are_read_and_their_chunks_are_the_smallest_block(library, tmp_path):
    make, block_rows = LIBRARIES[library]
    data = bl.lazy(make(tmp_path))
    assert data.columns == {"0": bl.Column("0", "f32", X.shape)}
    assert epoch(data) == epoch(X)
    assert epoch(data, cache_rows=400) == epoch(X, cache_rows=400, block_rows=block_rows)


@pytest.mark.parametrize(("width", "chunks"), [(1, None), (1, (50, 1)), (400, (50, 400)), (50, (500, 50))])
@pytest.mark.parametrize("step", [1, 3])
def test_no_call_is_longer_than_a_fill(width, chunks, step):
    array = Logged(np.zeros((2000, width), np.float32), chunks)
    data = bl.lazy(array).take(slice(None, None, step))
    assert not array.calls
    loader = loader_of(data, cache_rows=200)
    assert [len(call) for call in array.calls] == [1] * 16
    list(loader)
    assert max(map(len, array.calls)) <= 200


def test_a_subset_takes_few_calls():
    array = Logged(X)
    list(loader_of(bl.lazy(array).split([0.5, 0.5])[0]))
    assert len(array.calls) <= 16 + 3


@pytest.mark.parametrize(("shape", "chunks"), [((6000, 1000), None), ((6000, 1000), (700, 10)), ((4, 1 << 20), None)])
def test_whole_passes_read_each_row_once_in_bounded_pieces(shape, chunks, tmp_path):
    values = np.random.default_rng(0).integers(0, 256, shape, np.uint8).astype(np.int32)
    array = Logged(values, chunks)

    def assert_one_pass():
        assert max(map(len, array.calls)) * values[0].nbytes <= 8 << 20
        # A row that two pieces share is read for both.
        assert len(values) <= sum(map(len, array.calls)) <= len(values) * 1.01
        assert all(call.start % (chunks or [1])[0] == 0 for call in array.calls)
        array.calls.clear()

    bl.pack({"x": bl.lazy(array)}, tmp_path / "x.bpk")
    assert_one_pass()
    assert bl.lazy(array).flatten().stats("0").mean == pytest.approx(values.mean())
    assert_one_pass()
    loader = loader_of(bl.lazy(array), batch_size=2, cache_rows=len(values))
    array.calls.clear()
    assert flat(loader) == epoch(tmp_path / "x.bpk", batch_size=2, cache_rows=len(values))
    assert_one_pass()


def test_results_may_be_lists_or_share_one_buffer():
    buffer = np.empty_like(Y)

    def reused(rows):
        buffer[: len(rows)] = rows
        return buffer[: len(rows)]

    for change in (reused, np.ndarray.tolist):
        assert epoch(bl.lazy(Logged(Y, change=change)), cache_rows=100) == epoch(Y, cache_rows=100)


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        (lambda rows: rows[:, 1:], ValueError, r"shape \(1, 5\), where \(1, 6\) is due"),
        (lambda rows: rows[:1], ValueError, r"shape \(1, 6\), where \(2000, 6\) is due"),
        (lambda rows: rows.astype(np.float64), TypeError, "dtype f64, but the array says f32"),
        (lambda rows: None, TypeError, "not NoneType"),
        (lambda rows: rows if len(rows) == 1 else next(iter(())), RuntimeError, r"StopIteration .* \[0:2000\]"),
    ],
)
def test_a_wrong_result_is_an_error(change, kind, message):
    with pytest.raises(kind, match=message):
        epoch(bl.lazy(Logged(X, change=change)))


@pytest.mark.parametrize(
    ("attributes", "kind", "message"),
    [
        ({"shape": ()}, ValueError, "a scalar has no rows"),
        ({"shape": (float("nan"), 6)}, ValueError, "must be whole numbers"),
        ({"shape": (-1, 6)}, ValueError, "each axis must be from 0"),
        ({"shape": (2**62, 6)}, ValueError, "too large"),
        ({"dtype": np.complex64}, TypeError, "its dtype is complex64"),
        ({"chunks": "auto"}, ValueError, "its chunks are 'auto'"),
    ],
)
def test_a_wrong_description_is_an_error(attributes, kind, message):
    array = Logged(X)
    vars(array).update(attributes)
    with pytest.raises(kind, match=message):
        bl.lazy(array)
    with pytest.raises(TypeError, match="list has no shape"):
        bl.lazy([1, 2])


@pytest.mark.parametrize("cache_rows", [200, 2000])
def test_an_exception_arrives_as_itself_and_the_state_resumes(cache_rows):
    errors = [KeyError("gone")]

    def fails_once(rows):
        if errors and X[1234, 0] in rows[:, 0]:
            raise errors.pop()
        return rows

    error, batches = errors[0], []
    loader = loader_of({"x": bl.lazy(Logged(X, change=fails_once))}, cache_rows=cache_rows)
    with pytest.raises(KeyError) as caught:
        batches.extend(loader)
    assert caught.value is error
    assert traceback.extract_tb(error.__traceback__)[-1].name == "fails_once"
    (note,) = error.__notes__
    start, stop = map(int, note.split("[")[1].split("]")[0].split(":"))
    assert start <= 1234 < stop and "column 'x'" in note

    other = loader_of({"x": X}, cache_rows=cache_rows)
    for resumed in (other, loader):
        resumed.load_state_dict(loader.state_dict())
        assert flat([*batches, *resumed]) == epoch(X, cache_rows=cache_rows)


def test_calls_into_one_object_overlap_only_if_it_is_thread_safe():
    inside, met = threading.Lock(), threading.Barrier(2)

    def alone(rows):
        assert inside.acquire(blocking=False)
        time.sleep(0.001)
        inside.release()
        return rows

    array = Logged(X, change=alone)
    assert epoch([bl.lazy(array), bl.lazy(array)], threads=4) == epoch([X, X])

    def in_pairs(rows):
        if len(rows) > 1:
            met.wait(60)
        return rows

    array = Logged(X, change=in_pairs)
    assert epoch([bl.lazy(array, thread_safe=True)] * 2, threads=4) == epoch([X, X])
