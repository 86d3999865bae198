"""Random sources, steps and settings, stopped and resumed with other numbers of ranks. Every row is compared.

BUNCHLINE_TEST_SOAK sets the number of cases.
"""

import os
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from token_helpers import write_megatron

import bunchline as bl

anndata, datasets, h5py, pd, zarr = map(pytest.importorskip, ["anndata", "datasets", "h5py", "pandas", "zarr"])
pa, pq, sparse, pillow = map(pytest.importorskip, ["pyarrow", "pyarrow.parquet", "scipy.sparse", "PIL.Image"])
pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = 331
RNG = np.random.default_rng(0)
VALUES = {
    "pixels": RNG.integers(256, size=(ROWS, 6, 6, 3), dtype=np.uint8),
    "counts": RNG.poisson(0.4, (ROWS, 20)).astype(np.float32),
    # Only a row's first token is 0.
    "tokens": [np.uint16([0, *RNG.integers(1, 50, RNG.integers(11))]) for _ in range(ROWS)],
}
STEPS = {
    "pixels": [
        lambda it: it,
        lambda it: it.random_crop(5, pad=2, mode="reflect").random_flip().normalize(120, 60).cutout(2).permute(2, 0, 1),
        lambda it: it.random_resized_crop(4),
        lambda it: it.center_crop(4).cast("f32"),
    ],
    "counts": [lambda it: it, lambda it: it.normalize_total(100).log1p().select([7, 2, 19]).clip(0, 3)],
    "tokens": [
        lambda it: it.pad(12),
        lambda it: it.pad(5, side="left", truncate=True).lm_labels(),
        lambda it: it.pad(12).mask(),
        lambda it: it.pad(7, truncate=True).lengths(),
        lambda it: it.multi_hot(50),
    ],
}
# What tokens may be turned into, with the steps that then apply.
TOKEN_VIEWS = [
    (lambda data, name: data.pack_sequences(name, 8), [lambda it: it.lm_labels(), lambda it: it.mask()]),
    (lambda data, name: data.concat(name, separator=50).windows(name, 9, stride=8), [lambda it: it[1:].cast("i64")]),
]


