"""Arrow and Parquet files against pyarrow, which writes them."""

import datetime
import itertools
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bunchline as bl

pytestmark = pytest.mark.filterwarnings("ignore:.*(bunchline pack|leaving out|the inverse)")


def stream(**options):
    def write(table, path, rows):
        with pa.ipc.new_stream(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as out:
            out.write_table(table, max_chunksize=rows)

    return write


WRITERS = {
    "stream": stream(),
    "legacy": stream(use_legacy_format=True, metadata_version=pa.ipc.MetadataVersion.V4),
    "version 4, lz4": stream(compression="lz4", metadata_version=pa.ipc.MetadataVersion.V4),
    "zstd": stream(compression="zstd"),
    "parquet": lambda table, path, rows: pq.write_table(table, path, row_group_size=rows),
}


@pytest.fixture(params=WRITERS)
def save(request, tmp_path):
    paths = (tmp_path / str(index) for index in itertools.count())

    def save(table, rows=2):
        path = next(paths)
        WRITERS[request.param](pa.table(table), path, rows)
        return path

    return save


def read(source, **options):
    data = bl.open(source, **options)
    (only,) = bl.Loader(data, len(data), columns=list(data.columns), shuffle=False, framework="numpy")
    named = zip(data.columns.values(), only, strict=True)
    return {it.name: (np.array(it.classes)[part] if it.classes else part).tolist() for it, part in named}


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_a_tensor_has_its_axes_in_the_order_that_is_meant(save, axes):
    stored = np.arange(5 * 24, dtype="i2").reshape(5, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.int16(), [2, 3, 4], permutation=axes)
    tensors = pa.ExtensionArray.from_storage(kind, pa.FixedSizeListArray.from_arrays(stored.ravel(), 24))
    meant = stored.transpose(0, *(axis + 1 for axis in axes))
    if axes in [(1, 2, 0), (2, 0, 1)]:
        # pyarrow 27 does not get back what it wrote with these.
        with pytest.warns(RuntimeWarning, match="writes the inverse"):
            bl.open(save({"t": tensors}))
    else:
        assert np.array_equal(tensors.to_numpy_ndarray(), meant)
    assert read(save({"t": tensors})) == {"t": meant.reshape(5, -1).tolist()}
    assert read(bl.table(pa.table({"t": tensors}).slice(1))) == {"t": meant[1:].reshape(4, -1).tolist()}
    pairs = pa.ListArray.from_arrays([0, 2, 4], tensors[:4])
    assert read(save({"t": pairs})) == {"t": meant[:4].reshape(2, 2, -1).tolist()}


def test_permuted_tensors_run_over_many_steps_and_nulls(save):
    meant = np.random.default_rng(0).integers(0, 99, (30_000, 3, 2)).transpose(0, 2, 1)
    whole, gaps = pa.FixedShapeTensorArray.from_numpy_ndarray(meant), np.isin(np.arange(30_000), [3, 29_000])
    storage = pa.FixedSizeListArray.from_arrays(whole.storage.values, 6, mask=pa.array(gaps))
    path = save({"t": pa.ExtensionArray.from_storage(whole.type, storage)}, 30_000)
    assert read(path, fill=-1) == {"t": np.where(gaps[:, None], -1, meant.reshape(-1, 6)).tolist()}


def test_times_are_kept_where_they_are_named(save):
    kinds = {
        "instant": pa.timestamp("ns", "Europe/Oslo"),
        "day": pa.date32(),
        "clock": pa.time32("ms"),
        "fine": pa.time64("us"),
        "span": pa.duration("us"),
    }
    path = save({"x": [1, 2, 3]} | {name: pa.array([7, None, 9], kind) for name, kind in kinds.items()})
    assert read(path, times=list(kinds), fill=-1) == {"x": [1, 2, 3]} | dict.fromkeys(kinds, [7, -1, 9])
    assert [it.unit for it in bl.open(path, times=list(kinds), fill=0).columns.values()] == [
        None,
        "ns",
        "D",
        "ms",
        "us",
        "us",
    ]
    with pytest.warns(RuntimeWarning, match='"instant".*times='):
        assert list(bl.open(path, skip="span").columns) == ["x"]


def test_the_timestamps_of_spark_do_not_wrap_around(tmp_path):
    def save(year):
        times = pa.array([datetime.datetime(1969, 12, 31, 23, 59, 59, 5), None, datetime.datetime(year, 1, 1)])
        pq.write_table(pa.table({"t": times}), tmp_path / "x", use_deprecated_int96_timestamps=True)
        return tmp_path / "x"

    assert read(save(1970), times="t", fill=1) == {"t": [-999_995_000, 1, 0]}
    with pytest.raises(ValueError, match="row 2.*2262"):
        bl.open(save(9999), times="t", fill=1)


def test_columns_that_are_left_out_shift_no_others(tmp_path):
    kinds, ints = pa.array([0, 1, 0], pa.int8()), pa.array([1, 2, 3])
    others = [
        pa.UnionArray.from_sparse(kinds, [ints, pa.array(["a", "b", "c"])]),
        pa.UnionArray.from_dense(kinds, pa.array([0, 0, 1], pa.int32()), [ints, ints]),
        pa.RunEndEncodedArray.from_arrays([3], [1.5]),
        pa.array([[1], [], None], pa.list_view(pa.int8())),
        pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int8())),
        pa.array([{"a": "a name of more than twelve bytes"}] * 3, pa.struct({"a": pa.string_view()})),
        pa.array([b"ab"] * 3, pa.binary(2)),
        pa.DictionaryArray.from_arrays(kinds, pa.array([[1], [2]])),
        pa.array([Decimal(1)] * 3, pa.decimal256(50, 0)),
        pa.nulls(3),
    ]
    columns = {}
    for index, other in enumerate(others):
        columns |= {f"other{index}": other, f"n{index}": pa.array([index, 5, 6])}
    for name in ["stream", "legacy", "zstd"]:
        WRITERS[name](pa.table(columns), tmp_path / name, 3)
        assert read(tmp_path / name) == {f"n{index}": [index, 5, 6] for index in range(len(others))}


