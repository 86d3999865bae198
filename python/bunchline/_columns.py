"""Which columns are delivered, what is done to them, and the form of a batch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from operator import index
from struct import unpack
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from . import _arguments
from ._arguments import whole
from ._arrays import dtype_name, is_instance
from ._stats import Stats
from ._steps import Step, Steps

# The bytes of f32 values, and their shape.
_Shaped = tuple[bytes, tuple[int, ...]]
# Beyond the end of any row.
_FAR = 1 << 62
_INTEGERS = {f"{kind}{bits}" for kind in ("i", "u", "int", "uint") for bits in (8, 16, 32, 64)}


def _shaped(values: Any) -> _Shaped:
    if is_instance(values, "torch", "Tensor"):
        values = values.float().numpy(force=True)
    array = np.asarray(values, np.float32)
    return array.tobytes(), array.shape


def _normalizing(both: tuple[_Shaped, _Shaped]) -> str:
    mean, std = (f"<array {shape}>" if shape else f"{unpack('f', it)[0]:g}" for it, shape in both)
    return f".normalize({mean}, {std})"


class Unpadded(NamedTuple):
    """A batch of ragged rows. Row `r` is `values[offsets[r] : offsets[r + 1]]`, and the offsets are i32."""

    values: Any
    offsets: Any


class _Pad(NamedTuple):
    length: int | None
    value: float = 0
    side: str = "right"
    truncate: bool = False
    multiple: int = 1

    def __str__(self) -> str:
        given = [
            f"{name}={it!r}" for name, usual in self._field_defaults.items() if (it := getattr(self, name)) != usual
        ]
        return ", ".join([repr("longest" if self.length is None else self.length), *given])


@dataclass(frozen=True, repr=False)
class Col(Steps):
    """A column's name with its transforms; see `col`.

    A column with an image step or with arithmetic on rows takes its steps in the order written. Any other has a fixed
    order: slice, splice, then one-hot or normalise, and last the cast. Padding comes between the slice and the rest,
    and keeps its value.
    """

    name: str
    _normalize: tuple[_Shaped, _Shaped] | None = None
    _cast: str | None = None
    _slices: tuple[tuple[int | None, int | None], ...] = ()
    _splice: tuple[int, int, str | None] | None = None
    _one_hot: int | None = None
    _stack: tuple[str, ...] | None = None
    _pad: _Pad | None = None
    # The name of the step that takes the place of padded values, and its classes if it has any.
    _derived: tuple[str, int] | None = None
    # All steps in the order written, once that order counts. Until then, the slices, normalising and casts wait.
    _steps: tuple[Step, ...] = ()
    _waiting: tuple[Step, ...] = field(default=(), compare=False)

    # Without this, Python would take `__getitem__` as a way to iterate.
    __iter__: ClassVar[None] = None

    def _then(self, step: Step) -> Col:
        return replace(self, _steps=(*self._waiting, *self._steps, step), _waiting=())

    def _noted(self, step: Step) -> Col:
        return self._then(step) if self._steps else replace(self, _waiting=(*self._waiting, step))

    def __getitem__(self, part: slice) -> Col:
        """Keeps a range along the row's first axis, as in `col("tokens")[:-1]`."""
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise TypeError(f"a column takes one slice with no step, such as [1:], not {part!r}")
        if self._splice or self._one_hot is not None:
            raise ValueError(f"column {self.name!r}: a slice must come before splice and one_hot")
        if self._pad or self._derived:
            raise ValueError(f"column {self.name!r}: a slice must come before pad and the like")
        start, stop = (None if end is None else max(-_FAR, min(index(end), _FAR)) for end in (part.start, part.stop))
        step = Step("slice", f"[{start}:{stop}]".replace("None", ""), (start or 0, _FAR if stop is None else stop))
        return replace(self, _slices=(*self._slices, (start, stop)))._noted(step)

    def splice(self, before: int, after: int, groups: str | None = None) -> Col:
        """Delivers each row between its neighbours in the files, along a new first axis of `before + 1 + after`.

        At the edges of the data the first or last row is repeated. So it is at the edges of a group: a run of rows
        with one value in the column `groups`.
        """
        if self._splice:
            raise ValueError(f"column {self.name!r}: it is spliced twice")
        if not isinstance(groups, str | None):
            raise TypeError("groups names a column; add an array as one with bl.open([data, {'g': array}])")
        return replace(self, _splice=(whole("before", before), whole("after", after), groups))

    def one_hot(self, classes: int) -> Col:
        """Turns each integer into `classes` numbers along a new last axis, in f32 unless cast afterwards.

        A label outside `range(classes)` raises an error that names its row.
        """
        if self._one_hot is not None:
            raise ValueError(f"column {self.name!r}: one_hot is asked for twice")
        cast = None if self._cast in _INTEGERS else self._cast
        return replace(self, _one_hot=whole("classes", classes), _cast=cast)

    def pad(
        self,
        length: int | Literal["longest"],
        *,
        value: float = 0,
        side: Literal["left", "right"] = "right",
        truncate: bool = False,
        multiple: int = 1,
    ) -> Col:
        """Gives rows one length along their first axis. Without such a step, a ragged column comes `unpadded`.

        Args:
            length: A number, or "longest" for that of each batch's longest row.
            value: What padding holds, as it is delivered.
            side: Where padding goes.
            truncate: Keeps the start of a longer row, which is otherwise an error. `Loader.truncated` counts the cuts.
            multiple: Rounds the longest row's length up to a multiple of this.
        """
        if self._pad or self._derived:
            raise ValueError(f"column {self.name!r}: pad must come once, and before mask, lengths and lm_labels")
        if isinstance(length, str) and length != "longest":
            raise ValueError(f'length is a whole number or "longest", not {length!r}')
        if side not in ("left", "right"):
            raise ValueError(f'side is "left" or "right", not {side!r}')
        if not hasattr(value, "__float__"):
            raise TypeError(f"value is a number, not {value!r}")
        if hasattr(value, "__index__") and float(value) != int(value):
            raise ValueError(f"value is {value}, but past 2**53 an integer cannot be held exactly")
        fixed = None if isinstance(length, str) else whole("length", length)
        return replace(self, _pad=_Pad(fixed, value, side, bool(truncate), whole("multiple", multiple)))

    def _derive(self, step: str, classes: int = 0) -> Col:
        if self._derived:
            raise ValueError(f"column {self.name!r}: {step} cannot follow {self._derived[0]}")
        return replace(self, _derived=(step, classes))

    def mask(self) -> Col:
        """A bool for each place of the padded row, false at padding. Without `pad`, that is to the longest row."""
        return replace(self._derive("mask"), _normalize=None, _cast=None)

    def lengths(self) -> Col:
        """As an i64, the entries that each row has after any slice and truncation."""
        return replace(self._derive("lengths"), _normalize=None, _cast=None)

    def lm_labels(self) -> Col:
        """The padded row as i64 with -100 at padding, and in packed rows at each piece's start too.

        They are not shifted, since a model of transformers does that. Without `pad`, rows are padded to the longest.
        """
        return replace(self._derive("lm_labels"), _cast=None)

    def multi_hot(self, classes: int) -> Col:
        """Turns each row's list of labels into `classes` zeros and ones, in f32 unless cast afterwards.

        A label outside `range(classes)` raises an error that names its row.
        """
        cast = None if self._cast in _INTEGERS else self._cast
        return replace(self._derive("multi_hot", whole("classes", classes)), _cast=cast)

    def unpadded(self) -> Col:
        """Delivers an `Unpadded`: the entries of a batch's rows end to end, and their offsets."""
        return self._derive("unpadded")

    def normalize(self, mean: Any, std: Any = None) -> Col:
        """Delivers `(x - mean) * (1 / std)`, in f32 unless cast, and 0 where `std` is 0.

        Each argument is a number, or an array that broadcasts over one delivered row. Or give only the result of
        `Dataset.stats`; a feature that was constant there, or always NaN, turns every number into 0.
        """
        if isinstance(mean, Stats) != (std is None):
            raise TypeError("normalize takes a mean and a std, or only the result of Dataset.stats")
        if self._normalize:
            raise ValueError(f"column {self.name!r}: it is normalised twice")
        if self._cast in ("i64", "int64"):
            raise ValueError(f"column {self.name!r}: a cast to i64 must come after normalize")
        if self._cast in _INTEGERS:
            raise ValueError(f"column {self.name!r}: normalize takes integers as they are; leave the cast out")
        if isinstance(mean, Stats):
            mean, std = (np.where(mean.count > 0, figures, 0.0) for figures in (mean.mean, mean.std))
        both = _shaped(mean), _shaped(std)
        return replace(self, _normalize=both)._noted(Step("normalize", _normalizing(both)))

    def cast(self, dtype: Any) -> Col:
        """Delivers "f32", "f16", "bf16" or "i64". A framework's own dtype, such as `torch.bfloat16`, works too.

        Integers and bool can also be cast to "i32" or any other integer type. A value that does not fit raises an
        `OverflowError` that names its row.
        """
        name = dtype if isinstance(dtype, str) else dtype_name(dtype)
        return replace(self, _cast=name)._noted(Step("cast", f".cast({name!r})", word=name))

    def __repr__(self) -> str:
        text = f"col({self.name!r})" if self._stack is None else f"stack({list(self._stack)})"
        text += "".join(step.shown for step in self._steps or self._waiting if self._steps or step.name == "slice")
        if self._splice:
            text += f".splice{self._splice}".replace(", None)", ")")
        if self._pad:
            text += f".pad({self._pad})"
        if self._derived:
            text += f".{self._derived[0]}({self._derived[1] or ''})"
        if self._one_hot is not None:
            text += f".one_hot({self._one_hot})"
        if self._steps:
            return text
        if self._normalize:
            text += _normalizing(self._normalize)
        return f"{text}.cast({self._cast!r})" if self._cast else text


