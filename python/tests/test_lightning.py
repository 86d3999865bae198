"""Lightning's `Trainer.fit` takes a loader as it is, and resumes it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bunchline as bl

torch = pytest.importorskip("torch")
lightning = pytest.importorskip("lightning")
pytestmark = pytest.mark.filterwarnings("ignore")

STEPS, EPOCHS = 4, 3
ROOT = Path(__file__).resolve().parent.parent.parent


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.seen = []

    def training_step(self, batch, index):
        self.seen.append((self.current_epoch, index, batch.tolist()))
        return (self.weight * batch).sum()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def loader(mapped, **options):
    plain = bl.Loader(np.arange(8 * STEPS), 8, **options)
    return plain.map(lambda batch, seed: batch + seed % 1000) if mapped else plain


def fit(mapped, validate, callbacks=(), checkpoint=None):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=EPOCHS, callbacks=list(callbacks), enable_checkpointing=bool(callbacks), **quiet
    )
    model = Recorder()
    trainer.fit(model, loader(mapped), loader(mapped, shuffle=False) if validate else None, ckpt_path=checkpoint)
    return model.seen


@pytest.mark.parametrize(("mapped", "validate"), [(False, False), (False, True), (True, True)])
@pytest.mark.parametrize("when", ["every_n_train_steps", "every_n_epochs"])
def test_a_fit_resumes_from_every_checkpoint_to_the_same_batches(tmp_path, when, mapped, validate):
    saver = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **{when: 1})
    whole, plain = fit(mapped, validate, [saver]), loader(mapped)
    assert whole == [(epoch, index, batch.tolist()) for epoch in range(EPOCHS) for index, batch in enumerate(plain)]
    stride = STEPS if when == "every_n_epochs" else 1
    for step in range(stride, STEPS * EPOCHS, stride):
        assert fit(mapped, validate, checkpoint=tmp_path / f"step={step}.ckpt") == whole[step:], f"from step {step}"


@pytest.mark.usefixtures("lingering")
def test_the_example_validates_exactly_on_two_ranks_and_resumes_to_the_same_weights(tmp_path):
    example = ROOT / "examples/lightning_digits.py"
    if not example.exists():
        pytest.skip("the examples are not on this host")
    # 65 rows are one whole step, and one in which the second rank has no row of its own.
    valid = bl.pack(bl.open(ROOT / "data/digits-test.bpk").take(range(65)), tmp_path / "valid.bpk")
    # Lightning imports torchmetrics, which is slow to import transformers unless it finds too old a version.
    (tmp_path / "transformers-0.dist-info").mkdir()
    (tmp_path / "transformers-0.dist-info/METADATA").write_text("Name: transformers\nVersion: 0\n")
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
    variables["PYTHONPATH"] = os.pathsep.join([str(tmp_path), variables["PYTHONPATH"], *sys.path])

    def run(folder, *more):
        command = [sys.executable, example, tmp_path / folder, "--valid", tmp_path / "valid.bpk", *more]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return float(done.stdout.split()[-1]), torch.load(tmp_path / folder / "final.ckpt")["state_dict"]

    loss, weights = run("whole")
    ((images, labels),) = bl.Loader(valid, 65, columns=["images", "labels"], shuffle=False)
    scores = (images.flatten(1) / 16) @ weights["linear.weight"].T + weights["linear.bias"]
    assert loss == pytest.approx(torch.nn.functional.cross_entropy(scores, labels.long()).item(), abs=2e-6) and loss < 1
    resumed_loss, resumed = run("resumed", "--resume", tmp_path / "whole/step=30.ckpt")
    # A run that began anew would end with the same weights too.
    assert [path.name for path in (tmp_path / "resumed").glob("step=*")] == ["step=60.ckpt"]
    assert resumed_loss == loss
    torch.testing.assert_close(resumed, weights, rtol=0, atol=0)
