"""Delivery alone, with a consumer that reads nothing: from Python, from Rust, and with bunches of 32."""

import json
import os
import shutil
import subprocess
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from . import feeds
from .ceilings import copy_rates
from .contenders import BY_ROW, DIRECT, INDEXED, OURS, RESIDENT, SELECT, SHUFFLED, STREAMING, TAKE, Contender, peers
from .feeds import Job
from .run import Run
from .timing import measure
from .workloads import Workload

ROOT = Path(__file__).resolve().parents[2]
RUST = "bunchline from Rust"


def _size(run: Run, work: Workload) -> int:
    return 1024 if work.name == "narrow" and run.device == "cpu" else 256


def from_python(run: Run, work: Workload) -> None:
    job, seconds = Job(work, _size(run, work), run.device, work.loaded()), 2 * run.seconds
    record = partial(run.record, "targets", work.name, bunch=job.size)
    for mode, contender in {"resident": RESIDENT, "streaming": STREAMING, "direct": DIRECT}.items():
        its_job = job if contender is RESIDENT else replace(job, arrays=None)
        record(contender=OURS, mode=mode, **asdict(measure(contender, its_job, seconds, read=False, whole=True)))
    for peer in (peer for peer in peers(run.device) if peer.name in (SELECT, TAKE, INDEXED, SHUFFLED, BY_ROW)):
        slow = peer.name == BY_ROW
        timing = measure(peer, job, run.seconds if slow else seconds, read=False, whole=not slow)
        record(contender=peer.name, setting=peer.setting, **asdict(timing))
    for name, rate in copy_rates(work, run.device, run.seconds).items():
        record(contender=name, rows_per_s=rate)
    if work.name == "narrow":
        for reuse in ["device"] if run.device == "cpu" else ["device", "streams"]:
            contender = Contender(OURS, f"reuse={reuse}", partial(feeds.bunchline, share=1, reuse=reuse))
            timing = measure(contender, replace(job, size=32), run.seconds, read=False, whole=True)
            run.record("handover", work.name, setting=contender.setting, us_per_bunch=32e6 / timing.rows_per_s)


def from_rust(run: Run, work: Workload) -> None:
    """benches/epoch.rs on the same files."""
    if not (shutil.which("cargo") and (ROOT / "benches/epoch.rs").exists()):
        run.note("Rust was skipped: it needs cargo and a checkout.")
        return
    results = work.folder / "criterion"
    variables = {"BUNCHLINE_BENCH_DATA": str(work.folder), "CRITERION_HOME": str(results)}
    command = ["cargo", "bench", "--quiet", "--bench", "epoch", "--", f"^{work.name}/"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"cargo bench failed:\n{done.stderr}")
    for mode in ("resident", "streaming"):
        estimates = json.loads((results / work.name / mode / "new/estimates.json").read_text())
        rate = work.rows / estimates["median"]["point_estimate"] * 1e9
        run.record("targets", work.name, bunch=_size(run, work), contender=RUST, mode=mode, rows_per_s=rate)