@pytest.mark.parametrize("deltas", [False, True])
def test_dictionaries_may_grow_or_be_replaced(tmp_path, deltas):
    parts = [([1, 0], ["b", "a"]), ([2, 0], ["b", "a", "c"]), ([0, 1], ["z", "b"]), ([2, 2], ["z", "b", "y"])]
    table = pa.table({"k": pa.chunked_array([pa.DictionaryArray.from_arrays(*part) for part in parts])})
    stream(emit_dictionary_deltas=deltas)(table, tmp_path / "x", 2)
    assert read(tmp_path / "x", codes="k") == table.to_pydict()


def test_text_may_outgrow_its_dictionary_in_parquet(tmp_path):
    table = pa.table({"k": [f"name {row // 3}" for row in range(9000)]})
    pq.write_table(table, tmp_path / "x", dictionary_pagesize_limit=2000, data_page_size=1000)
    assert read(tmp_path / "x", codes="k") == table.to_pydict()


def test_a_null_class_is_named_by_its_row(save):
    for entries in [3, 1000]:
        names = pa.DictionaryArray.from_arrays([0, 1, 1, None, 2], [str(entry) for entry in range(entries)])
        with pytest.raises(ValueError, match='row 3 .*"k"'):
            bl.open(save({"k": names}, 5), codes="k")


def test_a_record_of_one_field_in_a_parquet_list_is_its_value(tmp_path):
    pq.write_table(pa.table({"v": [[{"a": 1}, None], [{"a": 3}, {"a": 4}]], "w": [None, {"a": [5]}]}), tmp_path / "x")
    assert read(tmp_path / "x", fill=0) == {"v": [[1, 0], [3, 4]], "w": [[0], [5]]}


def test_decimals_of_each_width(save):
    kinds = [pa.decimal32(5, 2), pa.decimal64(12, 2), pa.decimal128(30, 2)]
    path = save({str(kind): pa.array([Decimal("-1.25"), None, Decimal("0.10")], kind) for kind in kinds})
    assert list(read(path, fill=7).values()) == [[-1.25, 7, 0.1]] * 3
