"""The loader's forms, habits and safety, on the CPU."""

import gc
import inspect
import io
import pickle
import weakref

import numpy as np
import pytest

import bunchline as bl

torch = pytest.importorskip("torch")


def numbered(rows, width=4):
    return {"x": np.arange(rows, dtype=np.float32)[:, None].repeat(width, 1), "y": np.arange(rows)}


def order(batches):
    return [row for _, y in batches for row in y.tolist()]


@pytest.mark.parametrize("cache_rows", [None, 96])
@pytest.mark.parametrize("framework", ["torch", "numpy"])
def test_an_epoch_has_every_row_once_with_its_columns_together(framework, cache_rows):
    loader = bl.Loader(numbered(5003), 3, tail="short", framework=framework, cache_rows=cache_rows)
    batches = list(loader)
    assert [len(y) for _, y in batches] == [3] * 1667 + [2] and len(loader) == 1668
    assert all(type(x).__module__ == framework and (x == y[:, None]).all() for x, y in batches)
    assert sorted(order(batches)) == list(range(5003)) != order(batches)


def test_the_columns_choose_the_form_of_a_batch():
    def first(data=None, **options):
        return next(iter(bl.Loader(data or numbered(8), 2, shuffle=False, **options)))

    assert first(columns="y").tolist() == first({"y": np.arange(8)}).tolist() == [0, 1]
    (y,) = first(columns=["y"])
    assert y.tolist() == [0, 1]
    (y,) = first(torch.utils.data.TensorDataset(torch.arange(8)))
    assert y.tolist() == [0, 1]
    batch = first(columns={"half": bl.col("y").normalize(1, 2).cast(torch.bfloat16), "row": "@row"})
    assert {key: value.tolist() for key, value in batch.items()} == {"half": [-0.5, 0], "row": [0, 1]}
    assert batch["half"].dtype == torch.bfloat16
    assert first(columns=bl.col("x").normalize(torch.arange(4), [1, 1, 2, 0]))[0].tolist() == [0, -1, -1, 0]


def test_every_option_of_open_is_passed_on(monkeypatch):
    of_open, of_loader = (inspect.signature(it).parameters for it in (bl.open, bl.Loader))
    options = {name: object() for name in list(of_open)[1:]}
    assert [of_loader[name].default for name in options] == [of_open[name].default for name in options]
    data, passed = bl.open(np.arange(4)), {}
    monkeypatch.setattr(bl._open, "open", lambda _, **given: passed.update(given) or data)
    bl.Loader(data, 2, framework="numpy", **options)
    assert passed == options


@pytest.mark.filterwarnings("ignore:rank 1 has no rows")
def test_tails():
    def last(**options):
        return list(bl.Loader(numbered(9), 4, shuffle=False, columns=["y", "@row", "@mask"], **options))[-1]

    assert last(tail="drop")[0].tolist() == [4, 5, 6, 7]
    assert [column.tolist() for column in last(tail="pad")] == [[8, 0, 0, 0], [8, -1, -1, -1], [1, 0, 0, 0]]
    for framework in ("torch", "numpy"):
        shares = [last(rank=rank, world_size=2, framework=framework)[0].tolist() for rank in range(2)]
        assert sorted(map(len, shares)) == [0, 1]


def test_each_pass_has_a_new_order_unless_the_epoch_is_set():
    loader, twin = bl.Loader(numbered(64), 8), bl.Loader(numbered(64), 8)
    epochs = [order(twin) for _ in range(4)]
    assert len({tuple(epoch) for epoch in epochs}) == 4 and twin.epoch == 4
    iter(loader)
    assert order([next(iter(loader))]) == epochs[0][:8]
    for _ in loader:
        break
    assert order(loader) == epochs[2]
    for setter in (loader, loader.sampler):
        setter.set_epoch(1)
        assert order(loader) == epochs[1]
    assert order(bl.Loader(numbered(64), 8, seed=1)) != epochs[0]


def test_two_loaders_at_once_under_tqdm():
    tqdm = pytest.importorskip("tqdm").tqdm
    bar = tqdm(bl.Loader(numbered(64), 8), file=io.StringIO())
    assert bar.total == 8
    assert all(torch.equal(a[1], b[1]) for a, b in zip(bar, bl.Loader(numbered(64), 8), strict=True))


