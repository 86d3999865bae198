"""Sources of one column that take their name from where they are used: raw files, lazy arrays and ragged rows."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import _native, _warnings
from ._arguments import whole
from ._arrays import dtype_name
from ._dataset import Dataset
from ._lazy import Reader
from ._ragged import checked, joined
from ._storage import Folder, Storage, storage


class Raw(Dataset):
    """Keeps its layout, so that a dict can give it another name."""

    def __init__(self, name: str, layout: tuple[str, str, list[int], int, Storage]) -> None:
        self._layout = layout
        super().__init__(self._named(name))

    def _named(self, name: str) -> _native.Dataset:
        try:
            return _native.open_raw(name, *self._layout)
        finally:
            _warnings.pass_on()


def raw(
    path: str | os.PathLike[str],
    dtype: Any,
    shape: int | Sequence[int] = (),
    offset: int = 0,
    *,
    name: str | None = None,
    temp_dir: Folder = None,
    cache_dir: Folder = None,
    storage_options: Mapping[str, Any] | None = None,
    disk_cache: int | str | None = None,
) -> Dataset:
    """Maps a file, a folder or a glob of bare little-endian rows as one column.

    `shape` is that of one row, and each file's rows run from byte `offset` to its end. The header of an llm.c token
    shard is skipped. The column is called `name`, or after its key in a dict of sources, or after the file's stem.
    The path may be a URL, for which the other options are those of `open`.
    """
    if isinstance(dtype, np.dtype) and dtype.byteorder == ">":
        raise ValueError(f"dtype {dtype.str!r} is big-endian, and raw files are read as little-endian")
    text = os.fsdecode(path)
    if name is None:
        # A URL's query may hold a signature.
        stem = Path(text.partition("?")[0] if ":/" in text else text).stem
        name = stem if os.path.exists(text) else re.split(r"[*?[]", stem)[0].strip("-_. ") or "data"
    axes = [whole("each axis of shape", axis) for axis in (shape if isinstance(shape, Sequence) else [shape])]
    dtype = dtype if isinstance(dtype, str) else dtype_name(dtype)
    reached = storage(temp_dir, cache_dir, storage_options, disk_cache)
    return Raw(name, (text, dtype, axes, whole("offset", offset), reached))


class Lazy(Dataset):
    """Keeps its array, so that a list or a dict can name it as they name arrays."""

    def __init__(self, array: Any, thread_safe: bool) -> None:
        self._array, self._thread_safe = array, thread_safe
        super().__init__(self._named("0"))

    def _named(self, name: str) -> _native.Dataset:
        return _native.Dataset.from_reader(Reader(name, self._array, self._thread_safe))


def lazy(array_like: Any, *, thread_safe: bool = False) -> Dataset:
    """One column that is read on demand from anything with `shape`, `dtype` and `[a:b]`: h5py, Zarr, dask, or a class
    of your own. It goes wherever an array does, and is named alike.

    A loader asks for runs of rows, never more than a fill at a time. If the array has `chunks`, their rows are the
    smallest block in which it streams. An exception from the array is raised as it is by the call that needed the rows.

    The array is called on background threads, one call at a time unless it is `thread_safe`. A row must be the same
    each time that it is read.
    """
    return Lazy(array_like, bool(thread_safe))


class Ragged(Dataset):
    """Keeps its arrays, so that a list or a dict can name it as they name arrays."""

    def __init__(self, values: Any, offsets: Any) -> None:
        self.values, self.offsets = checked("0", values, offsets)
        super().__init__(self._named("0"))

    def _named(self, name: str) -> _native.Dataset:
        return _native.Dataset.from_ragged(name, self.values, self.offsets)


def ragged(values: Any, offsets: Any = None) -> Dataset:
    """One column whose rows differ in the length of their first axis. It goes wherever an array does.

    Row `r` is `values[offsets[r]:offsets[r + 1]]`, so the offsets run from 0 to `len(values)`. The values are borrowed
    as any array is. Without offsets, `values` is a list of the rows, which are copied.
    """
    return Ragged(*joined(values)) if offsets is None else Ragged(values, offsets)
