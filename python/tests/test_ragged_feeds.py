"""Every source of ragged rows through the loader, against NumPy."""

import json
import re

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from token_helpers import write_megatron

import bunchline as bl

pytestmark = pytest.mark.filterwarnings("ignore:.*bunchline pack", "ignore:.*no rows left")

RNG = np.random.default_rng(0)
LENGTHS = RNG.integers(1, 12, 203)
# The first shard's rows are alike, and a few others are far longer than the rest.
LENGTHS[:20], LENGTHS[[50, 51, 202]] = 5, [700, 300, 500]
# Only a row's first token is 0, and its second tells it from the others.
ROWS = [np.int32([0, row + 1, *RNG.integers(1, 300, length)][:length]) for row, length in enumerate(LENGTHS)]
SHARDS = [ROWS[:20], ROWS[20:120], ROWS[120:]]
IDS = bl.col("tokens")
WIDE, CUT = IDS.cast("i32").pad("longest", multiple=4, value=-1), IDS.pad(6, truncate=True, side="left")
COLUMNS = [IDS, WIDE, WIDE.mask(), WIDE.lm_labels(), CUT, CUT.lengths(), IDS.multi_hot(300), "@row", "@mask"]


def parquet(folder, **options):
    for nth, rows in enumerate(SHARDS):
        pq.write_table(pa.table({"tokens": rows}), folder / f"{nth}.parquet", row_group_size=32)
    return bl.open(folder / "*.parquet", **options)


def cached(folder):
    parquet(folder, cache_dir=folder / "cache")
    return bl.open(folder / "*.parquet", cache_dir=folder / "cache")


def hub(_):
    return bl.open(datasets.Dataset.from_dict({"tokens": ROWS[::-1]}).select(range(len(ROWS))[::-1]))


def saved_hub(folder):
    datasets.Dataset.from_dict({"tokens": ROWS}).save_to_disk(folder, num_shards=3)
    return bl.open(folder)


def megatron(folder):
    for nth, rows in enumerate(SHARDS):
        write_megatron(folder / str(nth), rows)
    return bl.open(folder)


def documents(folder):
    for nth, tokens in enumerate(np.array_split(np.concatenate(ROWS), 3)):
        np.save(folder / f"{nth}.npy", tokens)
    return bl.open({"tokens": str(folder / "*.npy")}).documents("tokens", start=0)


def packed(folder):
    return bl.pack({"tokens": bl.ragged(ROWS)}, folder / "x.bpk", compress="zstd", tile_rows=8, shard_size=1000)


@pytest.fixture(scope="module", params=[parquet, cached, hub, saved_hub, megatron, documents, packed])
def data(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("source"))


def loader(data, columns, **settings):
    return bl.Loader(data, 4, columns=columns, framework="numpy", device="cpu", **settings)


def padded(rows, width, value):
    return np.reshape([[*row[:width], *[value] * (width - len(row))] for row in rows], (len(rows), width))


def numbers_fed(data, due, **settings):
    """The real rows of two ranks, each of which peeks and is then resumed. `due` has the rows by their numbers."""
    seen = []
    for rank in (0, 1):
        first, second = (loader(data, COLUMNS, rank=rank, world_size=2, **settings) for _ in range(2))
        peeked, epoch = first.peek(), iter(first)
        head = [next(epoch) for _ in range(3)]
        np.testing.assert_equal(peeked, head[0])
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        rest = list(second)
        np.testing.assert_equal(rest, list(epoch))
        for (values, offsets), wider, mask, labels, short, lengths, hot, numbers, real in head + rest:
            rows = [due[at] if at >= 0 else [] for at in numbers]
            width = -(-max(map(len, rows), default=0) // 4) * 4
            assert values.tolist() == [value for row in rows for value in row]
            assert offsets.tolist() == np.cumsum([0, *map(len, rows)]).tolist()
            np.testing.assert_array_equal(wider, padded(rows, width, -1))
            np.testing.assert_array_equal(mask, wider != -1)
            np.testing.assert_array_equal(labels, padded(rows, width, -100))
            assert short.tolist() == [[*[0] * (6 - len(row)), *row[:6]] for row in rows]
            assert lengths.tolist() == [min(len(row), 6) for row in rows]
            assert [set(np.flatnonzero(it)) for it in hot] == [set(row) for row in rows]
            seen += numbers[real].tolist()
    return sorted(seen)


@pytest.mark.parametrize(
    "settings",
    [
        {"shuffle": False, "tail": "short"},
        {"bucket": "tokens", "tail": "pad"},
        {"cache_rows": 32, "bucket": "tokens", "tail": "wrap"},
    ],
    ids=str,
)
def test_every_row_comes_once_in_every_form(data, settings):
    assert numbers_fed(data, ROWS, **settings) == list(range(len(ROWS)))


def test_the_least_budget_streams_the_longest_rows(data):
    with pytest.raises(ValueError, match="need at least") as refusal:
        numbers_fed(data, ROWS, cache=1, tail="short")
    least = int(re.search(r"at least (\d+) bytes", str(refusal.value))[1])
    assert "resident" not in repr(loader(data, COLUMNS, cache=least, tail="short", rank=0, world_size=2))
    assert numbers_fed(data, ROWS, cache=least, tail="short") == list(range(len(ROWS)))


@pytest.mark.parametrize("cache_rows", [None, 32])
def test_splits_mixes_and_weights(data, cache_rows):
    settings, parts = {"cache_rows": cache_rows, "bucket": "tokens"}, data.split([0.6, 0.4])
    numbers = [numbers_fed(part, ROWS, tail="pad", **settings) for part in parts]
    assert sorted(numbers[0] + numbers[1]) == list(range(len(ROWS)))
    mixed = bl.mix([data, {"tokens": bl.ragged([data[50]["tokens"][1:4]] * 8)}], [1, 1])
    drawn = numbers_fed(mixed, ROWS + [ROWS[50][1:4]] * 8, draws=104, **settings)
    assert 30 < sum(at >= len(ROWS) for at in drawn) < 74
    weighed = bl.open([data, {"w": np.arange(len(ROWS)) % 2.0}])
    assert {at % 2 for at in numbers_fed(weighed, ROWS, weights="w", **settings)} == {1}


@pytest.mark.parametrize("cache_rows", [None, 16])
def test_packing_and_windows_keep_every_token(data, cache_rows):
    chosen, settings = np.arange(len(ROWS))[::-2], {"cache_rows": cache_rows, "tail": "short"}
    rows, subset = [ROWS[at].tolist() for at in chosen], data.take(chosen)
    pieces, columns = [], [IDS, "position_ids", "segment_ids", IDS.lm_labels(), IDS.mask()]
    for tokens, positions, segments, labels, mask in loader(subset.pack_sequences("tokens", 16), columns, **settings):
        np.testing.assert_array_equal(mask, segments > 0)
        np.testing.assert_array_equal(labels, np.where(positions > 0, tokens.astype(int), -100))
        for row, its in zip(tokens, segments, strict=True):
            pieces += [row[its == nth].tolist() for nth in range(1, its.max() + 1)]
    assert sorted(pieces) == sorted(row[at : at + 16] for row in rows for at in range(0, len(row), 16))

    flat = np.array([token for row in rows for token in [*row, 999]])
    windows = subset.concat("tokens", separator=999).windows("tokens", 9, stride=8)
    tokens, numbers = map(np.concatenate, zip(*loader(windows, [IDS, "@row"], **settings), strict=True))
    assert sorted(numbers) == list(range((len(flat) - 1) // 8))
    np.testing.assert_array_equal(tokens, flat[8 * numbers[:, None] + np.arange(9)])
