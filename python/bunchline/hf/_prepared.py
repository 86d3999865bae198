"""A loader as accelerate expects one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from accelerate.utils import send_to_device

from .._loader import Loader, _Mapped
from .._warnings import warn
from . import _dealing, _fitting, _skipping


@dataclass(eq=False)
class _Standing:
    """What accelerate's `GradientState` reads of a pass that is under way."""

    end_of_dataloader: bool = False
    remainder: int = 0


def prepare(accelerator: Any, loader: Loader | Prepared) -> Prepared:
    """What `accelerator.prepare` does for a `DataLoader`. Use the result in place of `loader`.

    It has the accelerator's ranks and device. Gradient accumulation sees the end of its epochs, `gather_for_metrics`
    gives each of its rows once, `skip_first_batches` skips without reading, and `save_state` saves its position.
    """
    if not isinstance(loader, Prepared):
        loader = Prepared(accelerator, _fitting.fitted(accelerator, loader, in_order=True))
    accelerator.prepare_data_loader(loader)
    return loader


class Prepared:
    """A loader that keeps an accelerator informed. `prepare` makes one, and `loader` is the `Loader` behind it."""

    # With these, accelerate takes it as it is, and `save_state` and `load_state` call its methods.
    _is_accelerate_prepared = True
    use_stateful_dataloader = True
    # `skip_first_batches` makes its `DataLoader` with this, which must be `None` where there are no workers.
    prefetch_factor = None

    def __init__(self, accelerator: Any, loader: Loader, finish: Callable[[Any], Any] = lambda batch: batch) -> None:
        self.loader, self._accelerator, self._finish = loader, accelerator, finish
        self._standing = _Standing()
        state = loader.state_dict()
        self.dataset = _skipping.Rows(state.get("draws", state["rows"]))
        self.sampler = loader.sampler
        # Without one of its own, that `DataLoader` would draw from the generator that dropout uses.
        self.generator = torch.Generator()

    @property
    def batch_sampler(self) -> _skipping.Tickets:
        """For `skip_first_batches`."""
        return _skipping.Tickets(self.loader, self._from_step)

    @staticmethod
    def collate_fn(batch: Any) -> Any:
        """For `skip_first_batches`. Batches are whole already."""
        return batch

    def __iter__(self) -> Iterator[Any]:
        """The next epoch, or the rest of a loaded state's."""
        accelerator, settings = self._accelerator, self.loader._settings
        standing = self._standing = _Standing()
        accelerator.gradient_state._add_dataloader(standing)
        try:
            left, epoch = None, _fitting.unmapped(self.loader)._epoch()
            for batch in epoch:
                # Looking ahead for the end would move the state past the batch that the user has.
                if left is None:
                    rest = _dealing.Rest.after(self.state_dict(), settings.world_size)
                    left, standing.remainder = max(rest.steps, 0), rest.remainder
                standing.end_of_dataloader = left == 0
                left -= 1
                if standing.end_of_dataloader and standing.remainder:
                    batch = _dealing.real_rows_first(accelerator, self.loader, batch, standing.remainder)
                # The user's functions come after the exchange, since they may mix rows or change their count.
                if isinstance(self.loader, _Mapped):
                    batch = self.loader._apply(batch, epoch.last_seed)
                batch = self._finish(batch)
                if accelerator.device_placement:
                    batch = send_to_device(batch, accelerator.device, non_blocking=accelerator.non_blocking)
                yield batch
        finally:
            accelerator.gradient_state._remove_dataloader(standing)

    def _from_step(self, step: int) -> Iterator[Any]:
        """Steps count from the epoch's start, so a skip after `load_state` leaves nothing out twice."""
        state = self.state_dict()
        taken = sum(steps for _, steps in state["steps"])
        world_size = self.loader._settings.world_size
        is_over = step < taken and _dealing.Rest.after(state, world_size).steps <= 0
        if step != taken and not is_over and any(world != world_size for world, _ in state["steps"]):
            warn(
                f"this epoch began on another number of ranks, so skipping {step} batches would repeat or leave out "
                "rows; it goes on from the loaded state instead"
            )
        elif step != taken:
            state.update(epoch=state["epoch"] + is_over, steps=[[world_size, min(step, len(self))]])
        self.load_state_dict(state)
        return iter(self)

    def __len__(self) -> int:
        """The batches in a whole epoch, the same on every rank."""
        return len(self.loader)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass. A loaded state's own epoch keeps its position."""
        self.loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The point after the last batch received. It is the same on every rank."""
        return self.loader.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass go on from a state."""
        _fitting.load(self.loader, state_dict)

    @property
    def epoch(self) -> int:
        """The epoch that `state_dict` is in."""
        return self.loader.epoch

    @property
    def end_of_dataloader(self) -> bool:
        """Whether the last batch received ends its epoch."""
        return self._standing.end_of_dataloader

    @property
    def batch_size(self) -> int:
        """Rows in a batch, on each rank."""
        return self.loader.batch_size

    @property
    def total_batch_size(self) -> int:
        """Rows in a step, over all ranks."""
        return self.batch_size * self.loader._settings.world_size

    def __repr__(self) -> str:
        return f"<bunchline.hf.Prepared: {self.loader!r}>"
