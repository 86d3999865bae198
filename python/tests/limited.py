"""Runs one piece of work under rising limits on memory, each in a forked child, and prints how each ended.

python limited.py CASE [STEP_KIB [AS|DATA]], in a folder that has the files of test_memory_limits.py
"""

import os
import resource
import sys
from pathlib import Path

import numpy as np

import bunchline as bl

out = Path("out/o.bpk")


def packer(shape, **options):
    rows = np.random.default_rng(0).integers(100, size=shape, dtype="i4")
    return lambda: bl.pack({"x": rows}, out, **options)


def writer():
    rows = np.ones((1000, 256), "f4")

    def work():
        with bl.Writer(out, compress="zstd", shard_size="5MB") as writer:
            for _ in range(8):
                writer.append(x=rows)

    return work


def cache():
    rows = np.ones((3, 512, 1024), "u1")
    columns = bl.col("x").normalize(np.zeros(1024, "f4"), 2.0)

    def work():
        cache = bl.Cache(2, 1, columns=columns, framework="numpy")
        cache.push({"x": rows})
        assert sum(len(batch) for batch in cache) > 0

    return work


def normalizer(kind):
    rows, means = np.ones((2, 1 << 19), "u1"), np.zeros(1 << 19, "f4")
    columns = bl.col("x").normalize(means, means + 1)

    def work():
        if kind == "cache":
            bl.Cache(1, 1, columns=columns, framework="numpy").push({"x": rows[:1]})
        else:
            assert len(bl.Loader({"x": rows}, 1, columns=columns, framework="numpy")) == 2

    return work


def opener(name, rows, **options):
    def work():
        assert len(bl.open(name, **options)) == rows

    return work


def reader(name, column, rows, **options):
    def work():
        data = bl.open(name, **options).select(column)
        assert len(data[rows - 100 :][column]) == 100

    return work


CASES = {
    "pack": lambda: packer((40_000, 64)),
    "pack lz4": lambda: packer((20_000, 64), compress="lz4"),
    "pack zstd shuffled": lambda: packer((20_000, 64), compress="zstd", shuffle=1),
    "pack long rows": lambda: packer((2, 3 << 20), shuffle=1),
    "pack tiny tiles": lambda: packer((300_000, 1), tile_rows=1),
    "pack sparse": lambda: lambda: bl.pack("sparse.npz", out, compress="lz4", shuffle=1),
    "writer": writer,
    "verify": lambda: lambda: bl.verify("zstd.bpk"),
    "verify sparse": lambda: lambda: bl.verify("sparse.bpk"),
    "cache": cache,
    "cache large means": lambda: normalizer("cache"),
    "loader large means": lambda: normalizer("loader"),
    "csv classes": lambda: opener("classes.csv", 60_000, codes=["name"]),
    "csv wide": lambda: opener("wide.csv", 3),
    "csv long row": lambda: opener("long.csv", 3),
    "npz": lambda: opener("arrays.npz", 20_000),
    "gzip": lambda: opener("x.npy.gz", 20_000),
    "parquet": lambda: opener("x.parquet", 1 << 20),
    "parquet dictionary": lambda: opener("names.parquet", 60_000, codes=["name"]),
    "arrow lz4": lambda: opener("lz4.arrow", 1 << 20),
    "arrow zstd": lambda: opener("zstd.arrow", 1 << 20),
}
GRID_CASES = {
    "hdf5 gzip": lambda: reader("chunks.h5", "gzip", 20_000),
    "hdf5 many chunks": lambda: reader("chunks.h5", "many", 60_000),
    "zarr blosc": lambda: reader("blosc.zarr", "blosc", 20_000),
    "anndata csc": lambda: reader("cells.h5ad", "X", 30_000),
    "anndata classes": lambda: reader("cells.h5ad", "name", 30_000, codes=["name"]),
    "anndata genes": lambda: opener("genes.zarr", 2),
}


def attempt(work, kind, spare_bytes):
    """0 for success, 1 for a lack of memory, 2 for another exception, and a signal's number negated."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        pages = int(Path("/proc/self/statm").read_text().split()[{"AS": 0, "DATA": 5}[kind]])
        resource.setrlimit(getattr(resource, f"RLIMIT_{kind}"), (pages * resource.getpagesize() + spare_bytes,) * 2)
        work()
        os._exit(0)
    except BaseException as error:
        if isinstance(error, MemoryError):
            os._exit(1)
        print(repr(error), file=sys.stderr, flush=True)
    finally:
        os._exit(2)


def main(case, step_kib=1000, kind="AS"):
    out.parent.mkdir(exist_ok=True)
    work, ends = (CASES | GRID_CASES)[case](), []
    while ends[-3:] != [0] * 3 and len(ends) * int(step_kib) < 200_000:
        ends.append(attempt(work, kind, len(ends) * int(step_kib) << 10))
    print(*ends)


if __name__ == "__main__":
    main(*sys.argv[1:])
