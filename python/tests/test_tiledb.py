"""Seeded random arrays that the real TileDB writes and reads. BUNCHLINE_TILEDB_CASES sets how many of each kind."""

import os
import tarfile
from pathlib import Path

import numpy as np
import pytest

import bunchline as bl

tiledb = pytest.importorskip("tiledb")

SEEDS = range(int(os.environ.get("BUNCHLINE_TILEDB_CASES", 10)))
FIXTURES = Path(__file__).resolve().parents[2] / "tests/fixtures/tiledb/arrays.tar.gz"
INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
ORDERS = ["row-major", "col-major"]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_filters(rng, dtype):
    """At most one filter that needs whole values, and then any that take bytes."""
    dtype, window = np.dtype(dtype), int(pick(rng, [64, 256, 1000]))
    first = [tiledb.ByteShuffleFilter(), tiledb.BitShuffleFilter(), tiledb.RleFilter(), tiledb.NoOpFilter()]
    if dtype.kind in "iu":
        first += [tiledb.DeltaFilter(), tiledb.BitWidthReductionFilter(window), tiledb.XORFilter()]
        first += [tiledb.DoubleDeltaFilter()] if dtype.itemsize < 8 else []
    elif dtype.kind == "f":
        first += [tiledb.XORFilter(), tiledb.DeltaFilter(reinterp_dtype=np.dtype(f"i{dtype.itemsize}"))]
        first += [tiledb.FloatScaleFilter(pick(rng, [0.25, 0.3]), pick(rng, [0, -1.7]), pick(rng, [2, 4, 8]))]
    later = [tiledb.ZstdFilter(), tiledb.LZ4Filter(), tiledb.GzipFilter(), tiledb.Bzip2Filter()]
    later += [tiledb.ChecksumMD5Filter(), tiledb.ChecksumSHA256Filter()]
    filters = [pick(rng, first) for _ in range(rng.integers(2))] + [pick(rng, later) for _ in range(rng.integers(3))]
    return tiledb.FilterList(filters, chunksize=pick(rng, [None, None, None, 0]))


def random_attribute(rng, name, sparse):
    dtype = np.dtype(pick(rng, [*INTEGERS, "f4", "f4", "f8", "?"]))
    filters = random_filters(rng, dtype)
    if dtype.kind != "b" and rng.random() < 0.2:
        return tiledb.Attr(name, np.dtype([("", dtype)] * int(rng.integers(2, 4))), filters=filters)
    fill = dtype.type(7) if not sparse and rng.random() < 0.3 else None
    return tiledb.Attr(name, dtype, filters=filters, fill=fill)


