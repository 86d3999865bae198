"""`data[...]`, and the table that describes a dataset."""

import os
import sys
from collections.abc import Iterable
from xml.etree import ElementTree

import numpy as np
import pytest

import bunchline as bl

MASK = np.arange(20) % 3 == 0
KEYS = [
    *(7, -1, -20, np.uint8(3), np.array(4), ...),
    *(np.s_[:5], np.s_[-3:], np.s_[2:17:4], np.s_[::-1], np.s_[9:2], np.s_[15:99]),
    *([3, 9], [9, 3, 9, -1], [], range(-2, 2), np.array([19], np.uint8), MASK, MASK.tolist(), np.zeros(20, bool)),
]


def assert_like_numpy(data, arrays):
    for key in KEYS:
        found = data[key]
        assert list(found) == list(arrays)
        for name, array in arrays.items():
            np.testing.assert_array_equal(found[name], array[key], err_msg=f"{name}[{key}]", strict=True)


def test_rows_are_chosen_as_numpy_does(tmp_path):
    values = np.arange(120).reshape(20, 2, 3)
    arrays = {dtype: values.astype(dtype) for dtype in ["u1", "i2", "u4", "i8", "f2", "f4", "f8"]}
    arrays |= {"flat": np.arange(20), "bool": MASK, "empty": np.zeros((20, 0), np.float32)}
    assert_like_numpy(bl.open(arrays), arrays)
    np.save(tmp_path / "x-0.npy", values[:8])
    np.save(tmp_path / "x-1.npy", np.asfortranarray(values[8:]))
    assert_like_numpy(bl.open(tmp_path / "x-*.npy"), {"x": values})
    bl.pack(arrays, tmp_path / "all.bpk", compress="zstd")
    assert_like_numpy(bl.open(tmp_path / "all.bpk"), arrays)


def test_views_give_what_a_loader_would(tmp_path):
    flat = np.arange(43)
    windows = np.lib.stride_tricks.sliding_window_view(flat, 5)[::2]
    assert_like_numpy(bl.open({"t": flat}).windows("t", 5, 2), {"t": windows})
    assert_like_numpy(bl.open({"t": flat}).take(slice(40, 0, -2)), {"t": flat[40:0:-2]})
    assert_like_numpy(bl.open({"t": flat[:40].reshape(4, 5, 2)}).flatten(), {"t": flat[:40].reshape(20, 2)})
    assert_like_numpy(bl.mix([{"t": flat[:5]}, {"t": flat[5:20]}], [1, 1]), {"t": flat[:20]})
    (tmp_path / "pets.csv").write_text("pet,age\n" + "dog,1\ncat,2\n" * 10)
    assert_like_numpy(bl.open(tmp_path / "pets.csv", codes="pet").select("pet"), {"pet": np.array([1, 0] * 10)})


def test_sparse_rows_are_dense():
    sparse = pytest.importorskip("scipy.sparse")
    dense = np.triu(np.arange(140, dtype=np.float32).reshape(20, 7))
    data = bl.open({"x": sparse.csr_array(dense)})
    assert_like_numpy(data, {"x": dense})
    assert repr(data).endswith("'x'     f32    [20, 7]  sparse")


def test_bf16_needs_no_package(monkeypatch):
    torch, ml_dtypes = pytest.importorskip("torch"), pytest.importorskip("ml_dtypes")
    values = torch.linspace(-3, 3, 20).bfloat16()
    data = bl.open({"x": values})
    assert_like_numpy(data, {"x": values.float().numpy().astype(ml_dtypes.bfloat16)})
    assert data[torch.tensor(3)]["x"].shape == () and data[torch.tensor([3])]["x"].shape == (1,)
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    assert_like_numpy(data, {"x": values.float().numpy()})


class Counting:
    shape, dtype = (10**12,), np.dtype(np.int64)

    def __init__(self):
        self.read = []

    def __getitem__(self, part):
        self.read += range(part.start, part.stop)
        return np.arange(part.start, part.stop)


