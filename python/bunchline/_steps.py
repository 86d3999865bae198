"""The record of a column's step, and the steps that apply in the order written: those on images, and arithmetic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import index
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ._arguments import whole
from ._arrays import is_instance

if TYPE_CHECKING:
    from typing_extensions import Self

Size = int | Sequence[int]
# The bytes of f32 values, and their shape.
Shaped = tuple[bytes, tuple[int, ...]]


class Step(NamedTuple):
    """A call of a method, as the extension takes it. `shown` is for `repr`."""

    name: str
    shown: str
    wholes: tuple[int, ...] = ()
    numbers: tuple[float, ...] = ()
    word: str = ""
    names: tuple[str, ...] = ()
    arrays: tuple[Shaped, ...] = ()


def called(name: str, *given: object, **changed: tuple[object, object]) -> tuple[str, str]:
    """The name and the text of a call. Each keyword has its value and its default."""
    named = (f"{key}={value!r}" for key, (value, usual) in changed.items() if value != usual)
    return name, f".{name}({', '.join([*map(repr, given), *named])})"


def _sides(name: str, size: Any) -> tuple[int, ...]:
    sides = tuple(size) if np.ndim(size) else (size, size)
    if len(sides) != 2:
        raise ValueError(f"{name} is a number or (height, width), not {size!r}")
    return tuple(whole(name, side) for side in sides)


def _number(name: str, value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} is a number, not {value!r}")
    return float(value)


def _range(name: str, bounds: Any) -> tuple[float, ...]:
    if np.shape(bounds) != (2,):
        raise ValueError(f"{name} is (least, most), not {bounds!r}")
    return tuple(_number(name, bound) for bound in bounds)


class Steps:
    """The methods of `Col` for images and for arithmetic on rows.

    Images are [H, W, C] or [H, W], or with `channels_first` [C, H, W]. What a row draws follows from the seed, the
    epoch and its number, and with weights from the draw too. Columns with the same steps draw the same, so a mask
    follows its image, unless they have another `view`.
    """

    def _then(self, step: Step) -> Self:
        raise NotImplementedError

    def random_crop(
        self, size: Size, *, pad: Size = 0, mode: Literal["constant", "reflect"] = "constant", fill: float = 0
    ) -> Self:
        """Adds `pad` pixels on each side, and takes a window from a random place.

        Constant padding holds `fill`, and later steps work on it as on any pixel. A mirror does not repeat the edge.
        """
        if mode not in ("constant", "reflect"):
            raise ValueError(f'mode is "constant" or "reflect", not {mode!r}')
        wholes, numbers = _sides("size", size) + _sides("pad", pad), (_number("fill", fill),)
        padding = wholes[2] if wholes[2] == wholes[3] else wholes[2:]
        call = called("random_crop", size, pad=(padding, 0), mode=(mode, "constant"), fill=(fill, 0))
        return self._then(Step(*call, wholes, numbers, mode))

    def center_crop(self, size: Size) -> Self:
        """Takes the window in the middle, as torchvision places it."""
        return self._then(Step(*called("center_crop", size), _sides("size", size)))

    def random_resized_crop(
        self,
        size: Size,
        *,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        filter: Literal["bilinear", "nearest"] = "bilinear",
    ) -> Self:
        """Resizes a window of random area, shape and place, which has torchvision's distribution.

        Args:
            size: That of the result.
            scale: The least and the most of the window's share of the image's area.
            ratio: The least and the most of its width over its height.
            filter: "bilinear" is antialiased, and gives f32 unless cast. "nearest" keeps the dtype, and is for masks.
        """
        if filter not in ("bilinear", "nearest"):
            raise ValueError(f'filter is "bilinear" or "nearest", not {filter!r}')
        areas, ratios = _range("scale", scale), _range("ratio", ratio)
        changed = {"scale": (areas, (0.08, 1.0)), "ratio": (ratios, (3 / 4, 4 / 3)), "filter": (filter, "bilinear")}
        call = called("random_resized_crop", size, **changed)
        return self._then(Step(*call, _sides("size", size), areas + ratios, filter))

    def random_flip(self, p: float = 0.5, *, vertical: bool = False, alternate: bool = False) -> Self:
        """Mirrors an image with probability `p`: left for right, or top for bottom if `vertical`.

        With `alternate`, each row has one coin that turns over with every epoch, so two in a row show both sides.
        """
        call = called("random_flip", p=(p, 0.5), vertical=(vertical, False), alternate=(alternate, False))
        return self._then(Step(*call, (int(bool(vertical)), int(bool(alternate))), (_number("p", p),)))

    def cutout(self, size: Size) -> Self:
        """Sets a window to 0, at a random place wholly inside the image. After `normalize`, that is the mean colour."""
        return self._then(Step(*called("cutout", size), _sides("size", size)))

    def permute(self, *axes: int | Sequence[int]) -> Self:
        """Puts a row's axes in this order: `permute(2, 0, 1)` makes NCHW batches of [H, W, C] rows."""
        listed = [index(axis) for axis in np.ravel(np.array(axes, object))]
        order = tuple(whole("axis", axis + len(listed) if -len(listed) <= axis < 0 else axis) for axis in listed)
        return self._then(Step(*called("permute", *order), order))

    def channels_first(self) -> Self:
        """Says that the stored rows are [C, H, W]."""
        return self._then(Step(*called("channels_first")))

    def channels_last(self) -> Self:
        """Says that the stored rows are [H, W, C]. Only rows that look like [C, H, W] need it."""
        return self._then(Step(*called("channels_last")))

    def view(self, view: int) -> Self:
        """Gives all its random steps other draws than those of any other view. The default is view 0."""
        if whole("view", view) >= 1 << 32:
            raise ValueError(f"view is {view}; it must be below 2**32")
        return self._then(Step(*called("view", view), (index(view),)))

    def normalize_total(self, target_sum: float) -> Self:
        """Scales each row to add up to `target_sum`, as scanpy does, and leaves one whose total is zero alone.

        Written before `select`, the total is that of the whole row. The result is f32 unless cast.
        """
        return self._then(Step(*called("normalize_total", target_sum), (), (_number("target_sum", target_sum),)))

    def log1p(self) -> Self:
        """Delivers `ln(1 + x)`, in f32 unless cast."""
        return self._then(Step(*called("log1p")))

    def clip(self, min: float | None = None, max: float | None = None) -> Self:
        """Keeps values from `min` to `max`, in f32 unless cast. A NaN stays."""
        bounds = -math.inf if min is None else _number("min", min), math.inf if max is None else _number("max", max)
        return self._then(Step(*called("clip", min, max), (), bounds))

    def select(self, places: Any) -> Self:
        """Keeps these places along the row's first axis: numbers in any order, or a bool for each place.

        A column that has `names`, as the genes of AnnData are, takes a list of those too.
        """
        array = np.asarray(places.numpy(force=True) if is_instance(places, "torch", "Tensor") else places)
        if array.ndim == 1 and array.dtype.kind in "OUT" and all(isinstance(name, str) for name in places):
            return self._then(Step("select_names", f".select(<{array.size} names>)", names=tuple(map(str, places))))
        if array.ndim != 1 or (array.size and array.dtype.kind not in "biu"):
            raise TypeError(
                f"select takes a list of whole numbers, of bools or of names, not {array.dtype} of shape {array.shape}"
            )
        name = "select_where" if array.dtype.kind == "b" else "select"
        return self._then(Step(name, f".select(<array {array.shape}>)", tuple(map(int, array.tolist()))))
