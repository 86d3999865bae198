"""Where ragged columns come from, and how they are stored."""

from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import bunchline as bl

pytestmark = pytest.mark.filterwarnings("ignore:.*bunchline pack")
ROWS = [[1, 2, 3], [], [4], [5, 6]]


def rows(data, name="x"):
    assert data.columns[name].ragged
    return [row.tolist() for row in data[:][name]]


def write_arrow(table, path, compression=None):
    with pa.ipc.new_file(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=100)


@pytest.fixture(params=["parquet", "arrow", "zstd", "frame"])
def save(request, tmp_path):
    """Gives a source for some columns, in parts of 100 rows."""

    def save(**columns):
        table, path = pa.table(columns), tmp_path / f"part-{len(list(tmp_path.iterdir()))}"
        if request.param == "frame":
            return table.to_reader(max_chunksize=100)
        if request.param == "parquet":
            pq.write_table(table, path, row_group_size=100)
        else:
            write_arrow(table, path, "zstd" if request.param == "zstd" else None)
        return path

    return save


def test_values_and_offsets_or_a_list_go_where_an_array_does():
    values, offsets = np.arange(1, 7), [0, 3, 3, 4, 6]
    given = [(values, offsets), (torch.tensor(values), torch.tensor(offsets)), (ROWS,), (map(torch.tensor, ROWS),)]
    for arguments in given:
        data = bl.open({"x": bl.ragged(*arguments), "y": np.arange(4)})
        assert (data.columns["x"].shape, data.columns["x"].dtype, rows(data)) == ((4, None), "i64", ROWS)
    assert rows(bl.open([np.arange(4), bl.ragged(ROWS)]), "1") == ROWS
    assert rows(bl.open({"x": [bl.ragged(ROWS), np.array([[7, 8]])]})) == [*ROWS, [7, 8]]
    assert [row.tolist() for row in data[[3, 0]]["x"]] == [[5, 6], [1, 2, 3]]
    assert (data[-1]["x"].tolist(), data[[]]["x"]) == ([5, 6], [])
    assert "[4, ?]" in repr(data)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((np.arange(5), [0, 3, 2, 5]), r"row 1 .*\[3, 2\]"),
        ((np.arange(5), [0, 3, -1, 5]), "row 1 .*negative"),
        ((np.arange(5), [0.0, 5.0]), "float64"),
        (([[1], [2, None]],), "row 1 .*None"),
        (([[1], None],), "row 1 .*not a list"),
        (([np.ones((1, 2)), np.ones((1, 3))],), "row 1 .*only the first axis"),
        (([],), "no rows"),
    ],
)
def test_bad_rows_are_named(arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        bl.ragged(*arguments)


def test_documents_and_concat():
    data = bl.open({"x": np.array([5, 0, 6, 7, 0, 8], np.uint16)})
    assert rows(data.documents("x", start=0)) == [[5], [0, 6, 7], [0, 8]]
    assert data.documents("x", end=0).concat("x", 9)[:]["x"].tolist() == [5, 0, 9, 6, 7, 0, 9, 8, 9]
    with pytest.warns(RuntimeWarning, match="one document"):
        assert len(data.documents("x", start=1)) == 1
    with pytest.raises(TypeError, match="start="):
        data.documents("x")


@pytest.mark.parametrize("alike", [0, 250])
def test_lists_of_any_length_even_after_many_alike(save, tmp_path, alike):
    rng = np.random.default_rng(0)
    lengths = [3] * alike + rng.integers(0, 900, 300).tolist()
    ids = [rng.integers(0, 50000, length).tolist() for length in lengths]
    frames = [[[row, nth, 0.5] for nth in range(length % 5)] for row, length in enumerate(lengths)]
    columns = {
        "x": pa.array(ids, pa.list_(pa.int32())),
        "flags": pa.array([[it % 2 == 0 for it in row] for row in ids], pa.large_list(pa.bool_())),
        "frames": pa.array(frames, pa.list_(pa.list_(pa.float32(), 3))),
        "fixed": [[row, row] for row in range(len(ids))],
    }
    for source, cache in [(save(**columns), ""), (save(**columns), tmp_path / "cache")]:
        for _ in range(2 if isinstance(source, Path) else 1):
            data = bl.open(source, cache_dir=cache)
            assert [it.shape[1:] for it in data.columns.values()] == [(None,), (None,), (None, 3), (2,)]
            assert (rows(data), rows(data, "frames"), rows(data, "flags")) == (ids, frames, columns["flags"].tolist())
    assert data.stats("frames").max.tolist() == [max(row[0][0] for row in frames if row), 3, 0.5]
    assert data.stats("frames", pool="all").count.tolist() == [3 * sum(map(len, frames))]


def test_plain_arrow_is_read_in_place(tmp_path):
    write_arrow(pa.table({"x": ROWS * 60}), tmp_path / "x.arrow")
    assert rows(bl.open(tmp_path / "x.arrow", temp_dir=tmp_path / "absent")) == ROWS * 60
    assert rows(bl.table(pa.table({"x": ROWS}).slice(1), temp_dir=tmp_path / "absent")) == ROWS[1:]


def test_frames_and_hugging_face(tmp_path):
    for frame in (pd.DataFrame({"x": ROWS}), pl.DataFrame({"x": ROWS})):
        assert rows(bl.table(frame)) == ROWS
    tags = datasets.Features({"x": datasets.List(datasets.ClassLabel(names=list("abcdefg")))})
    hub = datasets.Dataset.from_dict({"x": ROWS}, tags)
    chosen = bl.open(hub.select([3, 1, 0]))
    assert (rows(chosen), chosen.columns["x"].classes) == ([ROWS[3], [], ROWS[0]], tuple("abcdefg"))
    assert rows(bl.pack(chosen, tmp_path / "x.bpk")) == rows(chosen)
    hub.save_to_disk(tmp_path / "saved", num_shards=4)
    assert rows(bl.open(tmp_path / "saved")) == ROWS


def test_nulls_are_named_or_filled(save):
    for last, filled in [([7, None], [7, -1]), (None, [])]:
        lists = [*ROWS * 40, [], last, [8]]
        with pytest.raises(ValueError, match=r"row 161 .*null"):
            bl.open(save(x=lists))
        assert rows(bl.open(save(x=lists), fill=-1)) == [*ROWS * 40, [], filled, [8]]
    with pytest.raises(ValueError, match=r"row 1 .*only the outermost"):
        bl.open(save(x=[[[1, 2]], [[3, 4], [5]]]))


def test_an_empty_list_among_alike_ones_is_a_gap_only_where_gaps_are_filled(save):
    lists = [[1, 2], [], [3, 4]]
    assert rows(bl.open(save(x=lists))) == lists
    assert bl.open(save(x=lists), fill=9)[:]["x"].tolist() == [[1, 2], [9, 9], [3, 4]]
    assert rows(bl.open([save(x=lists), save(x=ROWS)], fill=9)) == lists + ROWS
    assert rows(bl.open(save(x=lists), fill=9, like=bl.open(save(x=ROWS)))) == lists


def test_shards_join_whatever_their_lengths_and_types(save):
    narrow, empty = pa.array(ROWS, pa.list_(pa.int8())), pa.array([[], []], pa.list_(pa.int64()))
    assert rows(bl.open([save(x=[[300, 1]]), save(x=narrow), save(x=empty)])) == [[300, 1], *ROWS, [], []]
    assert rows(bl.open([save(x=[[1, 2]]), save(x=[[3]])])) == [[1, 2], [3]]
    assert rows(bl.open([save(x=ROWS, y=[1, 2, 3, 4]), save(y=[5])], fill=0)) == [*ROWS, []]
    with pytest.warns(RuntimeWarning, match="lacks"):
        torn = bl.open([save(x=ROWS, y=[1, 2, 3, 4]), save(y=[5])])
    with pytest.raises(ValueError, match="lacks the column"):
        torn[:]
    # These share only a ragged column, whose values differ, so they are shards and do not stand side by side.
    assert len(bl.open([save(x=[[1], [2, 3]], a=[1, 2]), save(x=[[1], [2, 4]], b=[3, 4])], fill=0)) == 4


def test_lists_of_codes_and_a_ragged_label(save):
    data = bl.open(save(x=[[7, 5], [], [5]], a=[0.5, 1.5, 2.5]), codes="x", unknown="?", label="x")
    assert (data.columns["labels"].classes, rows(data, "labels")) == (("5", "7", "?"), [[1, 0], [], [0]])
    with pytest.raises(ValueError, match=r"ragged.*features"):
        bl.open(save(x=ROWS, y=[1, 2, 3, 4]), label="y")


def test_a_writer_takes_ragged_rows(tmp_path):
    with bl.Writer(tmp_path / "x.bpk", compress="lz4", tile_rows=3, shard_size=50) as writer:
        writer.append(x=bl.ragged(ROWS), y=np.arange(4))
        writer.append(y=np.arange(1), x=bl.ragged([[]]))
        with pytest.raises(ValueError, match=r"i64\[\?\], but i64\[2\]"):
            writer.append(x=np.ones((1, 2), np.int64), y=np.arange(1))
        writer.append(x=bl.ragged(ROWS), y=np.arange(4))
    bl.verify(tmp_path / "x.bpk")
    assert rows(bl.open(tmp_path / "x.bpk")) == [*ROWS, [], *ROWS]


def test_a_frame_with_bad_offsets_names_the_row():
    offsets = np.array([0, 2, 3, 4, 5], np.int32)
    lists = pa.Array.from_buffers(pa.list_(pa.int64()), 4, [None, pa.py_buffer(offsets)], children=[pa.array(range(5))])
    table = pa.table({"x": lists})
    offsets[3] = 1
    with pytest.raises(ValueError, match=r"row 2 .*offsets"):
        bl.table(table)


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize(("kind", "dtype"), [(pa.list_, np.int32), (pa.large_list, np.int64)])
@pytest.mark.parametrize("offset", [1, -1, 999])
def test_a_file_with_bad_offsets_names_the_row(tmp_path, compression, kind, dtype, offset):
    offsets = np.arange(151, dtype=dtype) * 2
    buffers, values = [None, pa.py_buffer(offsets)], pa.array(range(300))
    table = pa.table({"x": pa.Array.from_buffers(kind(pa.int64()), 150, buffers, children=[values])})
    offsets[123] = offset
    write_arrow(table, tmp_path / "x.arrow", compression)
    with pytest.raises(ValueError, match=r'offsets of row 122 .*"x"'):
        bl.open(tmp_path / "x.arrow")


def test_long_lists_come_back_whole_from_many_threads(tmp_path):
    offsets = np.cumsum([0, *np.random.default_rng(0).integers(0, 300, 2000)])
    values = np.arange(offsets[-1] * 7, dtype=np.int32)
    frames = pa.ListArray.from_arrays(offsets, pa.FixedSizeListArray.from_arrays(values, 7))
    table = pa.table({"x": frames, "mask": pa.ListArray.from_arrays(offsets, values[: offsets[-1]].astype(np.int8))})
    pq.write_table(table, tmp_path / "x.parquet", row_group_size=700)
    read = bl.open(tmp_path / "x.parquet")[:]
    assert [len(row) for row in read["x"]] == [len(row) for row in read["mask"]] == np.diff(offsets).tolist()
    assert np.array_equal(np.concatenate(read["x"]), values.reshape(-1, 7))
    assert np.array_equal(np.concatenate(read["mask"]), values[: offsets[-1]].astype(np.int8))
