"""Writes the rows that this process gets to FOLDER: launched.py FOLDER [COORDINATOR JAX_PROCESS]."""

import json
import os
import sys
import warnings
from pathlib import Path

import numpy as np

import bunchline as bl

framework = "jax" if sys.argv[2:] else "numpy"
# Before JAX's processes have met, which a loader has to follow.
shared = bl.Loader(np.arange(21), 4, tail="short", rank="launcher", framework="numpy")
if framework == "jax":
    import jax

    jax.distributed.initialize(sys.argv[2], 2, int(sys.argv[3]), coordinator_bind_address=sys.argv[2])
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    whole = bl.Loader(np.arange(21), 4, tail="short", framework=framework)
    rows = [np.concatenate(list(loader)).tolist() for loader in (shared, whole, whole)]
result = {
    "rows": rows,
    "warnings": [str(it.message) for it in caught if it.category is RuntimeWarning],
    "local_rank": bl._placement.launcher_local_rank(),
}
Path(sys.argv[1], f"{os.getpid()}.json").write_text(json.dumps(result))
