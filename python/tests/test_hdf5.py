"""Seeded random files that h5py writes and reads. BUNCHLINE_HDF5_CASES sets how many."""

import os
import warnings
from pathlib import Path

import numpy as np
import pytest

import bunchline as bl

h5py = pytest.importorskip("h5py")
hdf5plugin = pytest.importorskip("hdf5plugin")

pytestmark = pytest.mark.filterwarnings("ignore:each fill mixes only")

SEEDS = range(int(os.environ.get("BUNCHLINE_HDF5_CASES", 30)))
FIXTURES = Path(__file__).resolve().parents[2] / "tests/fixtures/hdf5"
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
LIBVERS = ["earliest", "v108", "v110", "v112", "v114", "latest"]
CODECS = [{}, {"compression": "gzip"}, {"compression": "lzf"}, hdf5plugin.Zstd(), hdf5plugin.LZ4()]
CODECS += [hdf5plugin.Blosc(), hdf5plugin.Blosc("zstd", shuffle=hdf5plugin.Blosc.BITSHUFFLE)]
X = np.arange(2000 * 6, dtype=np.float32).reshape(2000, 6)
Y = np.arange(2000) % 5


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def write_random(rng, file, name):
    dtype = np.dtype(pick(rng, "<>") + pick(rng, DTYPES))
    shape = tuple(int(rng.integers(1, most)) for most in [60, 12, 5][: rng.integers(1, 4)])
    options = {"fillvalue": dtype.type(7)} if rng.random() < 0.5 else {}
    if rng.random() < 0.85:
        options |= pick(rng, CODECS) if rng.random() < 0.8 else {}
        options["chunks"] = tuple(int(pick(rng, [axis, rng.integers(1, axis + 1)])) for axis in shape)
        options["maxshape"] = tuple(pick(rng, [axis, axis, axis + 13, None]) for axis in shape)
        options |= {"shuffle": rng.random() < 0.3, "fletcher32": rng.random() < 0.3}
    dataset = file.create_dataset(name, shape, dtype, track_order=rng.random() < 0.3, **options)
    values = rng.integers(0, pick(rng, [2, 100, 30_000]), shape).astype(dtype)
    box = tuple(slice(*sorted(rng.integers(0, axis + 1, 2))) for axis in shape) if rng.random() < 0.4 else ...
    dataset[box] = values[box]
    if dataset.chunks and rng.random() < 0.3:
        dataset.resize([rng.integers(0, (most or 70) + 1) for most in dataset.maxshape])
    dataset.attrs.update({f"note {nth}": "text" for nth in range(pick(rng, [0, 0, 3, 40]))})


