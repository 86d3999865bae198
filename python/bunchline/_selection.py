"""What `Dataset.take` accepts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import is_instance, on_host

# Ctrl-C is noticed only between NumPy's operations.
_STEP_ROWS = 1 << 20


def take(data: _native.Dataset, rows: Any) -> _native.Dataset:
    total = data.rows()
    if isinstance(rows, slice):
        rows = range(*rows.indices(total))
    if isinstance(rows, range):
        if not rows:
            return data.take_range(0, 0)
        if rows.step == 1 and 0 <= rows.start and rows.stop <= total:
            return data.take_range(rows.start, rows.stop)
        _check(total, rows[0], rows[-1])
        # One that crosses zero has rows from both ends.
        if (rows[0] < 0) != (rows[-1] < 0):
            return _take_list(data, rows)
        return data.take_stepped(rows[0] % total, rows.step if rows[1:] else 1, len(rows))
    array = np.asarray(rows.numpy(force=True) if is_instance(rows, "torch", "Tensor") else rows)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "biu"):
        raise TypeError(
            "take needs a slice, a range, a list of row numbers or a mask of bools, "
            f"not {type(rows).__name__} of {array.dtype} with shape {array.shape}"
        )
    return _take_mask(data, array) if array.dtype.kind == "b" else _take_list(data, array)


def _steps(count: int) -> Iterator[slice]:
    return (slice(start, start + _STEP_ROWS) for start in range(0, count, _STEP_ROWS))


def _take_mask(data: _native.Dataset, mask: NDArray[Any]) -> _native.Dataset:
    # The native half needs each byte to be 0 or 1, which NumPy's bools need not be.
    kept = np.empty(len(mask), np.bool_)
    for step in _steps(len(mask)):
        np.not_equal(mask[step].view(np.uint8), 0, out=kept[step])
    return data.take_mask(on_host("rows", kept))


def _take_list(data: _native.Dataset, rows: range | NDArray[Any]) -> _native.Dataset:
    total, numbers = data.rows(), np.empty(len(rows), np.int64)
    for step in _steps(len(rows)):
        given, out = rows[step], numbers[step]
        some = np.arange(given.start, given.stop, given.step) if isinstance(given, range) else given
        _check(total, int(some.min()), int(some.max()))
        out[:] = some
        out[out < 0] += total
    return data.take_list(on_host("rows", numbers))


def _check(total: int, *rows: int) -> None:
    for row in rows:
        if not -total <= row < total:
            raise IndexError(f"cannot take row {row}: the data has {total} rows")
