"""Ragged rows in every framework, against NumPy."""

import json

import numpy as np
import pytest

import bunchline as bl

RNG = np.random.default_rng(0)
ROWS = [RNG.integers(1, 50, length, np.int32) for length in RNG.integers(0, 20, 101) * (np.arange(101) % 17 > 5)]


def loader(columns, size=4, framework="numpy", rows=ROWS, **settings):
    return bl.Loader({"ids": bl.ragged(rows)}, size, columns=columns, framework=framework, device="cpu", **settings)


def padded(rows, width, value=0):
    full = np.full((len(rows), width), value)
    for place, row in zip(full, rows, strict=True):
        place[: len(row)] = row[:width]
    return full


@pytest.mark.parametrize("framework", ["numpy", "torch", "jax"])
@pytest.mark.parametrize("tail", ["short", "pad", "wrap"])
@pytest.mark.parametrize("settings", [{"shuffle": False}, {"cache_rows": 15, "bucket": "ids"}])
def test_every_form(framework, tail, settings):
    pytest.importorskip(framework)
    ids = bl.col("ids").pad("longest", multiple=2, value=-1)
    cut = bl.col("ids").pad(9, truncate=True)
    columns = ["ids", ids, ids.mask(), ids.lm_labels(), cut, cut.lengths(), bl.col("ids").multi_hot(50), "@row"]
    seen = []
    for rank in (0, 1):
        fed = loader(columns, 5, framework, tail=tail, rank=rank, world_size=2, **settings)
        if tail == "short" and rank == 1:
            with pytest.warns(match="no rows left"):
                batches = [fed.peek(), *fed]
        else:
            batches = [fed.peek(), *fed]
        assert len(batches) == 1 + len(fed)
        for (values, offsets), *others in batches:
            wide, mask, labels, short, lengths, hot, numbers = map(np.asarray, others)
            rows = [ROWS[at] if at >= 0 else ROWS[0] for at in numbers]
            width = (max(map(len, rows), default=0) + 1) // 2 * 2
            np.testing.assert_array_equal(values, [value for row in rows for value in row])
            np.testing.assert_array_equal(offsets, np.cumsum([0, *map(len, rows)]))
            np.testing.assert_array_equal(wide, padded(rows, width, -1))
            np.testing.assert_array_equal(mask, wide != -1)
            np.testing.assert_array_equal(labels, padded(rows, width, -100))
            np.testing.assert_array_equal(short, padded(rows, 9))
            np.testing.assert_array_equal(lengths, [min(len(row), 9) for row in rows])
            assert [list(np.flatnonzero(it)) for it in hot] == [sorted(set(row)) for row in rows]
            seen += numbers.tolist()
    assert set(seen) - {-1} == set(range(101))


def test_an_empty_last_batch_comes_where_every_shape_varies():
    with pytest.warns(match="no rows left"):
        batches = list(loader(bl.col("ids").pad("longest"), 5, shuffle=False, rank=1, world_size=2))
    assert [len(batch) for batch in batches] == [5] * 10 + [0]


def test_values_and_offsets_go_into_an_embedding_bag():
    torch = pytest.importorskip("torch")
    bag = torch.nn.EmbeddingBag(50, 3, mode="sum", include_last_offset=True)
    batches = list(loader(None, framework="torch", shuffle=False))
    assert isinstance(batches[0], bl.Unpadded)
    due = torch.stack([bag.weight[torch.from_numpy(row)].sum(0) for row in ROWS])
    torch.testing.assert_close(torch.cat([bag(*batch) for batch in batches]), due)


def test_batches_of_one_slab_are_contiguous_and_independent():
    torch = pytest.importorskip("torch")
    batches = iter(loader(bl.col("ids").cast("f32").pad("longest"), 20, "torch", shuffle=False))
    with torch.inference_mode():
        first = next(batches)
    second, weight = next(batches), torch.ones((), requires_grad=True)
    assert second.is_contiguous()
    assert second.data_ptr() == first.data_ptr() + first.nbytes
    loss = (second * weight).sum()
    next(batches).zero_()
    loss.backward()
    assert weight.grad == sum(row.sum() for row in ROWS[20:40])


