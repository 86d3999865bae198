"""Loaders in Hugging Face's accelerate and transformers.

loader = bunchline.hf.prepare(accelerator, loader)
bunchline.hf.Trainer(model, args, train_dataset=loader).train()
"""

from typing import TYPE_CHECKING, Any

from ._prepared import Prepared, prepare

if TYPE_CHECKING:
    from ._trainer import Trainer

__all__ = ["Prepared", "Trainer", "prepare"]


def __getattr__(name: str) -> Any:
    # Only `Trainer` needs transformers.
    if name == "Trainer":
        from ._trainer import Trainer

        return Trainer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
