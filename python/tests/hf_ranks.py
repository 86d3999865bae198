"""Checks that hold at any world size. As a script under a launcher it runs them all: hf_ranks.py FOLDER."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch

import bunchline as bl

CHECKS = []


def check(function):
    CHECKS.append(function)
    return function


def accelerator(**options):
    import accelerate

    return accelerate.Accelerator(cpu=True, **options)


def prepare(*arguments):
    import bunchline.hf

    return bunchline.hf.prepare(*arguments)


def numbers(rows, batch_size=4, **options):
    return bl.Loader({"x": np.arange(rows)}, batch_size, **options)


def lists(batches):
    return [batch.tolist() for batch in batches]


@check
def rows_are_sharded_once(folder):
    ours = accelerator()
    prepared = ours.prepare(prepare(ours, numbers(48)))
    assert prepare(ours, prepared) is prepared
    epochs = [torch.cat([ours.gather(batch) for batch in prepared]).tolist() for _ in range(2)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(48)) and epochs[0] != epochs[1]
    assert len(prepared) * prepared.total_batch_size == len(prepared.dataset) == 48


@check
def split_batches_are_split(folder):
    from accelerate import DataLoaderConfiguration

    ours = accelerator(dataloader_config=DataLoaderConfiguration(split_batches=True))
    steps = [ours.gather_for_metrics(batch) for batch in prepare(ours, numbers(15, 6, shuffle=False))]
    assert lists(steps) == [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10, 11], [12, 13, 14]]


@check
def metrics_get_each_row_once(folder):
    ours = accelerator()
    columns = {"x": "x", "row": "@row", "mask": "@mask"}
    for rows in range(1, 6 * ours.num_processes + 2):
        data = bl.open({"x": np.arange(2 * rows, dtype=np.uint16).reshape(rows, 2), "other": np.zeros(99)})
        for options in [
            {"shuffle": False},
            {"shuffle": False, "tail": "pad", "cache_rows": 3},
            {"tail": "short", "cache_rows": 6},
            {"tail": "pad"},
            {"tail": "wrap"},
        ]:
            seen = []
            for batch in prepare(ours, bl.Loader(data, 3, columns=columns, **options)):
                got = ours.gather_for_metrics(batch | {"x": batch["x"].long()})
                assert got["mask"].all() and got["x"][:, 0].tolist() == (2 * got["row"]).tolist()
                assert ours.gather_for_metrics(batch["row"].tolist()) == got["row"].tolist()
                seen += got["row"].tolist()
            assert (seen if "shuffle" in options else sorted(seen)) == list(range(rows)), (rows, options)


@check
def ragged_rows_are_exchanged_whole(folder):
    from accelerate.utils import gather_object

    ours, ids = accelerator(), bl.col("ids").pad("longest", side="left", value=9)
    columns = {"flat": "ids", "ids": ids, "mask": ids.mask(), "labels": ids.lm_labels(), "row": "@row"}
    for count in range(1, 3 * ours.num_processes + 2):
        rows = [np.full(row * 3 % 5, row + 10, np.uint16) for row in range(count)]
        seen = []
        for batch in prepare(ours, bl.Loader({"ids": bl.ragged(rows)}, 3, columns=columns, tail="pad", bucket="ids")):
            values, offsets = batch["flat"]
            for nth, row in enumerate(batch["row"].tolist()):
                due = rows[row].tolist() if row >= 0 else []
                lead = batch["ids"].shape[1] - len(due)
                assert values[offsets[nth] : offsets[nth + 1]].tolist() == due
                assert batch["ids"][nth].tolist() == [9] * lead + due
                assert batch["mask"][nth].tolist() == [False] * lead + [True] * len(due)
                assert batch["labels"][nth].tolist() == [-100] * lead + due
            seen += gather_object(batch["row"].tolist())
        assert sorted(seen[:count]) == list(range(count))


@check
def accumulation_sees_the_end(folder):
    ours = accelerator(gradient_accumulation_steps=3)
    rows = 4 * ours.num_processes * 5

    def syncs(batches):
        found = []
        for _ in batches:
            # An evaluation on the way, even an unfinished one, leaves the training loader's standing alone.
            next(iter(prepare(ours, numbers(2, shuffle=False))))
            with ours.accumulate():
                found.append(ours.sync_gradients)
        return found

    for loader in numbers(rows), numbers(rows + 1), numbers(rows - 1, tail="short"):
        prepared = prepare(ours, loader)
        assert syncs(prepared) == syncs(prepared) == [False, False, True, False, True]
        assert syncs(ours.skip_first_batches(prepared, 3)) == [False, True]
    assert not ours.gradient_state.in_dataloader


class Counting:
    shape, dtype = (2400,), np.dtype(np.int64)

    def __init__(self):
        self.read = set()

    def __getitem__(self, part):
        self.read.update(range(part.start, part.stop))
        return np.arange(part.start, part.stop)


@check
def skipping_reads_nothing(folder):
    import accelerate

    ours = accelerator()
    for skip in ours.skip_first_batches, accelerate.skip_first_batches:
        whole = lists(prepare(ours, numbers(2400, shuffle=False)))
        source = Counting()
        prepared = prepare(ours, bl.Loader(bl.lazy(source), 4, shuffle=False, cache_rows=40))
        # Making a loader reads 16 rows, by which a state knows its data.
        source.read.clear()
        count, random = len(whole) // 2, torch.get_rng_state()
        skipped = skip(prepared, count)
        batches = iter(skipped)
        first = next(batches).tolist()
        assert source.read and not source.read & set(sum(whole[:count], []))
        assert [first, *lists(batches)] == whole[count:] and len(skipped) == len(whole) - count
        assert torch.equal(random, torch.get_rng_state())
        assert prepared.epoch == 1 and len(lists(prepared)) == len(whole)
        assert lists(skip(prepared, len(whole) + 5)) == [] and prepared.epoch == 3


@check
def a_saved_state_goes_on(folder):
    def start():
        ours = accelerator()
        train = numbers(50, tail="short", cache_rows=8).map(lambda batch, seed: batch + 100 * (seed % 1000))
        return ours, prepare(ours, train), prepare(ours, numbers(7, shuffle=False))

    ours, train, _ = start()
    epochs = [[], [], []]
    for epoch, seen in enumerate(epochs):
        for batch in train:
            seen.append(batch.tolist())
            if epoch == 1 and len(seen) in (2, len(train)):
                ours.save_state(folder / f"state-{len(seen)}")
    ours.wait_for_everyone()
    # Scripts that were written for a DataLoader skip after they load.
    for saved, skip, expected in [(2, None, epochs[1][2:]), (2, 2, epochs[1][2:]), (len(train), 0, epochs[2])]:
        ours, train, evaluation = start()
        ours.load_state(folder / f"state-{saved}")
        assert lists(train if skip is None else ours.skip_first_batches(train, skip)) == expected
        assert saved != 2 or lists(train) == epochs[2]
        assert sum(lists(map(ours.gather_for_metrics, evaluation)), []) == list(range(7))


@check
def a_single_process_state_resumes_on_ranks(folder):
    alone = numbers(29, tail="short", world_size=1)
    before = sum(lists(batch for _, batch in zip(range(3), alone, strict=False)), [])
    ours = accelerator()
    prepared = prepare(ours, numbers(29, tail="short"))
    prepared.load_state_dict(alone.state_dict())
    after = sum(lists(map(ours.gather_for_metrics, ours.skip_first_batches(prepared, 3))), [])
    assert sorted(before + after) == list(range(29))
    if ours.num_processes > 1:
        prepared.load_state_dict(alone.state_dict())
        with pytest.warns(RuntimeWarning, match="another number of ranks, so skipping 2 batches"):
            assert sum(lists(map(ours.gather_for_metrics, ours.skip_first_batches(prepared, 2))), []) == after


def tokens(rows):
    ids = np.random.default_rng(rows).integers(0, 50, (rows, 6))
    return bl.open({"input_ids": ids, "label": ids[:, 0] % 3, "unused": np.zeros(rows)})


def trainer(folder, train=None, evaluation=None, compute_metrics=None, **options):
    import transformers

    import bunchline.hf

    class Recording(bunchline.hf.Trainer):
        def training_step(self, model, inputs, *rest):
            loss = super().training_step(model, inputs, *rest)
            self.steps.append((inputs["input_ids"].tolist(), loss.item()))
            return loss

    transformers.set_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=50, num_labels=3, initializer_range=1.0, **sizes)
    options = {"save_strategy": "no", "use_cpu": True, "disable_tqdm": True, "report_to": "none"} | options
    made = Recording(
        transformers.BertForSequenceClassification(config),
        transformers.TrainingArguments(str(folder), **options),
        train_dataset=train,
        eval_dataset=evaluation,
        compute_metrics=compute_metrics,
    )
    made.steps = []
    return made


@check
def the_trainer_resumes_exactly(folder):
    ours = accelerator()
    # Five batches on each rank. The last has a row for the first rank only.
    rows = 16 * ours.num_processes + 1
    options = {"gradient_accumulation_steps": 2, "max_steps": 8, "eval_strategy": "steps", "eval_steps": 2}

    def make(seed=0, **more):
        def shifted(batch, seed):
            return batch | {"input_ids": (batch["input_ids"] + seed % 7) % 50}

        columns = {"input_ids": "input_ids", "labels": "label"}
        loader = bl.Loader(tokens(rows), 4, columns=columns, tail="short", cache_rows=8, seed=seed).map(shifted)
        return trainer(folder / "run", loader, loader, **options, **more)

    whole = make(save_strategy="steps", save_steps=1)
    whole.train()
    ours.wait_for_everyone()
    assert len(whole.steps) == 5 + 5 + 4 and np.isfinite([loss for _, loss in whole.steps]).all()
    assert whole.steps[0][0] != whole.steps[5][0] and whole.args.per_device_train_batch_size == 4
    if ours.is_main_process:
        # A checkpoint of the plain Trainer has no such file.
        (folder / "run/checkpoint-5/bunchline_loader.json").unlink()
    ours.wait_for_everyone()
    for step, batches in [(1, 2), (3, 5), (4, 7), (5, 9)]:
        resumed = make()
        with pytest.warns(RuntimeWarning, match="has no bunchline_loader.json") if step == 5 else nullcontext():
            resumed.train(resume_from_checkpoint=str(folder / f"run/checkpoint-{step}"))
        assert resumed.steps == whole.steps[batches:], step
    with pytest.raises(ValueError, match="the seed is 0 in the state but 1 here.*ignore_data_skip"):
        make(seed=1).train(resume_from_checkpoint=str(folder / "run/checkpoint-4"))


def numbered(rows, **options):
    """A loader for `trainer` in which a row's tokens are its number."""
    data = {"input_ids": np.arange(rows)[:, None], "labels": np.arange(rows) % 3}
    return bl.Loader(data, 2, tail="short", **options)


