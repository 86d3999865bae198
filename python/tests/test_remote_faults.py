"""URLs from Python: forks, Ctrl-C, secrets and pickles, against a server of this file's own."""

import functools
import pickle
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pytest
from script_helpers import run_script, stopped

import bunchline as bl

ROWS = 2_000_000
SIGNED = "?X-Amz-Signature=hush&X-Amz-Date=1"


class Handler(BaseHTTPRequestHandler):
    """Serves ranges of one array under any name that ends in .npy, as plain HTTP and as S3 without listings."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        path, data = urlsplit(self.path).path, self.server.data
        first, last = map(int, self.headers.get("range", "bytes=0-0").removeprefix("bytes=").split("-"))
        if "silent" in path or ("stalls" in path and first > 0):
            self.close_connection = True
            self.rfile.read(1)
            return
        is_there = path.endswith(".npy")
        body = data[first : last + 1] if is_there else f"{self.path} {self.headers}".encode()
        self.send_response(206 if is_there else 403)
        self.send_header("content-length", len(body))
        self.send_header("content-range", f"bytes {first}-{first + len(body) - 1}/{len(data)}")
        self.send_header("etag", '"1"')
        self.send_header("last-modified", "Wed, 01 Jan 2025 00:00:00 GMT")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "x.npy"
    np.save(path, np.arange(ROWS))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.data = path.read_bytes()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def options(endpoint, tmp_path, loopback_only):
    keys = {"endpoint": endpoint, "key": "hush-id", "secret": "hush", "token": "hush", "timeout": 3600}
    return {"storage_options": keys, "cache_dir": str(tmp_path), "disk_cache": "200MiB"}


def run(code, options):
    return " ".join(run_script(f"options = {options!r}", code)).split()


def test_a_forked_child_reads_what_its_parent_opened_and_opens_more(options):
    code = """
        data = bl.open("s3://bucket/x.npy", **options)
        print(data[[300_000]]["x"][0], flush=True)
        if (child := os.fork()) == 0:
            print(data[[1_000_000]]["x"][0], bl.open("s3://bucket/y.npy", **options)[[900_000]]["y"][0], flush=True)
            del data
            raise SystemExit
        print(os.waitpid(child, 0)[1], data[[1_900_000]]["x"][0])
    """
    assert run(code, options) == ["300000", "1000000", "900000", "0", "1900000"]


@pytest.mark.parametrize(
    "call",
    [
        "bl.open('s3://bucket/silent.npy', **options)",
        "bl.open('s3://bucket/stalls.npy', **options).stats('stalls')",
        "list(bl.Loader('s3://bucket/stalls.npy', 8, cache_rows=4096, framework='numpy', **options))",
        "list(bl.Loader('s3://bucket/stalls.npy', 8, framework='numpy', **options))",
    ],
)
def test_ctrl_c_ends_a_wait_and_the_process_exits(call, options):
    code = stopped(call, then="bl.open('s3://bucket/x.npy', **options)[[1_000_000]]['x'][0]")
    assert run(code, options) == ["1000000"]


def test_raw_rows_are_reached_with_their_own_options_under_any_name(options, tmp_path):
    raw = bl.raw("s3://bucket/x.npy", "i64", offset=128, **options)
    assert raw[[1_000_000]]["x"].tolist() == [1_000_000]
    assert bl.open({"ids": raw})[[1_900_000]]["ids"].tolist() == [1_900_000]
    assert any(tmp_path.iterdir())


def test_nothing_that_is_shown_or_saved_holds_a_secret(endpoint, options, tmp_path, monkeypatch):
    web = endpoint.replace("//", "//me:hush@")
    monkeypatch.setenv("BUNCHLINE_CACHE_DIR", str(tmp_path))
    assert list(bl.raw(f"{web}/x.npy{SIGNED}/hush.a", "i64", offset=128).columns) == ["x"]
    for source in ["s3://bucket/x.npy", f"{web}/x.npy{SIGNED}", {"y": f"{web}/x.npy{SIGNED}"}]:
        data = bl.open(source, **options)
        loader = bl.Loader(data, 8, framework="numpy")
        assert "hush" not in f"{data!r} {data._repr_html_()} {data.columns} {loader!r}"
        assert b"hush" not in pickle.dumps(loader.state_dict())
        for unpicklable in (data, loader):
            with pytest.raises(TypeError, match="pickle"):
                pickle.dumps(unpicklable)
    for source in ["s3://bucket/private", f"{web}/private{SIGNED}"]:
        with pytest.raises(PermissionError, match=r"/private.*403") as caught:
            bl.open(source, **options)
        assert b"hush" not in pickle.dumps(caught.value)


def test_a_pickled_call_opens_the_data_again(options):
    reopen = pickle.loads(pickle.dumps(functools.partial(bl.open, "s3://bucket/x.npy", **options)))
    assert reopen()[[5, ROWS - 1]]["x"].tolist() == [5, ROWS - 1]


def test_pack_takes_the_options(options, tmp_path):
    assert bl.pack("s3://bucket/x.npy", tmp_path / "x.bpk", **options)[[ROWS - 1]]["x"].tolist() == [ROWS - 1]


def test_wrong_options_are_named_and_their_values_are_not(options):
    keys = options["storage_options"]
    for wrong, error, words in [
        ("hush", TypeError, "is a dict"),
        ({**keys, "client_kwargs": {"secret": "hush"}}, TypeError, "client_kwargs"),
        ({**keys, "secrt": "hush"}, OSError, "secrt"),
    ]:
        with pytest.raises(error, match=words) as caught:
            bl.open("s3://bucket/x.npy", storage_options=wrong)
        assert "hush" not in str(caught.value)
