"""What a contender costs beside its rate: the wait for the first bunch, memory, and processor time when idle."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from . import feeds
from .contenders import GRAIN, MISSING, OURS, RESIDENT, SHUFFLED, STREAMING, TENSORDICT, Contender, peers
from .feeds import Job
from .run import Run
from .timing import LEAST_BUNCHES, consume, verify
from .workloads import Workload, written

SIZE = 256
IN_PLACE = Contender(OURS, "a cache of 256 MiB, direct", partial(feeds.bunchline, cache="256MiB", direct=True))
OUR_SETTINGS = [
    Contender(OURS, "defaults", feeds.bunchline),
    RESIDENT,
    Contender(OURS, "a cache of 256 MiB", partial(feeds.bunchline, cache="256MiB")),
    IN_PLACE,
]


def _memory(contender: Contender) -> int:
    """The most bytes that were resident, less the mapped files' pages."""
    sizes = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
    # Streaming in place unmaps the pages behind it, which would stay in the peak. Its own buffers stay to the end.
    total = "VmRSS" if contender.setting == IN_PLACE.setting else "VmHWM"
    return 1024 * (int(sizes[total]) - int(sizes["RssFile"]))


def _start(contender: Contender, small: Workload, work: Workload) -> dict[str, float]:
    """Runs in a process of its own."""
    # Code is loaded outside the timing.
    with contender.epochs(Job(small, SIZE, "cpu")) as epochs:
        consume(iter(next(epochs)), 1)
    # This resets the peak.
    Path("/proc/self/clear_refs").write_text("5")
    job, before, start = Job(work, SIZE, "cpu"), _memory(contender), time.perf_counter()
    with contender.epochs(job) as epochs:
        bunches = iter(next(epochs))
        last = consume(bunches, 1)
        seconds, at_first = time.perf_counter() - start, _memory(contender)
        # A peer has allocated all that it needs by now, while a cache fills as the epoch goes.
        if rest := min(job.steps - 1, job.steps if contender.name == OURS else LEAST_BUNCHES):
            last = consume(bunches, rest)
        at_end = _memory(contender)
        verify(contender, job, *last)
    return {"first_bunch_s": seconds, "peak_bytes": max(at_first, at_end, before) - before}


def start(run: Run, work: Workload) -> None:
    context = multiprocessing.get_context("forkserver")
    optional = {TENSORDICT: "tensordict", GRAIN: "grain"}
    context.set_forkserver_preload([__name__, *(module for name, module in optional.items() if name not in MISSING)])
    # Workers and threads would add to both figures.
    # A shuffled copy of the larger files may not fit in memory.
    plain = (peer for peer in peers("cpu") if peer.threads == 1 and not peer.workers and peer.name != SHUFFLED)
    contenders = [*OUR_SETTINGS, *plain]

    def measure(times: int, work: Workload) -> None:
        work.read_through()
        for contender in contenders:
            with ProcessPoolExecutor(1, context) as process:
                values = process.submit(_start, contender, small, work).result()
            names = {"contender": contender.name, "setting": contender.setting}
            run.record("start", work.name, times=times, data_bytes=work.rows * work.row_bytes, **names, **values)

    with written(work.name, SIZE, run.folder) as small:
        measure(1, work)
        with written(work.name, 10 * work.rows, run.folder) as large:
            measure(10, large)


def idle(run: Run, work: Workload) -> None:
    """The whole process's time on a core, while the consumer holds an epoch open and sleeps."""
    for contender in (RESIDENT, STREAMING):
        with contender.epochs(Job(work, SIZE, run.device)) as epochs:
            bunches = iter(next(epochs))
            consume(bunches, 1)
            # It works ahead first.
            time.sleep(0.5)
            before = time.process_time()
            time.sleep(0.5)
            run.record("idle", work.name, setting=contender.setting, cores=(time.process_time() - before) / 0.5)
        del bunches