def rows_of(made):
    return [row for batch, _ in made.steps for (row,) in batch]


@check
def the_trainer_resumes_with_steps_of_another_size(folder):
    from accelerate.utils import gather_object

    ours = accelerator()
    world_size, checkpoint = ours.num_processes, folder / "resized/checkpoint-5"
    options = {"save_strategy": "steps", "save_steps": 5, "max_steps": 5}
    trainer(folder / "resized", numbered(36), **options).train()
    # The checkpoint gets the position of a run on other ranks, in its second epoch.
    for ranks, steps, accumulation, end in [
        (3, 2, 4, {"num_train_epochs": 3}),
        (1, 2, 5, {"num_train_epochs": 3}),
        (3, 6, 2, {"num_train_epochs": 3}),
        (1, 16, 9, {"max_steps": 6 + 2 // world_size}),
    ]:
        others = [numbered(36, rank=rank, world_size=ranks) for rank in range(ranks)]
        taken = []
        for other in others:
            other.set_epoch(1)
            taken += sum(lists(ids[:, 0] for _, (ids, _) in zip(range(steps), other, strict=False)), [])
        ours.wait_for_everyone()
        if ours.is_main_process:
            (checkpoint / "bunchline_loader.json").write_text(json.dumps(others[0].state_dict()))
        ours.wait_for_everyone()
        resumed = trainer(folder / "resized", numbered(36), gradient_accumulation_steps=accumulation, **end)
        resumed.train(resume_from_checkpoint=str(checkpoint))
        mine, rest = rows_of(resumed), (36 - len(taken)) // world_size
        assert sorted(taken + gather_object(mine[:rest])) == list(range(36)) == sorted(gather_object(mine[rest:]))
        assert resumed.state.global_step == resumed.state.max_steps and resumed.state.epoch == 3


@check
def the_trainer_predicts_in_order(folder):
    world_size = accelerator().num_processes
    sets = {"one": tokens(1), "even": tokens(7 * world_size), "odd": tokens(10 * world_size + 1)}
    loaders = {name: bl.Loader(data, 5, shuffle=name != "one") for name, data in sets.items()}
    # With token averaging, transformers multiplies this model's loss by the world size, whatever feeds it.
    options = {"average_tokens_across_devices": False}
    made = trainer(folder, None, loaders, lambda result: {"rows": len(result.label_ids)}, **options)
    metrics = made.evaluate()
    for name, data in sets.items():
        rows, predicted = data[:], made.predict(loaders[name])
        with torch.no_grad():
            expected = made.model(torch.from_numpy(rows["input_ids"]), labels=torch.from_numpy(rows["label"]))
        np.testing.assert_allclose(predicted.predictions, expected.logits, atol=1e-4)
        assert predicted.label_ids.tolist() == rows["label"].tolist() and metrics[f"eval_{name}_rows"] == len(data)
        # Where no row is repeated to fill a rank's batch, the loss is that of the data.
        if name == "even":
            assert metrics[f"eval_{name}_loss"] == pytest.approx(expected.loss.item(), rel=1e-4)


@check
def the_trainer_predicts_from_buckets(folder):
    rows = [np.arange(1, 2 + row * 3 % 7) for row in range(13)]
    ids = bl.col("ids").pad("longest")
    columns = {"input_ids": ids, "attention_mask": ids.mask()}
    made = trainer(folder)
    predicted = made.predict(bl.Loader({"ids": bl.ragged(rows)}, 3, columns=columns, bucket="ids"))
    with torch.no_grad():
        expected = torch.cat([made.model(torch.from_numpy(row)[None]).logits for row in rows])
    np.testing.assert_allclose(predicted.predictions, expected, atol=1e-4)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    assert not {"accelerate", "transformers"} & sys.modules.keys()
    # This hides the package, as if it were not installed.
    sys.modules["transformers"] = None
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RANK")
        early = numbers(9, shuffle=False)
    assert "rank 0 of 1" in repr(early)
    ours = accelerator()
    assert ours.num_processes > 1
    assert sum(lists(map(ours.gather_for_metrics, prepare(ours, early))), []) == list(range(9))
    with pytest.raises(ValueError, match="made for rank 0 of 1.*leave out rank and world_size"):
        prepare(ours, numbers(9, world_size=1))
    for function in CHECKS:
        if "trainer" in function.__name__ and sys.modules["transformers"] is None:
            del sys.modules["transformers"]
        function(folder)
    (folder / f"done-{ours.process_index}").touch()
    ours.wait_for_everyone()
    torch.distributed.destroy_process_group()
