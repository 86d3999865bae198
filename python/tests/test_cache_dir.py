"""Conversions that are kept in a cache folder."""

import fcntl
import signal
import subprocess
import sys

import numpy as np
import pytest

import bunchline as bl

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a,town,id\n1,Rome,7\n2,Oslo,8\n")
    return path


def test_every_way_to_open_takes_the_cache_and_a_hit_warns_alike(table, tmp_path, monkeypatch):
    options = {"cache_dir": tmp_path / "cache", "skip": "id"}
    with pytest.warns(RuntimeWarning, match="leaving out"):
        bl.open(table, **options)
    monkeypatch.setenv("BUNCHLINE_TMPDIR", str(tmp_path / "absent"))
    with pytest.warns(RuntimeWarning, match="leaving out") as warnings:
        loader = bl.Loader(table, 2, shuffle=False, framework="numpy", device="cpu", **options)
        packed = bl.pack(table, tmp_path / "t.bpk", **options)
    assert (len(warnings), next(iter(loader)).tolist(), list(packed.columns)) == (2, [1, 2], ["a"])


def test_the_variable_is_the_default_and_an_empty_path_turns_it_off(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "x.npz", x=np.arange(5))
    monkeypatch.setenv("BUNCHLINE_CACHE_DIR", str(tmp_path / "cache"))
    with pytest.warns(RuntimeWarning, match="bunchline pack"):
        bl.open(tmp_path / "x.npz", cache_dir="")
    assert not (tmp_path / "cache").exists()
    assert len(bl.open(tmp_path / "x.npz")) == 5
    assert len(list(tmp_path.glob("cache/*/*/*.bpk"))) == 1


WAITER = """
import signal, sys
import bunchline as bl
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
signal.setitimer(signal.ITIMER_REAL, 0.3)
bl.open(sys.argv[1], codes="town", cache_dir=sys.argv[2])
"""


def test_ctrl_c_ends_the_wait_for_another_process(table, tmp_path):
    bl.open(table, codes="town", cache_dir=tmp_path)
    (entry,) = tmp_path.glob("*/*/*.bpk")
    entry.unlink()
    with entry.with_name("lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        waiter = subprocess.run([sys.executable, "-c", WAITER, table, tmp_path], capture_output=True, timeout=60)
    assert (waiter.returncode, entry.exists()) == (-signal.SIGINT, False)


FULL = """
import resource, sys
import bunchline as bl
resource.setrlimit(resource.RLIMIT_FSIZE, (512, 512))
print(len(bl.open(sys.argv[1], codes="town", cache_dir=sys.argv[2])))
"""


def test_a_write_that_fails_halfway_warns_and_leaves_nothing(table, tmp_path):
    run = subprocess.run([sys.executable, "-c", FULL, table, tmp_path], capture_output=True, text=True, check=True)
    assert (run.stdout, "cannot be kept" in run.stderr, list(tmp_path.glob("*/*"))) == ("2\n", True, [])


FORKER = """
import os, sys, threading
from pathlib import Path
import bunchline as bl
path, cache = sys.argv[1:]
converter = threading.Thread(target=lambda: bl.open(path, cache_dir=cache))
converter.start()
while converter.is_alive() and not list(Path(cache).glob("*/*/lock")):
    pass
if os.fork() == 0:
    os._exit(len(bl.open(path, cache_dir=cache, temp_dir="absent")) != 50_000)
converter.join()
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_child_that_is_forked_during_a_conversion_gets_its_result(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n" + "1,2.5\n" * 50_000)
    command = [sys.executable, "-c", FORKER, tmp_path / "t.csv", tmp_path / "cache"]
    assert subprocess.run(command, timeout=60).returncode == 0
