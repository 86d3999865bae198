"""Small tables of the kinds that loaders are known to misread or refuse. Each gives the rows that its writer meant."""

import json

import numpy as np
import pyarrow as pa
import pytest
from table_helpers import parquet, quietly, read

import bunchline as bl

pytestmark = pytest.mark.filterwarnings("ignore:.*bunchline pack")


def stream(path, legacy=False, **columns):
    table, options = pa.table(columns), pa.ipc.IpcWriteOptions(use_legacy_format=legacy)
    with pa.ipc.new_stream(path, table.schema, options=options) as out:
        out.write_table(table)
    return path


# A file's name and lines, the options, and its columns.
TEXTS = {
    "uneven numbers after a word in the header": (
        "a.csv",
        ["plant,610.5,612.25,615", "oak,0.25,0.5,0.75", "elm,0.5,0.125,0.5", "oak,0.75,0.25,0.25", "elm,0.5,0.5,0.75"],
        {},
        {"610.5": [0.25, 0.5, 0.75, 0.5], "612.25": [0.5, 0.125, 0.25, 0.5], "615": [0.75, 0.5, 0.25, 0.75]},
    ),
    "uneven numbers before the label in the header": (
        "a.csv",
        ["700,702,710,kind", "0.25,0.5,0.5,u", "0.5,0.75,0.25,t", "0.125,0.5,0.75,u"],
        {"label": "kind"},
        {"features": [[0.25, 0.5, 0.5], [0.5, 0.75, 0.25], [0.125, 0.5, 0.75]], "labels": [1, 0, 1]},
    ),
    "a stray quote and an inch two lines on": (
        "a.tsv",
        ["n\tnote\tok", '5\t"as it were\t1', "6\tnothing\t0", '7\ta pipe of 2"\t0', "8\tend\t1"],
        {"skip": "note"},
        {"n": [5, 6, 7, 8], "ok": [1, 0, 0, 1]},
    ),
    "speech over the last two rows": (
        "a.tsv",
        ["n\tnote\tok", "5\tstart\t0", '6\t"Wait, he called\t1', '7\tI am coming."\t0'],
        {"skip": "note"},
        {"n": [5, 6, 7], "ok": [0, 1, 0]},
    ),
    "the index of pandas beside a label": (
        "a.csv",
        ["w,ok,__index_level_0__", "2.5,0,9", "3.5,1,4"],
        {"label": "ok"},
        {"features": [[2.5], [3.5]], "labels": [0, 1]},
    ),
    "the index of pandas in TSV": ("a.tsv", ["w\t__index_level_0__", "2.5\t9", "3.5\t4"], {}, {"w": [2.5, 3.5]}),
    "spaces and words without a header": (
        "a.data",
        ["AB_1   0.25  0.5   yes", "CD_22  0.5   0.75  no", "EF_3   0.75  0.25  yes"],
        {"label": 3},
        {"features": [[0.25, 0.5], [0.5, 0.75], [0.75, 0.25]], "labels": [1, 0, 1]},
    ),
    "spaces and words with a header": (
        "a.txt",
        ["lake depth fish", "Erne 4.5 3", "Derg 6.5 8", "Ree 2.5 5"],
        {},
        {"depth": [4.5, 6.5, 2.5], "fish": [3, 8, 5]},
    ),
    "quoted row names of R": (
        "a.csv",
        ['"u","v"', '"1",0.5,7', '"2",1.5,9', '"3",2.5,8'],
        {},
        {"u": [0.5, 1.5, 2.5], "v": [7, 9, 8]},
    ),
    "bare row names of R": (
        "a.tsv",
        ["u\tv", "rA\t3\t1", "rB\t0\t6", "rC\t4\t4"],
        {},
        {"u": [3, 0, 4], "v": [1, 6, 4]},
    ),
    "a label in single quotes": (
        "a.csv",
        ["2.5,0.5,'1'", "1.25,4.5,'-1'", "3.75,1.5,'1'"],
        {"label": 2},
        {"features": [[2.5, 0.5], [1.25, 4.5], [3.75, 1.5]], "labels": [1, -1, 1]},
    ),
    "numbers and words in single quotes": (
        "a.csv",
        ["mass,rank,sort", "0.5,'2','m'", "4.5,'7','n'"],
        {},
        {"mass": [0.5, 4.5], "rank": [2, 7]},
    ),
}

