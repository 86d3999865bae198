"""Under any limit, work ends in success or in MemoryError. BUNCHLINE_LIMIT_STEP sets the KiB between limits."""

import gzip
import os
import subprocess
import sys

import limited
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
import scipy.sparse
from script_helpers import run_script

import bunchline as bl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc, and limits that are enforced")

STEP_KIB = os.environ.get("BUNCHLINE_LIMIT_STEP", "1000")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    dense, names = np.ones((20_000, 64), "i4"), [f"the name of row {row}" for row in range(60_000)]
    bl.pack({"x": dense}, folder / "zstd.bpk", compress="zstd")
    np.savez_compressed(folder / "arrays.npz", x=dense, y=dense)
    with gzip.open(folder / "x.npy.gz", "wb") as file:
        np.save(file, dense)
    scipy.sparse.save_npz(folder / "sparse.npz", scipy.sparse.eye(150_000, 4096, format="csr"), compressed=False)
    bl.pack(folder / "sparse.npz", folder / "sparse.bpk", compress="zstd")
    (folder / "classes.csv").write_text("name,x\n" + "".join(f"{name},1\n" for name in names))
    (folder / "wide.csv").write_text((",".join(["1.5"] * 10_000) + "\n") * 3)
    (folder / "long.csv").write_text(f"x,y,text\n1,2,a\n3,4,{'b' * 1_000_000}\n5,6,c\n")
    table = pa.table({name: np.arange(1 << 20) % 1000 for name in "xy"})
    one_page = {"use_dictionary": False, "data_page_size": 1 << 30, "max_rows_per_page": 1 << 30}
    pa.parquet.write_table(table, folder / "x.parquet", **one_page)
    pa.parquet.write_table(pa.table({"name": names}), folder / "names.parquet", dictionary_pagesize_limit=1 << 30)
    for codec in ("lz4", "zstd"):
        pa.feather.write_feather(table, folder / f"{codec}.arrow", compression=codec, chunksize=1 << 20)
    return folder


@pytest.fixture(scope="module")
def grids(tmp_path_factory):
    anndata, h5py, pd, zarr = map(pytest.importorskip, ["anndata", "h5py", "pandas", "zarr"])
    folder, dense = tmp_path_factory.mktemp("grids"), np.ones((20_000, 64), "i4")
    with h5py.File(folder / "chunks.h5", "w", libver="latest") as file:
        file.create_dataset("gzip", data=dense, chunks=dense.shape, compression="gzip", shuffle=True)
        file.create_dataset("many", data=np.ones(60_000), chunks=(1,), maxshape=(None,))
    zarr.create_array(folder / "blosc.zarr", data=dense, chunks=dense.shape, compressors=zarr.codecs.BloscCodec())
    # anndata 0.12 cannot write the strings of pandas 3.
    with pd.option_context("future.infer_string", False):
        frame = pd.DataFrame(index=pd.Index([f"the name of row {row}" for row in range(30_000)], name="name"))
        anndata.AnnData(scipy.sparse.csc_matrix(np.ones((30_000, 4), "f4")), frame).write_h5ad(folder / "cells.h5ad")
        anndata.AnnData(np.ones((2, 30_000), "f4"), var=frame).write_zarr(folder / "genes.zarr")
    return folder


@pytest.mark.parametrize(("case", "kind"), [*((case, "AS") for case in limited.CASES), ("pack zstd shuffled", "DATA")])
def test_no_limit_aborts(folder, case, kind):
    assert_never_aborts(folder, case, kind)


@pytest.mark.parametrize("case", limited.GRID_CASES)
def test_no_limit_aborts_hdf5_or_zarr(grids, case):
    assert_never_aborts(grids, case, "AS")


def assert_never_aborts(folder, case, kind):
    command = [sys.executable, "-W", "ignore", limited.__file__, case, STEP_KIB, kind]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    assert (set(done.stdout.split()), done.stderr) == ({"0", "1"}, "")


def test_the_remedy_fits_the_work(tmp_path):
    output = run_script(f"""
        import resource

        rows, path = np.ones((1 << 20, 16), "i4"), "{tmp_path}/o.bpk"
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (40 << 20),) * 2)
        for work in (
            lambda: bl.pack(rows, path, shuffle=1),
            lambda: bl.pack(rows, path, tile_rows=1 << 20),
            lambda: bl.Cache(1 << 20, framework="numpy").push(rows[:1]),
            lambda: bl.Cache(256, framework="numpy").push(rows),
        ):
            try:
                work()
            except MemoryError as error:
                print(str(error).split("; ")[-1])
    """)
    advice = ["", "choose fewer rows for a tile, or ", "choose a smaller cache, or ", "push fewer rows at a time, or "]
    assert output == [f"{words}raise this process's limit (`ulimit -v` or `ulimit -d`)" for words in advice]
    assert os.listdir(tmp_path) == []
