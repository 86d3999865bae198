"""Seeded random stores that zarr-python writes and reads. BUNCHLINE_ZARR_CASES sets how many of each format."""

import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import bunchline as bl

zarr = pytest.importorskip("zarr")
nc = pytest.importorskip("numcodecs")
zc = zarr.codecs

pytestmark = pytest.mark.filterwarnings(
    "ignore:each fill mixes only",
    "ignore::zarr.errors.ZarrUserWarning",
    "ignore::zarr.errors.UnstableSpecificationWarning",
)

SEEDS = range(int(os.environ.get("BUNCHLINE_ZARR_CASES", 20)))
FIXTURES = Path(__file__).resolve().parents[2] / "tests/fixtures/zarr/stores.tar.gz"
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
BLOSC = ["blosclz", "lz4", "lz4hc", "zlib", "zstd"]
X = np.arange(2000 * 6, dtype=np.float32).reshape(2000, 6)
Y = np.arange(2000) % 5


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def second(rng, dtype, chunks):
    blosc = nc.Blosc(pick(rng, BLOSC), shuffle=int(rng.integers(3)))
    return {
        "dtype": dtype.newbyteorder(pick(rng, "<>")),
        "chunks": chunks,
        "order": pick(rng, "CF"),
        "chunk_key_encoding": {"name": "v2", "separator": pick(rng, "./")},
        "filters": pick(rng, [None, [nc.Shuffle(dtype.itemsize)], [nc.CRC32C()]]),
        "compressors": pick(rng, [None, blosc, blosc, nc.Zstd(), nc.GZip(), nc.Zlib(), nc.LZ4()]),
    }


def third(rng, dtype, chunks):
    def transposes():
        return [zc.TransposeCodec(order=rng.permutation(len(chunks)).tolist()) for _ in range(rng.integers(3))]

    def to_bytes():
        return zc.BytesCodec(endian=pick(rng, ["little", "big"]))

    def checksum():
        return [zc.Crc32cCodec()][: rng.integers(2)]

    blosc = zc.BloscCodec(cname=pick(rng, BLOSC), shuffle=pick(rng, ["noshuffle", "shuffle", "bitshuffle"]))
    filters, serializer = transposes(), to_bytes()
    compressors = pick(rng, [[], [blosc], [zc.ZstdCodec()], [zc.GzipCodec()]]) + checksum()
    levels = pick(rng, [0, 1, 1, 2])
    for _ in range(levels):
        codecs, filters, compressors = [*filters, serializer, *compressors], transposes(), []
        untransposed = chunks
        for transpose in reversed(filters):
            untransposed = [untransposed[axis] for axis in np.argsort(transpose.order)]
        index = {"index_codecs": [to_bytes(), *checksum()], "index_location": pick(rng, ["start", "end"])}
        serializer = zc.ShardingCodec(chunk_shape=chunks, codecs=codecs, **index)
        # zarr-python also wants the transposed chunks to divide the shard as it was before.
        units = np.lcm(chunks, untransposed)
        chunks = [int(unit * rng.integers(1, 3)) for unit in units]
    keys = {"name": pick(rng, ["default", "v2"]), "separator": pick(rng, "./")}
    codecs = {"filters": filters, "serializer": serializer, "compressors": compressors}
    # zarr-python fails to leave out an empty chunk of a nested shard.
    config = {"write_empty_chunks": levels == 2}
    return {"dtype": dtype, "chunks": chunks, "chunk_key_encoding": keys, "config": config} | codecs


def loader_of(source, **options):
    return bl.Loader(source, **{"batch_size": 20, "framework": "numpy"} | options)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("version", [2, 3])
def test_a_random_array_reads_as_in_zarr_python(version, seed, tmp_path):
    rng = np.random.default_rng([version, seed])
    dtype, shape = (
        np.dtype(pick(rng, DTYPES)),
        [int(rng.integers(8, 30)), *rng.integers(1, 7, rng.integers(3)).tolist()],
    )
    chunks = [int(pick(rng, [2, 4, 8] if axis == 0 else [1, 2, 4, 4])) for axis in range(len(shape))]
    fills = {"f": [0, np.nan, -np.inf, rng.normal()], "b": [False, True]}.get(dtype.kind, [0, 7, 127])
    options = (second if version == 2 else third)(rng, dtype, chunks)
    array = zarr.create_array(tmp_path / "x", shape=shape, zarr_format=version, fill_value=pick(rng, fills), **options)
    box = tuple(
        slice(*sorted(rng.integers(length + 1, size=2))) if rng.random() < 0.3 else slice(None) for length in shape
    )
    array[box] = rng.integers(0, 2 if dtype.kind == "b" else 120, shape)[box]

    due = zarr.open_array(tmp_path / "x")[...].astype(dtype)
    np.testing.assert_array_equal(bl.open(tmp_path / "x")[:]["x"], due, strict=True)
    for cache_rows in (None, 16):
        loader = loader_of(tmp_path / "x", batch_size=2, columns=["x", "@row"], cache_rows=cache_rows, tail="short")
        values, rows = map(np.concatenate, zip(*loader, strict=True))
        assert sorted(rows) == list(range(len(due)))
        np.testing.assert_array_equal(values, due[rows], strict=True)


