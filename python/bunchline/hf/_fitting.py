"""Makes a loader agree with an accelerator on ranks, device and tail."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from .._loader import Loader, _Mapped
from . import _dealing


def fitted(accelerator: Any, loader: Loader, *, in_order: bool) -> Loader:
    """`loader` itself if it fits, and otherwise one like it that stands at the same point.

    With `in_order`, ranks take the batches of an unshuffled loader in turns, unless it drops its tail.
    """
    changes = _placed(accelerator, loader)
    # This takes back a pass that was left unfinished, and keeps a loaded state.
    loader.set_epoch(loader.epoch)
    state = loader.state_dict()
    if state["tail"] == "short" and changes["world_size"] > 1:
        changes["tail"] = "wrap"
    in_turns = in_order and not state["shuffle"] and state["tail"] != "drop" and changes["world_size"] > 1
    if not in_turns and replace(loader._settings, **changes) == loader._settings:
        if _device(accelerator, loader) == loader.device:
            return loader
    made = _remade(accelerator, loader, changes, in_turns)
    if state["steps"]:
        if in_turns:
            raise ValueError("ranks share this loader's rows anew; load its state into the loader that prepare returns")
        load(made, state)
    else:
        made.set_epoch(state["epoch"])
    return made


def for_evaluation(accelerator: Any, loader: Loader) -> Loader:
    """A loader like this one that gives each row once, in the data's order."""
    changes = _placed(accelerator, loader)
    changes.update(shuffle=False, weights=None, balance=None, draws=None, bucket=None, tail="wrap")
    return _remade(accelerator, loader, changes, changes["world_size"] > 1)


def load(loader: Loader, state: Mapping[str, Any]) -> None:
    """Loads a state, which may have the tail "short" of a single process where ranks have "wrap", or the reverse."""
    tail = loader.state_dict()["tail"]
    loader.load_state_dict({**state, "tail": tail} if {tail, state.get("tail")} == {"short", "wrap"} else state)


def unmapped(loader: Loader) -> Loader:
    """The loader without the functions of `map`."""
    return loader._source if isinstance(loader, _Mapped) else loader


def _placed(accelerator: Any, loader: Loader) -> dict[str, Any]:
    """The settings that follow from the accelerator's processes."""
    if not isinstance(loader, Loader):
        raise TypeError(f"expected a bunchline.Loader, not {type(loader).__name__}")
    if (framework := loader._framework.name) != "torch":
        raise ValueError(f"this loader delivers arrays of {framework}; make it with framework='torch'")
    rank, world_size = _dealing.share(accelerator)
    given = loader._settings.rank, loader._settings.world_size
    if not (loader._follows_group or loader._follows_launcher) and given != (rank, world_size):
        raise ValueError(
            f"this loader was made for rank {given[0]} of {given[1]}, but the accelerator's process is rank {rank} of "
            f"{world_size}; leave out rank and world_size"
        )
    parts = world_size if accelerator.split_batches else 1
    if loader.batch_size % parts:
        raise ValueError(f"with split_batches, the batch size {loader.batch_size} must be a multiple of {parts} ranks")
    return {"rank": rank, "world_size": world_size, "batch_size": loader.batch_size // parts}


def _device(accelerator: Any, loader: Loader) -> str:
    """Where to gather batches. For a device that a loader cannot serve they are gathered on the CPU, and then sent."""
    device = accelerator.device
    if not accelerator.device_placement:
        return loader.device
    if device.type != "cuda":
        return "cpu"
    return f"cuda:{torch.cuda.current_device() if device.index is None else device.index}"


def _remade(accelerator: Any, loader: Loader, changes: dict[str, Any], in_turns: bool) -> Loader:
    settings, data = replace(loader._settings, **changes), loader.dataset
    if in_turns:
        data = _dealing.interleaved(data, loader.state_dict()["rows"], settings.batch_size, settings.world_size)
    made = object.__new__(Loader)
    vars(made).update(vars(unmapped(loader)))
    made._dataset, made._asked_device = data, _device(accelerator, loader)
    made._follows_group = made._follows_launcher = False
    made._build(settings)
    made._handover = made._framework.handover(made._form, made._device, settings.reuse)
    return _Mapped(made, loader._functions) if isinstance(loader, _Mapped) else made