def test_frames_are_normalised_and_dense_rows_take_the_same_steps():
    frames = RNG.standard_normal((6, 3, 2), np.float32)
    column = bl.col("ids").normalize([1.0, 2.0], 2.0).pad(4, side="left", value=-np.inf)
    due = np.concatenate([np.full((6, 1, 2), -np.inf), (frames - np.float32([1, 2])) / 2], 1)
    for source in (frames, bl.ragged(list(frames))):
        fed = bl.Loader({"ids": source}, 6, columns=[column, column.mask()], shuffle=False, framework="numpy")
        got, mask = fed.peek()
        np.testing.assert_array_equal(got, due)
        assert mask.tolist() == [[False, True, True, True]] * 6


def test_cuts_are_counted_and_shown():
    fed = loader([bl.col("ids").pad(9, truncate=True), bl.col("ids").pad("longest"), "ids"])
    over = [len(row) - 9 for row in ROWS if len(row) > 9]
    assert fed.truncated == [{"column": "ids", "length": 9, "rows": len(over), "entries": sum(over)}]
    assert "{'ids': i32[4, 9], 'ids': i32[4, ?], 'ids': i32[4, ?]}" in repr(fed)
    assert f"{len(over)} rows of 'ids' cut to 9" in repr(fed)
    assert repr(bl.col("a").pad("longest", multiple=8).mask()) == "col('a').pad('longest', multiple=8).mask()"


def test_buckets_resume_exactly():
    first, second = (loader(["@row", "ids"], bucket="ids", seed=3, cache_rows=40) for _ in range(2))
    batches = iter(first)
    next(batches)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert [rows.tolist() for rows, _ in second] == [rows.tolist() for rows, _ in batches]


def test_jax_gets_narrow_labels_and_an_error_for_what_does_not_fit():
    pytest.importorskip("jax")
    labels = loader(bl.col("ids").lm_labels(), 2, "jax", [np.int64([1, 2]), np.int64([3])], shuffle=False).peek()
    assert (labels.dtype, labels.tolist()) == (np.int32, [[1, 2], [3, -100]])
    with pytest.raises(OverflowError, match="in row 1"):
        loader(bl.col("ids").pad(2), 2, "jax", [np.int64([1]), np.int64([2**40])]).peek()


def test_refusals():
    ids = bl.col("ids")
    first = next(at for at, row in enumerate(ROWS) if len(row) > 9)
    with pytest.raises(ValueError, match=f"row {first} has {len(ROWS[first])} entries"):
        loader(ids.pad(9))
    for misuse, words in [
        (lambda: ids.pad("max"), "longest"),
        (lambda: ids.pad(3, side="both"), "side"),
        (lambda: ids.pad(3, value=2**60 + 1), "exactly"),
        (lambda: ids.pad(3)[1:], "slice must come before"),
        (lambda: ids.mask().lengths(), "takes one of mask, lengths"),
        (lambda: loader(ids, bucket="ids", shuffle=False), "needs shuffle"),
        (lambda: bl.Cache(8, 2, columns=ids.pad(3), device="cpu").push(np.zeros((2, 2))), "rows of one shape"),
    ]:
        with pytest.raises(ValueError, match=words):
            misuse()
    for rows in (bl.ragged(ROWS), loader(ids).peek()):
        with pytest.raises(TypeError, match="rows of one shape"):
            bl.Cache(8, 2, device="cpu").push(rows)


def test_a_row_that_lies_in_two_files_is_gathered_in_place(tmp_path):
    np.save(tmp_path / "t-0.npy", np.uint16([0, 1, 0, 2, 3]))
    np.save(tmp_path / "t-1.npy", np.uint16([4, 0, 5]))
    data = bl.open({"t": str(tmp_path / "t-*.npy")}).documents("t", start=0)
    fed = bl.Loader(data, 3, columns=bl.col("t").pad(4, value=9), shuffle=False, framework="numpy", device="cpu")
    assert fed.peek().tolist() == [[0, 1, 9, 9], [0, 2, 3, 4], [0, 5, 9, 9]]
    assert fed.route.startswith("direct")