def assert_same(path, names):
    data = bl.open(path)
    assert sorted(data.columns) == sorted(names)
    with h5py.File(path) as file:
        for name in names:
            ours, due = data.select(name)[:][name], file[name][:]
            np.testing.assert_array_equal(ours, due.astype(due.dtype.newbyteorder("=")), name, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_files_read_as_h5py_reads_them(seed, tmp_path):
    rng = np.random.default_rng(seed)
    names = [pick(rng, ["", "", "train/", "a/größe/"]) + f"x{nth}" for nth in range(16)]
    options = {"track_order": rng.random() < 0.3, "userblock_size": pick(rng, [0, 0, 512, 1 << 14])}
    options |= pick(rng, [{}, {}, {"fs_strategy": "page", "fs_page_size": 512}])
    with h5py.File(tmp_path / "x.h5", "w", libver=LIBVERS[seed % len(LIBVERS)], **options) as file:
        for name in names:
            write_random(rng, file, name)
    assert_same(tmp_path / "x.h5", names)


@pytest.mark.parametrize("libver", ["earliest", "v110", "latest"])
def test_indexes_of_several_levels_and_pages_and_large_groups(libver, tmp_path):
    values, names = np.arange(1, 9001, dtype="i2").reshape(-1, 2), [f"group/{nth}" for nth in range(300)]
    with h5py.File(tmp_path / "x.h5", "w", libver=libver) as file:
        for name in names:
            file[name] = [len(name)]
        for nth, most in enumerate([(4500, 3), (None, 2), (4500, None), (None, None)]):
            names.append(str(nth))
            options = {"chunks": (1, 1), "maxshape": most, "fletcher32": nth % 2 == 0, "fillvalue": -1}
            dataset = file.create_dataset(names[-1], values.shape, values.dtype, **options)
            dataset[:1000], dataset[2500:] = values[:1000], values[2500:]
    assert_same(tmp_path / "x.h5", names)


def written(path, rows=slice(None), **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=X[rows], **options)
        file["y"] = Y[rows]
    return path


def loader_of(source, **options):
    return bl.Loader(source, **{"batch_size": 20, "framework": "numpy", "block_rows": 50} | options)


def flat(batches):
    return [[(part.dtype, part.shape, part.tobytes()) for part in batch] for batch in batches]


LAYOUTS = {"contiguous": {}, "big": {"dtype": ">f4"}, "gzip": {"chunks": (50, 4), "compression": "gzip"}}
CASES = {
    "all": (lambda data: data, {}),
    "take": (lambda data: data.take(np.arange(900) ** 2 % 2000), {}),
    "split": (lambda data: data.split([0.6, 0.4], groups="y")[0], {}),
    "ranks": (lambda data: data, {"rank": 2, "world_size": 3}),
}


@pytest.mark.parametrize("cache_rows", [400, 100_000])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_delivers_and_resumes_as_arrays_do(layout, case, cache_rows, tmp_path):
    view, options = CASES[case]
    data = view(bl.open(written(tmp_path / "x.h5", **LAYOUTS[layout])))
    due = flat(loader_of(view(bl.open({"x": X, "y": Y})), cache_rows=cache_rows, **options))
    first, second = (loader_of(data, cache_rows=cache_rows, **options) for _ in range(2))
    batches = iter(first)
    start = flat(next(batches) for _ in range(7))
    second.load_state_dict(first.state_dict())
    assert start + flat(second) == due


def test_shards_pack_and_chunks_are_the_smallest_block(tmp_path):
    written(tmp_path / "part-0.h5", slice(700), **LAYOUTS["gzip"])
    written(tmp_path / "part-1.h5", slice(700, None), **LAYOUTS["big"])
    bl.pack(tmp_path / "part-*.h5", tmp_path / "x.bpk")
    packed = bl.open(tmp_path / "x.bpk")[:]
    assert np.array_equal(packed["x"], X) and np.array_equal(packed["y"], Y)
    path = written(tmp_path / "x.h5", **LAYOUTS["gzip"])
    unasked = bl.Loader(path, batch_size=20, framework="numpy", cache_rows=400)
    assert flat(unasked) == flat(loader_of({"x": X, "y": Y}, cache_rows=400))


def messages(source):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        bl.open(source)
    return [str(warning.message) for warning in caught]


def test_netcdf_warns_only_where_its_readers_would_change_values():
    (message,) = messages(FIXTURES / "weather.nc")
    assert '"air/heat"' in message and "scale_factor of 0.5" in message and "_FillValue of -9" in message
    assert "add_offset" not in message
    assert messages(f"wind={FIXTURES / 'weather.nc'}") == []


def test_a_file_that_is_still_being_written_says_so(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w", libver="latest") as file:
        file["x"] = X
        file.flush()
        (message,) = messages(tmp_path / "x.h5")
    assert "has not closed it" in message
    assert messages(tmp_path / "x.h5") == []


def test_links_that_multiply_or_nest_meet_a_limit_and_a_name_gets_past_it(tmp_path):
    with h5py.File(tmp_path / "deep.h5", "w") as file:
        file["x"], file["a/" * 70 + "y"] = Y, Y
    with h5py.File(tmp_path / "wide.h5", "w") as file:
        file["x"] = Y
        for nth in range(400):
            file[f"a/{nth}"] = h5py.ExternalLink("deep.h5", "x")
            file[f"b/{nth}"] = file["a"]
    for name, words in [("deep.h5", "64 levels"), ("wide.h5", "limit of 100000")]:
        with pytest.raises(ValueError, match=words):
            bl.open(tmp_path / name)
        assert np.array_equal(bl.open(f"x={tmp_path / name}")[:]["x"], Y)