def write(path, x=X, y=Y, **options):
    group = zarr.create_group(path, zarr_format=options.pop("zarr_format", 3))
    group.create_array("x", data=x, chunks=(50, 4), **options)
    group.create_array("y", data=y, chunks=(500,))
    return path


@pytest.fixture(scope="module", params=[{"zarr_format": 2}, {"shards": (400, 8)}], ids=["2", "3 in shards"])
def store(request, tmp_path_factory):
    return write(tmp_path_factory.mktemp("zarr") / "a.zarr", **request.param)


def flat(batches):
    flattened = [[(part.dtype, part.shape, part.tobytes()) for part in batch] for batch in batches]
    assert flattened
    return flattened


@pytest.mark.parametrize("cache_rows", [400, 100_000])
def test_ranks_and_resume_give_what_arrays_give(store, cache_rows):
    for ranks in ({}, {"rank": 2, "world_size": 3}):
        options = {"cache_rows": cache_rows} | ranks
        due = flat(loader_of({"x": X, "y": Y}, block_rows=50, **options))
        first, resumed = loader_of(store, **options), loader_of(store, **options)
        batches = iter(first)
        head = [next(batches) for _ in range(7)]
        resumed.load_state_dict(first.state_dict())
        assert flat([*head, *resumed]) == due


@pytest.mark.parametrize("cache_rows", [400, 100_000])
def test_views_keep_their_rows_together(store, cache_rows):
    data, listed = bl.open(store), np.arange(900) * 7 % 2000
    train, test = data.split([0.6, 0.4], stratify="y")
    for views, due in [([data.take(listed)], sorted(listed)), ([train, test], list(range(2000)))]:
        batches = [batch for view in views for batch in loader_of(view, cache_rows=cache_rows, tail="short")]
        x, y = map(np.concatenate, zip(*batches, strict=True))
        rows = x[:, 0].astype(int) // 6
        assert sorted(rows) == due and (x == X[rows]).all() and (y == Y[rows]).all()


def test_stores_are_shards_and_can_be_packed(store, tmp_path):
    shutil.copytree(store, tmp_path / "part-2.zarr")
    zarr.consolidate_metadata(write(tmp_path / "part-10.zarr", -X[:70], Y[:70]))
    bl.pack(tmp_path / "part-*.zarr", tmp_path / "all.bpk")
    packed = bl.open(tmp_path / "all.bpk")[:]
    np.testing.assert_array_equal(packed["x"], np.concatenate([X, -X[:70]]), strict=True)
    np.testing.assert_array_equal(packed["y"], np.concatenate([Y, Y[:70]]), strict=True)


def test_chunks_are_found_after_the_working_directory_changes(store, monkeypatch):
    monkeypatch.chdir(store.parent)
    data = bl.open("a.zarr")
    monkeypatch.chdir(store)
    np.testing.assert_array_equal(data[:]["x"], X)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_few_of_many_chunk_files_stay_open(tmp_path):
    def mapped():
        return Path("/proc/self/maps").read_text().count(str(tmp_path))

    zarr.create_array(tmp_path / "x", shape=(6000,), chunks=(1,), dtype="<u2", compressors=None, zarr_format=2)
    for row in range(6000):
        (tmp_path / "x" / str(row)).write_bytes(row.to_bytes(2, "little"))
    data = bl.open(tmp_path / "x")
    assert data[:]["x"].tolist() == list(range(6000))
    assert 0 < mapped() <= 4096 + 1
    del data
    assert mapped() == 0


@pytest.mark.parametrize("changed", [0, 1499])
def test_a_change_to_any_of_many_chunks_is_noticed(changed, tmp_path):
    zarr.create_array(tmp_path / "x", shape=(1500,), chunks=(1,), dtype="u1", compressors=None, zarr_format=2)
    for row in range(1500):
        (tmp_path / "x" / str(row)).write_bytes(b"a")
    data = bl.open(tmp_path / "x")
    data[:]
    os.utime(tmp_path / "x" / str(changed), (0, 0))
    with pytest.raises(OSError, match=f'x/{changed}" changed'):
        list(loader_of(data))


@pytest.mark.parametrize("version", [2, 3])
def test_xarrays_scales_and_masks_are_warned_of(version, tmp_path):
    with tarfile.open(FIXTURES) as archive:
        archive.extractall(tmp_path, [it for it in archive if it.name.startswith("xarray")], filter="data")
    with pytest.warns(RuntimeWarning) as caught:
        data = bl.open(tmp_path / f"xarray{version}")
    said = " ".join(str(it.message) for it in caught)
    assert all(word in said for word in ['"scaled"', "scale_factor", '"masked"', "_FillValue"]) and "plain" not in said
    assert data[:]["scaled"].tolist() == [3, -1, 6]
