"""What every case is given: a device, files of noise, a clock, and the way to report."""

import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

WIDTH = 2048


def drain(batches: Iterable[Any]) -> None:
    deque(batches, maxlen=0)


def report(what: str, figure: float, peer: str, *, least: float | None = None, most: float | None = None) -> None:
    """Prints a row of the table. A missed target is marked, but is no failure."""
    target = f"at least {least}" if least is not None else f"at most {most}" if most is not None else ""
    missed = (least is not None and figure < least) or (most is not None and figure > most)
    print(f"| {what} | {figure:.2f} | {peer} | {target}{', **missed**' if missed else ''} |", flush=True)


def passed(what: str) -> None:
    print(f"| {what} | passed | | |", flush=True)


@dataclass(frozen=True)
class Timing:
    seconds: float
    cores: float


@dataclass(frozen=True)
class Rig:
    device: str
    folder: Path
    # Sizes are divided by this.
    shrink: int

    def scaled(self, size: int) -> int:
        return size // self.shrink

    def synchronize(self) -> None:
        import torch

        if self.device != "cpu":
            # Unlike torch.cuda.synchronize(), this sleeps, and so does not count as a core in use.
            event: Any = torch.cuda.Event
            done = event(blocking=True)
            done.record()
            done.synchronize()

    def timed(self, work: Callable[[], object], runs: int = 5) -> Timing:
        """The median run, after a warm-up."""
        timings = []
        for _ in range(runs + 1):
            self.synchronize()
            start, busy = time.perf_counter(), time.process_time()
            work()
            self.synchronize()
            seconds = time.perf_counter() - start
            timings.append((seconds, (time.process_time() - busy) / seconds))
        return Timing(*statistics.median_low(timings[1:]))

    def activations(self, gib: int) -> Path:
        """A file of f16 noise in rows of 4 KiB, which opens as the column "x"."""
        path = self.folder / f"{gib}-of-{self.shrink}" / "x.npy"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            shape, count = (self.scaled(2**27) // WIDTH, WIDTH), 4 * gib
            piece = np.random.default_rng(0).standard_normal(shape, dtype=np.float32).astype(np.float16)
            with path.with_suffix(".part").open("wb") as file:
                header = {"descr": "<f2", "fortran_order": False, "shape": (count * len(piece), WIDTH)}
                np.lib.format.write_array_header_1_0(file, header)
                for _ in range(count):
                    file.write(piece.data)
            path.with_suffix(".part").rename(path)
        return path
