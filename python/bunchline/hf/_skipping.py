"""Lets accelerate's `skip_first_batches` move a loader without reading.

That function makes a `DataLoader` of a loader's `dataset` and of its `batch_sampler` less the first entries. Here the
sampler's entries are tickets, and the first one that reaches the dataset tells how many were left out.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from .._loader import Loader


class _Pass:
    """Begins at the step of the first ticket that is handed in."""

    def __init__(self, begin: Callable[[int], Iterator[Any]]) -> None:
        self._begin = begin
        self._batches: Iterator[Any] | None = None

    def take(self, step: int) -> Any:
        if self._batches is None:
            self._batches = self._begin(step)
        # The `StopIteration` ends the `DataLoader`'s pass too.
        return next(self._batches)


class Tickets:
    """Stands in for a batch sampler."""

    # `join_uneven_inputs` reads and sets this on every prepared loader's sampler.
    even_batches = True

    def __init__(self, loader: Loader, begin: Callable[[int], Iterator[Any]]) -> None:
        self._loader, self._begin = loader, begin

    def __iter__(self) -> Iterator[tuple[_Pass, int]]:
        return zip(itertools.repeat(_Pass(self._begin)), itertools.count())

    def __len__(self) -> int:
        return len(self._loader)

    def set_epoch(self, epoch: int) -> None:
        """`Trainer` reaches a loader that skips only through this."""
        self._loader.set_epoch(epoch)


class Rows:
    """Stands in for a dataset. Its length is the rows that an epoch has to offer, over all ranks."""

    def __init__(self, rows: int) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return self._rows

    def __getitems__(self, ticket: tuple[_Pass, int]) -> Any:
        return ticket[0].take(ticket[1])
