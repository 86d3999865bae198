"""Against MinIO, a real S3 server that these tests start on the loopback address. Its own client fills it."""

import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import bunchline as bl

minio = pytest.importorskip("minio")
pytestmark = pytest.mark.skipif(not shutil.which("minio"), reason="MinIO's server is not on the PATH; see .ci/run")

KEY, SECRET = "made-up-key", "made-up-secret"
X, Y = np.arange(6000, dtype="f4").reshape(1500, 4), np.arange(1500)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("minio")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    off = dict.fromkeys(["MINIO_BROWSER", "MINIO_UPDATE", "MINIO_CALLHOME_ENABLE"], "off")
    environment = {"HOME": str(folder), "MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, **off}
    command = [shutil.which("minio"), "server", "--quiet", "--address", address, folder / "data"]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 60
        while True:
            try:
                client(address).list_buckets()
                break
            except Exception:
                assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.1)
        yield address
    finally:
        server.kill()
        server.wait()


def client(address):
    return minio.Minio(address, access_key=KEY, secret_key=SECRET, secure=False, region="us-east-1")


@dataclass
class Bucket:
    address: str
    name: str

    def __post_init__(self):
        self.client = client(self.address)
        self.url = f"s3://{self.name}"
        self.place = {"endpoint": f"http://{self.address}", "region": "us-east-1", "allow_http": "true"}
        self.options = {**self.place, "access_key_id": KEY, "secret_access_key": SECRET}

    def open(self, key, **options):
        return bl.open(f"{self.url}/{key}", storage_options=self.options, **options)

    def put(self, key, data):
        self.client.put_object(self.name, key, io.BytesIO(data), len(data))

    def put_array(self, key, array):
        np.save(stored := io.BytesIO(), array)
        self.put(key, stored.getvalue())

    def put_folder(self, folder):
        for path in filter(os.path.isfile, folder.rglob("*")):
            self.put(str(path.relative_to(folder)), path.read_bytes())

    def keys(self):
        return sorted(it.object_name for it in self.client.list_objects(self.name, recursive=True))


@pytest.fixture
def bucket(address, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    bucket = Bucket(address, uuid.uuid4().hex)
    bucket.client.make_bucket(bucket.name)
    return bucket


def epoch(data):
    columns = {name: name for name in [*data.columns, "@row"]}
    loader = bl.Loader(data, 8, columns=columns, seed=3, cache_rows=512, tail="short", framework="numpy")
    return [{name: rows.tobytes() for name, rows in batch.items()} for batch in loader]


def test_a_listing_of_several_pages_gives_every_shard_in_order(bucket):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: bucket.put_array(f"many/y-{row}.npy", Y[row : row + 1]), range(1010)))
    assert bucket.open("many/y-*.npy")[:]["y"].tolist() == Y[:1010].tolist()


