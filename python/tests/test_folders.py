"""Folders as the real tools write them, and the warnings about folders."""

import glob
import json
import re

import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from table_helpers import parquet, quietly, read

import bunchline as bl

pytestmark = pytest.mark.filterwarnings("ignore:.*bunchline pack")


def rows(columns):
    return sorted(zip(*columns.values(), strict=True))


@pytest.fixture(params=["plain", "cached"])
def cache(request, tmp_path_factory, monkeypatch):
    if request.param == "cached":
        monkeypatch.setenv("BUNCHLINE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


def test_filled_columns_are_not_said_to_be_left_out(tmp_path, cache):
    parquet(tmp_path / "a.parquet", x=[None, None], y=[1, 2])
    (tmp_path / "b.csv").write_text("x,y\n0.5,3\n")
    parquet(tmp_path / "c.parquet", x=[None], y=[None])
    for _ in range(2):
        assert quietly(tmp_path, fill=-1) == {"x": [-1, -1, 0.5, -1], "y": [1, 2, 3, -1]}


def test_text_that_is_filled_gets_a_warning(tmp_path, cache):
    parquet(tmp_path / "a.parquet", x=[0.5], y=[1])
    (tmp_path / "b.csv").write_text("x,y\nlow,2\nhigh,3\n")
    for _ in range(2):
        columns, (said,) = read(tmp_path, fill=0)
        assert columns == {"x": [0.5, 0, 0], "y": [1, 2, 3]}
        assert re.search('b.csv.*"x" holds text.*filled', said)


def test_a_gap_fails_a_loader_of_its_column_and_no_other(tmp_path):
    parquet(tmp_path / "a.parquet", x=[1, 2], y=[5, 6])
    parquet(tmp_path / "b.parquet", x=[3])
    with pytest.warns(RuntimeWarning, match='b.parquet.*lacks the column "y"'):
        data = bl.open(tmp_path)
    ((x,),) = bl.Loader(data, 3, columns=["x"], shuffle=False, framework="numpy")
    assert x.tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match='b.parquet.*lacks the column "y"'):
        next(iter(bl.Loader(data, 1, shuffle=False, framework="numpy")))


def test_an_empty_frame_of_pandas_is_harmless(tmp_path, cache):
    pd = pytest.importorskip("pandas")
    pd.DataFrame(columns=["a", "b", "y"]).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5], "y": ["q", "p"]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame().to_parquet(tmp_path / "2.parquet")
    assert quietly(tmp_path, label="y") == {"features": [[1, 0.5], [2, 1.5]], "labels": [1, 0]}


def test_tables_side_by_side_whose_ids_differ_get_a_warning(tmp_path):
    parquet(tmp_path / "features.parquet", id=[7, 8, 9], x=[1, 2, 3])
    parquet(tmp_path / "labels.parquet", id=[7, 9, 8], y=[1, 3, 2])
    with pytest.warns(RuntimeWarning, match='labels.parquet.*features.parquet.*"id" differs in row 1'):
        bl.open(tmp_path)


def test_files_that_may_be_shards_or_tables_get_a_warning(tmp_path):
    parquet(tmp_path / "part-0.parquet", x=[1, 2])
    parquet(tmp_path / "part-1.parquet", y=[3, 4])
    columns, (said,) = read(tmp_path)
    assert columns == {"x": [1, 2], "y": [3, 4]}
    assert re.search("part-1.parquet.*part-0.parquet.*named as shards", said)


def test_hugging_face_gives_the_rows_of_load_from_disk(tmp_path):
    datasets = pytest.importorskip("datasets")
    datasets.Dataset.from_dict({"x": list(range(12))}).save_to_disk(tmp_path, num_shards=4)
    datasets.Dataset.from_dict({"x": [5, 4, 3]}).save_to_disk(tmp_path, num_shards=3)
    saved = datasets.load_from_disk(tmp_path)
    saved.map(lambda row: {"x": row["x"] * 100})
    assert len(list(tmp_path.glob("*.arrow"))) == 4 + 3 + 1
    for source in [tmp_path, tmp_path / "*.arrow", tmp_path / "data-*", tmp_path / "**"]:
        assert quietly(source) == {"x": [5, 4, 3]}
    with pytest.warns(RuntimeWarning, match="does not count.*cache-.*data-00003-of-00004"):
        bl.open(sorted(tmp_path.glob("*.arrow")))

    state = json.loads((tmp_path / "state.json").read_text())
    state["_data_files"].reverse()
    (tmp_path / "state.json").write_text(json.dumps(state))
    assert quietly(tmp_path) == datasets.load_from_disk(tmp_path).to_dict() == {"x": [3, 4, 5]}


