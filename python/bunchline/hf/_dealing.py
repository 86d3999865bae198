"""Deals rows out as accelerate's own loaders do, which `gather_for_metrics` relies on.

It joins the ranks' batches and keeps the first so many rows of the last step. So the joined batches should follow the
data's order, and rows that only fill up a batch must come last.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from accelerate.data_loader import prepare_data_loader
from accelerate.utils import recursively_apply

from .._dataset import Dataset


def share(accelerator: Any) -> tuple[int, int]:
    """The data-parallel rank and world size. Processes that hold parts of one model have the same rank."""
    probe = prepare_data_loader(
        torch.utils.data.DataLoader([0]),
        num_processes=accelerator.num_processes,
        process_index=accelerator.process_index,
        torch_device_mesh=accelerator._prepare_device_mesh(),
    )
    return getattr(probe.batch_sampler, "process_index", 0), getattr(probe.batch_sampler, "num_processes", 1)


def _even(rows: int, world_size: int) -> list[int]:
    """How a loader shares rows among ranks."""
    return [rows // world_size + (rank < rows % world_size) for rank in range(world_size)]


def interleaved(data: Dataset, rows: int, batch_size: int, world_size: int) -> Dataset:
    """The columns that have `rows`, reordered so that ranks, which take contiguous shares, get batches in turns."""
    whole = rows - rows % (batch_size * world_size)
    steps = np.arange(whole).reshape(-1, world_size, batch_size)
    rests = np.split(np.arange(whole, rows), np.cumsum(_even(rows - whole, world_size))[:-1])
    order = np.concatenate([part for rank, rest in enumerate(rests) for part in (steps[:, rank].ravel(), rest)])
    columns = data._native.columns()
    return data.select(*(name for name, _, shape in columns if shape[:1] == [rows])).take(order)


@dataclass(frozen=True)
class Rest:
    """What is left of an epoch over all ranks."""

    steps: int
    # The real rows of the last step, or 0 if that is a whole one.
    remainder: int

    @classmethod
    def after(cls, state: Mapping[str, Any], world_size: int) -> Rest:
        batch_size = state["bunch_size"]
        taken = sum(world * steps for world, steps in state["steps"]) * batch_size
        # After a last step that is not whole this is negative, and still leaves the same remainder.
        steps, remainder = divmod(state.get("draws", state["rows"]) - taken, batch_size * world_size)
        if state["tail"] == "drop":
            remainder = 0
        return cls(steps + (remainder > 0), remainder)


def real_rows_first(accelerator: Any, batch: Any, remainder: int, rank: int, world_size: int) -> Any:
    """This rank's part of a last step, once its `remainder` real rows are moved in front of those that fill it up."""

    def exchange(tensor: torch.Tensor) -> torch.Tensor:
        size = len(tensor)
        is_filler = (np.arange(size) >= np.array(_even(remainder, world_size))[:, None]).ravel()
        if not is_filler[:remainder].any() or not tensor.numel():
            return tensor
        # The collectives lack some dtypes, such as u16.
        gathered = accelerator.gather(tensor.reshape(size, -1).view(torch.uint8).to(accelerator.device))
        # Processes with the same rank are neighbours.
        rows = gathered.view(world_size, -1, size, gathered.shape[1])[:, 0].flatten(0, 1)
        mine = np.argsort(is_filler, kind="stable")[rank * size : (rank + 1) * size]
        return rows[mine].view(tensor.dtype).view(tensor.shape).to(tensor.device)

    return recursively_apply(exchange, batch)
