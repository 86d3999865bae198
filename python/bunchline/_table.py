"""Data frames as datasets."""

from __future__ import annotations

from typing import Any

from . import _dataset, _frames, _open


def table(frame: Any, **options: Any) -> _dataset.Dataset:
    """Opens a table in memory by its columns' names, as `open` does a table's file and with the same options.

    `frame` is a frame of pandas or polars, a table of pyarrow, a Hugging Face `Dataset`, or anything else that has
    `__arrow_c_stream__`. A list of them is joined end to end.

    The index of pandas is no column, and its NaN is a missing value. Columns of numbers without missing values are
    borrowed where they are contiguous, so leave the frame unchanged while the dataset is in use.
    """
    frames = frame if isinstance(frame, list | tuple) else [frame]
    return _open.open([_frames.Table(each) for each in frames], **options)
