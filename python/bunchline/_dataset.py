"""Named columns over files and arrays."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from . import _frames, _looking, _native, _scipy, _selection, _warnings
from ._arguments import names, whole
from ._arrays import dtype_name, is_instance, is_scipy, on_host
from ._columns import Col, stack
from ._lazy import Reader
from ._ragged import checked, joined, shown, token
from ._sequences import Packing, paddings
from ._stats import Stats

Fill = float | Mapping[Any, float] | None


@dataclass(frozen=True)
class Column:
    """A stored column. `dtype` is a short name such as "f32", and `shape` has the rows first.

    Text is stored as i64 codes, and `classes` then has the name of each. A `sparse` column is stored as lists of
    entries, and delivered dense. Times are i64 counts of a `unit`: "D", "s", "ms", "us" or "ns", as in NumPy. The rows
    of a `ragged` column differ in the length of their first axis, which is None in `shape`.
    """

    name: str
    dtype: str
    shape: tuple[Any, ...]
    classes: tuple[str, ...] | None = None
    sparse: bool = False
    unit: str | None = None
    ragged: bool = False


@dataclass(frozen=True)
class OpenSettings:
    label: str | None
    classes: list[str] | None
    fill: float | None
    fills: list[tuple[str, float]]
    codes: list[str]
    unknown: str | None
    times: list[str]
    header: bool | None
    skip: list[str]
    like: _native.Dataset | str | None
    temp_dir: str | None
    cache_dir: str | None


class Dataset:
    """Named columns of rows, in mapped files or in memory. `bunchline.open` makes one."""

    packing: Packing | None = None
    """What `pack_sequences` did, on the dataset that it returned."""

    # Without these, Python would take `__getitem__` as a way to read all the data, row by row.
    __iter__: ClassVar[None] = None
    __reversed__: ClassVar[None] = None

    def __init__(self, native: _native.Dataset) -> None:
        if not isinstance(native, _native.Dataset):
            raise TypeError("make a Dataset with bunchline.open(source)")
        self._native = native

    @property
    def columns(self) -> dict[str, Column]:
        """The columns by name, in the order in which they are stored."""
        return dict(self._columns)

    @cached_property
    def _columns(self) -> dict[str, Column]:
        """Made once, since the classes of a click log's columns can run to millions."""
        native = self._native
        each = zip(native.columns(), native.classes(), native.sparse(), native.units(), native.ragged(), strict=True)
        return {
            name: Column(
                name, dtype, shown(shape, ragged), None if classes is None else tuple(classes), sparse, unit, ragged
            )
            for (name, dtype, shape), classes, sparse, unit, ragged in each
        }

    def with_classes(self, column: str, classes: Iterable[str | int]) -> Dataset:
        """Fixes the codes of a column of text or integers: each value becomes its place in `classes`.

        Any other value is an error, or gets the `unknown` class if the data was opened with one.
        """
        return Dataset(self._native.with_classes(column, names("classes", classes)))

    def select(self, *names: str) -> Dataset:
        """Only these columns, in this order."""
        return Dataset(self._native.select(names))

    def take(self, rows: Any) -> Dataset:
        """Some of the rows, without a copy, chosen as NumPy would: by a slice or a range, by a list of row numbers in
        any order, or by a mask of bools. "@row" stays each row's number in the files.
        """
        return Dataset(_selection.take(self._native, rows))

    def split(
        self, shares: Sequence[float], seed: int = 0, *, groups: str | None = None, stratify: str | None = None
    ) -> list[Dataset]:
        """Deals the rows out at random into parts, which keep the stored order and copy nothing.

        `shares` are fractions that add up to 1, or counts that add up to the rows. Rows with the same value in the
        column `groups` stay in one part. With `stratify` instead, each part gets its share of every value in that
        column, to within one row. The result is the same on every rank and in every release.
        """
        if np.ndim(shares) != 1:
            raise TypeError(f"shares must be a list such as [0.9, 0.1], not {shares!r}")
        if not isinstance(stratify, str | None):
            raise TypeError("stratify names a column; add an array as one with bl.open([data, {'y': array}])")
        shares, seed = [float(share) for share in shares], whole("seed", seed)
        if stratify is None:
            return [Dataset(part) for part in self._native.split(shares, seed, groups)]
        if groups is not None:
            raise ValueError("give groups or stratify, not both: whole groups cannot give each class its share")
        return [Dataset(part) for part in self._native.split_stratified(shares, seed, stratify)]

    def documents(self, column: str, *, start: int | None = None, end: int | None = None) -> Dataset:
        """Cuts a flat column of tokens into ragged rows: before each `start` token, or after each `end` token.

        It reads the column once and copies nothing. No token is lost: each mark stays in its document, the tokens
        before the first start or after the last end are a document too, and documents run across shards. The result
        has only this column.
        """
        if (start is None) == (end is None):
            raise TypeError("give the token that starts each document as start=, or the one that ends it as end=")
        mark = token("end", end) if start is None else token("start", start)
        try:
            return Dataset(self._native.documents(column, mark, start is not None))
        finally:
            _warnings.pass_on()

    def concat(self, column: str, separator: int | None = None) -> Dataset:
        """Sets the rows of a ragged column end to end, each followed by the `separator`, without a copy.

        The result has only this column, which is flat, so that `windows` can cut it.
        """
        return Dataset(self._native.concat(column, None if separator is None else token("separator", separator)))

    def flatten(self, *names: str) -> Dataset:
        """Merges the first two axes without a copy, so that [sequences, context, width] shuffles by token.

        It merges the named columns, or else all that have two axes, and repeats the rows of the others to match.
        """
        return Dataset(self._native.flatten(names))

    def windows(
        self,
        column: str | Sequence[str],
        length: int,
        stride: int | None = None,
        *,
        groups: str | None = None,
        keep: str | Sequence[str] = (),
    ) -> Dataset:
        """Cuts flat columns into rows of `length`, one every `stride` (by default `length`), without a copy.

        Windows run across shards, and what follows the last whole one is left out. With `groups`, each stays within a
        series: the rows that have one value in that column, which must lie together. A warning counts the series that
        are too short. The result has only these columns, and those in `keep` with their value at a window's first row.
        """
        if not isinstance(groups, str | None):
            raise TypeError(f"groups names one column, not {type(groups).__name__}")
        length = whole("length", length)
        stride = length if stride is None else whole("stride", stride)
        try:
            return Dataset(self._native.windows(names("column", column), length, stride, groups, names("keep", keep)))
        finally:
            _warnings.pass_on()

    def pack_sequences(self, column: str, length: int, *, value: float | Mapping[str, float] | None = None) -> Dataset:
        """Fills rows of `length` with the documents of a ragged column, by best fit and without a copy.

        Only a document that is longer than a row is split. The result has every ragged column, packed alike, then
        "position_ids" (from 0 in each piece) and "segment_ids" (from 1 in each row; 0 is padding). Its `packing` has
        the counts. `value` pads this column, or as a dict any of them. The default is 0, and -100 in "labels".
        """
        try:
            native, counts = self._native.pack_sequences(column, whole("length", length), paddings(column, value))
        finally:
            _warnings.pass_on()
        packed = Dataset(native)
        packed.packing = Packing(*counts)
        return packed

    def stats(self, column: str | Col | Sequence[str], *, pool: int | Sequence[int] | Literal["all"] = ()) -> Stats:
        """Reads a column once, on all cores, for the mean, deviation, range and NaNs of each element of its rows.

        `pool` names axes of a row to take together: for rows of shape (3, 32, 32), `pool=(1, 2)` is per channel.
        A list of columns gives the figures of their `stack`. Those of a ragged column are over its entries, and have
        the shape of one. A `col` with steps, none of them random, gives the figures of what those deliver.
        """
        wanted = column if isinstance(column, Col) else Col(column) if isinstance(column, str) else stack(column)
        native = with_stacks(self, [wanted])._native
        if isinstance(pool, str) and pool != "all":
            raise ValueError(f"pool is {pool!r}; give axes of a row, or 'all'")
        axes = None if isinstance(pool, str) else [operator.index(axis) for axis in np.atleast_1d(pool)]
        # Steps change no count of axes, so a wrong one shows before any row is read.
        alone = native.select([wanted.name])
        stored = alone.columns()[0][2][1 + alone.ragged()[0] :]
        for axis in axes or ():
            if not -len(stored) <= axis < len(stored):
                raise ValueError(f"rows of shape {stored} have no axis {axis} to pool")
        pooled = range(len(stored)) if axes is None else [axis % len(stored) for axis in axes]
        shape, figures, counts = native.stats(wanted, list(pooled))
        mean, std, least, most = (np.frombuffer(each, np.float64).reshape(shape).copy() for each in figures)
        count, nans = (np.frombuffer(each, np.int64).reshape(shape).copy() for each in counts)
        return Stats(mean, std, least, most, count, nans)

    def __len__(self) -> int:
        """The number of rows. Raises `ValueError` if the columns differ in it."""
        return self._native.rows()

    def __getitem__(self, rows: Any) -> dict[str, Any]:
        """Reads one row, or the rows that `take` would choose, into a new NumPy array for each column.

        Sparse rows come dense, and text as its codes. bf16 comes as f32 unless ml_dtypes is installed. Several
        rows of a ragged column come as a list of arrays.
        """
        return _looking.rows(self._native, rows)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """To NumPy it is one object and no sequence, so that `rng.choice([train, val])` reads no row."""
        holder = np.empty((), object)
        holder[()] = self
        return holder

    def __repr__(self) -> str:
        return _looking.text(self._native)

    def _repr_html_(self) -> str:
        return _looking.markup(self._native)


