"""Gaps, types, times and training sets, over shards in each form that a table can have."""

import datetime as dt

import pyarrow as pa
import pytest
from pyarrow import csv, feather
from table_helpers import parquet, read

import bunchline as bl

pytestmark = pytest.mark.filterwarnings("ignore:.*bunchline pack")

TYPED = ["parquet", "arrow", "frame"]


@pytest.fixture(params=["plain", "cached"])
def save(request, tmp_path, monkeypatch):
    """Makes a source of some columns."""
    if request.param == "cached":
        monkeypatch.setenv("BUNCHLINE_CACHE_DIR", str(tmp_path / "cache"))
    numbers = iter(range(100))

    def save(form, **columns):
        path, table = tmp_path / f"part-{next(numbers)}.{form}", pa.table(columns)
        if form == "frame":
            return table.to_reader()
        if form == "parquet":
            return parquet(path, **columns)
        csv.write_csv(table, path) if form == "csv" else feather.write_feather(table, path, "uncompressed")
        return path

    return save


@pytest.mark.parametrize("second", [*TYPED, "csv"])
@pytest.mark.parametrize("first", ["frame", "parquet"])
def test_shards_are_filled_and_widened(save, first, second):
    shards = [
        save(first, n=pa.array([1, 2], "i2"), x=[0.5, 1.5], y=["b", "a"]),
        save(second, y=[None], n=[2.5], x=[None]),
        save(second, n=[3]),
    ]
    expected = {"n": [1, 2, 2.5, 3], "x": [0.5, 1.5, -1, -1], "y": [2, 1, 0, 0]}
    assert read(shards, codes="y", unknown="?", fill={"x": -1})[0] == expected


@pytest.mark.parametrize("form", TYPED)
def test_a_column_without_a_type_is_named_where_it_is_wanted(save, form):
    for options in [{"label": "y"}, {"codes": "y"}, {"fill": {"y": 0}}, {"times": "y"}]:
        with pytest.raises(ValueError, match='"y" holds only nulls.*like='):
            bl.open(save(form, x=[1], y=[None]), **options)


def test_a_blank_column_of_text_takes_its_own_fill(save):
    assert read(save("csv", y=[None, None], x=[1, 2]), fill={"y": 7}) == ({"y": [7, 7], "x": [1, 2]}, [])


@pytest.mark.parametrize("form", [*TYPED, "csv"])
def test_gaps_in_a_test_set_take_the_fill_of_the_training_set_in_its_type(save, form):
    at = pa.array([1, 2], pa.timestamp("ms"))
    options = {"times": "at", "codes": "c", "unknown": "?", "fill": {"at": -1, "x": 0.25, "z": 9}}
    train = bl.open(save("parquet", at=at, x=[0.5, 1.5], z=[1, 2], c=["p", "q"]), **options)
    shards = [
        save(form, c=["q"], x=[3], z=[None], at=pa.array([7], pa.timestamp("s"))),
        save(form, c=[None], z=[None], at=[None], extra=[1]),
    ]
    assert read(shards, like=train) == ({"at": [7000, -1], "x": [3, 0.25], "z": [9, 9], "c": [2, 0]}, [])


@pytest.mark.parametrize("form", TYPED)
def test_nulls_take_the_shape_of_the_training_sets_lists(save, form):
    train = bl.open(save(form, x=[1], v=[[0.5, 1.5]]), fill=0)
    assert read(save(form, x=[2], v=[None]), like=train)[0] == {"x": [2], "v": [[0, 0]]}


def test_an_empty_test_set_without_types_has_those_of_the_training_set(save):
    train = bl.open(save("parquet", x=[0.5], y=["a"]), label="y")
    test = bl.open(save("parquet", x=pa.nulls(0), y=pa.nulls(0)), like=train)
    assert [(it.dtype, it.shape) for it in test.columns.values()] == [("f32", (0, 1)), ("i64", (0,))]