def random_schema(rng, lengths, sparse):
    # TileDB crashes where a dense tile has more cells than its coordinates' type can count.
    largest = 2 * max(lengths) + 20 if sparse else 2 * np.prod(lengths) + 20
    dtype, dimensions = None, []
    for axis, length in enumerate(lengths):
        if dtype is None or sparse:
            dtype = np.dtype(pick(rng, [code for code in INTEGERS if np.iinfo(code).max > largest]))
        low = int(pick(rng, [0, 0, 1, 17, -9 if dtype.kind == "i" else 3]))
        spare = 2**40 if dtype.itemsize == 8 and rng.random() < 0.3 else 0
        extent = int(pick(rng, [length, rng.integers(1 + length // 12, length + 1)]))
        domain, filters = (low, low + length - 1 + spare), random_filters(rng, dtype) if sparse else None
        dimensions.append(tiledb.Dim(f"d{axis}", domain, extent, dtype=dtype, filters=filters))
    return tiledb.ArraySchema(
        tiledb.Domain(*dimensions),
        [random_attribute(rng, name, sparse) for name in "abc"[: rng.integers(1, 4)]],
        cell_order=pick(rng, [*ORDERS, "hilbert"] if sparse else ORDERS),
        tile_order=pick(rng, ORDERS),
        capacity=int(pick(rng, [np.prod(lengths) // 100 + 1, np.prod(lengths) // 9 + 1, 100_000])),
        allows_duplicates=bool(sparse and rng.random() < 0.3),
        sparse=sparse,
    )


def plain(values):
    """Cells of several values get a last axis. TileDB takes a pair of floats for a complex number."""
    if values.dtype.kind == "c":
        return np.stack([values.real, values.imag], -1)
    if values.dtype.names is None:
        return values
    return np.stack([values[name] for name in values.dtype.names], -1)


def random_values(rng, attribute, shape):
    """Floats are multiples of 1/4, whose sums are exact in any order."""
    values = np.empty(shape, attribute.dtype)
    flat = values.reshape(-1).view(plain(values).dtype)
    limit = pick(rng, [3, 100, 2**15 if flat.dtype.kind == "f" else 2**62])
    numbers = rng.integers(-limit if rng.random() < 0.5 else 0, limit, flat.size)
    flat[:] = numbers / 4 if flat.dtype.kind == "f" else numbers.astype(flat.dtype)
    return values


def write(rng, array, lengths):
    lows, attributes = [int(dimension.domain[0]) for dimension in array.schema.domain], list(array.schema)
    bounds = [np.sort(rng.integers(0, length, 2)) if rng.random() < 0.6 else (0, length - 1) for length in lengths]
    starts = [low + int(first) for low, (first, _) in zip(lows, bounds, strict=True)]
    shape = [int(last - first) + 1 for first, last in bounds]
    if array.schema.sparse:
        count = 1 + int(np.prod(shape) * pick(rng, [0.02, 0.3, 0.9]))
        cells = np.unravel_index(rng.choice(np.prod(shape), count, replace=array.schema.allows_duplicates), shape)
        place = tuple(start + axis for start, axis in zip(starts, cells, strict=True))
        array[place] = {attribute.name: random_values(rng, attribute, count) for attribute in attributes}
    else:
        box = tiledb.Subarray(array)
        for axis, (start, length) in enumerate(zip(starts, shape, strict=True)):
            box.add_dim_range(axis, (start, start + length - 1))
        array.write_subarray(box, {attribute.name: random_values(rng, attribute, shape) for attribute in attributes})


def random_history(rng, path, lengths):
    """Writes, between which the schema changes and fragments, commits or footers are consolidated."""
    for step in range(rng.integers(1, 6)):
        with tiledb.open(path, "w") as array:
            write(rng, array, lengths)
            schema = array.schema
        event = pick(rng, ["fragments", "fragments", "commits", "fragment_meta", "add", "drop", None, None])
        if event in ("add", "drop"):
            evolution = tiledb.ArraySchemaEvolution()
            if event == "drop" and schema.nattr > 1:
                evolution.drop_attribute(pick(rng, list(schema)).name)
            else:
                evolution.add_attribute(random_attribute(rng, f"added{step}", schema.sparse))
            evolution.array_evolve(path)
        elif event:
            config = tiledb.Config({"sm.consolidation.mode": event, "sm.vacuum.mode": event})
            config["sm.mem.total_budget"] = 2**28
            tiledb.consolidate(path, config)
            if rng.random() < 0.5:
                tiledb.vacuum(path, config)


def as_tiledb_reads(path):
    with tiledb.open(path) as array:
        schema, bounds = array.schema, array.nonempty_domain()
        cells = array.multi_index[tuple(slice(low, high) for low, high in bounds)]
    columns = {attribute.name: plain(cells[attribute.name]) for attribute in schema}
    if not schema.sparse:
        return columns
    lows = [int(dimension.domain[0]) for dimension in schema.domain]
    place = tuple(cells[schema.domain.dim(axis).name].astype(np.int64) - low for axis, low in enumerate(lows))
    shape = [int(high) - low + 1 for low, (_, high) in zip(lows, bounds, strict=True)]
    matrices = {name: np.zeros([*shape, *values.shape[1:]], values.dtype) for name, values in columns.items()}
    for name, values in columns.items():
        np.add.at(matrices[name], place, values)
    return matrices


def assert_fed(data, expected, **options):
    columns = {name: name for name in ["@row", *expected]}
    batches = list(
        bl.Loader(data, max(len(data) // 20, 1), columns=columns, framework="numpy", tail="short", **options)
    )
    rows = np.concatenate([batch["@row"] for batch in batches])
    assert len(np.unique(rows)) == len(rows) == len(data)
    for name, values in expected.items():
        np.testing.assert_array_equal(
            np.concatenate([batch[name] for batch in batches]), values[rows], name, strict=True
        )


@pytest.mark.filterwarnings("ignore:each fill mixes")
@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_array_reads_as_tiledb_reads_it(tmp_path, seed, sparse):
    rng, path = np.random.default_rng([seed, sparse]), str(tmp_path / "array")
    axes = 2 if sparse else int(rng.integers(1, 5))
    # The large ones have tiles of several chunks.
    longest = [30_000, 400, 60, 22][axes - 1] if rng.random() < 0.3 else [39, 39, 12, 7][axes - 1]
    lengths = [int(length) for length in rng.integers(1 + longest // 4, longest + 1, axes)]
    tiledb.Array.create(path, random_schema(rng, lengths, sparse))
    random_history(rng, path, lengths)

    data, expected = bl.open(path), as_tiledb_reads(path)
    assert {len(values) for values in expected.values()} == {len(data)}
    assert_fed(data, expected, shuffle=False)
    assert_fed(data, expected, seed=seed, cache_rows=max(len(data) // 4, 1))
    assert_fed(data.take(rng.permutation(len(data))[: 1 + min(len(data) // 3, 30)]), expected)


def create_sparse(path, axes, attributes, **options):
    domain = tiledb.Domain(*[tiledb.Dim(f"d{axis}", (0, 2**40), 64, dtype=np.int64) for axis in range(axes)])
    tiledb.Array.create(str(path), tiledb.ArraySchema(domain, attributes, sparse=True, **options))
    return tiledb.open(str(path), "w")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_data_frame_gives_its_newest_values_and_fills_its_gaps(tmp_path, seed):
    rng, path = np.random.default_rng(seed), str(tmp_path / "frame")
    rows, names = int(rng.integers(5, 3000)), ("T", "B", "γδ T")
    attributes = [
        tiledb.Attr("kind", pick(rng, INTEGERS), enum_label="kinds"),
        tiledb.Attr("size", "f4", nullable=True, filters=[tiledb.ZstdFilter()]),
    ]
    enums = [tiledb.Enumeration("kinds", False, np.array(names))]
    create_sparse(path, 1, attributes, enums=enums, capacity=int(pick(rng, [50, 10_000]))).close()
    kind, size = np.full(rows, -1), np.full(rows, -1, "f4")
    for _ in range(rng.integers(1, 4)):
        at = np.append(rng.permutation(rows - 1)[: rng.integers(rows // 2, rows)], rows - 1)
        kind[at], size[at] = rng.integers(0, 3, len(at)), rng.integers(-1, 5, len(at))
        with tiledb.open(path, "w") as frame:
            frame[at] = {"kind": kind[at], "size": np.array([None if it < 0 else it for it in size[at]], object)}
        if rng.random() < 0.5:
            tiledb.consolidate(path, tiledb.Config({"sm.mem.total_budget": 2**28}))
    data = bl.open(path, fill=-1)
    assert data.columns["kind"].classes == names
    assert_fed(data, {"kind": kind, "size": size})
    classed = bl.open(path, fill=-1, unknown="?")
    assert classed.columns["kind"].classes == (*names, "?")
    assert_fed(classed, {"kind": np.where(kind < 0, 3, kind), "size": size})
    if size.min() < 0:
        with pytest.raises(ValueError, match=rf"row {size.argmin()} .*(null|absent).*fill="):
            assert_fed(bl.open(path), {"size": size})


def test_a_layer_without_a_shape_takes_it_from_obs_and_var(tmp_path):
    for group in ["", "ms", "ms/RNA", "ms/RNA/X"]:
        tiledb.Group.create(str(tmp_path / group))
    for name, rows in [("obs", 4), ("ms/RNA/var", 5)]:
        with create_sparse(tmp_path / name, 1, [tiledb.Attr("n", "i4")]) as frame:
            frame[np.arange(rows)] = np.arange(rows)
    with create_sparse(tmp_path / "ms/RNA/X/data", 2, [tiledb.Attr("soma_data", "i4")]) as layer:
        layer[[0, 1], [2, 0]] = np.array([7, 8])
    counts = np.zeros((4, 5), "i4")
    counts[[0, 1], [2, 0]] = 7, 8
    assert_fed(bl.open(tmp_path), {"X": counts, "n": np.arange(4, dtype="i4")})
    assert_fed(bl.open(tmp_path, label="n"), {"features": counts.astype("f4")})


@pytest.mark.skipif(not FIXTURES.exists(), reason="the test files are not on this host")
@pytest.mark.parametrize("label", ["cell_type", "n"])
def test_an_obs_column_labels_an_experiment_and_its_packed_copy(tmp_path, label):
    with tarfile.open(FIXTURES) as archive:
        archive.extractall(tmp_path, [it for it in archive if it.name.startswith("soma_experiment")], filter="data")
    experiment = tmp_path / "soma_experiment"
    counts = as_tiledb_reads(str(experiment / "ms/RNA/X/data"))["soma_data"]
    with tiledb.open(str(experiment / "obs")) as obs:
        labels = np.asarray(obs[:][label])
    data = bl.open(experiment, label=label)
    if label == "cell_type":
        labels = np.array([data.columns["labels"].classes.index(name) for name in labels])
    expected = {"features": np.pad(counts, [(0, 0), (0, 2500 - counts.shape[1])]), "labels": labels}
    assert_fed(data, expected)
    assert_fed(bl.pack(data, tmp_path / "packed.bpk"), expected)
    with pytest.warns(RuntimeWarning, match="bunchline pack"):
        assert_fed(data, expected, cache_rows=50)