def test_a_dataset_dict_is_opened_one_split_at_a_time(tmp_path):
    datasets = pytest.importorskip("datasets")
    train, test = (datasets.Dataset.from_dict({"x": values}) for values in ([1, 2], [9]))
    datasets.DatasetDict(train=train, test=test).save_to_disk(tmp_path)
    with pytest.raises(ValueError, match=f'2 splits.*"{tmp_path}/train", "{tmp_path}/test"'):
        bl.open(tmp_path)
    assert quietly(tmp_path / "test") == {"x": [9]}
    assert "joined into one set" in read(tmp_path / "*/*.arrow")[1][0]
    datasets.DatasetDict(train=train).save_to_disk(tmp_path)
    assert quietly(tmp_path) == quietly(tmp_path / "**/*.arrow") == {"x": [1, 2]}


def test_delta_gives_its_live_rows(tmp_path, monkeypatch):
    deltalake = pytest.importorskip("deltalake")
    folder = tmp_path / "table"

    def write(mode, **columns):
        deltalake.write_deltalake(folder, pa.table(columns), mode=mode, partition_by=["zip", "k"])

    write("error", x=[100, 200], zip=["007", "007"], k=[1, 2])
    write("overwrite", x=[1, 2, 3], zip=["007", "a b/%", "007"], k=[1, 1, 2])
    write("append", x=[4, 5], zip=["007", "007"], k=[1, None])
    table = deltalake.DeltaTable(folder)
    table.delete("x = 3")
    table.optimize.compact()
    table.create_checkpoint()
    assert rows(quietly(folder, codes="zip", fill=-1)) == [(1, 0, 1), (2, 1, 1), (4, 0, 1), (5, 0, -1)]
    assert bl.open(folder, label="zip", skip="k").columns["labels"].classes == ("007", "a b/%")
    assert rows(quietly(tmp_path / "**/*.parquet", skip=["zip", "k"])) == [(1,), (2,), (4,), (5,)]
    assert rows(quietly(folder / "zip=007/k=1")) == [(1,), (4,)]
    monkeypatch.chdir(folder / "zip=007/k=1")
    assert rows(quietly("*.parquet")) == [(1,), (4,)]
    assert "no live file" in read(glob.glob("*.parquet"))[1][0]
    with pytest.raises(ValueError, match="none of them is live"):
        bl.open(folder / "zip=007/k=2")

    (folder / "_delta_log" / f"{0:020}.json").unlink()
    for source in [folder, "*.parquet"]:
        with pytest.raises(ValueError, match=r"Delta table whose log lacks commit 0.*DeltaTable\(path\).scan\(\)"):
            bl.open(source)
    assert sorted(pa.table(deltalake.DeltaTable(folder).scan())["x"].to_pylist()) == [1, 2, 4, 5]


