"""Which columns are delivered, what is done to them, and the form of a batch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from operator import index
from struct import unpack
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from . import _arguments, _native
from ._arguments import whole
from ._arrays import dtype_name, is_instance
from ._stats import Stats
from ._steps import Shaped, Step, Steps, called

# Beyond the end of any row.
_FAR = 1 << 62
_END = (1 << 63) - 1


def _shaped(values: Any) -> Shaped:
    if is_instance(values, "torch", "Tensor"):
        values = values.float().numpy(force=True)
    array = np.asarray(values, np.float32)
    return array.tobytes(), array.shape


def _normalizing(both: tuple[Shaped, Shaped]) -> str:
    mean, std = (f"<array {shape}>" if shape else f"{unpack('f', it)[0]:g}" for it, shape in both)
    return f".normalize({mean}, {std})"


class Unpadded(NamedTuple):
    """A batch of ragged rows. Row `r` is `values[offsets[r] : offsets[r + 1]]`, and the offsets are i32."""

    values: Any
    offsets: Any


@dataclass(frozen=True, repr=False, eq=False)
class Col(Steps):
    """A column's name with its transforms; see `col`.

    A column with an image step or with arithmetic on rows takes its steps in the order written. Any other has a fixed
    order: slice, splice, then one-hot or normalise, and last the cast. Padding comes between the slice and the rest,
    and keeps its value.
    """

    name: str
    _stack: tuple[str, ...] | None = None
    # As they were written. The extension holds the rules of their order.
    _steps: tuple[Step, ...] = ()

    # Without this, Python would take `__getitem__` as a way to iterate.
    __iter__: ClassVar[None] = None

    def _then(self, step: Step) -> Col:
        column = replace(self, _steps=(*self._steps, step))
        _native.check_steps(column)
        return column

    def _step(self, name: str) -> Step | None:
        return next((step for step in self._steps if step.name == name), None)

    def __getitem__(self, part: slice) -> Col:
        """Keeps a range along the row's first axis, as in `col("tokens")[:-1]`."""
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise TypeError(f"a column takes one slice with no step, such as [1:], not {part!r}")
        start, stop = (None if end is None else max(-_FAR, min(index(end), _FAR)) for end in (part.start, part.stop))
        shown = f"[{start}:{stop}]".replace("None", "")
        return self._then(Step("slice", shown, (start or 0, _END if stop is None else stop)))

    def splice(self, before: int, after: int, groups: str | None = None) -> Col:
        """Delivers each row between its neighbours in the files, along a new first axis of `before + 1 + after`.

        At the edges of the data the first or last row is repeated. So it is at the edges of a group: a run of rows
        with one value in the column `groups`.
        """
        if not isinstance(groups, str | None):
            raise TypeError("groups names a column; add an array as one with bl.open([data, {'g': array}])")
        sides, named = (whole("before", before), whole("after", after)), () if groups is None else (groups,)
        return self._then(Step(*called("splice", *sides, *named), sides, names=named))

    def one_hot(self, classes: int) -> Col:
        """Turns each integer into `classes` numbers along a new last axis, in f32 unless cast afterwards.

        A label outside `range(classes)` raises an error that names its row.
        """
        return self._then(Step(*called("one_hot", classes), (whole("classes", classes),)))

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
        if isinstance(length, str) and length != "longest":
            raise ValueError(f'length is a whole number or "longest", not {length!r}')
        if side not in ("left", "right"):
            raise ValueError(f'side is "left" or "right", not {side!r}')
        if not hasattr(value, "__float__"):
            raise TypeError(f"value is a number, not {value!r}")
        if hasattr(value, "__index__") and float(value) != int(value):
            raise ValueError(f"value is {value}, but past 2**53 an integer cannot be held exactly")
        fixed = () if isinstance(length, str) else (whole("length", length),)
        changed = {
            "value": (value, 0),
            "side": (side, "right"),
            "truncate": (truncate, False),
            "multiple": (multiple, 1),
        }
        wholes = (int(bool(truncate)), whole("multiple", multiple), *fixed)
        return self._then(Step(*called("pad", length, **changed), wholes, (value,), side))

    def mask(self) -> Col:
        """A bool for each place of the padded row, false at padding. Without `pad`, that is to the longest row."""
        return self._then(Step(*called("mask")))

    def lengths(self) -> Col:
        """As an i64, the entries that each row has after any slice and truncation."""
        return self._then(Step(*called("lengths")))

    def lm_labels(self) -> Col:
        """The padded row as i64 with -100 at padding, and in packed rows at each piece's start too.

        They are not shifted, since a model of transformers does that. Without `pad`, rows are padded to the longest.
        """
        return self._then(Step(*called("lm_labels")))

    def multi_hot(self, classes: int) -> Col:
        """Turns each row's list of labels into `classes` zeros and ones, in f32 unless cast afterwards.

        A label outside `range(classes)` raises an error that names its row.
        """
        return self._then(Step(*called("multi_hot", classes), (whole("classes", classes),)))

    def unpadded(self) -> Col:
        """Delivers an `Unpadded`: the entries of a batch's rows end to end, and their offsets."""
        return self._then(Step(*called("unpadded")))

    def normalize(self, mean: Any, std: Any = None) -> Col:
        """Delivers `(x - mean) * (1 / std)`, in f32 unless cast, and 0 where `std` is 0.

        Each argument is a number, or an array that broadcasts over one delivered row. Or give only the result of
        `Dataset.stats`; a feature that was constant there, or always NaN, turns every number into 0.
        """
        if isinstance(mean, Stats) != (std is None):
            raise TypeError("normalize takes a mean and a std, or only the result of Dataset.stats")
        if isinstance(mean, Stats):
            mean, std = (np.where(mean.count > 0, figures, 0.0) for figures in (mean.mean, mean.std))
        both = _shaped(mean), _shaped(std)
        return self._then(Step("normalize", _normalizing(both), arrays=both))

    def cast(self, dtype: Any) -> Col:
        """Delivers "f32", "f16", "bf16" or "i64". A framework's own dtype, such as `torch.bfloat16`, works too.

        Integers and bool can also be cast to "i32" or any other integer type. A value that does not fit raises an
        `OverflowError` that names its row.
        """
        name = dtype if isinstance(dtype, str) else dtype_name(dtype)
        return self._then(Step(*called("cast", name), word=name))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Col):
            return NotImplemented
        return self._stack == other._stack and _native.same_steps(self, other)

    def __hash__(self) -> int:
        return hash((self.name, self._stack))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of release 1, as in a checkpoint's hyperparameters, has a field for each kind of step."""
        column = Col(state["name"], state["_stack"], state.get("_steps", ()))
        for start, stop in state.get("_slices", ()):
            column = column[start:stop]
        if splice := state.get("_splice"):
            column = column.splice(*splice)
        if (classes := state.get("_one_hot")) is not None:
            column = column.one_hot(classes)
        if both := state.get("_normalize"):
            column = column.normalize(*(np.reshape(values, shape) for values, shape in both))
        if dtype := state.get("_cast"):
            column = column.cast(dtype)
        vars(self).update(vars(column))

    def __repr__(self) -> str:
        text = f"col({self.name!r})" if self._stack is None else f"stack({list(self._stack)})"
        return text + "".join(step.shown for step in self._steps)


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
