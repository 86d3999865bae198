"""A look at a dataset: some of its rows as arrays, and a table of its columns."""

from __future__ import annotations

import html
import importlib
import importlib.util
import itertools
import operator
import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native, _selection
from ._frameworks import numpy_dtype
from ._ragged import shown

_HEADINGS = ("column", "dtype", "shape", "")
# Of more columns than this, the first and the last are shown.
_MOST_COLUMNS = 20
_MOST_CLASSES = 3
_MOST_CHARACTERS = 32


def rows(data: _native.Dataset, key: Any) -> dict[str, Any]:
    if isinstance(key, str):
        raise TypeError(f"a Dataset is indexed by rows; for this column, use data.select({key!r})[:][{key!r}]")
    if isinstance(key, tuple):
        raise TypeError("a Dataset has one axis to index; for several rows give a list, as in data[[3, 9]]")
    if isinstance(key, bool):
        raise TypeError("a bool is no row number; a mask has one for each row")
    if hasattr(key, "__index__") and getattr(key, "ndim", 0) == 0:
        row = operator.index(key)
        return {name: array[0] for name, array in rows(data, range(row, row + 1)).items()}
    taken = _selection.take(data, slice(None) if key is ... else key)
    return {name: _shaped(_array(memory, dtype), shape, ends) for name, dtype, shape, memory, ends in taken.read()}


def _shaped(values: NDArray[Any], shape: list[int], offsets: bytes | None) -> NDArray[Any] | list[NDArray[Any]]:
    if offsets is None:
        return values.reshape(shape)
    entries = values.reshape(-1, *shape[2:])
    return [entries[start:end] for start, end in itertools.pairwise(np.frombuffer(offsets, np.int64).tolist())]


def _array(memory: bytearray, dtype: str) -> NDArray[Any]:
    array = np.frombuffer(memory, numpy_dtype(dtype))
    if dtype != "bf16":
        return array
    if importlib.util.find_spec("ml_dtypes"):
        return array.view(importlib.import_module("ml_dtypes").bfloat16)
    # NumPy has no bf16, which is the upper half of an f32.
    return (array.astype(np.uint32) << 16).view(np.float32)


def text(data: _native.Dataset) -> str:
    title, lines = _table(data)
    lines = [_HEADINGS, *lines]
    widths = [max(map(_width, cells)) for cells in zip(*lines, strict=True)]
    padded = ((cell + " " * (width - _width(cell)) for cell, width in zip(it, widths, strict=True)) for it in lines)
    return "\n".join([title, *("  ".join(["", *cells]).rstrip() for cells in padded)])


def markup(data: _native.Dataset) -> str:
    def line(tag: str, cells: tuple[str, ...]) -> str:
        # Notebooks look for formulas between dollar signs, but not in code.
        each = (f'<{tag} style="text-align: left"><code>{html.escape(cell)}</code></{tag}>' for cell in cells)
        return f"<tr>{''.join(each)}</tr>"

    title, lines = _table(data)
    body = "".join(line("td", cells) for cells in lines)
    return f"<table><caption>{title}</caption><thead>{line('th', _HEADINGS)}</thead><tbody>{body}</tbody></table>"


def _table(data: _native.Dataset) -> tuple[str, list[tuple[str, ...]]]:
    """A title and the cells of each line. No row is read, so a slow or damaged file makes no difference."""
    columns = data.columns()
    cut = len(columns) > _MOST_COLUMNS
    indexes = [*range(_MOST_COLUMNS // 2), *range(-_MOST_COLUMNS // 2, 0)] if cut else range(len(columns))
    sparse, ragged, units = data.sparse(), data.ragged(), data.units()
    lines: list[tuple[str, ...]] = []
    for index in indexes:
        name, dtype, shape = columns[index]
        notes = ["sparse"] * sparse[index] + ["ragged"] * ragged[index] + [f"unit {units[index]}"] * bool(units[index])
        if classes := data.first_classes(name, _MOST_CLASSES):
            count, first = classes
            listed = ", ".join([*map(_quoted, first), *["..."] * (count > len(first))])
            notes.append(f"{_counted(count, 'class', 'classes')}: {listed}")
        lines.append(
            (_quoted(name), dtype, str(list(shown(shape, ragged[index]))).replace("None", "?"), "; ".join(notes))
        )
    if cut:
        lines.insert(_MOST_COLUMNS // 2, (f"... {len(columns) - _MOST_COLUMNS:,} more", "", "", ""))
    try:
        height = _counted(data.rows(), "row", "rows")
    except ValueError:
        height = "no common row count"
    return f"bunchline.Dataset: {height}, {_counted(len(columns), 'column', 'columns')}", lines


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _quoted(name: str) -> str:
    """`repr` escapes all that is not printable, such as a terminal's commands and marks that turn text around."""
    return repr(name[:_MOST_CHARACTERS]) + "..." * (len(name) > _MOST_CHARACTERS)


def _width(cell: str) -> int:
    """The places that it takes in a terminal."""
    return sum(0 if unicodedata.combining(it) else 2 if unicodedata.east_asian_width(it) in "WF" else 1 for it in cell)
