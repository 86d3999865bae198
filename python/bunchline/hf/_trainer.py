"""The `Trainer` of transformers, fed by loaders."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import transformers

from .._dataset import Dataset
from .._loader import Loader
from .._warnings import warn
from . import _fitting
from ._prepared import Prepared
from ._resuming import ResumingTrainer

# As the default collators rename them.
_RENAMED = {"label": "labels", "label_ids": "labels"}
# These do nothing to rows of one length but stack them.
_PLAIN_COLLATORS = (transformers.DefaultDataCollator, transformers.DataCollatorWithPadding)


class Trainer(ResumingTrainer):
    """A `transformers.Trainer` that also takes a `Loader` wherever it takes a dataset.

    The loader's batch size, seed and tail hold, and not those of the arguments. Evaluation and prediction take each row
    once and in the data's order, even from a loader that shuffles.
    """

    def get_train_dataloader(self) -> Any:
        self._training = None
        if not _is_loader(self.train_dataset):
            return super().get_train_dataloader()
        if self.args.auto_find_batch_size:
            raise ValueError("a loader has a batch size of its own; turn off auto_find_batch_size")
        self._training = self._fed_by(_fitting.fitted(self.accelerator, self.train_dataset, in_order=False))
        self.args.per_device_train_batch_size = self._per_device(self._training)
        self._train_batch_size = self._training.batch_size
        return self.accelerator.prepare_data_loader(self._training)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(data, str) and isinstance(self.eval_dataset, Mapping):
            data = self.eval_dataset[data]
        return self._evaluating(data) if _is_loader(data) else super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        return self._evaluating(test_dataset) if _is_loader(test_dataset) else super().get_test_dataloader(test_dataset)

    def prediction_step(self, *args: Any, **kwargs: Any) -> Any:
        loss, *outputs = super().prediction_step(*args, **kwargs)
        loader = self.callback_handler.eval_dataloader
        if loss is not None and isinstance(loader, Prepared) and loader.end_of_dataloader:
            # The loop counts a last step's rows as if the first ranks had whole batches, but ours are of one size.
            loss = self.accelerator.reduce(loss, "mean")
        return loss, *outputs

    def _evaluating(self, loader: Loader) -> Prepared:
        prepared = self._fed_by(_fitting.for_evaluation(self.accelerator, loader))
        # The loop weighs each batch's loss by this.
        self.args.per_device_eval_batch_size = self._per_device(prepared)
        return prepared

    def _per_device(self, loader: Prepared) -> int:
        """Without a launcher, one process splits each batch among all GPUs."""
        gpus: int = max(1, self.args.n_gpu)
        if loader.batch_size % gpus:
            raise ValueError(f"the batch size {loader.batch_size} must be a multiple of this process's {gpus} GPUs")
        return loader.batch_size // gpus

    def _fed_by(self, loader: Loader) -> Prepared:
        collator = self.data_collator
        if collator is not transformers.default_data_collator and type(collator) not in _PLAIN_COLLATORS:
            warn("data_collator is not called on a loader's batches; do its work in loader.map(function)")
        # The parts of what a function returns need not be the columns.
        names = [name for name, _, _ in loader._native.fields()] if _fitting.unmapped(loader) is loader else []
        return Prepared(self.accelerator, loader, partial(self._as_arguments, names))

    def _as_arguments(self, names: list[str], batch: Any) -> dict[str, Any]:
        """A batch as the keyword arguments of the model."""
        if not isinstance(batch, Mapping):
            if not names:
                raise TypeError(f"the model takes inputs by name; return a dict from map, not {type(batch).__name__}")
            if len(set(names)) < len(names):
                raise TypeError(f"the model takes its inputs by name, and {names} repeats one; give columns as a dict")
            batch = dict(zip(names, batch if isinstance(batch, tuple) else [batch], strict=True))
        renamed = {} if "labels" in batch else _RENAMED
        inputs = {renamed.get(name, name): value for name, value in batch.items()}
        if not self.args.remove_unused_columns:
            return inputs
        self._set_signature_columns_if_needed()
        taken: Any = self._signature_columns
        inputs = {name: value for name, value in inputs.items() if name in taken}
        if inputs.keys() <= set(self.label_names):
            raise ValueError(
                f"the batch has {list(batch)}, and the model takes {taken}; name the inputs as in "
                f"columns={{{getattr(self.model, 'main_input_name', 'input_ids')!r}: ...}}"
            )
        return inputs


def _is_loader(data: Any) -> bool:
    if isinstance(data, Dataset):
        raise TypeError("Trainer would read this Dataset row by row; give it bunchline.Loader(data, batch_size)")
    return isinstance(data, Loader)
