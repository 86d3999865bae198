"""How each contender delivers shuffled epochs of whole bunches, as PyTorch tensors on the device."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

import bunchline as bl

from .workloads import MEAN, SCALE, STD, Workload, touch

Bunch = tuple[Any, Any]
Epochs = Generator[Iterable[Bunch], None, None]


@dataclass(frozen=True)
class Job:
    work: Workload
    size: int
    device: str
    # The arrays to gather from. Without them, a contender opens the files itself.
    arrays: tuple[Any, Any] | None = None

    @property
    def steps(self) -> int:
        return self.work.rows // self.size

    def numpy(self) -> tuple[Any, Any]:
        return self.arrays or self.work.mapped()

    def tensors(self) -> Bunch:
        x, y = self.numpy()
        return torch.from_numpy(x), torch.from_numpy(y)


def _delivered(bunches: Iterable[Any], device: str) -> Iterator[Bunch]:
    for x, y in bunches:
        if device != "cpu":
            x, y = x.to(device, non_blocking=True), y.to(device, non_blocking=True)
        yield x.float().sub_(MEAN).mul_(SCALE) if x.dtype == torch.uint8 else x, y


def files(work: Workload) -> bl.Dataset:
    return bl.open({"x": bl.raw(work.files[0], work.dtype, work.width), "y": bl.raw(work.files[1], "int64")})


def bunchline(job: Job, packed: bool = False, share: float | None = None, **options: Any) -> Epochs:
    """`share` is the part of the rows that the cache holds."""
    work = job.work
    data = work.packed if packed else dict(zip("xy", job.arrays, strict=True)) if job.arrays else files(work)
    if share:
        options["cache_rows"] = max(job.size, int(work.rows * share))
    x = bl.col("x").normalize(MEAN, STD) if work.dtype == "uint8" else "x"
    yield from itertools.repeat(bl.Loader(data, job.size, columns=[x, "y"], device=job.device, **options))


def numpy_take(job: Job) -> Epochs:
    x, y = job.numpy()
    x_out, y_out = np.empty_like(x[: job.size]), np.empty_like(y[: job.size])
    floats = np.empty(x_out.shape, np.float32) if x.dtype == np.uint8 else x_out
    bunch, mean, scale = (torch.from_numpy(floats), torch.from_numpy(y_out)), np.float32(MEAN), np.float32(SCALE)

    def epoch() -> Iterator[Bunch]:
        for rows in np.random.default_rng().permutation(len(x))[: job.steps * job.size].reshape(-1, job.size):
            # The default mode would copy through a buffer.
            x.take(rows, 0, x_out, "clip")
            y.take(rows, 0, y_out, "clip")
            if floats is not x_out:
                np.multiply(np.subtract(x_out, mean, out=floats), scale, out=floats)
            yield bunch

    while True:
        yield epoch()


def _order(job: Job, device: str = "cpu") -> Iterator[Any]:
    """A new permutation, in bunches. Splitting is quicker than slicing, and is done in parts to start soon."""
    for part in torch.randperm(job.work.rows, device=device)[: job.steps * job.size].split(256 * job.size):
        yield from part.split(job.size)


def index_select(job: Job) -> Epochs:
    x, y = job.tensors()
    x_out, y_out = torch.empty_like(x[: job.size]), torch.empty_like(y[: job.size])
    floats = torch.empty(x_out.shape) if x.dtype == torch.uint8 else x_out
    # A Python number would be made a tensor at every call.
    mean, scale = torch.tensor(MEAN), torch.tensor(SCALE)

    def epoch() -> Iterator[Bunch]:
        for rows in _order(job):
            torch.index_select(x, 0, rows, out=x_out)
            torch.index_select(y, 0, rows, out=y_out)
            if floats is not x_out:
                floats.copy_(x_out).sub_(mean).mul_(scale)
            yield floats, y_out

    while True:
        yield epoch()


def indexed(job: Job, select: bool) -> Epochs:
    """`x_gpu[perm[i:i+B]]`, with images normalised beforehand."""
    x, y = next(_delivered([job.tensors()], job.device))
    while True:
        if select:
            yield ((x.index_select(0, rows), y.index_select(0, rows)) for rows in _order(job, job.device))
        else:
            yield ((x[rows], y[rows]) for rows in _order(job, job.device))


def shuffled_copy(job: Job) -> Epochs:
    """One shuffled copy of all rows for each epoch, cut into bunches. It holds the data twice."""
    x, y = (column.to(job.device) for column in job.tensors())
    x_out, y_out = (column.new_empty(job.steps * job.size, *column.shape[1:]) for column in (x, y))
    floats = torch.empty_like(x_out, dtype=torch.float32) if x.dtype == torch.uint8 else x_out
    while True:
        rows = torch.randperm(job.work.rows, device=job.device)[: len(x_out)]
        torch.index_select(x, 0, rows, out=x_out)
        torch.index_select(y, 0, rows, out=y_out)
        if floats is not x_out:
            floats.copy_(x_out).sub_(MEAN).mul_(SCALE)
        yield zip(floats.split(job.size), y_out.split(job.size), strict=True)


class _Sampler:
    def __init__(self, job: Job) -> None:
        self.job = job

    def __iter__(self) -> Iterator[Any]:
        # A tensor would reach a worker through shared memory, which is much slower.
        return (rows.numpy() for rows in _order(self.job))


class _Bunches:
    def __init__(self, job: Job) -> None:
        self.x, self.y = job.tensors()

    def __getitem__(self, rows: Any) -> Bunch:
        rows = torch.from_numpy(rows)
        return self.x.index_select(0, rows), self.y.index_select(0, rows)


def dataloader(job: Job, workers: int, by_bunch: bool = False) -> Epochs:
    options: dict[str, Any] = {"num_workers": workers, "pin_memory": job.device != "cpu"}
    if workers:
        options |= {"persistent_workers": True, "multiprocessing_context": "fork"}
    if by_bunch:
        data: Any = _Bunches(job)
        loader = DataLoader(data, None, sampler=_Sampler(job), **options)
    else:
        loader = DataLoader(TensorDataset(*job.tensors()), job.size, shuffle=True, drop_last=True, **options)
    while True:
        yield _delivered(loader, job.device)


def tensordict(job: Job) -> Epochs:
    from tensordict import MemoryMappedTensor, TensorDict

    work = job.work
    x = MemoryMappedTensor.from_filename(work.files[0], getattr(torch, work.dtype), (work.rows, work.width))
    y = MemoryMappedTensor.from_filename(work.files[1], torch.int64, (work.rows,))
    if job.arrays:
        touch(x.numpy(), y.numpy())
    data = TensorDict({"x": x, "y": y}, [work.rows])
    while True:
        bunches = (data[rows] for rows in _order(job))
        yield _delivered(((bunch["x"], bunch["y"]) for bunch in bunches), job.device)


def grain(job: Job, workers: int) -> Epochs:
    from .grain_feed import endless

    bunches = endless(job.work, job.size, workers)
    try:
        while True:
            tensors = ((torch.from_numpy(x), torch.from_numpy(y)) for x, y in itertools.islice(bunches, job.steps))
            yield _delivered(tensors, job.device)
    finally:
        bunches.close()
