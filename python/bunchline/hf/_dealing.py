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
from accelerate.utils import gather_object

from .._columns import Col, Unpadded
from .._dataset import Dataset
from .._loader import Loader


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


def real_rows_first(accelerator: Any, loader: Loader, batch: Any, remainder: int) -> Any:
    """This rank's part of a last step, once its `remainder` real rows are moved in front of those that fill it up."""
    rank, world_size, form = loader._settings.rank, loader._settings.world_size, loader._form
    parts = [batch] if form.bare else list(batch.values() if form.keys is not None else batch)
    size = len(parts[0].offsets) - 1 if isinstance(parts[0], Unpadded) else len(parts[0])
    is_filler = (np.arange(size) >= np.array(_even(remainder, world_size))[:, None]).ravel()
    if not is_filler[:remainder].any():
        return batch
    mine = np.argsort(is_filler, kind="stable")[rank * size : (rank + 1) * size]

    def of_each_rank(tensor: torch.Tensor) -> list[torch.Tensor]:
        """For shapes that differ between ranks. A view would be pickled with its whole slab, and u16 not at all."""
        bits = tensor.view(getattr(torch, f"int{8 * tensor.element_size()}")).to("cpu", copy=True)
        gathered = gather_object([bits])
        return [its.view(tensor.dtype) for its in gathered[:: len(gathered) // world_size]]

    def unpadded(part: Unpadded) -> Unpadded:
        lengths = torch.cat(of_each_rank(part.offsets.diff()))
        rows = torch.cat(of_each_rank(part.values)).split_with_sizes(lengths.tolist())
        offsets = part.offsets.new_tensor([0, *lengths[mine].cumsum(0).tolist()])
        return Unpadded(torch.cat([rows[at] for at in mine]).to(part.values.device), offsets)

    def padded(tensor: torch.Tensor, column: Col) -> torch.Tensor:
        pad, rows = column._step("pad"), [row for its in of_each_rank(tensor) for row in its]
        value = -100 if column._step("lm_labels") else pad.numbers[0] if pad and not column._step("mask") else 0
        width = max(map(len, rows))
        moved = torch.full((size, width, *tensor.shape[2:]), value, dtype=tensor.dtype)
        for place, at in zip(moved, mine, strict=True):
            start = width - len(rows[at]) if pad and pad.word == "left" else 0
            place[start : start + len(rows[at])] = rows[at]
        return moved.to(tensor.device)

    def even(tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.numel():
            return tensor
        # The collectives lack some dtypes, such as u16.
        gathered = accelerator.gather(tensor.reshape(size, -1).view(torch.uint8).to(accelerator.device))
        # Processes with the same rank are neighbours.
        rows = gathered.view(world_size, -1, size, gathered.shape[1])[:, 0].flatten(0, 1)
        moved: torch.Tensor = rows[mine].view(tensor.dtype).view(tensor.shape).to(tensor.device)
        return moved

    columns = loader._settings.columns or ()
    for nth, (part, (_, _, shape)) in enumerate(zip(parts, loader._native.fields(), strict=True)):
        if isinstance(part, Unpadded):
            parts[nth] = unpadded(part)
        else:
            parts[nth] = padded(part, columns[nth]) if None in shape else even(part)
    return parts[0] if form.bare else tuple(parts) if form.keys is None else dict(zip(form.keys, parts, strict=True))
