"""Frames of pandas, polars and pyarrow, and Hugging Face's datasets."""

import gc
import weakref
from decimal import Decimal

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from script_helpers import run_script

import bunchline as bl

pytestmark = pytest.mark.filterwarnings("ignore:.*leaving out")
BIG = 2**53 + 1
PLAIN = {"x": [0.5, 1.5, 2.5], "id": [BIG, 2, 3], "kind": ["owl", "cat", "a name of more than twelve bytes"]}


class Stream:
    """Has the protocol and nothing else."""

    def __init__(self, table):
        self.table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


MAKERS = {
    "pandas": lambda columns: pd.DataFrame(columns, index=pd.Index([7, 3, 9], name="key")),
    "polars": pl.DataFrame,
    "table": pa.table,
    "batch": pa.record_batch,
    "reader": lambda columns: pa.table(columns).to_reader(max_chunksize=2),
    "stream": lambda columns: Stream(pa.table(columns)),
    "datasets": datasets.Dataset.from_dict,
}


def read(data):
    names = list(data.columns)
    (only,) = bl.Loader(data, len(data), columns=names, shuffle=False, framework="numpy")
    return {name: part.tolist() for name, part in zip(names, only, strict=True)}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_frame_is_read_by_name_with_the_options_of_files(make):
    with pytest.warns(RuntimeWarning, match=r'"kind" \(text\)') as caught:
        assert read(bl.table(make(PLAIN))) == {"x": PLAIN["x"], "id": PLAIN["id"]}
    assert len(caught) == 1
    data = bl.table(make(PLAIN), label="kind", skip="id")
    assert read(data) == {"features": [[0.5], [1.5], [2.5]], "labels": [2, 1, 0]}
    assert data.columns["labels"].classes == tuple(sorted(PLAIN["kind"]))
    (batch,) = bl.Loader(make(PLAIN), label="kind", skip="id", shuffle=False, framework="numpy")
    assert batch[1].tolist() == [2, 1, 0]
    with pytest.raises(ValueError, match=str(BIG)):
        bl.table(make(PLAIN), label="x")
    gaps = {"n": [1.5, None, 3]}
    with pytest.raises(ValueError, match='row 1.*"n".*fill='):
        bl.table(make(gaps))
    assert read(bl.table(make(gaps), fill=-1)) == {"n": [1.5, -1, 3]}


def test_a_test_frame_is_like_its_training_frame():
    train = bl.table(pd.DataFrame({"x": [0.5, 1.5], "n": [1.0, 2.5], "y": ["b", "a"]}), codes="y", unknown="?")
    test = pd.DataFrame({"y": pd.Categorical(["b", "z", None, "", ""]), "n": pd.Categorical([*"12121"]), "x": range(5)})
    assert read(bl.open(test, like=train)) == {"x": [0, 1, 2, 3, 4], "n": [1, 2, 1, 2, 1], "y": [2, 0, 0, 0, 0]}


def test_frames_in_a_list_are_shards():
    data = bl.table([pd.DataFrame({"x": [1, 2], "y": ["b", "c"]}), pl.DataFrame({"y": ["a"], "x": [3]})], codes="y")
    assert read(data) == {"x": [1, 2, 3], "y": [1, 2, 0]}
    with pytest.raises(ValueError, match=r'memory\[0\].* lacks the column "y"'):
        bl.table([pa.table({"x": [1]}), pa.table({"x": [2], "y": [2]}), pa.table({"y": [3]})])


def test_a_frame_of_polars_with_only_nulls_keeps_its_rows():
    assert read(bl.table([pl.DataFrame({"x": [None, None]}), pl.DataFrame({"x": [5]})], fill=1)) == {"x": [1, 1, 5]}
    assert read(bl.table(pl.DataFrame({"c": [None, None]}), codes="c", unknown="?")) == {"c": [0, 0]}


