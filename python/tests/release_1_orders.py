"""Sources and views that only Python has. Run with release 1, this prints `tests/fixtures/release-1/python.json`."""

import hashlib
import json
from itertools import islice

import numpy as np
import scipy.sparse

import bunchline as bl

IDS = np.arange(403)
X = (IDS[:, None] * [3, 5, 7, 11] % 13).astype(np.float32)


def table():
    return bl.open({"x": X, "id": IDS})


CASES = {
    "tuple": lambda: ((X, IDS), None),
    "strided": lambda: ({"x": np.asfortranarray(X)[::-1], "id": IDS.astype(">i4")}, None),
    "shards": lambda: ({"x": [X[:100], X[100:]], "id": IDS}, None),
    "scipy": lambda: ({"x": scipy.sparse.csr_array(X * (X > 8)), "id": IDS}, None),
    "stepped-slice": lambda: (table().take(slice(5, None, 3)), ["x", "@row"]),
    "reversed-slice": lambda: (table().take(slice(-2, 20, -2)), ["x", "@row"]),
    "from-the-end": lambda: (table().take(IDS * 37 % 403 - 200), ["x", "@row"]),
    "split": lambda: (table().split([0.7, 0.3])[0], ["x", "@row"]),
    "windows": lambda: (table().windows("id", 3), ["id", "@row"]),
    "stack": lambda: (table(), [bl.stack(["id", "x"]).normalize(1, 3).cast("f16"), "@row"]),
}
CACHES = {"resident": None, "streamed": "3KiB"}
RUNS = [f"{case} {cache}" for case in CASES for cache in CACHES]


def loader(run):
    case, cache = run.split()
    data, columns = CASES[case]()
    return bl.Loader(data, 8, columns=columns, cache=CACHES[cache], device="cpu", framework="numpy")


def digest(batches):
    arrays = [array for batch in batches for array in batch]
    return hashlib.sha256(b"".join(f"{it.dtype}{it.shape}".encode() + it.tobytes() for it in arrays)).hexdigest()[:16]


def record(run):
    """`first` and `rest` are the parts of an epoch around the `state`, and `next` is the epoch that follows."""
    ours = loader(run)
    epoch = iter(ours)
    return {"first": digest(islice(epoch, 7)), "state": ours.state_dict(), "rest": digest(epoch), "next": digest(ours)}


if __name__ == "__main__":
    print("{\n" + ",\n".join(f'"{run}": {json.dumps(record(run))}' for run in RUNS) + "\n}")