@pytest.mark.filterwarnings("ignore")
def test_what_real_tools_wrote_gives_the_same_epoch_as_from_disk(bucket, tmp_path):
    import anndata
    import datasets
    import deltalake
    import h5py
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq
    import scipy.sparse
    import zarr
    from PIL import Image

    local, table = tmp_path / "local", pa.table({"a": X[:, 0], "y": Y, "city": Y % 3})
    pq.write_to_dataset(table, local / "hive", partition_cols=["city"])
    for rows in (table[:10], table):
        deltalake.write_deltalake(local / "delta", rows, mode="overwrite", partition_by=["city"])
    datasets.Dataset(table).save_to_disk(local / "hub", num_shards=3)
    zarr.create_array(local / "x.zarr", data=X, chunks=(16, 4), shards=(256, 4))
    with h5py.File(local / "x.h5", "w") as file:
        file.create_dataset("x", data=X, chunks=(16, 4), compression="gzip")
    with pd.option_context("future.infer_string", False):
        anndata.AnnData(scipy.sparse.csr_matrix(X % 3)).write_h5ad(local / "cells.h5ad")
    for row in range(20):
        (folder := local / "pets" / f"kind {row % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (6, 6), (row, 0, 0)).save(folder / f"{row}.png")
    bucket.put_folder(local)
    for source in sorted(os.listdir(local)):
        options = {"image_size": 4} if source == "pets" else {}
        due = epoch(bl.open(local / source, **options))
        for cache_dir in (None, tmp_path / "cache", tmp_path / "cache"):
            assert epoch(bucket.open(source, cache_dir=cache_dir, **options)) == due, source


def test_a_public_bucket_needs_no_keys(bucket):
    bucket.put_array("y.npy", Y)
    unsigned = {**bucket.place, "skip_signature": "true"}
    with pytest.raises(PermissionError, match="y.npy"):
        bl.open(f"{bucket.url}/y.npy", storage_options=unsigned)
    arn = f"arn:aws:s3:::{bucket.name}"
    rule = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    policy = {"Version": "2012-10-17", "Statement": [{**rule, "Resource": [arn, f"{arn}/*"]}]}
    bucket.client.set_bucket_policy(bucket.name, json.dumps(policy))
    for source in ("y.npy", "*.npy", ""):
        assert bl.open(f"y={bucket.url}/{source}", storage_options=unsigned)[:]["y"].tolist() == Y.tolist()
    with pytest.raises(PermissionError, match="out.bpk"):
        bl.pack({"y": Y}, f"{bucket.url}/out.bpk", storage_options=unsigned)


@pytest.mark.parametrize("wrong", ["access_key_id", "secret_access_key"])
def test_wrong_keys_name_the_url_and_no_secret(bucket, wrong):
    bucket.put_array("y.npy", Y)
    for source in ("y.npy", "*.npy"):
        with pytest.raises(PermissionError, match=bucket.url) as raised:
            bl.open(f"{bucket.url}/{source}", storage_options={**bucket.options, wrong: "mistyped-word"})
        assert SECRET not in str(raised.value) and "mistyped-word" not in str(raised.value)


def test_a_missing_object_is_not_found(bucket):
    with pytest.raises(FileNotFoundError, match="absent.npy"):
        bucket.open("absent.npy")


def test_a_large_file_is_uploaded_in_parts(bucket, tmp_path):
    rows = {"x": np.arange(10 << 20, dtype="u4").reshape(-1, 256)}
    data = bl.pack(rows, f"{bucket.url}/big.bpk", storage_options=bucket.options)
    # Only an upload in parts has their count in its ETag.
    assert int(bucket.client.stat_object(bucket.name, "big.bpk").etag.split("-")[1]) > 1
    bl.verify(data)
    bl.pack(rows, tmp_path / "big.bpk")
    assert bucket.client.get_object(bucket.name, "big.bpk").data == (tmp_path / "big.bpk").read_bytes()


def test_a_writer_replaces_a_set_only_at_its_end(bucket):
    settings = {"tile_rows": 100, "shard_size": 4000, "storage_options": bucket.options}
    bl.pack({"y": Y}, f"{bucket.url}/y.bpk", **settings)
    before = bucket.keys()
    with pytest.raises(KeyError), bl.Writer(f"{bucket.url}/y.bpk", **settings) as writer:
        writer.append(y=-Y)
        raise KeyError
    assert bucket.keys() == before
    with bl.Writer(f"{bucket.url}/y.bpk", **settings) as writer:
        writer.append(y=-Y)
        assert len(bucket.keys()) > len(before)
        assert bucket.open("y.bpk")[:]["y"].tolist() == Y.tolist()
    assert bucket.open("y.bpk")[:]["y"].tolist() == (-Y).tolist()
    assert len(bucket.keys()) == len(before) > 3 and set(bucket.keys()) & set(before) == {"y.bpk"}


def test_a_killed_writer_leaves_the_earlier_set_whole(bucket):
    settings = {"tile_rows": 100, "shard_size": 4000, "storage_options": bucket.options}
    bl.pack({"y": Y}, f"{bucket.url}/sets/y.bpk", **settings)
    before = bucket.keys()
    code = f"""
import os, bunchline as bl, numpy as np
writer = bl.Writer("{bucket.url}/sets/y.bpk", **{settings})
writer.append(y=np.zeros(1500, "i8"))
os.kill(os.getpid(), {signal.SIGKILL.value})
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -signal.SIGKILL
    assert set(bucket.keys()) > set(before)
    assert bucket.open("sets/")[:]["y"].tolist() == Y.tolist()


def test_like_takes_a_url(bucket):
    bucket.put("train.csv", b"a,kind\n1,cat\n2,dog\n")
    bucket.put("test.csv", b"kind,a\ndog,3\n")
    train, options = f"{bucket.url}/train.bpk", {"storage_options": bucket.options}
    bl.pack(f"{bucket.url}/train.csv", train, label="kind", **options)
    with pytest.warns(RuntimeWarning, match="converted each time"):
        assert bucket.open("test.csv", like=train)[:]["labels"].tolist() == [1]