@pytest.mark.parametrize("cache_rows", [None, 16])
@pytest.mark.parametrize("taken", [0, 3, 8, "to the end"])
def test_a_checkpoint_resumes_after_the_last_batch_received(taken, cache_rows):
    whole, first = (bl.Loader(numbered(64), 8, seed=2**64 - 1, cache_rows=cache_rows) for _ in range(2))
    seen = order(first if taken == "to the end" else (batch for _, batch in zip(range(taken), first, strict=False)))
    file = io.BytesIO()
    torch.save({"loader": first.state_dict()}, file)
    resumed = bl.Loader(numbered(64), 8, seed=2**64 - 1)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True)["loader"])
    for epoch in range(resumed.epoch, 2):
        resumed.set_epoch(epoch)
        seen += order(resumed)
    assert seen == order(whole) + order(whole)


def test_a_foreign_state_is_refused():
    loader = bl.Loader(numbered(64), 8)
    with pytest.raises(ValueError, match="the bunch size is 4 in the state but 8 here"):
        loader.load_state_dict(bl.Loader(numbered(64), 4).state_dict())
    with pytest.raises(ValueError, match="not a bunchline loader's state"):
        loader.load_state_dict({"epoch": 1})


@pytest.mark.parametrize("framework", ["torch", "numpy"])
def test_a_thousand_kept_batches_outlive_writes_epochs_and_the_loader(framework):
    loader = bl.Loader(numbered(32_000, 64), 32, framework=framework)
    kept = list(loader)
    assert len(kept) == 1000
    for x, _ in kept[::7]:
        x[:] = -1
    assert all((x == y[:, None]).all() for x, y in loader)
    del loader
    gc.collect()
    for index, (x, y) in enumerate(kept):
        assert (x == (-1 if index % 7 == 0 else y[:, None])).all()


def test_kept_labels_do_not_keep_the_features():
    labels, addresses = [], set()
    for x, y in bl.Loader(numbered(20_000, 4096), 8, threads=2):
        labels.append(y)
        addresses.add(x.untyped_storage().data_ptr())
    slabs = len({y.untyped_storage().data_ptr() for y in labels})
    assert slabs > 100 and len(addresses) < slabs / 4


def test_the_iterator_does_not_keep_a_delivered_batch():
    batches = iter(bl.Loader(numbered(64), 8, columns="x"))
    reference = weakref.ref(next(batches))
    assert reference() is None


def test_writing_to_one_batch_leaves_the_backward_of_another():
    batches = iter(bl.Loader(numbered(64), 8, columns="x"))
    with torch.inference_mode():
        next(batches)
    first, second = next(batches), next(batches)
    assert first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr()
    weight = torch.ones(4, requires_grad=True)
    loss = (first * weight).sum()
    second.zero_()
    loss.backward()
    assert torch.equal(weight.grad, first.sum(0))


