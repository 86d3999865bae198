"""Every contender, with every setting, delivers the same rows."""

import warnings

import torch

import bunchline as bl

from . import feeds
from .contenders import COMPRESSED, DIRECT, RESIDENT, STREAMING, peers
from .feeds import Job
from .run import Run
from .timing import verify
from .workloads import Workload, written

ROWS, SIZE = 4096, 256


def check(run: Run, full: Workload) -> None:
    """Two whole epochs of a small copy. Each timing also verifies its last bunch, at full size."""
    with written(full.name, ROWS, run.folder) as work, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "each fill mixes only")
        bl.pack(feeds.files(work), work.packed, compress="zstd", progress=False)
        job = Job(work, SIZE, run.device)
        for contender in [RESIDENT, STREAMING, DIRECT, COMPRESSED, *peers(run.device)]:
            orders = [list(range(ROWS))]
            with contender.epochs(job) as epochs:
                for _ in range(2):
                    copies = [(x.clone(), y.clone()) for x, y in next(epochs)]
                    x, y = (torch.cat(column) for column in zip(*copies, strict=True))
                    verify(contender, job, x, y)
                    if len(copies) != job.steps or sorted(y.tolist()) != orders[0] or y.tolist() in orders:
                        raise RuntimeError(f"{contender.name} did not deliver each row once, in a new order")
                    orders.append(y.tolist())
            run.record("check", work.name, contender=contender.name, setting=contender.setting, rows=2 * ROWS)