def col(name: str) -> Col:
    """Names a column to deliver, as in `col("x").normalize(72.9, 90.0).cast("bf16")`.

    A loader also has "@row" (i64: the row's number, -1 for padding) and "@mask" (bool: false for padding and
    for the repeats of the tail "wrap").
    """
    if not isinstance(name, str):
        raise TypeError(f"a column is a name or a col(name), not {name!r}")
    return Col(name)


def stack(names: Iterable[str], *, name: str | None = None) -> Col:
    """One column of shape [rows, k], with the elements of the named columns side by side.

    Columns of one dtype keep it. Otherwise integers make i64, and floats make f32, or f64 if one is f64. An integer
    that the dtype cannot hold exactly is an error. `name` is what messages call the column.
    """
    members = tuple(_arguments.names("names", names))
    return Col(name or f"stack({', '.join(members)})", _stack=members)


Columns = str | Col | Iterable[str | Col] | Mapping[Any, str | Col]


@dataclass(frozen=True)
class Form:
    """What a batch is: a dict with `keys`, one `bare` array, or else a tuple."""

    keys: list[Any] | None = None
    bare: bool = False


def parse(columns: Columns) -> tuple[list[Col], Form]:
    """The columns in order, and the form that their container asks for."""
    if isinstance(columns, str | Col):
        listed, form = [columns], Form(bare=True)
    elif isinstance(columns, Mapping):
        listed, form = list(columns.values()), Form(keys=list(columns))
    elif isinstance(columns, set | frozenset):
        raise TypeError("columns is a set, which has no order; give a list or a dict")
    else:
        listed, form = list(columns), Form()
    return [column if isinstance(column, Col) else col(column) for column in listed], form
