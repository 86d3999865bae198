"""Children that are forked while the parent's threads read. Each makes a loader over the parent's dataset."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from script_helpers import run_script

import bunchline as bl

FIXTURES = Path(__file__).parents[2] / "tests" / "fixtures"

# Another thread opens the data over and over and reads it, so that forks also fall on what is made at first use.
STORM = """
import resource, warnings
warnings.simplefilter("ignore")
resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

def rows(data, **settings):
    names = [*data.columns, "@row"]
    return bl.Loader(data, 16, columns=names, tail="short", framework="numpy", threads=4, **settings)

def churn():
    global data
    while True:
        data = bl.open({source!r})
        for _ in rows(data, cache_rows=64):
            pass

data = bl.open({source!r})
*due, _ = [np.concatenate(column) for column in zip(*rows(data, shuffle=False))]
threading.Thread(target=churn, daemon=True).start()
statuses = set()
for _ in range({forks}):
    threading.Event().wait(0.001)
    if os.fork() == 0:
        signal.alarm(60)
        *found, numbers = zip(*(batch for batch, _ in zip(rows(data, cache_rows=64), range(8))))
        numbers = np.concatenate(numbers)
        os._exit(any(np.concatenate(it).tobytes() != all[numbers].tobytes() for it, all in zip(found, due)))
    statuses.add(os.wait()[1])
print(statuses, flush=True)
os._exit(0)
"""


def shards(folder):
    for shard in range(200):
        np.save(folder / f"x-{shard}.npy", np.arange(10) + 10 * shard)
    return folder / "x-*.npy"


def packed(folder):
    x = scipy.sparse.random_array((3000, 40), density=0.3, format="csr", dtype=np.float32, rng=0)
    bl.pack({"x": x, "y": np.arange(3000)}, folder / "set.bpk", compress="zstd", tile_rows=4, shard_size="20kB")
    return folder / "set.bpk"


def soma(folder):
    with tarfile.open(FIXTURES / "tiledb" / "arrays.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "soma_experiment"


@pytest.mark.parametrize(("make", "forks"), [(shards, 300), (packed, 100), (soma, 100)])
def test_a_child_forked_under_load_gets_the_right_rows(tmp_path, make, forks):
    assert run_script(STORM.format(source=str(make(tmp_path)), forks=forks)) == ["{0}"]
