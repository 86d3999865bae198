"""Rows per second with a consumer that reads them, for each bunch size and mode."""

import gc
import resource
from dataclasses import asdict
from functools import partial

import bunchline as bl

from . import feeds
from .ceilings import COPY, DISK, PINNED, copy_rates
from .contenders import BY_BUNCH, COMPRESSED, INDEXED, OURS, RESIDENT, SELECT, SHUFFLED, STREAMING, TAKE, peers
from .feeds import Job
from .run import Run
from .timing import measure
from .workloads import Workload, normalized, touch


def epochs(run: Run, work: Workload) -> None:
    ceilings = copy_rates(work, run.device, run.seconds)
    record = partial(run.record, "epochs", work.name)
    for size in run.sizes:
        for mode in (mode for mode in run.modes if mode != "cold"):
            name = COPY if mode == "resident" or run.device == "cpu" else PINNED
            record(bunch=size, mode=mode, contender=name, rows_per_s=ceilings[name])
    on_files = _peers_on_files(run, work)
    if "resident" in run.modes:
        _resident(run, work)
    if "compressed" in run.modes:
        bl.pack(feeds.files(work), work.packed, compress="zstd", progress=False)
        run.record("packed", work.name, share=work.packed.stat().st_size / (work.rows * work.row_bytes))
    for mode, contender in {"streaming": STREAMING, "compressed": COMPRESSED}.items():
        for size in run.sizes if mode in run.modes else []:
            timing = measure(contender, Job(work, size, run.device), run.seconds, read=True, whole=True)
            record(bunch=size, mode=mode, contender=OURS, setting=contender.setting, **asdict(timing))
    if "cold" in run.modes:
        _cold(run, work, on_files)


def _peers_on_files(run: Run, work: Workload) -> list[tuple[int, str, str, float]]:
    """The peers on mapped, warm files. That is their way to stream, and one of their settings for resident data.

    Those that hold all rows in memory cannot stream.
    """
    arrays, rates = work.mapped(), []
    touch(*arrays)
    for size in run.sizes:
        for peer in (peer for peer in peers(run.device) if peer.name not in (INDEXED, SHUFFLED)):
            timing = measure(peer, Job(work, size, run.device, arrays), run.seconds, read=True, whole=False)
            setting = f"{peer.setting}, mapped"
            rates.append((size, peer.name, setting, timing.rows_per_s))
            for mode in (mode for mode in run.modes if mode != "cold"):
                values = {"bunch": size, "mode": mode, "contender": peer.name, "setting": setting}
                run.record("epochs", work.name, **values, **asdict(timing))
    return rates


def _resident(run: Run, work: Workload) -> None:
    x, y = work.loaded()
    stores = {"in memory": (x, y)}
    if run.device == "cpu" and work.dtype == "uint8":
        stores["normalised beforehand"] = normalized(x), y
    # The others spend their time in Python, wherever the data is.
    names = (SELECT, TAKE, SHUFFLED, BY_BUNCH) if run.device == "cpu" else (INDEXED, SHUFFLED)
    quick = [peer for peer in peers(run.device) if peer.name in names and not peer.workers]
    for size in run.sizes:
        for contender, store in [(RESIDENT, "in memory"), *((peer, store) for peer in quick for store in stores)]:
            job = Job(work, size, run.device, stores[store])
            timing = measure(contender, job, run.seconds, read=True, whole=contender.name in (OURS, SHUFFLED))
            values = {"bunch": size, "contender": contender.name, "setting": f"{contender.setting}, {store}"}
            run.record("epochs", work.name, mode="resident", **values, **asdict(timing))


def _disk_bytes() -> int:
    return 512 * resource.getrusage(resource.RUSAGE_SELF).ru_inblock


def _cold(run: Run, work: Workload, on_files: list[tuple[int, str, str, float]]) -> None:
    """Faulting rows in at random would be far slower for a peer than to read the files in order and then go on warm."""
    record = partial(run.record, "epochs", work.name, mode="cold")

    def evict() -> int:
        gc.collect()
        work.evict()
        return _disk_bytes()

    def was_cold(before: int) -> bool:
        return _disk_bytes() - before >= 0.9 * work.rows * work.row_bytes

    for size in run.sizes:
        before = evict()
        timing = measure(STREAMING, Job(work, size, run.device), 0, read=True, whole=True, cold=True)
        ours_was_cold, before = was_cold(before), evict()
        read_seconds = work.read_through()
        if not (ours_was_cold and was_cold(before)):
            run.note(f"Cold {work.name} at {size} was skipped: the files were not read from a disk. Try --folder.")
            continue
        record(bunch=size, contender=OURS, setting=STREAMING.setting, **asdict(timing))
        record(bunch=size, contender=DISK, rows_per_s=work.rows / read_seconds)
        for _, name, setting, warm in (rate for rate in on_files if rate[0] == size):
            record(bunch=size, contender=name, setting=setting, rows_per_s=1 / (read_seconds / work.rows + 1 / warm))
