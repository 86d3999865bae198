"""The tables of other libraries, as streams of Arrow record batches. None of those libraries is imported first."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native
from ._arrays import is_instance, on_host

# The name of the only column of an array that is opened alone.
_MATRIX = "0"


@dataclass(frozen=True)
class Table:
    """Marks a source that is read by its columns' names, even if it could be an array."""

    frame: Any


def is_table(source: Any) -> bool:
    """Whether a source can only be meant as a table."""
    kinds = ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict")
    return (
        isinstance(source, Table)
        or any(is_instance(source, "datasets", kind) for kind in kinds)
        or is_instance(source, "polars", "LazyFrame")
        or (hasattr(type(source), "__arrow_c_stream__") and not hasattr(source, "__array__"))
    )


def by_name(source: Any, columns: Iterable[str]) -> Any:
    """`source`, as a table if it is a frame and `columns` has a name that its matrix would lack."""
    named = _is_frame(source) and any(name != _MATRIX and not name.startswith("@") for name in columns)
    return Table(source) if named else source


def alone(source: Any, has_options: bool) -> Any:
    """`source`, as a table if it is a frame. But a frame of numbers is an array too, and stays one without options."""
    is_table = _is_frame(source) and (has_options or np.asarray(source[:1]).dtype.kind not in "biuf")
    return Table(source) if is_table else source


def _is_frame(source: Any) -> bool:
    kinds = [("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")]
    return any(is_instance(source, *kind) for kind in kinds)


def lend(source: Any) -> _native.Frame:
    frame = source.frame if isinstance(source, Table) else source
    if is_instance(frame, "datasets", "DatasetDict") or is_instance(frame, "datasets", "IterableDatasetDict"):
        splits = ", ".join(repr(str(split)) for split in frame)
        raise TypeError(f"this {type(frame).__name__} has the splits {splits}; open one of them, as in data['train']")
    if is_instance(frame, "datasets", "IterableDataset"):
        raise TypeError("an IterableDataset has no rows to choose from; load it without streaming=True")
    if is_instance(frame, "datasets", "Dataset"):
        return _of_hugging_face(frame)
    if is_instance(frame, "polars", "LazyFrame"):
        raise TypeError("a LazyFrame has no rows yet; pass its collect()")
    if is_instance(frame, "pandas", "Series") or is_instance(frame, "polars", "Series"):
        frame = frame.to_frame()
    if is_instance(frame, "pandas", "DataFrame"):
        return _of_pandas(frame)
    if is_instance(frame, "polars", "DataFrame"):
        return _of_polars(frame)
    if is_instance(frame, "pyarrow", "RecordBatchReader"):
        # It may run the user's code, whose exceptions would reach us only as text.
        frame = frame.read_all()
    if not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError(
            f"{type(frame).__name__} is no table; give a frame of pandas, polars or pyarrow, or something else with "
            "__arrow_c_stream__. Paths, arrays and dicts of them go to bunchline.open"
        )
    return _native.Frame(frame.__arrow_c_stream__())


def _of_hugging_face(data: Any) -> _native.Frame:
    """Its whole table, with the rows that a `select`, `filter` or `shuffle` has chosen."""
    form = data.format
    if form["type"] == "custom":
        raise TypeError("this dataset's transform would not be called; apply it with map(), or pass with_format(None)")
    shown = set(data.column_names if form["columns"] is None or form["output_all_columns"] else form["columns"])
    names = [name for name in data.column_names if name in shown]
    classes = [(name, labels) for name in names if (labels := _class_names(data.features[name])) is not None]
    # No public attribute has these rows, and flatten_indices() would copy the table.
    rows = None if data._indices is None else on_host("rows", np.asarray(data._indices.column(0), np.uint64))
    return _native.Frame(data.data.table.select(names).__arrow_c_stream__(), rows=rows, classes=classes)


def _class_names(feature: Any) -> list[str] | None:
    """Those of a `ClassLabel`, or of lists of them."""
    while hasattr(feature, "feature"):
        feature = feature.feature
    return [str(name) for name in feature.names] if is_instance(feature, "datasets", "ClassLabel") else None


def _of_polars(frame: Any) -> _native.Frame:
    """It lends columns of nulls and of 128-bit integers in forms that are not Arrow's, which would fail the stream."""
    kept, left_out = [], []
    for series in frame.get_columns():
        kind = str(series.dtype)
        if kind == "Null" or (series.dtype.is_nested() and re.search("Null|Int128", kind)):
            left_out.append((series.name, "only nulls" if kind == "Null" else kind))
        else:
            kept.append(_narrowed(series) if kind.endswith("Int128") else series)
    # A new frame without columns would have no rows either.
    rest = type(frame)(kept) if kept else frame.drop(frame.columns)
    return _native.Frame(rest.__arrow_c_stream__(), left_out)


def _narrowed(series: Any) -> Any:
    """Integers of 128 bits as i64 if all fit, and otherwise as text."""
    polars = sys.modules["polars"]
    narrow = series.cast(polars.Int64, strict=False)
    return narrow if narrow.null_count() == series.null_count() else series.cast(polars.String)


def _of_pandas(frame: Any) -> _native.Frame:
    """Column by column, so that one which Arrow cannot hold is left out like any other that cannot be read."""
    try:
        pa = importlib.import_module("pyarrow")
    except ImportError as error:
        raise ImportError("a frame of pandas is read through pyarrow; run `pip install pyarrow`") from error
    arrays, names, left_out = [], [], []
    for name, series in frame.items():
        if (array := _of_series(pa, series)) is not None:
            arrays.append(array)
            names.append(str(name))
        else:
            holds = "objects of mixed or unknown types" if series.dtype == object else str(series.dtype)
            left_out.append((str(name), holds))
    return _native.Frame(pa.Table.from_arrays(arrays, names).__arrow_c_stream__(), left_out)


def _of_series(pa: Any, series: Any) -> Any:
    if isinstance(series.dtype, sys.modules["pandas"].SparseDtype):
        series = series.sparse.to_dense()
    try:
        try:
            return pa.array(series, from_pandas=True)
        except OverflowError:
            # Python's integers are taken as i64, and hashed ids need the last bit.
            return pa.array(series, pa.uint64(), from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError):
        return None
