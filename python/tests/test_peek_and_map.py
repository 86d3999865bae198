"""Looking at the next batch, and functions after a loader."""

import numpy as np
import pytest

import bunchline as bl


def loader(**options):
    return bl.Loader(np.arange(40), 4, **{"framework": "numpy", "seed": 7} | options)


def noisy(batch, seed):
    return batch + np.random.default_rng(seed).random(len(batch))


def lists(batches):
    return [batch.tolist() for batch in batches]


@pytest.mark.parametrize("framework", ["numpy", "torch", "jax"])
@pytest.mark.parametrize("cache_rows", [40, 8])
def test_a_peek_is_the_next_batch_and_moves_nothing(framework, cache_rows):
    pytest.importorskip(framework)
    looked_at, quiet = (loader(framework=framework, cache_rows=cache_rows) for _ in range(2))
    for _ in range(2):
        batches = iter(looked_at)
        for expected in lists(quiet):
            state, peeked = looked_at.state_dict(), looked_at.peek()
            assert peeked.tolist() == expected and looked_at.state_dict() == state
            peeked += 100
            assert next(batches).tolist() == expected
        assert list(batches) == []


def test_a_peek_has_nothing_read_twice():
    class Counted:
        shape, dtype, read = (4096,), np.dtype(np.int64), []

        def __getitem__(self, rows):
            self.read.extend(range(4096)[rows])
            return np.arange(4096)[rows]

    looked_at = bl.Loader(bl.lazy(Counted()), 4, shuffle=False, cache_rows=8, framework="numpy")
    Counted.read.clear()
    batches = iter(looked_at)
    # At most 64 slabs are read ahead, which is far short of the next epoch. So only a reload could read a row again.
    for _ in range(3):
        assert looked_at.peek().tolist() == next(batches).tolist()
    assert [Counted.read.count(row) for row in range(8, 12)] == [1] * 4 and Counted.read.count(7) == 1


def test_a_mapped_loader_resumes_and_peeks_exactly():
    whole = loader().map(noisy)
    expected = lists(whole) + lists(whole)
    stopped = loader().map(noisy)
    batches = iter(stopped)
    for step in range(1, 11):
        next(batches)
        resumed = loader().map(noisy)
        resumed.load_state_dict(stopped.state_dict())
        assert resumed.peek().tolist() == stopped.peek().tolist() == expected[step]
        assert lists(resumed) + lists(resumed) == expected[step:]


def test_a_mapped_loader_shares_its_sources_epochs():
    source = loader()
    mapped = source.map(lambda batch, _: -batch).map(lambda batch, _: batch + 1)
    assert isinstance(mapped, bl.Loader) and (len(mapped), mapped.batch_size, mapped.device) == (10, 4, "cpu")
    mapped.sampler.set_epoch(5)
    assert source.epoch == 5 and mapped.peek().tolist() == (1 - source.peek()).tolist()
    assert len(list(mapped)) == 10 and source.epoch == 6
    assert repr(mapped).endswith("numpy on cpu, mapped by <lambda>, <lambda>>")


def test_seeds_differ_by_seed_epoch_rank_step_and_place_in_the_chain():
    seeds = []
    for options in [{"rank": 0}, {"rank": 1}, {"rank": 1, "seed": 8}]:
        chain = loader(world_size=2, **options).map(lambda _, seed: [seed]).map(lambda first, seed: [*first, seed])
        seeds += [seed for _ in range(2) for pair in chain for seed in pair]
    assert len(set(seeds)) == 60 and seeds[0] == 1857821285


def test_numpy_torch_and_jax_take_the_seeds():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    seeds = list(loader().map(lambda _, seed: seed))
    draws = [
        lambda seed: np.random.RandomState(seed).random(),
        lambda seed: torch.rand((), generator=torch.Generator().manual_seed(seed)),
        jax.jit(lambda seed: jax.random.uniform(jax.random.key(seed))),
    ]
    assert [len({float(draw(seed)) for seed in seeds}) for draw in draws] == [10] * 3


def test_a_function_cannot_end_an_epoch_in_silence():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(loader().map(lambda *_: next(iter(()))))
    with pytest.raises(TypeError, match="needs a function"):
        loader().map("mixup")
