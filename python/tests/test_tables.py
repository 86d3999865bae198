"""Tables, labels and stacks."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import bunchline as bl

TABLES = Path(__file__).resolve().parents[2] / "tests/fixtures/tables"
CLICKS = "price,age,user,item,site,click\n0.5,30,9007199254740993,7,b,1\n1.5,40,2,8,a,0\n"

pytestmark = pytest.mark.filterwarnings("ignore:.*(bunchline pack|leaving out)")


def batch(source, **options):
    (only,) = bl.Loader(source, shuffle=False, framework="numpy", **options)
    return [(part.dtype.name, part.tolist()) for part in only]


def write(folder, *texts):
    for index, text in enumerate(texts):
        (folder / f"{index}.csv").write_text(text)
    return [folder / f"{index}.csv" for index in range(len(texts))]


@pytest.mark.skipif(not TABLES.exists(), reason="the test files are not on this host")
def test_parquet_and_arrow_are_read():
    with pytest.warns(RuntimeWarning, match="index of pandas"):
        features, labels = batch(TABLES / "pandas.parquet", label="kind")
    assert (features, labels) == (("float32", [[0.5, 4], [1.5, 5], [2.5, 6]]), ("int64", [1, 2, 0]))
    with pytest.raises(ValueError, match="row 2.*fill="):
        bl.open({"whole": TABLES / "faults.arrow"})
    filled = batch(TABLES / "faults.arrow", columns=["whole"], fill=-1, skip="ragged")
    assert filled == [("int64", [1, 2, -1, 2**53 + 1])]


def test_listed_shards_agree_on_types_and_classes(tmp_path):
    train, test = write(tmp_path, "x,y\n1,dog\n2,cat\n", "x,y\n2.5,dog\n")
    assert bl.open([train, test]).columns == {"x": bl.Column("x", "f64", (3,))}
    assert batch([test, train], label="y") == [("float32", [[2.5], [1], [2]]), ("int64", [1, 1, 0])]
    classes = bl.open(train, label="y").columns["labels"].classes
    assert classes == ("cat", "dog")
    assert batch(test, label="y", classes=classes)[1] == ("int64", [1])
    assert batch(bl.open(test, codes="y").with_classes("y", classes))[1] == ("int64", [1])
    with pytest.raises(ValueError, match='"dog", which is not among'):
        bl.open(test, label="y", classes=["cat"])


def test_a_label_may_be_in_any_source(tmp_path):
    (table,) = write(tmp_path, "a,b\n1,2\n3,4\n")
    expected = [("float32", [[1, 2], [3, 4]]), ("int64", [1, 0])]
    sources = [table, {"y": np.array([5, 9], np.uint8)}]
    assert batch(sources, label="y", classes=np.array([9, 5])) == expected
    assert batch(bl.open(sources), label="y", classes=[9, 5]) == expected
    assert batch((np.array([[1, 2], [3, 4]]), np.array([1, 0])), label=1) == expected


def test_packing_and_verifying_take_a_label(tmp_path):
    (table,) = write(tmp_path, "x,y\n1,dog\n,cat\n")
    packed = bl.pack(table, tmp_path / "t.bpk", label="y", fill=-1)
    assert packed.columns["labels"].classes == ("cat", "dog")
    assert batch(packed) == [("float32", [[1], [-1]]), ("int64", [1, 0])]
    with pytest.warns(RuntimeWarning, match="'features', 'labels'"):
        bl.verify(table, label="y", fill=-1)


def test_a_recommender_gets_dense_floats_exact_ids_and_a_label(tmp_path):
    (clicks,) = write(tmp_path, CLICKS)
    with pytest.raises(ValueError, match=r'"user".*9007199254740993.*bl\.stack'):
        bl.open(clicks, label="click")
    dense = bl.stack(["price", "age"]).normalize([0.5, 30], [1, 2])
    assert batch(clicks, columns=[dense, bl.stack(["user", "item", "site"]), "click"], codes=["site"]) == [
        ("float32", [[0, 0], [1, 5]]),
        ("int64", [[2**53 + 1, 7, 1], [2, 8, 0]]),
        ("int64", [1, 0]),
    ]


def test_wrong_arguments_are_named(tmp_path):
    (clicks,) = write(tmp_path, CLICKS)
    with pytest.raises(TypeError, match="classes is a set"):
        bl.open(clicks, label="site", classes={"a", "b"})
    with pytest.raises(TypeError, match="label takes strings"):
        bl.open(clicks, label=["site", "click"])
    with pytest.raises(ValueError, match="open already"):
        bl.Loader(bl.open(clicks), fill=0)
    with pytest.raises(ValueError, match="no such column"):
        batch(clicks, columns=[bl.stack(["price", "size"])])
    with pytest.raises(TypeError, match="no stack"):
        bl.Cache(capacity=4, batch_size=2, columns=[bl.stack(["a", "b"])])


def test_each_column_may_have_its_own_fill(tmp_path):
    (table,) = write(tmp_path, "a,b\n1,\n,2\n")
    assert batch(table, fill={None: 0, "b": -1}) == [("int64", [1, 0]), ("int64", [-1, 2])]
    with pytest.raises(ValueError, match='"c".*no such column'):
        bl.open(table, fill={None: 0, "c": 1})
    with pytest.raises(TypeError, match="unknown="):
        bl.open(table, fill={"a": "none"})


def test_a_test_set_is_like_a_dataset_a_part_or_a_path(tmp_path):
    table, test = write(tmp_path, "x,city,y\n0.5,Oslo,dog\n,Lima,cat\n", "y,city,x\ndog,Rome,\nowl,Oslo,2\n")
    options = {"label": "y", "codes": "city", "unknown": "?", "fill": float("nan")}
    train = bl.open(table, **options)
    packed = bl.pack(train, tmp_path / "train.bpk")
    likes = [{"like": it} for it in (train, train.split([0.5, 0.5])[0], packed, tmp_path / "train.bpk")]
    for like in [*likes, {"like": table, **options}]:
        (_, features), labels = batch(test, **like)
        np.testing.assert_array_equal(features, [[np.nan, 0], [2, 2]])
        assert labels == ("int64", [2, 0])
    with pytest.raises(TypeError, match="like is a Dataset or a path"):
        bl.open(test, like=np.zeros(3))


def test_a_stratified_split_gives_each_part_its_share_of_each_class():
    data = bl.open({"y": np.repeat([0, 1, 2], [80, 10, 10]), "g": np.arange(100)})
    assert batch(data.split([0.9, 0.1], stratify="y")[1], columns=["y"]) == [("int64", [0] * 8 + [1, 2])]
    with pytest.raises(ValueError, match="not both"):
        data.split([0.9, 0.1], stratify="y", groups="g")
    with pytest.raises(TypeError, match="names a column"):
        data.split([0.9, 0.1], stratify=np.zeros(100))


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_a_click_log_needs_no_preparation(tmp_path, suffix):
    pa = pytest.importorskip("pyarrow")
    from pyarrow import feather, parquet

    def save(name, **columns):
        path, table = tmp_path / f"{name}.{suffix}", pa.table(columns)
        saver = parquet.write_table if suffix == "parquet" else feather.write_feather
        saver(table, path, compression="none" if suffix == "parquet" else "uncompressed")
        return path

    big = 2**53 + 1
    log = save("train", age=[20.0, None, 40.0], n=[1, 2, 3], user=[big, 7, None], ad=[5, 6, 5], site=["a", None, ""])
    train = bl.open(log, codes=["user", "ad", "site"], unknown="<unk>", fill={"age": 30.5})
    classes = [train.columns[name].classes for name in ("user", "ad", "site")]
    assert classes == [("7", str(big), "<unk>"), ("5", "6", "<unk>"), ("<unk>", "a")]
    assert train.stats(["age", "n"]).max.tolist() == [40, 3]

    later = save("test", site=["b", "a"], ad=[6.0, np.nan], user=[big, 8], n=[4.0, 5.0], age=[None, 50], x=[None, 1])
    test = bl.open(later, like=train)
    assert batch(test, columns=["age", "n", bl.stack(["user", "ad", "site"])]) == [
        ("float64", [30.5, 50]),
        ("int64", [4, 5]),
        ("int64", [[1, 1, 0], [2, 2, 1]]),
    ]


@pytest.mark.parametrize("form", ["frame", "parquet"])
def test_times_categories_and_columns_of_nulls_follow_the_training_set(tmp_path, form):
    pa = pytest.importorskip("pyarrow")
    from pyarrow import parquet

    def opened(name, columns, **options):
        if form == "frame":
            return bl.table(pa.table(columns), **options)
        parquet.write_table(pa.table(columns), tmp_path / name)
        return bl.open(tmp_path / name, cache_dir=tmp_path, **options)

    words = pa.array(["a", ""]).dictionary_encode()
    columns = {"at": pa.array([1, None], pa.timestamp("ms")), "x": [0.5, 1.5], "site": words, "os": ["mac", "bsd"]}
    train = opened("train.parquet", columns, times="at", codes=["site", "os"], unknown="?", fill=-1)
    assert (train.columns["at"].unit, train.columns["site"].classes) == ("ms", ("?", "a"))
    later = {"at": pa.array([7000, None], pa.timestamp("us")), "x": pa.nulls(2), "site": words, "os": pa.nulls(2)}
    for _ in range(2):
        test = opened("test.parquet", later, like=bl.pack(train, tmp_path / "train.bpk"))
        assert test.columns == train.columns
        assert [values for _, values in batch(test)] == [[7, -1], [-1, -1], [1, 0], [0, 0]]
    with pytest.raises(ValueError, match='row 1.*"x".*"b2", where the training set has f64'):
        opened("test.parquet", {**later, "x": pa.array(["2.5", "b2"]).dictionary_encode()}, like=train)


def test_class_labels_of_hugging_face_keep_their_names():
    datasets = pytest.importorskip("datasets")

    def labelled(names, codes):
        features = datasets.Features({"x": datasets.Value("int8"), "y": datasets.ClassLabel(names=names)})
        return datasets.Dataset.from_dict({"x": [1, 2], "y": codes}, features)

    train = bl.open(labelled(["pos", "neg"], [0, 1]), label="y", unknown="?")
    assert train.columns["labels"].classes == ("pos", "neg", "?")
    assert batch(bl.open(labelled(["neg", "mixed"], [0, 1]), like=train))[1] == ("int64", [1, 2])


def test_the_label_keeps_its_old_name_for_splits_and_draws():
    data = bl.open({"x": np.arange(10), "y": np.arange(10) // 8}, label="y")
    for name in ("y", "labels"):
        assert sorted(part[:]["labels"].tolist() for part in data.split([0.5, 0.5], groups=name)) == [[0] * 8, [1] * 2]
        (drawn,) = bl.Loader(data, 1000, columns="labels", balance=name, draws=1000, framework="numpy")
        assert 400 < drawn.sum() < 600


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_a_stored_nan_that_is_not_filled_gets_a_warning(tmp_path, suffix, dtype, recwarn):
    pa = pytest.importorskip("pyarrow")
    path, table = tmp_path / f"0.{suffix}", pa.table({"age": np.array([1, np.nan], dtype), "n": np.ones(2, dtype)})
    if suffix == "parquet":
        pytest.importorskip("pyarrow.parquet").write_table(table, path)
    else:
        pytest.importorskip("pyarrow.feather").write_feather(table, path, compression="uncompressed")
    (tmp_path / f"1.{suffix}").write_bytes(path.read_bytes())
    for fill, is_warned in [(None, False), ({"n": 0}, False), ({"age": np.nan}, False), ({"age": -1, "n": 0}, True)]:
        recwarn.clear()
        np.testing.assert_array_equal(bl.open(tmp_path, fill=fill)[:]["age"], [1, np.nan] * 2)
        warned = [str(it.message) for it in recwarn if "not filled" in str(it.message)]
        assert ['NaNs in "age" are' in text for text in warned] == [True] * is_warned


def test_a_shard_that_has_only_text_is_filled(tmp_path):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    for index, values in enumerate([["x"], [1]]):
        parquet.write_table(pa.table({"a": values}), tmp_path / f"{index}.parquet")
    assert bl.open(tmp_path, fill=5)[:]["a"].tolist() == [5, 1]
    with pytest.raises(ValueError, match="no column of numbers"):
        bl.open(tmp_path / "0.parquet", fill=5)


def test_a_dataset_says_why_it_cannot_be_pickled():
    with pytest.raises(TypeError, match="open its sources in each process"):
        pickle.dumps(bl.open({"x": np.arange(3)}))
