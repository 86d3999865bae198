"""Shuffled minibatches in GPU memory, straight from mapped files.

import bunchline as bl

loader = bl.Loader({"x": "x-*.npy", "y": "y.npy"}, batch_size=256)
for x, y in loader:
    ...
"""

import os as _os

from . import _native, _progress
from ._cache import Cache
from ._columns import Col, Unpadded, col, stack
from ._dataset import Column, Dataset
from ._loader import Loader
from ._native import __version__
from ._open import mix, open
from ._pack import Writer, pack, verify
from ._sequences import Packing
from ._sources import lazy, ragged, raw
from ._stats import Stats
from ._table import table

__all__ = [
    "Cache",
    "Col",
    "Column",
    "Dataset",
    "Loader",
    "Packing",
    "Stats",
    "Unpadded",
    "Writer",
    "__version__",
    "col",
    "lazy",
    "mix",
    "open",
    "pack",
    "ragged",
    "raw",
    "stack",
    "table",
    "verify",
]

_os.register_at_fork(after_in_child=_native.note_fork)
_native.show_progress_with(_progress.begin)
