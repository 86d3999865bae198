"""Named columns over files and arrays."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from . import _looking, _native, _selection, _warnings
from ._arguments import names, whole
from ._columns import Col, stack
from ._ragged import shown, token
from ._sequences import Packing, paddings
from ._stats import Stats


@dataclass(frozen=True)
class Column:
    """A stored column. `dtype` is a short name such as "f32", and `shape` has the rows first.

    Text is stored as i64 codes, and `classes` then has the name of each. A `sparse` column is stored as lists of
    entries, and delivered dense. Times are i64 counts of a `unit`: "D", "s", "ms", "us" or "ns", as in NumPy. The rows
    of a `ragged` column differ in the length of their first axis, which is None in `shape`. A matrix of AnnData has
    the `names` of its genes.
    """

    name: str
    dtype: str
    shape: tuple[Any, ...]
    classes: tuple[str, ...] | None = None
    sparse: bool = False
    unit: str | None = None
    ragged: bool = False
    names: tuple[str, ...] | None = field(default=None, repr=False)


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
        self._described: dict[str, Column] | None = None

    @property
    def columns(self) -> dict[str, Column]:
        """The columns by name, in the order in which they are stored."""
        return dict(self._columns)

    @property
    def _columns(self) -> dict[str, Column]:
        """Made once, since the classes of a click log's columns can run to millions."""
        if self._described is None:
            self._described = self._describe()
        return self._described

    def _describe(self) -> dict[str, Column]:
        native = self._native
        texts = ([None if it is None else tuple(it) for it in lists] for lists in (native.classes(), native.names()))
        each = zip(native.columns(), native.sparse(), native.units(), native.ragged(), *texts, strict=True)
        return {
            name: Column(name, dtype, shown(shape, ragged), classes, sparse, unit, ragged, elements)
            for (name, dtype, shape), sparse, unit, ragged, classes, elements in each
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


def with_stacks(data: Dataset, columns: Iterable[Col]) -> Dataset:
    """`data` with a column for each `stack` among `columns`."""
    for name, members in dict.fromkeys((it.name, it._stack) for it in columns if it._stack is not None):
        data = Dataset(data._native.stack(name, members))
    return data