class _Raw(Dataset):
    """Keeps its layout, so that a dict can give it another name."""

    def __init__(self, name: str, layout: tuple[str, str, list[int], int]) -> None:
        super().__init__(_native.Dataset.raw(name, *layout))
        self._layout = layout


def raw(
    path: str | os.PathLike[str],
    dtype: Any,
    shape: int | Sequence[int] = (),
    offset: int = 0,
    *,
    name: str | None = None,
) -> Dataset:
    """Maps a file, a folder or a glob of bare little-endian rows as one column.

    `shape` is that of one row, and each file's rows run from byte `offset` to its end. The header of an llm.c token
    shard is skipped. The column is called `name`, or after its key in a dict of sources, or after the file's stem.
    """
    if isinstance(dtype, np.dtype) and dtype.byteorder == ">":
        raise ValueError(f"dtype {dtype.str!r} is big-endian, and raw files are read as little-endian")
    text = os.fsdecode(path)
    if name is None:
        stem = Path(text).stem
        name = stem if os.path.exists(text) else re.split(r"[*?[]", stem)[0].strip("-_. ") or "data"
    axes = [whole("each axis of shape", axis) for axis in (shape if isinstance(shape, Sequence) else [shape])]
    return _Raw(name, (text, dtype if isinstance(dtype, str) else dtype_name(dtype), axes, whole("offset", offset)))