# The columns of each Parquet file, the source, the options, and its columns.
FOLDERS = {
    "shards of nulls": (
        {"p0": {"u": [None], "v": [7]}, "p1": {"u": [0.5], "v": [8]}, "p2": {"u": [1.5, 2.5], "v": [None, None]}},
        "",
        {"fill": -9},
        {"u": [-9, 0.5, 1.5, 2.5], "v": [7, 8, -9, -9]},
    ),
    "an attempt that Spark left": (
        {"m/part-0": {"u": [0.5]}, "n/part-1": {"u": [1.5]}, "_temporary/0/attempt/part-1": {"u": [1.5]}},
        "**/*.parquet",
        {},
        {"u": [0.5, 1.5]},
    ),
    "a type for each shard": ({"0": {"u": [4, 5]}, "1": {"u": [0.5]}}, "", {}, {"u": [4, 5, 0.5]}),
    "an empty shard without types": (
        {"0": {"u": [0.5, 1.5], "v": ["q", "p"]}, "1": {"u": pa.array([], "f8"), "v": pa.nulls(0)}},
        "",
        {"label": "v"},
        {"features": [[0.5], [1.5]], "labels": [1, 0]},
    ),
    "a partition as the label": (
        {"c=3/f": {"u": [0.5]}, "c=4/f": {"u": [1.5, 2.5]}},
        "**/*.parquet",
        {"label": "c"},
        {"features": [[0.5], [1.5], [2.5]], "labels": [3, 4, 4]},
    ),
    "partitions of a folder": (
        {"m=9/f": {"u": [0.5]}, "m=10/f": {"u": [1.5]}},
        "",
        {},
        {"u": [0.5, 1.5], "m": [9, 10]},
    ),
}


@pytest.mark.parametrize("case", TEXTS)
def test_text(tmp_path, case):
    name, lines, options, expected = TEXTS[case]
    (tmp_path / name).write_text("\n".join(lines) + "\n")
    assert read(tmp_path / name, **options)[0] == expected


@pytest.mark.parametrize("case", FOLDERS)
def test_folder(tmp_path, case):
    files, source, options, expected = FOLDERS[case]
    for name, columns in files.items():
        parquet(tmp_path / f"{name}.parquet", **columns)
    assert read(tmp_path / source, **options)[0] == expected


def test_columns_of_equal_length_do_not_slide(tmp_path):
    for index, columns in enumerate([{"u": [0.5]}, {"u": [1.5], "v": [1]}, {"v": [2]}]):
        parquet(tmp_path / f"p{index}.parquet", **columns)
    with pytest.raises(ValueError, match='p0.parquet.*"v".*fill='):
        bl.open(tmp_path, label="v")


def test_a_glob_says_which_partition_keys_it_leaves_out(tmp_path):
    for month in (1, 2):
        parquet(tmp_path / f"month={month}/f.parquet", u=[month + 0.5])
    columns, (warning,) = read(tmp_path / "**/*.parquet")
    assert columns == {"u": [1.5, 2.5]} and '"month"' in warning


def test_the_result_of_a_map_is_no_shard(tmp_path):
    stream(tmp_path / "data-00000-of-00001.arrow", u=[2, 4])
    stream(tmp_path / "cache-00ff00ff00ff00ff.arrow", u=[1, 2])
    (tmp_path / "state.json").write_text(json.dumps({"_data_files": [{"filename": "data-00000-of-00001.arrow"}]}))
    assert quietly(tmp_path) == {"u": [2, 4]}


@pytest.mark.parametrize("ending", ["-00000-of-00001.parquet", ".csv"])
def test_a_test_set_is_not_joined_in_silence(tmp_path, ending):
    for split, value in [("train", 1), ("test", 2)]:
        path = tmp_path / f"{split}{ending}"
        path.write_text(f"u,v\n{value},0\n") if ending == ".csv" else parquet(path, u=[value], v=[0])
    _, (warning,) = read(tmp_path, label="v")
    assert f"train{ending}" in warning and f"test{ending}" in warning


@pytest.mark.parametrize(
    ("save", "shape", "axes"), [(stream, (3, 4, 2), (0, 2, 1)), (parquet, (2, 2, 3, 2), (0, 1, 3, 2))]
)
def test_a_permuted_tensor(tmp_path, save, shape, axes):
    values = np.arange(24, dtype="u1").reshape(shape).transpose(axes)
    path = save(tmp_path / "tensors", t=pa.FixedShapeTensorArray.from_numpy_ndarray(values))
    assert quietly(path) == {"t": values.reshape(len(values), -1).tolist()}


def test_a_legacy_stream(tmp_path):
    assert quietly(stream(tmp_path / "a.arrow", legacy=True, u=[0.5, 4.5])) == {"u": [0.5, 4.5]}


def test_a_footer_that_counts_no_rows(tmp_path):
    path = parquet(tmp_path / "a.parquet", u=[7, 8, 9, 10, 11])
    # In Thrift, the total is an i64 field with the zigzag of 5, just before the list of row groups.
    front, _, back = path.read_bytes().partition(b"\x16\x0a\x19\x1c")
    path.write_bytes(front + b"\x16\x00\x19\x1c" + back)
    assert pa.parquet.read_metadata(path).num_rows == 0
    assert quietly(path) == {"u": [7, 8, 9, 10, 11]}
