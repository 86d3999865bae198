"""Times shuffled, dense batches from AnnData and HDF5 on the CPU, beside annbatch, anndata and h5py in the same run.

python benches/cells.py [CELLS]

It needs Python 3.12 or later, with `annbatch[zarrs]`, numba and torch. Ours is streamed through a cache of 8,192 rows,
which is what annbatch's README preloads. A peer counts at the best of its settings, and all must deliver the same rows.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import annbatch
import anndata
import h5py
import numba
import numpy as np
import scipy.sparse
import zarr

import bunchline as bl

Way = Callable[[], Iterable[Any]]
RNG = np.random.default_rng(0)
GENES, STORED, BATCH, CACHE_ROWS = 20_000, 1000, 256, 8192
# Backed mode is slow and even, so it is timed on no more batches than this.
FEW = 8
PEAK = """
import sys, bunchline as bl
peak = lambda: next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM")) >> 10
bl.Loader([__import__("numpy").zeros(9)], 1, device="cpu", framework="numpy")
before = peak()
for _ in bl.Loader(sys.argv[1], 256, columns="X", cache="256MiB", device="cpu", framework="numpy"):
    pass
print(peak() - before)
"""


def rate(way: Way) -> float:
    """Rows per second: the median of three passes after a warm-up."""
    rates = []
    for _ in range(4):
        start = time.perf_counter()
        rows = sum(len(batch) for batch in way())
        rates.append(rows / (time.perf_counter() - start))
    return statistics.median(rates[1:])


def compare(title: str, ours: Way, peers: dict[str, list[Way]], total: float | None) -> None:
    """Prints a line for each peer. Every way's values, which are whole numbers, must come to `total`."""
    for way in [ours, *(way for ways in peers.values() for way in ways if total is not None)]:
        found = sum(float(np.asarray(batch).sum(dtype=np.float64)) for batch in way())
        if total is not None and found != total:
            raise SystemExit(f"{title}: the values come to {found}, not to {total}")
    for name, ways in peers.items():
        theirs, mine = max(map(rate, ways)), rate(ours)
        print(f"| {title} | {mine:,.0f} | {name} | {theirs:,.0f} | {mine / theirs:.1f}x |", flush=True)


def streamed(source: Path, column: str) -> Way:
    loader = bl.Loader(
        str(source), BATCH, columns=column, tail="short", cache_rows=CACHE_ROWS, device="cpu", framework="numpy"
    )
    return lambda: loader


def counts(cells: int) -> Any:
    """Small whole numbers, with one gene of each 20 stored for each cell."""
    step = GENES // STORED
    genes = RNG.integers(step, size=(cells, STORED), dtype=np.int32) + np.arange(0, GENES, step, dtype=np.int32)
    values = RNG.geometric(0.4, cells * STORED).astype(np.float32)
    return scipy.sparse.csr_matrix((values, genes.ravel(), np.arange(cells + 1) * STORED), shape=(cells, GENES))


def scatter(starts: Any, genes: Any, values: Any, out: Any) -> None:
    for row in numba.prange(len(starts) - 1):
        out[row] = 0
        for entry in range(starts[row], starts[row + 1]):
            out[row, genes[entry]] = values[entry]


def by_annbatch(store: Path, size: int, to: str | None, densify: Callable[[Any], Any]) -> Way:
    loader = annbatch.Loader(
        batch_size=size, chunk_size=32, preload_nchunks=CACHE_ROWS // 32, shuffle=True, preload_to_gpu=False, to=to
    )
    loader = loader.use_collection(
        annbatch.DatasetCollection(store),
        load_adata=lambda group: anndata.AnnData(anndata.io.sparse_dataset(group["X"])),
    )
    return lambda: (densify(batch["X"]) for batch in loader)


def compiled(size: int, parallel: bool) -> Callable[[Any], Any]:
    """A densifier that writes into one buffer."""
    kernel, out = numba.njit(scatter, parallel=parallel, nogil=True), np.empty((size, GENES), np.float32)

    def densify(rows: Any) -> Any:
        kernel(rows.indptr, rows.indices, rows.data, out)
        return out[: rows.shape[0]]

    return densify


def backed(path: Path) -> Way:
    matrix = anndata.read_h5ad(path, backed="r").X

    def way() -> Iterator[Any]:
        for at in islice(np.array_split(RNG.permutation(matrix.shape[0]), matrix.shape[0] // BATCH), FEW):
            yield matrix[np.sort(at)].toarray()

    return way


def cells(count: int, folder: Path) -> None:
    data, store = anndata.AnnData(counts(count)), folder / "collection.zarr"
    files = {"plain": folder / "plain.h5ad", "gzip": folder / "gzip.h5ad"}
    data.write_h5ad(files["plain"])
    data.write_h5ad(files["gzip"], compression="gzip")
    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    annbatch.DatasetCollection(store).add_adatas([files["plain"]])
    sizes = [BATCH, 4096]
    plain: dict[str | None, Callable[[Any], Any]] = {None: lambda it: it.toarray(), "torch": lambda it: it.to_dense()}
    peers = {
        "annbatch": [by_annbatch(store, size, to, densify) for size in sizes for to, densify in plain.items()],
        "annbatch, with a compiled densifier": [
            by_annbatch(store, size, None, compiled(size, parallel)) for size in sizes for parallel in (False, True)
        ],
    }
    compare("annbatch's Zarr store", streamed(store, "X"), peers, float(data.X.data.sum(dtype=np.float64)))
    for name, path in files.items():
        compare(f".h5ad, {name}", streamed(path, "X"), {"anndata's backed mode": [backed(path)]}, None)


def dense(rows: int, folder: Path) -> None:
    values = RNG.geometric(0.05, (rows, 1024)).astype(np.float32)
    for name, chunks in {"64 rows a chunk": (64, 1024), "h5py's chunks": True}.items():
        path = folder / f"{len(name)}.h5"
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=values, chunks=chunks, compression="gzip")
        stored = h5py.File(path)["x"]

        def in_order(chunks: int, stored: Any = stored) -> Way:
            step = chunks * stored.chunks[0]
            return lambda: (stored[start : start + step] for start in range(0, rows, step))

        peers = {"h5py, in order": [in_order(1), in_order(16)]}
        compare(f"Dense gzip HDF5, {name}", streamed(path, "x"), peers, float(values.sum(dtype=np.float64)))


def peaks(count: int, folder: Path) -> None:
    """The growth of a fresh process over an epoch, with the file as it is and at ten times its size."""
    path, part = folder / "gzip.h5ad", counts(count)
    for times in (1, 10):
        with h5py.File(path, "r+") as file:
            for _ in range(times - 1):
                anndata.io.sparse_dataset(file["X"]).append(part)
            del file["obs"]
            anndata.io.write_elem(file, "obs", anndata.AnnData(shape=(times * count, 0)).obs)
        grown = subprocess.run([sys.executable, "-c", PEAK, path], check=True, stdout=subprocess.PIPE, text=True)
        print(f"{times * count:,} cells, gzip, with a budget of 256 MiB: the process grows by {int(grown.stdout)} MiB.")


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 50_000
    print("| Source | Our rows/s | Peer | Its rows/s | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        cells(count, Path(folder))
        dense(count, Path(folder))
        peaks(count, Path(folder))