def test_delta_with_column_mapping_is_refused(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(tmp_path, pa.table({"x": [1]}), configuration={"delta.columnMapping.mode": "name"})
    with pytest.raises(ValueError, match="Delta table with column mapping"):
        bl.open(tmp_path)


def test_iceberg_is_refused(tmp_path):
    sql = pytest.importorskip("pyiceberg.catalog.sql")
    catalog = sql.SqlCatalog("local", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", pa.schema({"x": pa.int64()}))
    table.append(pa.table({"x": [1]}))
    table.overwrite(pa.table({"x": [2]}))
    folder = tmp_path / table.location().removeprefix(f"file://{tmp_path}/")
    for source in [folder, folder / "data", folder / "data/*.parquet", tmp_path / "**/*.parquet"]:
        with pytest.raises(ValueError, match=r"Iceberg table.*scan\(\).to_arrow\(\)"):
            bl.open(source)
    assert "Iceberg" in read(sorted(folder.glob("data/*.parquet")))[1][0]


CITIES = ["New York", "a/b=c%", "Zürich", "New York"]
PARTITIONED = {"x": [1, 2, 3, 4], "year": [2021, -5, None, 2021], "rate": [0.5, 2.0, 1e-7, 0.5], "city": CITIES}


def by_pyarrow(table, folder, keys):
    ds.write_dataset(table, folder, format="parquet", partitioning=keys, partitioning_flavor="hive")


def by_pyarrow_as_csv(table, folder, keys):
    ds.write_dataset(table, folder, format="csv", partitioning=keys, partitioning_flavor="hive")


def by_duckdb(table, folder, keys):
    duckdb = pytest.importorskip("duckdb")
    duckdb.from_arrow(table).query("t", f"COPY t TO '{folder}' (FORMAT parquet, PARTITION_BY ({', '.join(keys)}))")


def by_polars(table, folder, keys):
    pytest.importorskip("polars").from_arrow(table).write_parquet(folder, partition_by=keys)


@pytest.mark.parametrize("write", [by_pyarrow, by_pyarrow_as_csv, by_duckdb, by_polars])
def test_partition_keys_are_columns(tmp_path, write, cache):
    folder = tmp_path / "run=3" / "table"
    folder.parent.mkdir()
    write(pa.table(PARTITIONED | {"ok": [True, False, True, True]}), folder, ["year", "rate", "city", "ok"])
    expected = [(1, 2021, 0.5, 0, True), (2, -5, 2, 2, False), (3, -1, 1e-7, 1, True), (4, 2021, 0.5, 0, True)]
    for source in [folder, folder / "**/*.*", folder / "year=*"]:
        assert rows(quietly(source, codes="city", fill=-1)) == expected
    assert bl.open(folder, label="city", skip="year").columns["labels"].classes == tuple(sorted(set(CITIES)))
    with pytest.raises(ValueError, match="year=.*year.*fill="):
        bl.open(folder, label="city")
    columns, (said,) = read(folder, skip=["year", "ok"])
    assert list(columns) == ["x", "rate"]
    assert 'leaving out "city" (text)' in said


def test_a_glob_leaves_keys_out_until_one_is_named(tmp_path):
    by_pyarrow(pa.table({"x": [1, 2], "y": [0, 1], "year": [2020, 2021], "k": [8, 7]}), tmp_path, ["year", "k"])
    columns, (said,) = read(tmp_path / "**/*.parquet", label="y")
    assert columns == {"features": [[1], [2]], "labels": [0, 1]}
    assert '"k", "year"' in said
    assert quietly(tmp_path / "**/*.parquet", label="k") == {"features": [[1, 0, 2020], [2, 1, 2021]], "labels": [8, 7]}
    assert quietly(tmp_path / "**/*.parquet", skip=["year", "k"]) == {"x": [1, 2], "y": [0, 1]}
    assert quietly(tmp_path / "year=2021") == {"x": [2], "y": [1], "k": [7]}


def warned_globs(source):
    (said,) = read(source)[1]
    return re.findall('"([^"]*)"', said.partition("open each apart")[2])


@pytest.mark.parametrize(
    ("pattern", "train", "held_out"),
    [
        ("", ["train.csv"], ["test.csv"]),
        ("", ["train-00000-of-00002.csv", "train-00001-of-00002.csv"], ["validation-00000-of-00001.csv"]),
        ("*.csv", ["a_train.csv", "b_train.csv"], ["a_val.csv", "b_val.csv"]),
        ("", ["TrainData1.csv", "TrainData2.csv"], ["TestData.csv"]),
        ("**/*.csv", ["en/train/0.csv", "fr/train/1.csv"], ["en/dev/0.csv", "en/dev/1.csv"]),
        ("*/*", ["test_run/training.csv"], ["test_run/testing.csv"]),
        ("*", ["train/part-0.csv"], ["test/part-0.csv"]),
    ],
)
def test_joined_splits_get_a_warning_with_a_glob_for_each(tmp_path, pattern, train, held_out):
    for value, names in enumerate([train, held_out]):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"x\n{value}\n")
    found = [quietly(it)["x"] for it in warned_globs(tmp_path / pattern)]
    assert found == [[0] * len(train), [1] * len(held_out)]


@pytest.mark.parametrize(
    "names",
    [
        ["train.csv", "latest.csv", "contest.csv", "interval.csv", "devices.csv", "values.csv"],
        ["test.csv", "strain.csv", "trains.csv", "constraint.csv"],
        ["test/train-0.csv", "test/train-1.csv"],
        ["train_test_split/0.csv", "train/0.csv"],
        ["test-0.csv", "test-1.csv"],
    ],
)
def test_other_names_get_none(tmp_path, names):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x\n1\n")
    assert quietly(tmp_path / "**/*.csv") == {"x": [1] * len(names)}


def test_splits_that_are_listed_or_stay_apart_get_none(tmp_path):
    train, test = parquet(tmp_path / "a/train.parquet", x=[1]), parquet(tmp_path / "a/test.parquet", x=[2])
    assert quietly([train, test]) == {"x": [1, 2]}
    parquet(tmp_path / "b/train.parquet", seen=[1])
    parquet(tmp_path / "b/test.parquet", unseen=[2])
    assert quietly(tmp_path / "b") == {"unseen": [2], "seen": [1]}


def test_data_that_a_glob_hides_gets_a_warning_and_a_writers_marks_none(tmp_path):
    parquet(tmp_path / "a.parquet", x=[1])
    parquet(tmp_path / "_temporary/0/a.parquet", x=[1])
    (tmp_path / "_SUCCESS").touch()
    assert quietly(tmp_path / "**") == {"x": [1]}
    assert "_temporary" in read(sorted(tmp_path.glob("**/*.parquet")))[1][0]
    parquet(tmp_path / "_kQ3.parquet", x=[2])
    columns, (said,) = read(tmp_path / "*.parquet")
    assert columns == {"x": [1]}
    assert "_kQ3.parquet" in said
