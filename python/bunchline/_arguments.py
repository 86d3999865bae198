"""Checks that turn a wrong argument into a message that names it."""

import operator
from collections.abc import Iterable
from typing import Any, Literal

from . import _native

Tail = Literal["drop", "short", "pad", "wrap"]
Reuse = Literal["device", "streams"]
FrameworkName = Literal["torch", "jax", "numpy"]


def whole(name: str, value: Any) -> int:
    """`value` as an unsigned 64-bit number."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if not 0 <= number < 2**64:
        raise ValueError(f"{name} is {number}; it must be at least 0 and less than 2**64")
    return number


def optional_whole(name: str, value: Any) -> int | None:
    return None if value is None else whole(name, value)


def names(name: str, values: str | Iterable[Any]) -> list[str]:
    """Names in order, from one or several. A whole number stands for its digits."""
    if isinstance(values, set | frozenset):
        raise TypeError(f"{name} is a set, which has no order; give a list")
    try:
        several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
        listed: Iterable[Any] = values if several else [values]
        return [value if isinstance(value, str) else str(operator.index(value)) for value in listed]
    except TypeError:
        raise TypeError(f"{name} takes strings or whole numbers, not {values!r}") from None


def size(name: str, value: int | str | None) -> int | None:
    """Bytes, from a number or from text such as "4GiB" or "500 MB"."""
    if not isinstance(value, str):
        return optional_whole(name, value)
    try:
        return _native.parse_size(value)
    except ValueError as error:
        raise ValueError(f"{name} is {value!r}; {error}") from None
