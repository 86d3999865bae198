"""Loaders in the real accelerate and transformers."""

import os
import re
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bunchline as bl

torch = pytest.importorskip("torch")
accelerate = pytest.importorskip("accelerate")
transformers = pytest.importorskip("transformers")

import hf_ranks  # noqa: E402
from hf_ranks import accelerator, lists, numbered, numbers, prepare, rows_of, tokens, trainer  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def fresh_state(monkeypatch):
    """Accelerate keeps its settings in the process and in its variables."""
    monkeypatch.setattr(os, "environ", os.environ.copy())
    yield
    accelerate.state.AcceleratorState._reset_state(True)
    accelerate.state.GradientState._reset_state()


@pytest.mark.parametrize("check", hf_ranks.CHECKS, ids=lambda check: check.__name__)
def test_one_process(check, tmp_path):
    check(tmp_path)


@pytest.mark.usefixtures("lingering")
def test_two_processes(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}
    ranks = [
        subprocess.Popen(
            [sys.executable, hf_ranks.__file__, tmp_path], env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank}
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    assert len(list(tmp_path.glob("done-*"))) == 2


def test_batches_go_to_the_accelerators_device(monkeypatch):
    monkeypatch.setenv("ACCELERATE_TORCH_DEVICE", "meta")
    assert next(iter(prepare(accelerate.Accelerator(), numbers(8)))).is_meta
    assert next(iter(prepare(accelerate.Accelerator(device_placement=False), numbers(8)))).is_cpu


def test_a_look_before_prepare_costs_no_row_and_a_loaded_state_holds():
    whole, looked, loaded = lists(numbers(20)), numbers(20), numbers(20)
    next(iter(looked))
    loaded.load_state_dict(looked.state_dict())
    assert lists(prepare(accelerator(), looked)) == whole
    assert lists(prepare(accelerator(), loaded)) == whole[1:]


def test_what_cannot_be_prepared():
    with pytest.raises(TypeError, match="expected a bunchline.Loader, not list"):
        prepare(accelerator(), [1, 2])
    with pytest.raises(ValueError, match="make it with framework='torch'"):
        prepare(accelerator(), numbers(8, framework="numpy"))


def test_the_trainer_says_what_it_cannot_take(tmp_path):
    data = tokens(8)
    for error, words, train, options in [
        (TypeError, "columns as a dict", bl.Loader(data, 4, columns=["input_ids", "input_ids"]), {}),
        (TypeError, "a dict from map, not tuple", bl.Loader(data, 4).map(lambda batch, seed: batch[::-1]), {}),
        (ValueError, r"the batch has \['x'\].*columns=\{'input_ids'", numbers(8), {}),
        (TypeError, r"bunchline.Loader\(data, batch_size\)", data, {}),
        (ValueError, "turn off auto_find_batch_size", bl.Loader(data, 4), {"auto_find_batch_size": True}),
    ]:
        with pytest.raises(error, match=words):
            trainer(tmp_path, train, **options).train()
    made = trainer(tmp_path)
    made.data_collator = lambda rows: rows
    with pytest.warns(RuntimeWarning, match="data_collator is not called"):
        made.evaluate(bl.Loader(data, 4))


def test_a_checkpoint_within_a_step_loses_none_of_its_rows(tmp_path):
    class Signalled(transformers.TrainerCallback):
        """Saves as `enable_jit_checkpoint` does."""

        def on_pre_optimizer_step(self, args, state, control, **_):
            if state.global_step == 1:
                whole._save_checkpoint(whole.model, trial=None)

    whole, resumed = (trainer(tmp_path, numbered(8), num_train_epochs=1) for _ in range(2))
    whole.add_callback(Signalled())
    whole.train()
    resumed.train(resume_from_checkpoint=True)
    assert rows_of(resumed) == rows_of(whole)[2:] != []


def test_the_trainer_evaluates_alike_from_a_loader_and_from_a_list(tmp_path):
    data = tokens(21)
    rows = [{name: value.tolist() for name, value in data[row].items()} for row in range(21)]
    made = trainer(tmp_path, rows, rows, max_steps=2)
    made.train()
    assert len(made.steps) == 2
    weighted = bl.Loader(data, 5, columns=["input_ids", "label"], balance="label", draws=50)
    assert made.evaluate(weighted)["eval_loss"] == pytest.approx(made.evaluate()["eval_loss"], rel=1e-5)
    mixed = bl.Loader(bl.mix([data.take(range(4)), data.take(range(4, 21))], [9, 1]), 5)
    assert made.predict(mixed).label_ids.tolist() == data[:]["label"].tolist()
    np.testing.assert_allclose(made.predict(weighted).predictions, made.predict(rows).predictions, atol=1e-4)


def test_the_manual_and_the_example_run(tmp_path, monkeypatch):
    if not (ROOT / "docs").exists():
        pytest.skip("the documentation is not on this host")
    monkeypatch.chdir(tmp_path)
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / "docs/huggingface.md").read_text(), re.DOTALL)
    assert len(snippets) == 2
    for snippet in snippets:
        exec(snippet, {})
        accelerate.state.AcceleratorState._reset_state(True)
    before, after = runpy.run_path(str(ROOT / "examples/hf_language_model.py"))["train"](tmp_path / "example", 30)
    assert after < before / 2