def test_a_frame_of_numbers_is_still_a_matrix_where_nothing_names_its_columns():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    assert read(bl.open(frame)) == {"0": [[1, 3], [2, 4]]}
    assert read(bl.open((frame, frame["a"]), label=1)) == {"features": [[1, 3], [2, 4]], "labels": [1, 2]}
    assert list(bl.open(frame.assign(c=["p", "q"])).columns) == ["a", "b"]
    for columns, expected in [("b", [3, 4]), (bl.stack(["b", "a"]), [[3, 1], [4, 2]]), ("0", [[1, 3], [2, 4]])]:
        (batch,) = bl.Loader(frame, columns=columns, shuffle=False, framework="numpy")
        assert batch.tolist() == expected


def test_the_dtypes_of_pandas():
    frame = pd.DataFrame(
        {
            0: pd.array([BIG, None], "Int64"),
            1.5: pd.array([None, True], "boolean"),
            "nan": np.array([np.nan, 2], "f4"),
            "kind": pd.Categorical(["z", "m"], ["z", "unused", "m"]),
            "grade": pd.Categorical([30, 10]),
            "boxed": pd.Series([BIG, None], dtype=object),
            "hash": pd.Series([2**64 - 1, 1], dtype=object),
            "vector": [np.array([1, 2], "f4"), np.array([3, 4], "f4")],
            "price": [Decimal("1.25"), Decimal("2.50")],
            "sparse": pd.arrays.SparseArray([0, 5]),
            "when": np.array(["1970-01-01T00:00:01", "NaT"], "M8[ms]"),
            "mixed": [1, "a"],
            "wave": [1j, 2j],
        }
    )
    with pytest.warns(RuntimeWarning, match=r'"mixed" \(objects of mixed.*"wave" \(complex128\)'):
        data = bl.table(frame, fill=0, codes="kind", times="when")
    assert read(data) == {
        **{"0": [BIG, 0], "1.5": [False, True], "nan": [0, 2], "kind": [1, 0], "grade": [30, 10], "boxed": [BIG, 0]},
        **{"hash": [2**64 - 1, 1], "vector": [[1, 2], [3, 4]], "price": [1.25, 2.5], "sparse": [0, 5]},
        "when": [1000, 0],
    }
    assert data.columns["kind"].classes == ("m", "z")
    with pytest.raises(ValueError, match='"mixed" holds objects'):
        bl.table(frame, label="mixed")
    with pytest.raises(ValueError, match="two columns have this name"):
        bl.table(pd.DataFrame([[1, 2]], columns=[1, "1"]))
    assert read(bl.table(pd.DataFrame(np.arange(6).reshape(3, 2))[::-1])) == {"0": [4, 2, 0], "1": [5, 3, 1]}


def test_the_dtypes_of_polars():
    frame = pl.DataFrame(
        [
            pl.Series("enum", ["z", "m", "z"], pl.Enum(["z", "unused", "m"])),
            pl.Series("kind", ["q", "q", "p"], pl.Categorical),
            pl.Series("array", np.arange(12).reshape(3, 2, 2)),
            pl.Series("list", [[1], [2, 3], [4, 5]]),
            pl.Series("day", [1, 2, 3]).cast(pl.Date),
            pl.Series("flag", [True, False, True]),
            pl.Series("nothing", [None] * 3),
            pl.Series("record", [{"a": 1, "b": None}] * 3),
            pl.Series("huge", [1, 2, 2**100], pl.Int128),
            pl.Series("sum", [1, 2, BIG], pl.Int128),
            pl.Series("object", [object()] * 3, pl.Object),
        ]
    )
    with pytest.warns(RuntimeWarning, match='"huge".*"object".*"nothing".*"record"'):
        data = bl.table(frame[1:], codes=["enum", "kind"], times="day")
    assert read(data) == {
        **{"enum": [0, 1], "kind": [1, 0], "array": np.arange(4, 12).reshape(2, 2, 2).tolist()},
        **{"list": [[2, 3], [4, 5]], "day": [2, 3], "flag": [False, True], "sum": [2, BIG]},
    }