def test_a_gap_in_a_test_set_fails_on_opening(save):
    train = bl.open(save("parquet", x=[1], z=[2], y=[3]), label="y")
    with pytest.raises(ValueError, match='part-2.*lacks the column "z".*fill='):
        bl.open([save("parquet", x=[1], z=[2]), save("parquet", x=[1])], like=train)


def test_partition_keys_follow_the_training_set(tmp_path):
    for folder in [
        "a/city=Oslo/n=1/day=2024-01-02",
        "a/city=Rome/n=2/day=2024-01-03",
        "b/city=Bern/n=NULL/day=19700105",
    ]:
        parquet(tmp_path / folder / "f.parquet", x=[0.5])
    train = bl.open(tmp_path / "a", codes="city", times="day", unknown="?", fill=-1)
    for source in ["b", "b/**/*.parquet"]:
        assert read(tmp_path / source, like=train) == ({"x": [0.5], "city": [0], "n": [-1], "day": [4]}, [])


def test_times_of_every_form_take_the_finest_unit(save):
    shards = [
        save("csv", t=[dt.date(1970, 1, 2)], x=[1]),
        save("frame", t=pa.array([3], pa.timestamp("s")), x=[2]),
        save("arrow", x=[3]),
        save("parquet", t=pa.array([5], pa.timestamp("ms", "Asia/Tokyo")), x=[4]),
    ]
    data = bl.open(shards, times="t", fill=-1)
    assert (data.columns["t"].unit, read(data)[0]["t"]) == ("ms", [86_400_000, 3000, -1, 5])


@pytest.mark.parametrize("form", TYPED)
def test_a_fill_is_the_same_in_shards_of_every_unit(save, form):
    times = [([2, None], "ms"), ([-1], "ms"), ([None, 5], "us")]
    shards = [save(form, t=pa.array(values, pa.timestamp(unit))) for values, unit in times]
    for _ in range(1 if form == "frame" else 2):
        assert read(shards, times="t", fill=-1)[0] == {"t": [2000, -1, -1000, -1, 5]}


def test_codes_that_look_alike_get_a_warning(save):
    columns, (warning,) = read(save("csv", x=[1, 2], c=["cat", "Cat"]), codes="c")
    assert columns["c"] == [1, 0] and '"Cat" and "cat" look alike' in warning


def test_durations_in_parquet_have_their_unit_without_being_named(save):
    shards = [save("parquet", x=[1], d=pa.array([2], pa.duration(unit))) for unit in ("s", "ms")]
    assert bl.open(shards).columns["d"].unit == "ms"
    assert read(shards, label="d")[0]["labels"] == [2000, 2]
    assert read(shards[0], like=bl.open(save("csv", x=[1], d=[1])))[0] == {"x": [1], "d": [2]}


def test_durations_join_plain_integers_as_in_release_1(save):
    shards = [save("parquet", x=[1], d=[3]), save("parquet", x=[2], d=pa.array([4], pa.duration("s")))]
    columns, (warning,) = read(shards)
    assert columns["d"] == [3, 4] and "are taken as times, which are s in" in warning


def test_a_row_of_blanks_is_not_left_out_in_silence(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("x,y\n1,2\n,\n3,4\n")
    columns, (warning,) = read(path, fill=0)
    assert columns["x"] == [1, 3] and "blank cells, from line 3" in warning
    path.write_text("x,y\n1,2\nNA,\n\n3,4\n,\n,\n")
    columns, said = read(path, fill=0)
    assert columns["x"] == [1, 0, 3] and not any("blank cells" in it for it in said)


@pytest.mark.parametrize("run", [1, 7, 8, 9, 200])
def test_runs_of_nulls_are_filled(save, run):
    def column(value, blank):
        return [value, *[blank] * run] * 3

    source = save("frame", a=pa.array(column(1, None), "i1"), b=column(0.5, None), c=column("w", None))
    expected = {"a": column(1, -2), "b": column(0.5, -2), "c": column(1, 0)}
    assert read(source, fill=-2, codes="c", unknown="?")[0] == expected
