"""Writing and checking packed files."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from . import _dataset, _native, _open, _progress, _sources, _warnings
from ._arguments import optional_whole, size
from ._arrays import on_host
from ._storage import Folder, folder, storage_pairs

Compression = Literal["none", "lz4", "zstd"]
Progress = bool | Callable[[float], object] | None

_MAX_LISTED = 100


@dataclass(frozen=True)
class PackSettings:
    compress: str
    seed: int | None
    tile_rows: int | None
    shard_size: int | None
    storage_options: list[tuple[str, str]] = field(repr=False)
    temp_dir: str | None


def _settings(
    compress: Compression | None,
    shuffle: int | None,
    tile_rows: int | None,
    shard_size: int | str | None,
    storage_options: Mapping[str, Any] | None,
    temp_dir: Folder,
) -> PackSettings:
    if compress not in (None, "none", "lz4", "zstd"):
        raise ValueError(f"compress is {compress!r}; use 'none', 'lz4' or 'zstd'")
    # As numbers, False would be a seed too.
    seed = (0 if shuffle else None) if isinstance(shuffle, bool) else optional_whole("shuffle", shuffle)
    return PackSettings(
        compress or "none",
        seed,
        optional_whole("tile_rows", tile_rows),
        size("shard_size", shard_size),
        storage_pairs(storage_options),
        folder(temp_dir),
    )


@contextmanager
def _reporting(progress: Progress, work: str) -> Iterator[Callable[[float], object] | None]:
    """What is to be told each share done. By default nothing is, and the call has the line that all long ones do."""
    shown = ""

    def show(done: float) -> None:
        nonlocal shown
        if (line := f"{work} {done:.0%}") != shown:
            shown = line
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    try:
        with _progress.wanted(progress is None):
            yield progress if callable(progress) else show if progress else None
    finally:
        if shown:
            print(file=sys.stderr)
        _warnings.pass_on()


def pack(
    source: Any,
    path: str | os.PathLike[str],
    *,
    columns: str | Sequence[str] | None = None,
    compress: Compression | None = "none",
    shuffle: int | None = None,
    tile_rows: int | None = None,
    shard_size: int | str | None = None,
    progress: Progress = None,
    **options: Any,
) -> _dataset.Dataset:
    """Writes any source as a packed file with checksums, in bounded memory, and returns that file opened.

    `path` appears only when it is whole, and may not be one of the source's files. `options` go to `bunchline.open`.
    It may be an `s3://`, `gs://` or `az://` URL, which is reached with `storage_options` and staged in `temp_dir`.

    - `shuffle` is a seed, with which all rows are shuffled through a temporary file beside `path`. True is seed 0.
    - `tile_rows` is the rows in a tile. Compressed data streams in whole tiles.
    - `shard_size` is the most data in one file, such as "4GiB". Shards lie beside `path`, which opens them all.
    - `progress` is True or False, or a function that is given the share done. By default it shows on a terminal,
      after two seconds.
    """
    places: dict[str, Any] = {name: options.get(name) for name in ("storage_options", "temp_dir")}
    settings, target = _settings(compress, shuffle, tile_rows, shard_size, **places), os.fsdecode(path)
    options["pack_hint"] = False
    with _progress.wanted(progress is not False):
        data = _open.open(source, **options)
    if columns is not None:
        data = data.select(*([columns] if isinstance(columns, str) else columns))
    with _reporting(progress, "packing") as report:
        _native.pack(data._native, target, settings, report)
    return _open.open(target, cache_dir=options.get("cache_dir"), disk_cache=options.get("disk_cache"), **places)


def verify(source: Any, *, progress: Progress = None, **options: Any) -> None:
    """Reads all of a source. Raises `ValueError`, naming the columns and rows, if any fail their checksums.

    Columns without checksums get a warning. `progress` is as in `pack`, and `options` go to `bunchline.open`.
    """
    with _progress.wanted(progress is not False):
        data = _open.open(source, **options)
    with _reporting(progress, "verifying") as report:
        damage, unchecked = _native.verify(data._native, report)
    if damage:
        more = [f"and {len(damage) - _MAX_LISTED} more"] if len(damage) > _MAX_LISTED else []
        lines = ["the data fails its checksums; copy or pack it again", *damage[:_MAX_LISTED], *more]
        raise ValueError("\n  ".join(lines))
    if unchecked:
        _warnings.warn(
            f"{unchecked[:_MAX_LISTED]} can be read, but without checksums a changed value goes unseen; "
            "bunchline.pack adds them"
        )


def _described(dtype: str, shape: tuple[int, ...], is_ragged: bool) -> str:
    return f"{dtype}[{', '.join(['?'] * is_ragged + [str(axis) for axis in shape])}]"


class Writer:
    """Packs rows as they are produced, in bounded memory. The arguments are those of `pack`.

        with bl.Writer("train.bpk", compress="zstd") as writer:
            for x, y in batches:
                writer.append({"x": x, "y": y})

    The file appears only in `finish`, which the `with` block calls at its end. After an exception in the block nothing
    is written, and an earlier file of that name stays whole.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        compress: Compression | None = "none",
        tile_rows: int | None = None,
        shard_size: int | str | None = None,
        storage_options: Mapping[str, Any] | None = None,
        temp_dir: Folder = None,
    ) -> None:
        # The file is made at the first append, by when the working directory may be another.
        text = os.fsdecode(path)
        self._path = text if _native.is_url(text) else os.path.join(os.getcwd(), text)
        self._settings = _settings(compress, None, tile_rows, shard_size, storage_options, temp_dir)
        self._native: _native.Writer | None = None
        self._columns: dict[str, tuple[str, tuple[int, ...], bool]] = {}
        self._process = os.getpid()
        self._closed = False

    def append(self, rows: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """Adds the same number of rows to each column: arrays or tensors, rows first, in a dict or as keywords.

        The first call fixes the names, dtypes and row shapes. Rows that do not fit them are refused and change
        nothing. The arrays can be reused at once. Rows of any length are given as `bunchline.ragged(...)`.
        """
        self._check_open()
        if rows is not None and not isinstance(rows, Mapping):
            raise TypeError(f"give a dict from names to arrays, or keywords, not {type(rows).__name__}")
        columns = dict(rows or {}, **named)
        ragged = {name: value for name, value in columns.items() if isinstance(value, _sources.Ragged)}
        arrays = {name: value.values if name in ragged else on_host(name, value) for name, value in columns.items()}
        if not all(isinstance(name, str) and name for name in arrays):
            raise TypeError(f"each column's name must be a string that is not empty, but they are {list(arrays)}")
        counts = {name: len(ragged[name]) if name in ragged else array.shape[0] for name, array in arrays.items()}
        if len(set(counts.values())) != 1:
            raise ValueError(f"give the same number of rows for each of one or more columns, not {counts}")
        given = {name: (array.dtype, array.shape[1:], name in ragged) for name, array in arrays.items()}
        if self._native is None:
            declared = [(name, dtype, shape) for name, (dtype, shape, _) in given.items()]
            self._native = _native.Writer(self._path, declared, list(ragged), self._settings)
            self._columns = given
        if given.keys() != self._columns.keys():
            raise ValueError(f"the writer has the columns {list(self._columns)}, but {list(given)} were appended")
        for name, form in self._columns.items():
            # Empty lists have no dtype or entries of their own.
            if given[name] != form and not (form[2] and name in ragged and arrays[name].shape[0] == 0):
                due, other = _described(*form), _described(*given[name])
                raise ValueError(f"column {name!r}: its rows are {due}, but {other} was appended")
        offsets = [ragged[name].offsets for name in self._columns if name in ragged]
        self._native.append(max(counts.values()), [arrays[name] for name in self._columns], offsets)

    def finish(self) -> None:
        """Syncs the file and gives it its name."""
        self._check_open()
        if self._native is None:
            raise ValueError("nothing was appended, so the file has no columns; append arrays, even of no rows")
        self._closed = True
        self._native.finish()
        _warnings.pass_on()

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError("the writer is closed")
        if self._process != os.getpid():
            raise RuntimeError("a writer cannot be used in a forked child; write one file from each process")

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and not self._closed:
            self.finish()
        self._closed = True
        if self._native and self._process == os.getpid():
            self._native.discard()

    def __del__(self) -> None:
        if getattr(self, "_native", None) and not self._closed and self._process == os.getpid():
            _warnings.warn(f"{self._path!r} was not written: call finish(), or use the writer in a with block")
