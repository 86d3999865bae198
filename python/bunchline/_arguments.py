"""Checks that turn a wrong argument into a message that names it."""

import operator
import os
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, Literal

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
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgtp])(b|ib?|)|b?)", value.strip().lower())
    if not match:
        raise ValueError(f"{name} is {value!r}; give bytes, or a size such as '4GiB' or '500MB'")
    number, prefix, suffix = match.groups()
    unit = (1000 if suffix == "b" else 1024) ** ("kmgtp".index(prefix) + 1) if prefix else 1
    return whole(name, int(Decimal(number) * unit))


def storage_pairs(options: Mapping[str, Any] | None) -> list[tuple[str, str]]:
    """`storage_options` as text. No message quotes a value, which may be a secret."""
    if not isinstance(options, Mapping | None):
        raise TypeError(f"storage_options is a dict, not {type(options).__name__}")
    given = {name: value for name, value in (options or {}).items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, str | int | float | os.PathLike):
            raise TypeError(f"the storage option {name!r} is text, a number or a bool, not {type(value).__name__}")
    return [(str(name), str(value)) for name, value in given.items()]