class _Lazy(Dataset):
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
    return _Lazy(array_like, bool(thread_safe))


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


def open(
    source: Any,
    *,
    label: str | int | None = None,
    classes: Iterable[str | int] | None = None,
    fill: Fill = None,
    codes: str | Iterable[str] = (),
    unknown: str | None = None,
    times: str | Iterable[str] = (),
    header: bool | None = None,
    skip: str | Iterable[str] = (),
    like: Dataset | str | os.PathLike[str] | None = None,
    temp_dir: str | os.PathLike[str] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Opens data, reading only the files' headers where they can be mapped in place.

    A source is one of:

    - a path, a folder or a glob, as a string or a `Path`, or "NAME=PATH";
    - an array or a tensor, which is borrowed if it is contiguous in host memory, and otherwise copied;
    - `lazy(array_like)`, which is read on demand;
    - `ragged(values, offsets)` or `ragged(list_of_arrays)`, whose rows differ in length;
    - a SciPy CSR matrix or array, which stays sparse until its rows are delivered;
    - a Hugging Face `Dataset` or a data frame, as for `table`. But a frame of numbers is one matrix, like an array,
      unless it is alone and an option is given;
    - a `Dataset`, or PyTorch's `TensorDataset`;
    - a list or tuple of sources, in which an array is named after its position: "0", "1" and so on;
    - a dict from names to paths, to arrays, or to lists of them that are joined end to end.

    Leave the files and arrays unchanged while they are in use.

    Args:
        label: Gives two columns: "features", an f32 matrix of all the others, and "labels", which is this one. Text
            becomes i64 codes, in sorted order.
        classes: The label's values, in the order of their codes.
        fill: The value for blanks, nulls and stray words in a table's numeric columns, which are otherwise errors.
            A dict gives a value for each column that it names, and under the key `None` one for the others.
        codes: Text columns of a table to keep as i64 codes. The others are left out with a warning.
        unknown: The class that a blank or unseen value gets, in the label and in the columns of `codes`. Each
            column with classes then has this one, and numbers in `codes` become classes too.
        times: Columns of timestamps, dates or durations to keep as i64. `Column.unit` says what they count.
        header: Whether the first line of a text file names its columns. By default its cells decide.
        skip: Columns to leave out.
        like: A training set, whose columns, order, dtypes, classes, units and fills this data gets. Its label may be
            missing here, and other columns are left out. It is a `Dataset`, such as a part of a split, or the path of a
            packed file. Any other path is opened with the same options.
        temp_dir: Where tables and compressed files are converted. The default is `BUNCHLINE_TMPDIR`, or else the
            system's temporary folder.
        cache_dir: Keeps the converted files here, so that one process converts while the others wait, and later runs
            map the result. The default is `BUNCHLINE_CACHE_DIR`. Without that, or with "", nothing is kept.
    """
    if header not in (None, False, True):
        raise TypeError(f"header is True, False or None, not {header!r}")
    if not isinstance(unknown, str | None):
        raise TypeError(f"unknown is the name of a class, such as '<unk>', not {unknown!r}")
    if not (like is None or isinstance(like, Dataset) or _is_path(like)):
        raise TypeError(f"like is a Dataset or a path, not {type(like).__name__}; give what bunchline.open returns")
    fills = dict(fill) if isinstance(fill, Mapping) else {} if fill is None else {None: fill}
    for value in fills.values():
        if not hasattr(value, "__float__"):
            raise TypeError(f"fill takes numbers, not {value!r}; name the class of blank text with unknown=")
    settings = OpenSettings(
        label=None if label is None else names("label", [label])[0],
        classes=None if classes is None else names("classes", classes),
        fill=fills.get(None),
        fills=[(names("fill", [column])[0], value) for column, value in fills.items() if column is not None],
        codes=names("codes", codes),
        unknown=unknown,
        times=names("times", times),
        header=None if header is None else bool(header),
        skip=names("skip", skip),
        like=like._native if isinstance(like, Dataset) else None if like is None else os.fsdecode(like),
        temp_dir=None if temp_dir is None else os.fsdecode(temp_dir),
        cache_dir=None if cache_dir is None else os.fsdecode(cache_dir),
    )
    if isinstance(source, Dataset):
        if fills or header is not None:
            option = "fill" if fills else "header"
            raise ValueError(f"this Dataset is open already; give {option}= where its files are opened")
        named = settings.codes + settings.times + settings.skip
        if not named and all(option is None for option in (label, classes, unknown, like)):
            return source
    try:
        return Dataset(_native.Dataset.open(list(_parts(_frames.alone(source, settings))), settings))
    finally:
        _warnings.pass_on()


def mix(sources: Sequence[Any], weights: Sequence[float]) -> Dataset:
    """Joins sources so that a loader draws from each in proportion to its weight, whatever its size.

    The result has the columns that all sources have. The loader's `draws` sets the length of an epoch.
    """
    if not isinstance(sources, list | tuple):
        raise TypeError(f"mix takes a list of sources, not {type(sources).__name__}")
    if len(sources) != len(weights):
        raise ValueError(f"the mix has {len(sources)} sources, but {len(weights)} weights")
    parts = [(open(source)._native, float(weight)) for source, weight in zip(sources, weights, strict=True)]
    return Dataset(_native.Dataset.mix(parts))


def with_stacks(data: Dataset, columns: Iterable[Col]) -> Dataset:
    """`data` with a column for each `stack` among `columns`."""
    for name, members in dict.fromkeys((it.name, it._stack) for it in columns if it._stack is not None):
        data = Dataset(data._native.stack(name, members))
    return data


def is_tensor_dataset(source: Any) -> bool:
    return is_instance(source, "torch.utils.data", "TensorDataset")


def _is_path(source: Any) -> bool:
    return isinstance(source, str | bytes | os.PathLike)


def _parts(source: Any, position: int = 0) -> Iterator[_native.Dataset | _native.Frame | str]:
    if isinstance(source, _Lazy | Ragged):
        yield source._named(str(position))
    elif isinstance(source, Dataset):
        yield source._native
    elif _is_path(source):
        yield os.fsdecode(source)
    elif _frames.is_table(source):
        yield _frames.lend(source)
    elif isinstance(source, Mapping) and not is_scipy(source):
        for name, shards in source.items():
            for shard in shards if isinstance(shards, list | tuple) else [shards]:
                yield _named(name, shard)
    elif isinstance(source, list | tuple):
        for index, part in enumerate(source):
            if isinstance(part, list | tuple):
                raise TypeError("a list of sources holds a list; give arrays, or a dict from names to lists of shards")
            yield from _parts(part, index)
    elif is_tensor_dataset(source):
        if type(source).__getitem__.__qualname__ != "TensorDataset.__getitem__":
            raise TypeError(f"the __getitem__ of {type(source).__name__} would not be called; pass its tensors")
        yield from _parts(source.tensors)
    elif hasattr(source, "__array__") or is_scipy(source):
        yield _named(str(position), source)
    else:
        raise TypeError(
            f"cannot open {type(source).__name__}; give paths, arrays or tensors, or a list or dict of them"
        )


def _named(name: str, source: Any) -> _native.Dataset | str:
    if not isinstance(name, str) or not name:
        raise TypeError(f"a column's name must be a string that is not empty, not {name!r}")
    if isinstance(source, _Raw):
        return _native.Dataset.raw(name, *source._layout)
    if isinstance(source, _Lazy | Ragged):
        return source._named(name)
    if is_scipy(source):
        return _scipy.column(name, source)
    if not _is_path(source):
        return _native.Dataset.from_array(name, on_host(name, source))
    if "=" in name:
        raise ValueError(f"column {name!r}: the name of a file's column cannot hold '='")
    return f"{name}={os.fsdecode(source)}"
