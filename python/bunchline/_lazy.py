"""Array-likes that are read on demand."""

from __future__ import annotations

import atexit
import operator
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from . import _native
from ._arrays import HostArray, is_scipy, on_host, short_dtype

# How long the interpreter's exit waits for calls that are under way.
_EXIT_SECONDS = 10.0
_LIBRARIES: set[str] = set()


class Reader:
    """One column over an array-like. The native half calls `read`, on threads of its own."""

    def __init__(self, name: str, array: Any, thread_safe: bool) -> None:
        lacking = [it for it in ("shape", "dtype", "__getitem__") if not hasattr(array, it)]
        if lacking:
            raise TypeError(f"lazy needs shape, dtype and [a:b], and {type(array).__name__} has no {lacking[0]}")
        if is_scipy(array):
            raise TypeError("lazy reads dense rows; give a sparse matrix to bunchline.open as it is")
        self.name, self._array = name, array
        self.dtype = short_dtype(name, array.dtype)
        self.rows, *self.row_shape = _shape(name, array.shape)
        self.chunk_rows = _chunk_rows(name, getattr(array, "chunks", None))
        self.key = None if thread_safe else id(array)
        # Handlers run last first, so this one comes before those of the library that made the array.
        if type(array).__module__ not in _LIBRARIES:
            _LIBRARIES.add(type(array).__module__)
            atexit.unregister(_close)
            atexit.register(_close)

    def read(self, runs: Sequence[tuple[int, int]], out: _native.Rows) -> None:
        for start, stop in runs:
            try:
                # Each is copied at once, since the array may use one buffer for all its results.
                if not out.append(self._checked(self._array[start:stop], stop - start)):
                    return
            except StopIteration as error:
                # As it is, it would end the user's loop as if the epoch were over.
                raise RuntimeError(f"StopIteration was raised {self._place(start, stop)}") from error
            except BaseException as error:
                # This is `add_note`, which Python 3.10 lacks. A frozen exception takes no note.
                with suppress(AttributeError, TypeError):
                    error.__notes__ = [*getattr(error, "__notes__", ()), self._place(start, stop)]
                raise

    def _place(self, start: int, stop: int) -> str:
        return f"while bunchline read rows [{start}:{stop}] of column {self.name!r} from {type(self._array).__name__}"

    def _checked(self, result: Any, rows: int) -> HostArray:
        if isinstance(result, list | tuple | memoryview):
            result = np.asarray(result)
        host, due = on_host(self.name, result), (rows, *self.row_shape)
        if host.shape != due:
            raise ValueError(f"column {self.name!r}: a slice has shape {host.shape}, where {due} is due")
        if host.dtype != self.dtype:
            raise TypeError(f"column {self.name!r}: a slice has dtype {host.dtype}, but the array says {self.dtype}")
        return host


def _close() -> None:
    _native.close_readers(_EXIT_SECONDS)


def _shape(name: str, shape: Any) -> list[int]:
    try:
        axes = [operator.index(axis) for axis in shape]
    except TypeError:
        raise ValueError(
            f"column {name!r}: its shape is {shape!r}, and must be whole numbers; for dask, call compute_chunk_sizes()"
        ) from None
    if not axes:
        raise ValueError(f"column {name!r}: a scalar has no rows")
    if not all(0 <= axis < 2**63 for axis in axes):
        raise ValueError(f"column {name!r}: its shape is {shape!r}, and each axis must be from 0 to 2**63 - 1")
    return axes


def _chunk_rows(name: str, chunks: Any) -> int:
    """h5py and Zarr give the shape of a chunk, and dask the length of every chunk along each axis."""
    if chunks is None:
        return 1
    try:
        first: Any = next(iter(chunks), ()) if np.iterable(chunks) else chunks
        lengths = [operator.index(it) for it in (first if np.iterable(first) else [first])]
    except TypeError:
        lengths = []
    if not lengths or not all(0 <= length < 2**63 for length in lengths):
        raise ValueError(f"column {name!r}: its chunks are {chunks!r}; give None, or the shape of a chunk, rows first")
    return max(1, *lengths)
