"""Packed sequences: their rows, what a language model makes of them, and the loader's settings on them."""

import numpy as np
import pytest

import bunchline as bl


def documents(lengths):
    """Each token is its place among all, counted from 1."""
    ends = np.cumsum([0, *lengths])
    return bl.open({"ids": bl.ragged(np.arange(1, ends[-1] + 1, dtype=np.int32), ends)})


def test_columns_are_packed_alike_and_the_rest_is_reported():
    ids = [[1, 2, 3], [], [4, 5, 6, 7, 8, 9], [10]]
    data = {name: bl.ragged([np.array(row, np.int16) for row in ids]) for name in ("ids", "labels", "weight")}
    with pytest.warns(RuntimeWarning) as caught:
        packed = bl.open(data | {"source": np.arange(4)}).pack_sequences("ids", 4, value={"ids": 99, "weight": -1})
    empty, left_out = (str(warning.message) for warning in caught)
    assert "1 of its 4 documents are empty" in empty and '"source"' in left_out
    rows = {name: column[np.argsort(packed[:]["ids"][:, 0])].tolist() for name, column in packed[:].items()}
    assert rows == {
        "ids": [[1, 2, 3, 10], [4, 5, 6, 7], [8, 9, 99, 99]],
        "labels": [[1, 2, 3, 10], [4, 5, 6, 7], [8, 9, -100, -100]],
        "weight": [[1, 2, 3, 10], [4, 5, 6, 7], [8, 9, -1, -1]],
        "position_ids": [[0, 1, 2, 0], [0, 1, 2, 3], [0, 1, 0, 0]],
        "segment_ids": [[1, 1, 1, 2], [1, 1, 1, 1], [1, 1, 0, 0]],
    }
    assert packed.packing == bl.Packing(documents=4, empty=1, split=1, tokens=10, rows=3, padding=2)
    assert packed.packing.padding_share == 2 / 12


def test_lists_of_one_length_are_packed_too():
    packed = bl.open({"ids": np.arange(1, 5).reshape(2, 2)}).pack_sequences("ids", 5, value=7)
    assert packed[:]["ids"].tolist() == [[1, 2, 3, 4, 7]]


@pytest.mark.parametrize(("median", "spread", "most"), [(300, 0.9, 0.005), (40, 0.6, 0.005), (600, 1.2, 0.02)])
def test_little_is_padding(median, spread, most):
    lengths = np.ceil(np.random.default_rng(0).lognormal(np.log(median), spread, 20_000)).astype(int)
    assert documents(lengths).pack_sequences("ids", 2048).packing.padding_share < most


def test_lengths_that_fit_badly_get_a_warning():
    with pytest.warns(RuntimeWarning, match="43.8% of its packed rows is padding"):
        documents([9] * 100).pack_sequences("ids", 16)


@pytest.mark.parametrize(("value", "error"), [("0", TypeError), (2**40, ValueError), (2**60 + 1, ValueError)])
def test_a_padding_value_must_fit(value, error):
    with pytest.raises(error):
        documents([3]).pack_sequences("ids", 4, value=value)


@pytest.mark.parametrize("cache_rows", [None, 16], ids=["resident", "streamed"])
def test_ranks_share_every_token_and_resume(cache_rows):
    lengths = np.random.default_rng(1).integers(1, 40, 300)
    tokens = []
    for rank in range(2):
        settings = {"rank": rank, "world_size": 2, "cache_rows": cache_rows, "tail": "pad", "framework": "numpy"}
        first, second = (
            bl.Loader(documents(lengths).pack_sequences("ids", 32), 4, columns="ids", **settings) for _ in range(2)
        )
        batches = iter(first)
        head = [next(batches) for _ in range(5)]
        second.load_state_dict(first.state_dict())
        rest = list(second)
        np.testing.assert_array_equal(rest, list(batches))
        tokens.extend(np.concatenate(head + rest).ravel())
    assert sorted(filter(None, tokens)) == list(range(1, lengths.sum() + 1))


@pytest.mark.parametrize("column", [bl.col("ids").lm_labels(), bl.col("ids").mask()], ids=["labels", "mask"])
def test_a_plain_copy_of_packed_rows_gives_no_labels_that_ignore_its_pieces(column, tmp_path):
    with bl.Writer(tmp_path / "copy.bpk") as writer:
        writer.append(documents([3, 2, 2]).pack_sequences("ids", 8)[:])
    copy = bl.open(tmp_path / "copy.bpk")
    with pytest.raises(ValueError, match=r"segment_ids.*save packed rows with pack"):
        bl.Loader(copy, 1, columns=column)
    assert bl.Loader(copy.select("ids"), 1, columns=column).peek().shape == (1, 8)


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_the_loss_on_packed_rows_is_that_on_padded_documents(attention, saved, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    # Large weights make each token depend on those that it can see.
    config = transformers.LlamaConfig(vocab_size=50, initializer_range=0.5, use_cache=False, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()
    rng = np.random.default_rng(0)
    rows = [rng.integers(0, 50, length) for length in rng.integers(1, 25, 30)]

    padded = torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, rows)), batch_first=True, padding_value=-100)
    packed = bl.open({"ids": bl.ragged(rows)}).pack_sequences("ids", 48)
    assert packed.packing.padding > 0
    if saved:
        packed = bl.pack(packed, tmp_path / "packed.bpk", shuffle=1)
    columns = {"input_ids": "ids", "position_ids": "position_ids", "labels": bl.col("ids").lm_labels()}
    (batch,) = bl.Loader(packed, len(packed), columns=columns, framework="torch")
    with torch.no_grad():
        expected = float(model(padded.clamp(min=0), attention_mask=padded >= 0, labels=padded).loss)
        assert float(model(**batch).loss) == pytest.approx(expected, abs=1e-5)
        assert float(model(batch["input_ids"], labels=batch["labels"]).loss) != pytest.approx(expected, abs=1e-2)