class Ranges(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        path = self.server.folder / self.path.lstrip("/")
        data = path.read_bytes() if path.is_file() else b""
        first, last = map(int, self.headers.get("range", "bytes=0-0").removeprefix("bytes=").split("-"))
        body = data[first : last + 1]
        self.send_response(206 if data else 404)
        self.send_header("content-length", len(body))
        self.send_header("content-range", f"bytes {first}-{first + len(body) - 1}/{len(data)}")
        self.send_header("etag", '"1"')
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def write(folder):
    """For each column, the names of the files that hold it, each with what the column is called there."""
    pixels, counts, tokens = VALUES.values()
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("pixels", data=pixels, chunks=(17, 4, 6, 2), compression="gzip", shuffle=True)
        file.create_dataset("counts", data=counts.astype(">f4"), chunks=(9, 20))
    zarr.create_array(folder / "pixels.zarr", data=pixels, chunks=(8, 6, 3, 3), shards=(64, 6, 6, 3))
    (folder / "images" / "all").mkdir(parents=True)
    for row, image in enumerate(pixels):
        pillow.fromarray(image).save(folder / "images" / "all" / f"{row:04}.png")
    with pd.option_context("future.infer_string", False):
        anndata.AnnData(sparse.csr_matrix(counts)).write_h5ad(folder / "rows.h5ad", compression="lzf")
        anndata.AnnData(sparse.csc_matrix(counts)).write_zarr(folder / "columns.zarr")
    table = pa.table({"tokens": tokens})
    pq.write_table(table, folder / "a.parquet", row_group_size=50)
    with pa.ipc.new_stream(folder / "a.arrow", table.schema) as stream:
        stream.write_table(table, max_chunksize=40)
    datasets.Dataset(table).save_to_disk(folder / "saved", num_shards=3)
    write_megatron(folder / "megatron", tokens)
    np.save(folder / "tokens.npy", np.concatenate(tokens))
    packed = {"pixels": pixels, "counts": sparse.csr_matrix(counts), "tokens": bl.ragged(tokens)}
    bl.pack(packed, folder / "set.bpk", compress="zstd", tile_rows=8, shard_size="20kB")
    return {
        "pixels": {"a.h5": "pixels", "pixels.zarr": "pixels", "images": "images", "set.bpk": "pixels"},
        "counts": {"a.h5": "counts", "rows.h5ad": "X", "columns.zarr": "X", "set.bpk": "counts"},
        "tokens": dict.fromkeys(["a.parquet", "a.arrow", "saved", "megatron.bin", "tokens.npy", "set.bpk"], "tokens"),
    }


def in_memory(column):
    values = VALUES[column]
    if column == "tokens":
        return bl.open(pa.table({column: values})), column
    if column == "counts":
        return bl.open(anndata.AnnData(sparse.csr_matrix(values))).select("X"), "X"
    return bl.open({column: [bl.lazy(part) for part in np.array_split(values, 3)]}), column


@pytest.fixture(scope="module")
def pick(tmp_path_factory):
    """Opens a column from memory, from the disk or through a server, and gives it with its name there."""
    folder, cache = tmp_path_factory.mktemp("sources"), tmp_path_factory.mktemp("cache")
    files = write(folder)

    def pick(column, chance):
        if chance.random() < 0.15:
            return in_memory(column)
        file, name = chance.choice(sorted(files[column].items()))
        # HTTP has no listings.
        is_far = file not in ("images", "columns.zarr", "saved") and chance.random() < 0.5
        root = f"http://127.0.0.1:{server.server_port}" if is_far else folder
        options = {"image_size": (6, 6)} if file == "images" else {}
        disk_cache = chance.choice([0, "64KiB", "1GiB"])
        data = bl.open(f"{root}/{file}", cache_dir=cache, disk_cache=disk_cache, **options).select(name)
        return data.documents(name, start=0) if file == "tokens.npy" else data, name

    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        server.folder = folder
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield pick
        server.shutdown()


def case(pick, chance):
    column = chance.choice(sorted(VALUES))
    (data, name), step = pick(column, chance), chance.choice(STEPS[column])
    plain = bl.open({name: bl.ragged(VALUES[column]) if column == "tokens" else VALUES[column]})
    if chance.random() < 0.3:
        data, plain = (it.split([0.7, 0.3], seed=1)[0] for it in (data, plain))
    is_ragged = column == "tokens"
    if is_ragged and chance.random() < 0.4:
        view, steps = chance.choice(TOKEN_VIEWS)
        data, plain, step, is_ragged = view(data, name), view(plain, name), chance.choice(steps), False
    size, tail = chance.choice([1, 5, 16]), chance.choice(["short", "pad", "wrap"])
    columns = [step(bl.col(name)), "@row", "@mask"]
    settings = {"columns": columns, "seed": chance.randrange(99), "tail": tail, "framework": "numpy"}

    def rows(batches):
        return [
            (int(row), value.tobytes()) for batch in batches for value, row, real in zip(*batch, strict=True) if real
        ]

    # Random steps follow from the seed, the epoch and the row alone.
    quiet = bl.Loader(plain, 32, **settings)
    settings |= {"cache_rows": size * chance.choice([2, 7, 400]), "block_rows": chance.choice([1, 1, 6])}
    settings |= {"bucket": name} if is_ragged and chance.random() < 0.5 else {}
    state = None
    for _ in range(2):
        found, has_ended = [], False
        while not has_ended:
            ranks, steps = chance.randint(1, 3), chance.randint(1, 200 // size)
            for rank in range(ranks):
                loader = bl.Loader(data, size, rank=rank, world_size=ranks, threads=chance.randint(1, 4), **settings)
                if state:
                    loader.load_state_dict(state)
                batches = [batch for _, batch in zip(range(steps), loader, strict=False)]
                found += rows(batches)
            state, has_ended = loader.state_dict(), len(batches) < steps
        assert sorted(found) == sorted(rows(quiet))


@pytest.mark.parametrize("seed", range(int(os.environ.get("BUNCHLINE_TEST_SOAK", 40))))
def test_every_row_arrives_once_with_its_bytes(pick, seed):
    case(pick, random.Random(seed))