@pytest.mark.parametrize("seed", range(5))
def test_slices_of_chunks_give_their_own_rows(seed):
    rng, rows = np.random.default_rng(seed), 300
    gaps, cube = rng.random(rows) < 0.2, rng.integers(0, 99, (rows, 2, 3))
    table = pa.table(
        {
            "plain": rng.integers(0, 99, rows),
            "gaps": pa.array(rng.integers(0, 99, rows), mask=gaps),
            "flag": rng.random(rows) < 0.5,
            "coded": pa.array(rng.integers(0, 9, rows), mask=gaps).dictionary_encode(),
            "lists": pa.array(cube.tolist()),
            "fixed": pa.array(cube.tolist(), pa.list_(pa.list_(pa.int16(), 3), 2)),
            "kind": pa.array(rng.integers(0, 50, rows).astype(str)).dictionary_encode(),
        }
    )
    table = pa.concat_tables(table.slice(*rng.integers(1, 150, 2)) for _ in range(4))
    for frame in [table, pl.from_arrow(table, rechunk=False)]:
        data = bl.table(frame, fill=-1, codes="kind")
        found = read(data)
        found["kind"] = [data.columns["kind"].classes[code] for code in found["kind"]]
        assert found == {name: [-1 if it is None else it for it in all] for name, all in table.to_pydict().items()}


@pytest.mark.parametrize("kind", ["pandas", "polars", "table", "tensor", "datasets"])
def test_numbers_are_not_copied(kind):
    values = np.arange(8.0)
    frame = {
        "pandas": lambda: pd.DataFrame({"x": values}, copy=False)[2:],
        "polars": lambda: pl.DataFrame({"x": values})[2:],
        "table": lambda: pa.table({"x": pa.chunked_array([values[:3], values[3:]])}).slice(2),
        "tensor": lambda: pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(values.reshape(2, 2, 2))}),
        "datasets": lambda: datasets.Dataset(pa.table({"x": values})).select([7, 2, 4]),
    }[kind]()
    data = bl.table(frame)
    values[7] = -1
    assert -1 in np.ravel(read(data)["x"])


def test_a_frame_lives_as_long_as_it_is_used():
    values = np.arange(1000.0)
    alive = weakref.ref(values)
    loader = bl.Loader(bl.table(pa.table({"x": values})), 100, framework="numpy")
    del values
    gc.collect()
    assert alive() is not None
    assert sum(batch.sum() for batch in loader) == 499_500
    del loader
    gc.collect()
    bl.open(np.zeros(1))
    assert alive() is None


def test_a_frame_outlasts_a_fork_and_an_exit_in_mid_epoch():
    program = """
        import warnings, pyarrow as pa
        warnings.simplefilter("ignore")
        data = bl.table(pa.table({"x": np.arange(100_000)}))
        child = os.fork()
        total = sum(int(x.sum()) for x in bl.Loader(data, 1000, framework="numpy"))
        if child == 0:
            del data
            sys.exit(total != 4_999_950_000)
        print(os.waitpid(child, 0)[1], total)
        def churn():
            while True:
                next(iter(bl.Loader(bl.table(pa.table({"x": np.arange(9999)})), 10, framework="numpy")))
                began.set()
        began = threading.Event()
        threading.Thread(target=churn, daemon=True).start()
        epoch = iter(bl.Loader(data, 10, cache_rows=1000, framework="numpy"))
        next(epoch)
        began.wait()
    """
    assert run_script(program) == ["0 4999950000"]


def test_no_library_of_frames_is_imported():
    program = """
        bl.open(np.zeros(2))
        print({"pandas", "polars", "pyarrow", "datasets"} & set(sys.modules))
    """
    assert run_script(program) == ["set()"]


