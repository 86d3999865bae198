"""The user's rows of any length, as values and offsets."""

import operator
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import HostArray, is_instance, on_host


def shown(shape: Sequence[int], is_ragged: bool) -> tuple[int | None, ...]:
    """A column's shape, with None for an axis that varies."""
    return (shape[0], None, *shape[2:]) if is_ragged else tuple(shape)


def token(name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a token's number, not {value!r}") from None
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{name} is {number}, which does not fit 64 bits")
    return number


def checked(name: str, values: Any, offsets: Any) -> tuple[HostArray, HostArray]:
    """Borrows the values where it can. The native half checks that the offsets rise and fit them."""
    offsets = np.asarray(offsets.numpy(force=True) if is_instance(offsets, "torch", "Tensor") else offsets)
    if offsets.ndim != 1 or offsets.dtype.kind not in "iu":
        raise TypeError(
            f"column {name!r}: its offsets are {offsets.dtype} {offsets.shape}; give one integer for each row, then "
            "the number of entries"
        )
    if (below := np.flatnonzero(offsets < 0)).size:
        row = max(below[0] - 1, 0)
        raise ValueError(f"column {name!r}: row {row} (counted from 0) has the negative offset {offsets[below[0]]}")
    values = np.asarray(values) if isinstance(values, list | tuple) else values
    return on_host(name, values), on_host(name, np.require(offsets, np.uint64, "A"))


def joined(rows: Any) -> tuple[Any, NDArray[np.int64]]:
    """Copies rows end to end."""
    if isinstance(rows, str | bytes | dict | set) or not isinstance(rows, Iterable):
        raise TypeError(f"ragged takes a list of arrays, or values and offsets, not {type(rows).__name__}")
    arrays: list[Any] = []
    for index, row in enumerate(rows):
        if is_instance(row, "numpy.ma", "MaskedArray"):
            raise TypeError(f"row {index} (counted from 0) would lose its mask; pass its filled()")
        array = row if is_instance(row, "torch", "Tensor") else np.asarray(row)
        if array.ndim == 0:
            raise ValueError(f"row {index} (counted from 0) is {row!r:.40}, not a list; flat values need their offsets")
        if array.dtype == object:
            raise ValueError(f"row {index} (counted from 0) holds None, or something else that is no number")
        arrays.append(array)
    if not arrays:
        raise ValueError("with no rows there is no dtype; give empty values, and the offsets [0]")
    # An empty list has neither the dtype nor the axes of the others.
    filled = [(index, array) for index, array in enumerate(arrays) if len(array)] or [(0, arrays[0])]
    first, model = filled[0]
    for index, array in filled:
        if array.shape[1:] != model.shape[1:]:
            raise ValueError(
                f"row {index} (counted from 0) has the shape {tuple(array.shape)}, and row {first} has "
                f"{tuple(model.shape)}; only the first axis may vary"
            )
    parts = [array for _, array in filled]
    values = sys.modules["torch"].cat(parts) if is_instance(model, "torch", "Tensor") else np.concatenate(parts)
    return values, np.cumsum([0, *map(len, arrays)], dtype=np.int64)