def test_only_the_chosen_rows_are_read():
    source = Counting()
    data = bl.open({"x": bl.lazy(source)})
    assert "1,000,000,000,000 rows" in repr(data) and data._repr_html_() and source.read == []
    for key, rows in [(np.s_[:3], [0, 1, 2]), ([3, 9], [3, 9]), (np.s_[:: 10**12 // 2], [0, 10**12 // 2])]:
        source.read.clear()
        assert data[key]["x"].tolist() == rows == sorted(source.read)


def test_the_arrays_are_copies():
    values = np.arange(5)
    bl.open({"x": values})[:]["x"][:] = 0
    assert values.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("key", "error", "words"),
    [
        (5, IndexError, "row 5: the data has 5 rows"),
        (-6, IndexError, "row -6"),
        (2**70, IndexError, "the data has 5 rows"),
        ([0, 5], IndexError, "row 5"),
        ([True], ValueError, "the mask has 1 values"),
        ("x", TypeError, r"data.select\('x'\)"),
        ((1, 2), TypeError, "give a list"),
        (True, TypeError, "no row number"),
        (1.0, TypeError, "not float"),
        (None, TypeError, "not NoneType"),
    ],
)
def test_bad_keys(key, error, words):
    with pytest.raises(error, match=words):
        bl.open({"x": np.arange(5)})[key]


def test_a_dataset_is_no_sequence_and_no_array():
    source = Counting()
    data = bl.open({"x": bl.lazy(source)})
    assert not isinstance(data, Iterable) and not np.iterable(data)
    for use in iter, reversed, bl.lazy, data.take, lambda it: 1 in it:
        with pytest.raises(TypeError):
            use(data)
    with pytest.raises(TypeError, match="expected an array or a tensor, not Dataset"):
        bl.open({"y": data})
    pair = [data, data.take(range(3))]
    assert np.asarray(data).item() is data and np.random.default_rng(0).choice(pair) in pair
    assert np.array(pair).tolist() == np.array(pair, dtype=object).tolist() == pair
    assert list(bl.open([data]).columns) == ["x"] and source.read == []


def test_the_table(tmp_path):
    lines = [f"{pet},2024-01-0{day},{day}" for day, pet in enumerate(["dog", "cat", "eel", "ant"], 1)]
    (tmp_path / "pets.csv").write_text("\n".join(["pet,born,年齢", *lines]), encoding="utf-8")
    data = bl.open([bl.open(tmp_path / "pets.csv", codes="pet", times="born"), {"x": np.zeros((4, 2, 3), np.uint8)}])
    assert repr(data).splitlines() == [
        "bunchline.Dataset: 4 rows, 4 columns",
        "  column  dtype  shape",
        "  'pet'   i64    [4]        4 classes: 'ant', 'cat', 'dog', ...",
        "  'born'  i64    [4]        unit D",
        "  '年齢'  i64    [4]",
        "  'x'     u8     [4, 2, 3]",
    ]


def test_users_text_stays_text():
    names = ["<script>alert(1)</script>", "\x1b[2J\n\u202e&amp;", "$x$" + "y" * 10_000]
    data = bl.open({name: np.zeros(2, np.int64) for name in names[1:]} | {names[0]: np.zeros(3, np.int64)})
    lines = repr(data).split("\n")
    assert lines[0] == "bunchline.Dataset: no common row count, 3 columns"
    assert len(lines) == 5 and all(line.isprintable() and len(line) < 80 for line in lines)
    table = ElementTree.fromstring(data._repr_html_())
    assert {it.tag for it in table.iter()} == {"table", "caption", "thead", "tbody", "tr", "th", "td", "code"}
    assert {repr(names[0]), repr(names[1])} <= set(table.itertext())


def test_classes_stay_text(tmp_path):
    (tmp_path / "t.csv").write_text("x,tag\n1,<b>\n2,\x1b[0m\n")
    data = bl.open(tmp_path / "t.csv", codes="tag")
    note = r"2 classes: '\x1b[0m', '<b>'"
    assert repr(data).endswith(note) and note in ElementTree.fromstring(data._repr_html_()).itertext()


def test_many_columns_make_a_small_table():
    column = np.arange(2)
    data = bl.open({f"c{index}": column for index in range(1000)})
    lines = [line.split()[:2] for line in repr(data).splitlines()]
    assert len(lines) == 23 and lines[11:14] == [["'c9'", "i64"], ["...", "980"], ["'c990'", "i64"]]
    assert len(data._repr_html_()) < 10_000 and len(data[1]) == 1000


def test_a_damaged_file_is_described_but_not_read(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(100_000))
    data = bl.open(tmp_path / "x.npy")
    os.truncate(tmp_path / "x.npy", 200)
    assert "100,000 rows" in repr(data)
    for key in -1, np.s_[-5:], [99_999, 5, 70_000], np.s_[::3]:
        with pytest.raises(OSError, match="x.npy"):
            data[key]