@pytest.fixture
def pets(tmp_path):
    features = {
        "n": datasets.Value("int64"),
        "image": datasets.Array2D((2, 3), "uint8"),
        "word": datasets.Value("string"),
        "pet": datasets.ClassLabel(names=["dog", "cat", "owl"]),
    }
    rows = range(2500)
    columns = {
        "n": list(rows),
        "image": [np.full((2, 3), row % 256) for row in rows],
        "word": [f"w{row % 7}" for row in rows],
        "pet": [row % 2 for row in rows],
    }
    datasets.Dataset.from_dict(columns, datasets.Features(features)).save_to_disk(tmp_path, num_shards=2)
    return datasets.load_from_disk(tmp_path)


def test_a_hugging_face_dataset_gives_the_rows_that_it_shows(pets):
    views = [
        pets,
        pets.select(range(900, 1400)),
        pets.select([2400, 5, 5, 6, 1250]),
        pets.filter(lambda row: row["n"] % 7 < 2).shuffle(seed=1),
        datasets.concatenate_datasets([pets.shuffle(seed=2).select(range(9)), pets.select(range(3))]),
    ]
    for view in views:
        data = bl.open(view, codes="word")
        found, expected = read(data), view[:]
        assert data.columns["word"].classes == tuple(sorted(set(expected["word"])))
        assert found | {"word": [data.columns["word"].classes[code] for code in found["word"]]} == expected
        assert (data.columns["pet"].classes, data.columns["image"].shape[1:]) == (("dog", "cat", "owl"), (2, 3))
    assert len(bl.open(pets.filter(lambda row: False).remove_columns("image"))) == 0
    assert list(bl.open(pets.select_columns(["pet", "n"])).columns) == ["pet", "n"]
    assert list(bl.open(pets.with_format("numpy", columns=["n"])).columns) == ["n"]
    assert bl.open(pets.rename_column("pet", "y"), label="y").columns["labels"].classes == ("dog", "cat", "owl")
    assert read(bl.open(pets.select([0, 1]), label="pet", classes=["owl", "cat", "dog"]))["labels"] == [2, 1]


def test_rows_that_were_filtered_out_may_hold_anything():
    data = datasets.Dataset.from_dict({"x": [None, 1.5, 2.5, None], "v": [[1], [1, 2], [3, 4], [5, 6]]})
    kept = data.filter(lambda row: row["x"] is not None)
    assert read(bl.open(kept)) == {"x": [1.5, 2.5], "v": [[1, 2], [3, 4]]}
    with pytest.raises(ValueError, match='row 1 .*"x"'):
        bl.open(data.select([2, 3, 1]))


def test_a_label_without_a_class_stays_a_number():
    features = datasets.Features({"y": datasets.ClassLabel(names=["a", "b"])})
    with pytest.warns(RuntimeWarning, match='"y" holds -1'):
        data = bl.open(datasets.Dataset.from_dict({"y": [1, -1]}, features))
    assert (read(data), data.columns["y"].classes) == ({"y": [1, -1]}, None)


def test_what_is_no_table_is_refused_with_the_remedy(pets):
    for source, remedy in [
        (datasets.DatasetDict(train=pets, test=pets), "'train', 'test'; open one"),
        (pets.to_iterable_dataset(), "streaming=True"),
        (pets.with_transform(lambda rows: rows), r"map\(\)"),
        (pl.LazyFrame(PLAIN), r"collect\(\)"),
    ]:
        for call in [bl.open, bl.table, bl.Loader]:
            with pytest.raises(TypeError, match=remedy):
                call(source)
    for source, remedy in [(PLAIN, "bunchline.open"), (pa.chunked_array([[1]]), "no table of named columns")]:
        with pytest.raises(TypeError, match=remedy):
            bl.table(source)


def test_a_fault_in_a_stream_is_raised():
    def batches():
        yield pa.record_batch({"x": [1]})
        raise KeyError("gone")

    schema = pa.schema({"x": pa.int64()})
    with pytest.raises(KeyError, match="gone"):
        bl.table(pa.RecordBatchReader.from_batches(schema, batches()))
    with pytest.raises(ValueError, match="record batch 1 .*gone"):
        bl.table(Stream(pa.RecordBatchReader.from_batches(schema, batches())))
