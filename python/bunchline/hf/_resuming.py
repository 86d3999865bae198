"""Makes the `Trainer` of transformers resume from a loader's state.

By itself it finds its position from its count of steps. That is wrong once a step has another number of rows than it
had before the checkpoint, as with other ranks or another gradient accumulation.
"""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers
from transformers.trainer import TRAINER_STATE_NAME

from .._warnings import warn
from ._dealing import Rest
from ._prepared import Prepared

# The file of a checkpoint that has the training loader's state.
_STATE = "bunchline_loader.json"


@dataclass(frozen=True)
class _Position:
    """Where a run goes on, in the loop's terms."""

    epoch: int
    # The batches of the steps that the rest of the epoch does not need.
    skipped: int
    left: int


class ResumingTrainer(transformers.Trainer):  # type: ignore[misc, unused-ignore]
    """Saves the state of `_training` in each checkpoint, and goes on from there."""

    _training: Prepared | None = None
    _checkpoint: str | None = None
    _position: _Position | None = None
    # The count of steps, and the loader's state, before the last batches were fetched.
    _fetched_at: tuple[int, dict[str, Any]] | None = None

    def _inner_training_loop(self, *args: Any, **kwargs: Any) -> Any:
        self._checkpoint = kwargs.get("resume_from_checkpoint")
        self._position = self._fetched_at = None
        return super()._inner_training_loop(*args, **kwargs)

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        if self._training is not None:
            self._fetched_at = self.state.global_step, self._training.state_dict()
        return super().get_batch_samples(*args, **kwargs)

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        if self._training is None or not self.args.should_save:
            return
        state = self._training.state_dict()
        # A checkpoint on a signal can come between a step's fetch and its update of the weights.
        if self._fetched_at and self._fetched_at[0] == self.state.global_step:
            state = self._fetched_at[1]
        Path(output_dir, _STATE).write_text(json.dumps(state))

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        values = super().set_initial_training_values(args, dataloader)
        if self._training is None or self._checkpoint is None or args.ignore_data_skip:
            return values
        if not (path := Path(self._checkpoint, _STATE)).exists():
            warn(
                f"{self._checkpoint} has no {_STATE}, so the position follows from its count of steps; unless the "
                "loader, the ranks and the gradient accumulation are the same, this epoch repeats or leaves out rows"
            )
            return values
        epochs, steps_per_epoch, *others, max_steps = values
        epoch, left = _load(self._training, path)
        # DeepSpeed's sequence parallelism makes several batches of each.
        left *= self.get_sp_size()
        steps_spared = steps_per_epoch - math.ceil(left / args.gradient_accumulation_steps)
        self._position = _Position(epoch, steps_spared * args.gradient_accumulation_steps, left)

        # The run has taken this many steps more than one that had the present settings from its start.
        taken = json.loads(Path(self._checkpoint, TRAINER_STATE_NAME).read_text())["global_step"]
        ahead = taken - (epoch * steps_per_epoch + steps_spared)
        if args.max_steps > 0:
            epochs = math.ceil((max_steps - ahead) / steps_per_epoch)
        else:
            max_steps += ahead
        return epochs, steps_per_epoch, *others, max_steps

    def _init_training_state(self, *args: Any, **kwargs: Any) -> Any:
        counted = super()._init_training_state(*args, **kwargs)  # type: ignore[no-untyped-call, unused-ignore]
        return (self._position.epoch, self._position.skipped) if self._position else counted

    def get_resumed_dataloader(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        return dataloader if self._position else super().get_resumed_dataloader(dataloader, *args, **kwargs)

    def _run_epoch(self, *args: Any, **kwargs: Any) -> Any:
        if self._position and kwargs["epoch"] == self._position.epoch:
            # From this the loop knows how many batches the epoch's last step has.
            kwargs["steps_in_epoch"] = self._position.skipped + self._position.left
        return super()._run_epoch(*args, **kwargs)  # type: ignore[no-untyped-call, unused-ignore]


def _load(loader: Prepared, path: Path) -> tuple[int, int]:
    """Moves the loader to a saved state. Returns the first epoch that has batches left, and how many."""
    try:
        loader.load_state_dict(json.loads(path.read_text()))
    except ValueError as error:
        raise ValueError(f"{path}: {error}. To go on with other data, set ignore_data_skip=True") from None
    left = Rest.after(loader.state_dict(), loader.loader._settings.world_size).steps
    return (loader.epoch, left) if left > 0 else (loader.epoch + 1, len(loader))
