"""AnnData in files and in memory, against what anndata itself holds."""

import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import bunchline as bl

anndata = pytest.importorskip("anndata")
pd = pytest.importorskip("pandas")
sparse = pytest.importorskip("scipy.sparse")
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(is converted each time|each fill mixes|leaving out):RuntimeWarning", "ignore:.*mode.chained_assignment"
)

CELLS, GENES = 3000, 120
OPTIONS = {"fill": {"age": -1}, "unknown": "?", "codes": ["barcode"]}


@pytest.fixture(autouse=True)
def plain_strings():
    """anndata 0.12 cannot write the strings of pandas 3."""
    with pd.option_context("future.infer_string", False):
        yield


def make(cells=CELLS, seed=0):
    """Sorted by type, as an atlas is."""
    rng, rows = np.random.default_rng(seed), np.arange(cells)
    counts = rng.poisson(0.4, (cells, GENES)).astype(np.float32)
    names = [f"c{row}" for row in rows]
    obs = {
        "cell_type": pd.Categorical.from_codes(rows * 10 // cells, [f"type {9 - code}" for code in range(10)]),
        "donor": [f"d{row % 12}" for row in rows],
        "barcode": names[::-1],
        "depth": counts.sum(1),
        "kept": rows % 2 == 0,
        "age": pd.array([None if row % 7 == 3 else row % 90 for row in rows], "Int64"),
        "stage": pd.Categorical.from_codes(rows % 3 - 1, ["early", "late"]),
    }
    var = pd.DataFrame(index=[f"g{gene}" for gene in range(GENES)])
    adata = anndata.AnnData(sparse.csr_matrix(counts), pd.DataFrame(obs, names), var)
    adata.layers["dense"], adata.layers["csc"] = counts.astype(np.int16), sparse.csc_matrix(counts * 2)
    adata.obsm["X_pca"] = rng.random((cells, 3))
    adata.obsm["protein"] = pd.DataFrame({"a": rows, "b": rows / 2}, names)
    adata.raw = adata[:, ::-2].copy()
    return adata


def write(adata, path):
    if path.suffix == ".zarr":
        pytest.importorskip("zarr")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            adata.copy().write_zarr(path)
    else:
        adata.copy().write_h5ad(path, compression=None if path.stem == "plain" else path.stem)
    return path


def assert_same(one, other):
    assert list(one.columns.items()) == list(other.columns.items())
    for (name, rows), due in zip(one[:].items(), other[:].values(), strict=True):
        assert np.array_equal(rows, due), name


def fed(loader):
    return [np.concatenate(each) for each in zip(*loader, strict=True)]


@pytest.mark.parametrize("name", ["plain.h5ad", "gzip.h5ad", "lzf.h5ad", "cells.zarr"])
def test_a_file_gives_what_anndata_holds_and_so_does_the_object(tmp_path, name):
    adata = make()
    data = bl.open(write(adata, tmp_path / name), **OPTIONS)
    rows, counts = data[:], adata.X.toarray()
    due = {"X": counts, "layers/dense": counts, "layers/csc": 2 * counts, "raw/X": counts[:, ::-2]}
    due |= {"obsm/X_pca": adata.obsm["X_pca"], "obsm/protein": adata.obsm["protein"], "kept": adata.obs["kept"]}
    due |= {"cell_type": adata.obs["cell_type"].cat.codes, "age": adata.obs["age"].fillna(-1)}
    for column, values in due.items():
        assert np.array_equal(rows[column], values), column
    for column in ("donor", "barcode", "stage"):
        texts = np.array(data.columns[column].classes)[rows[column]]
        assert texts.tolist() == adata.obs[column].astype(object).fillna("?").tolist()
    assert data.columns["raw/X"].names == tuple(adata.raw.var_names)
    assert_same(bl.open(adata, **OPTIONS), data)
    assert not isinstance(adata.obs["donor"].dtype, pd.CategoricalDtype)


def test_a_view_gives_what_its_file_would(tmp_path):
    view = make(300)[100:250:2, 5:50]
    assert_same(bl.open(view, **OPTIONS), bl.open(write(view, tmp_path / "plain.h5ad"), **OPTIONS))
    assert view.is_view


def test_a_backed_object_has_its_matrix_in_the_file_and_obs_in_memory(tmp_path):
    adata = make(300)
    path = write(adata, tmp_path / "gzip.h5ad")
    backed = anndata.read_h5ad(path, backed="r")
    assert_same(bl.open(backed, **OPTIONS), bl.open(path, **OPTIONS))
    backed.obs["new"] = np.arange(300)
    assert np.array_equal(bl.open(backed, label="new")[:]["labels"], np.arange(300))
    # anndata 0.12.6 cannot cut a backed sparse matrix with this SciPy.
    dense = anndata.AnnData(adata.X.toarray(), adata.obs, adata.var)
    view = anndata.read_h5ad(write(dense, tmp_path / "plain.h5ad"), backed="r")[100:250, 5:50]
    assert_same(bl.open(view, **OPTIONS), bl.open(dense[100:250, 5:50], **OPTIONS))


def test_matrices_that_anndata_reads_on_demand_stay_so(tmp_path):
    h5py, adata = pytest.importorskip("h5py"), make(300)
    with h5py.File(write(adata, tmp_path / "gzip.h5ad")) as file:
        layers = {"csc": anndata.io.sparse_dataset(file["layers/csc"]), "dense": file["layers/dense"]}
        data = bl.open(anndata.AnnData(anndata.io.sparse_dataset(file["X"]), var=adata.var, layers=layers))
        assert_same(data, bl.open(adata).select(*data.columns))


@pytest.mark.parametrize("dtype", ["str", "string[python]", "object"])
def test_text_of_any_dtype_has_classes(dtype):
    with pd.option_context("future.infer_string", True):
        obs = pd.DataFrame({"a": pd.array(["y", None, "x"], dtype)}, pd.Index(["p", "r", "q"], name="cell"))
        data = bl.open(anndata.AnnData(np.eye(3), obs), codes=["a", "cell"], unknown="z")
    assert data[:]["a"].tolist() == [1, 2, 0] and data[:]["cell"].tolist() == [0, 2, 1]


def test_what_cannot_be_read_is_named():
    adata = make(30)
    adata.obs["when"], adata.obs["mixed"] = pd.Timestamp(0), [1, "a"] * 15
    adata.obsm["words"] = pd.DataFrame({"a": adata.obs_names}, adata.obs_names)
    with pytest.warns(RuntimeWarning, match='leaving out "obsm/words".*"barcode" .text.*"when".*datetime.*"mixed"'):
        bl.open(adata)
    with pytest.raises(ValueError, match='"when" holds .*datetime'):
        bl.open(adata, label="when")
    with pytest.warns(RuntimeWarning, match='no column "type".*"cell_type"'), pytest.raises(ValueError):
        bl.open(adata, label="type")


def test_a_list_is_joined_by_the_names_of_categories_and_genes(tmp_path):
    one, other = make(200), make(100, seed=1)
    mixed = other[50:, np.random.default_rng(0).permutation(GENES)].copy()
    data = bl.open([one, mixed, write(mixed, tmp_path / "cells.zarr")], **OPTIONS)
    due = anndata.concat([one, other[50:], other[50:]], index_unique="-")
    rows = data[:]
    assert np.array_equal(rows["X"], due.X.toarray()) and np.array_equal(rows["layers/dense"], due.layers["dense"])
    assert np.array_equal(rows["raw/X"], due.raw.X.toarray())
    assert np.array(data.columns["cell_type"].classes)[rows["cell_type"]].tolist() == due.obs["cell_type"].tolist()
    with pytest.raises(ValueError, match='"g0".*like='):
        bl.open([one, other[:, 1:]], label="cell_type")
    shared = bl.open([one, other[:, 1:]], like=bl.open(one[:, 1:], label="cell_type"))
    assert np.array_equal(shared[:]["features"], sparse.vstack([one.X, other.X]).toarray()[:, 1:])


@pytest.mark.parametrize("mark", [{}, {"encoding-type": "annbatch-preshuffled"}])
def test_a_group_of_anndata_opens_as_shards(tmp_path, mark):
    group = pytest.importorskip("zarr").open_group(tmp_path / "all.zarr", mode="w", zarr_format=2, attributes=mark)
    parts = {f"dataset_{nth}": make(20, nth) for nth in (2, 10)}
    for name, part in parts.items():
        obs = part.obs[["cell_type"]].reset_index(drop=True).rename(index=str)
        anndata.io.write_elem(group, name, anndata.AnnData(part.X, obs, part.var))
    due = bl.open(list(parts.values()), label="cell_type")
    for source in (tmp_path / "all.zarr", tmp_path):
        assert_same(bl.open(source, label="cell_type"), due)
    (tmp_path / "all.zarr/dataset_10/.zgroup").unlink()
    with pytest.raises(ValueError, match="dataset_10"):
        bl.open(tmp_path / "all.zarr")


@pytest.mark.parametrize("name", ["layers/counts", "raw/X", "obsm/X_pca"])
def test_x_does_not_stand_in_for_another_matrix(tmp_path, name):
    path = write(anndata.AnnData(np.eye(3)), tmp_path / "plain.h5ad")
    assert np.array_equal(bl.open(f"x={path}")[:]["x"], np.eye(3))
    with pytest.raises(ValueError, match=f'no "{name}", but "X"'):
        bl.open(f"{name}={path}")


@pytest.mark.parametrize("name", ["gzip.h5ad", "cells.zarr"])
@pytest.mark.parametrize("cache_rows", [CELLS, 400])
def test_ranks_share_a_split_and_resume(tmp_path, name, cache_rows):
    adata = make()
    train, _ = bl.open(write(adata, tmp_path / name), label="cell_type").split([0.8, 0.2], stratify="cell_type")
    genes = adata.var_names[[7, 3]]

    def loader(rank):
        columns = [bl.col("features").select(genes), "labels", "@row"]
        place = {"rank": rank, "world_size": 2, "cache_rows": cache_rows}
        return bl.Loader(train, 100, columns=columns, tail="short", framework="numpy", **place)

    shares = [fed(loader(rank)) for rank in (0, 1)]
    x, y, rows = (np.concatenate(each) for each in zip(*shares, strict=True))
    assert len(set(rows)) == len(rows) == 2400
    assert np.array_equal(x, adata[rows, genes].X.toarray()) and np.array_equal(y, rows * 10 // CELLS)
    stopped, resumed = loader(0), loader(0)
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    assert all(np.array_equal(rest, whole[100:]) for rest, whole in zip(fed(resumed), shares[0], strict=True))


def test_the_smallest_block_follows_from_the_chunks_of_what_is_fed(tmp_path):
    h5py, adata = pytest.importorskip("h5py"), make()
    path = write(adata, tmp_path / "gzip.h5ad")
    with h5py.File(path) as file:
        due = -(-4 * file["X/data"].chunks[0] * CELLS // adata.X.nnz)
    loader = bl.Loader(path, 100, label="cell_type", cache_rows=1000, framework="numpy")
    assert loader.state_dict()["block_rows"] == due < CELLS // 2


def test_packing_with_shuffle_cures_the_poor_mixing_that_is_warned_of(tmp_path):
    def types_in_a_batch(data):
        return np.mean([len(set(y)) for _, y in bl.Loader(data, 100, cache_rows=300, framework="numpy")])

    data = bl.open(write(make(), tmp_path / "gzip.h5ad"), label="cell_type")
    with pytest.warns(RuntimeWarning, match="bunchline pack --shuffle"):
        assert types_in_a_batch(data) < 4
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        packed = bl.pack(data, tmp_path / "cells.bpk", shuffle=0)
        assert types_in_a_batch(packed) > 9.9
    assert packed.columns == data.columns
    assert sorted(row.tobytes() for row in packed[:]["features"]) == sorted(
        row.tobytes() for row in data[:]["features"]
    )


def test_a_file_is_read_without_anndata(tmp_path):
    path = write(make(30), tmp_path / "plain.h5ad")
    code = f"import sys, bunchline; bunchline.open({str(path)!r}, label='kept')[:]; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert "bunchline" in loaded and not {"anndata", "h5py", "pandas"} & set(loaded)


def test_the_example_tells_the_types_apart(monkeypatch, capsys):
    torch = pytest.importorskip("torch")
    example = Path(__file__).resolve().parents[2] / "examples/cell_types.py"
    if not example.exists():
        pytest.skip("the examples are not on this host")
    monkeypatch.setattr("sys.argv", [example.name])
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        runpy.run_path(str(example), run_name="__main__")
    finally:
        torch.set_num_threads(threads)
    assert float(capsys.readouterr().out.split()[-1]) > 0.8