def test_an_interrupted_import_loses_no_batch(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    batches = iter(bl.Loader(numbered(64), 8, shuffle=False))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(torch, "from_dlpack", interrupt)
        next(batches)
    assert order(batches) == list(range(64))


def test_repr_shows_the_share_and_why_the_cpu_was_chosen(monkeypatch):
    monkeypatch.delenv("BUNCHLINE_DEVICE")
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert repr(bl.Loader(numbered(64), 8, framework="numpy")) == (
        "<bunchline.Loader: 2 batches of {'x': f32[8, 4], 'y': i64[8]}, 16 rows for rank 1 of 4, "
        "shuffled with seed 0, resident, direct (the rows are gathered where they lie), "
        "numpy on cpu (numpy sees no CUDA GPU)>"
    )
    assert bl.Loader(numbered(64), 8, framework="numpy", direct=False).route == "copied (direct is off)"
    with pytest.raises(TypeError, match="direct is True, False or None, not 'no'"):
        bl.Loader(numbered(64), 8, direct="no")  # type: ignore[arg-type]
    assert "64 rows for rank 0 of 1" in repr(bl.Loader(numbered(64), 8, framework="numpy", world_size=1))
    monkeypatch.setenv("BUNCHLINE_DEVICE", "cuda")
    with pytest.raises(RuntimeError, match="BUNCHLINE_DEVICE is 'cuda', but numpy sees no CUDA GPU"):
        bl.Loader(numbered(64), 8, framework="numpy")
    assert bl.Loader(numbered(64), 8, device=torch.device("cpu")).device == "cpu"


def test_poor_mixing_is_a_warning_at_the_callers_line():
    with pytest.warns(RuntimeWarning, match="each fill mixes only .* a cache of 4096 rows") as caught:
        bl.Loader(numbered(4096), 8, cache_rows=256, block_rows=64)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"batch_size": 0}, ValueError, "the bunch size is 0"),
        ({"batch_size": -1}, ValueError, "batch_size is -1"),
        ({"batch_size": 1.5}, TypeError, "batch_size must be a whole number"),
        ({"batch_size": 65}, ValueError, "the data has 64 rows"),
        ({"columns": "z"}, ValueError, 'no such column; the data has "x", "y"'),
        ({"columns": []}, ValueError, "column"),
        ({"columns": [0]}, TypeError, "a column is a name"),
        ({"columns": {"x", "y"}}, TypeError, "has no order"),
        ({"columns": bl.col("x").cast("u8")}, ValueError, "cannot cast f32 to u8"),
        ({"tail": "keep"}, ValueError, "use drop, short, pad or wrap"),
        ({"reuse": "never"}, ValueError, "use device or streams"),
        ({"device": "tpu"}, ValueError, "use auto, cpu, cuda or cuda:N"),
        ({"device": "cuda:99"}, RuntimeError, "device is 'cuda:99', but torch sees"),
        ({"framework": "tf"}, ValueError, "use torch, jax or numpy"),
        ({"cache": "lots"}, ValueError, "cache is 'lots'.*such as 4GiB"),
        ({"cache": "0.1kB"}, ValueError, "a cache of 100 bytes is too small"),
        ({"cache": "0.125KiB"}, ValueError, "a cache of 128 bytes is too small"),
        ({"cache": 1, "cache_rows": 1}, ValueError, "not both"),
        ({"world_size": 2}, ValueError, "give both rank and world_size"),
        ({"rank": 2, "world_size": 2}, ValueError, "there is no rank 2"),
    ],
)
def test_bad_settings_are_ordinary_exceptions(options, error, message):
    with pytest.raises(error, match=message):
        bl.Loader(numbered(64), **{"batch_size": 8, **options})


def test_pickling_points_to_the_state():
    with pytest.raises(TypeError, match="save its state_dict"):
        pickle.dumps(bl.Loader(numbered(64), 8))


def test_integers_are_cast_to_any_integer_type_or_refused():
    options = {"batch_size": 3, "shuffle": False, "framework": "numpy"}
    data = {"y": np.array([0, 255, 256])}
    (batch,) = bl.Loader(data, columns=bl.col("y").cast(np.int32), **options)
    assert (batch.dtype, batch.tolist()) == (np.int32, [0, 255, 256])
    with pytest.raises(OverflowError, match="in row 2, 256 does not fit u8"):
        list(bl.Loader(data, columns=bl.col("y").cast("uint8"), **options))


@pytest.mark.filterwarnings("error")
def test_an_empty_batch_is_warned_of_once_and_the_tail_wrap_avoids_it():
    options = {"shuffle": False, "rank": 1, "world_size": 2, "framework": "numpy", "columns": ["x", "@mask"]}
    short = bl.Loader({"x": np.arange(9)}, 4, **options)
    batches = iter(short)
    next(batches)
    # Raised as an error, the warning does not cost the batch.
    with pytest.raises(RuntimeWarning, match='rank 1 has no rows.*"wrap"'):
        next(batches)
    assert [len(x) for x, _ in [*batches, *short]] == [0, 4, 0]
    wrapped = bl.Loader({"x": np.arange(9)}, 4, tail="wrap", **options)
    assert [(x.tolist(), mask.tolist()) for x, mask in wrapped] == [([5, 6, 7, 8], [True] * 4), ([0], [False])]
