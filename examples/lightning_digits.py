"""Trains on the bundled digits with Lightning: two processes, mixup, an exact validation loss, and resume.

python3 examples/lightning_digits.py runs
python3 examples/lightning_digits.py runs --resume runs/step=30.ckpt
"""

import argparse
from pathlib import Path

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torchmetrics import MeanMetric

import bunchline as bl

DATA = Path(__file__).resolve().parent.parent / "data"
Batch = tuple[torch.Tensor, ...]


def mixup(batch: Batch, seed: int) -> Batch:
    """Blends each row with its neighbour. All that is random comes from `seed`, so a resumed run blends alike."""
    share = float(np.random.default_rng(seed).beta(0.2, 0.2))
    return tuple(share * column + (1 - share) * column.roll(1, 0) for column in batch)


class Digits(lightning.LightningDataModule):  # type: ignore[misc, unused-ignore]
    """Lightning asks for the loaders once its process group is up, so each takes its own rank's share."""

    def __init__(self, train: Path, valid: Path) -> None:
        super().__init__()
        self.train, self.valid = train, valid

    def loader(self, path: Path, *more: str, validating: bool = False) -> bl.Loader:
        assert self.trainer
        return bl.Loader(
            path,
            32,
            columns=[bl.col("images").normalize(0, 16), bl.col("labels").one_hot(10).cast("f32"), *more],
            shuffle=not validating,
            tail="wrap" if validating else "drop",
            device=self.trainer.strategy.root_device,
        )

    def train_dataloader(self) -> bl.Loader:
        return self.loader(self.train).map(mixup)

    def val_dataloader(self) -> bl.Loader:
        return self.loader(self.valid, "@mask", validating=True)


class Classifier(lightning.LightningModule):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.linear, self.valid_loss = torch.nn.Linear(64, 10), MeanMetric()

    def losses(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.linear(images.flatten(1)), labels, reduction="none")

    def training_step(self, batch: Batch) -> torch.Tensor:
        return self.losses(*batch).mean()

    def validation_step(self, batch: Batch) -> None:
        images, labels, real = batch
        # The metric sums over steps and ranks before it divides, and a repeated row weighs nothing.
        self.valid_loss.update(self.losses(images, labels), weight=real.float())
        self.log("valid_loss", self.valid_loss)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 0.02)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where checkpoints go")
    parser.add_argument("--resume", type=Path, help="a checkpoint to go on from")
    parser.add_argument("--valid", type=Path, default=DATA / "digits-test.bpk")
    parser.add_argument("--accelerator", default="cpu")
    arguments = parser.parse_args()

    lightning.seed_everything(0, verbose=False)
    trainer = lightning.Trainer(
        accelerator=arguments.accelerator,
        devices=2,
        strategy="ddp",
        max_epochs=3,
        callbacks=[ModelCheckpoint(arguments.folder, "{step}", every_n_train_steps=30, save_top_k=-1)],
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(Classifier(), Digits(DATA / "digits-train.bpk", arguments.valid), ckpt_path=arguments.resume)
    trainer.save_checkpoint(arguments.folder / "final.ckpt")
    trainer.print(f"validation loss {trainer.callback_metrics['valid_loss']:.6f}")


if __name__ == "__main__":
    main()
