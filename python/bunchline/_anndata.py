"""An AnnData object, laid out as its file would be. The native half reads both alike. anndata is not imported."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from . import _native, _scipy
from ._arrays import is_instance, is_scipy, on_host
from ._lazy import Reader

_NUMBERS = "biuf"


def is_anndata(source: Any) -> bool:
    return is_instance(source, "anndata", "AnnData")


def lend(adata: Any, open_source: Callable[[str], _native.Dataset]) -> _native.AnnData:
    """`open_source` opens "NAME=PATH", for the matrices that a backed object has left in its file."""
    tree = _Tree()
    tree.group("", "anndata")
    # Writing a file does this too, so text gives the same columns here as there.
    obs = _in_memory(adata.obs).copy(deep=False)
    adata.strings_to_categoricals(obs)
    tree.frame("obs", obs)
    for prefix, owner in [("", adata), ("raw/", adata.raw)]:
        if owner is None:
            continue
        if prefix:
            tree.group("raw", "raw")
        tree.frame(f"{prefix}var", _in_memory(owner.var)[[]])
        matrix = owner.X if not adata.isbacked or prefix or "X" in adata.file else None
        stored: Any = getattr(matrix, "group", matrix)
        if adata.isbacked and is_instance(stored, "h5py", "HLObject"):
            stored.file.flush()
            tree.native.add_column(f"{prefix}X", open_source(f"{prefix}X={os.fsdecode(adata.filename)}"))
        elif matrix is not None:
            tree.matrix(f"{prefix}X", matrix)
    tree.items("layers", adata.layers)
    tree.items("obsm", adata.obsm)
    return tree.native


def _in_memory(frame: Any) -> Any:
    """`read_lazy` gives frames that are not those of pandas."""
    return frame.to_memory() if hasattr(type(frame), "to_memory") else frame


class _Tree:
    def __init__(self) -> None:
        self.native = _native.AnnData()

    def group(self, path: str, kind: str, version: str = "0.1.0", more: Mapping[str, Any] = {}) -> None:
        self.native.add_group(path, json.dumps({"encoding-type": kind, "encoding-version": version, **more}))

    def items(self, path: str, matrices: Mapping[str | None, Any]) -> None:
        # Newer versions list X among the layers, as None.
        keys = [key for key in matrices if key is not None]
        self.group(path, "dict", "0.2.0", {"dict:keys": keys})
        for nth, key in enumerate(keys):
            self.matrix(f"{path}/item_{nth}", matrices[key])

    def matrix(self, path: str, matrix: Any) -> None:
        if hasattr(matrix, "columns"):
            self.frame(path, _in_memory(matrix))
        elif is_scipy(matrix):
            self.native.add_column(path, _scipy.column(path, matrix.tocsr()))
        elif is_scipy(getattr(matrix, "_meta", None)):
            self.native.add_other(path, "it is a dask array of sparse chunks, so open its file instead")
        elif hasattr(matrix, "group") and hasattr(matrix, "format"):
            self.group(path, f"{matrix.format}_matrix", more={"shape": list(map(int, matrix.shape))})
            for part in ("data", "indices", "indptr"):
                self.array(f"{path}/{part}", matrix.group[part])
        else:
            self.array(path, matrix)

    def array(self, path: str, array: Any) -> None:
        try:
            if isinstance(array, np.ndarray) or is_instance(array, "torch", "Tensor"):
                column = _native.Dataset.from_array(path, on_host(path, array))
            else:
                column = _native.Dataset.from_reader(Reader(path, array, thread_safe=False))
        except TypeError:
            self.native.add_other(path, f"it is {type(array).__name__} of {getattr(array, 'dtype', 'unknown type')}")
        else:
            self.native.add_column(path, column)

    def frame(self, path: str, frame: Any) -> None:
        columns = [(frame.index.name or "_index", frame.index), *frame.items()]
        self.group(path, "dataframe", "0.3.0", {"df:columns": [str(name) for name, _ in columns], "df:index": 0})
        for nth, (_, series) in enumerate(columns):
            self.series(f"{path}/column_{nth}", series)

    def series(self, path: str, series: Any) -> None:
        dtype = series.dtype
        if is_instance(dtype, "pandas", "CategoricalDtype"):
            self.group(path, "categorical")
            self.array(f"{path}/codes", series.array.codes)
            self.series(f"{path}/categories", dtype.categories)
        elif isinstance(dtype, np.dtype) and dtype.kind in _NUMBERS:
            self.array(path, series.to_numpy())
        elif dtype.kind in _NUMBERS and hasattr(dtype, "numpy_dtype"):
            self.group(path, "nullable-integer")
            self.array(f"{path}/values", series.to_numpy(dtype.numpy_dtype, na_value=0))
            self.array(f"{path}/mask", np.asarray(series.isna()))
        elif dtype.kind in "OU" and all(isinstance(text, str) for text in series.dropna().tolist()):
            self.group(path, "nullable-string-array")
            self.native.add_strings(f"{path}/values", series.to_numpy(object, na_value="").tolist())
            self.array(f"{path}/mask", np.asarray(series.isna()))
        else:
            self.native.add_other(path, f"it is {dtype}")
