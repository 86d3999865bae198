"""Which share of the data this process takes, and on which device."""

import mmap
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from . import _native
from ._arguments import whole
from ._frameworks import Framework
from ._warnings import warn

T = TypeVar("T")

# One byte that forked children share, since a DataLoader forks new workers for each epoch.
_WARNED_OF_WORKERS = mmap.mmap(-1, 1)
_warned_of_launcher = False


def _variable(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"the variable {name} is {text!r}; it must be a whole number")
    return int(text) if text else None


def group_share() -> tuple[int, int] | None:
    """The rank and world size of PyTorch's process group, if there is one."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def jax_share() -> tuple[int, int] | None:
    """This process's number and the number of processes, once `jax.distributed.initialize` has been called."""
    if getattr(sys.modules.get("jax.distributed"), "is_initialized", lambda: False)():
        return sys.modules["jax"].process_index(), sys.modules["jax"].process_count()
    return None


def framework_share() -> tuple[int, int] | None:
    """The rank and world size of PyTorch or of JAX. Either may number its processes otherwise than the launcher."""
    return group_share() or jax_share()


def launcher_share(world_size: int | None) -> tuple[int, int]:
    """The rank and world size that `rank="launcher"` stands for. `world_size` is as the user gave it."""
    if world_size is not None:
        raise ValueError('rank="launcher" finds the world size too; leave world_size out')
    return (framework_share() or _native.launch() or (0, 1))[:2]


def launcher_local_rank() -> int | None:
    """This process's number on its machine. Faulty variables are an error only where they give the share."""
    with suppress(ValueError):
        if launch := _native.launch():
            return launch[2]
    return None


def warn_of_launcher(world_size: int) -> None:
    """Warns, once in a process, if others beside it get the same rows. The loader has no rank and no process group."""
    global _warned_of_launcher
    if _warned_of_launcher:
        return
    if world_size > 1:
        # The share comes from RANK and WORLD_SIZE, which a batch script may have exported once for all its tasks.
        try:
            _native.launch()
        except ValueError as error:
            _warned_of_launcher = True
            warn(f"some rows may go to several processes and others to none: {error}")
    elif launcher := _native.launcher_of_several() or ((jax_share() or (0, 1))[1] > 1 and "JAX"):
        _warned_of_launcher = True
        warn(
            f"this is one of several processes under {launcher}, and without a rank each gets all rows; "
            'share them out with rank="launcher", or keep them all with world_size=1'
        )


def share(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """The rank and world size: as given, or else from the process group or torchrun's variables."""
    if world_size == 1 and rank is None:
        return 0, 1
    if rank is None or world_size is None:
        found_rank, found_size = group_share() or (_variable("RANK"), _variable("WORLD_SIZE"))
        if rank is None and world_size is None and (found_rank is None or found_size is None):
            return 0, 1
        rank, world_size = found_rank if rank is None else rank, found_size if world_size is None else world_size
    if rank is None or world_size is None:
        raise ValueError("give both rank and world_size: there is no process group, and torchrun's variables are unset")
    return whole("rank", rank), whole("world_size", world_size)


def warn_of_workers(rank: int | None, world_size: int) -> None:
    """Warns where each worker of PyTorch's DataLoader would deliver the same rows. `rank` is as the user gave it."""
    worker = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", lambda: None)()
    if worker is None or worker.id != 0 or worker.num_workers == 1 or _WARNED_OF_WORKERS[0]:
        return
    if rank is None or world_size % worker.num_workers:
        _WARNED_OF_WORKERS[0] = 1
        warn(
            f"this Loader is made in a DataLoader worker, and if all {worker.num_workers} workers make it, every row "
            f"comes {worker.num_workers} times. Use the Loader in place of the DataLoader, or give each worker its "
            "share: with info = torch.utils.data.get_worker_info(), pass rank=info.id and world_size=info.num_workers "
            "(over several processes, rank * info.num_workers + info.id and world_size * info.num_workers)"
        )


def _local_gpu(framework: Framework, gpus: list[int], local_rank: int | None) -> int:
    chosen = framework.chosen_gpu()
    return gpus[(local_rank or _variable("LOCAL_RANK") or 0) % len(gpus)] if chosen is None else chosen


def _name(device: Any) -> str:
    """The name of a device of ours, of PyTorch or of JAX."""
    if hasattr(device, "platform"):
        return f"cuda:{device.local_hardware_id}" if device.platform == "gpu" else str(device.platform)
    return f"cuda:{device}" if isinstance(device, int) else str(device).strip().lower()


def build_on(
    device: Any,
    framework: Framework,
    build: Callable[[str], T],
    preferred: str | None = None,
    local_rank: int | None = None,
) -> tuple[T, str, str | None]:
    """Builds on the device that is meant. Also returns its name and, if "auto" fell back to the CPU, the reason."""
    name, origin = _name(device), "device"
    if name == "auto" and (override := os.environ.get("BUNCHLINE_DEVICE")):
        name, origin = _name(override), "BUNCHLINE_DEVICE"
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", name):
        raise ValueError(f"{origin} is {name!r}; use auto, cpu, cuda or cuda:N")
    if name == "cpu":
        return build(name), name, None

    gpus = framework.gpus()
    if not gpus:
        reason = f"{framework.name} sees no CUDA GPU"
        if name == "auto":
            return build("cpu"), "cpu", reason
        raise RuntimeError(f"{origin} is {name!r}, but {reason}")
    gpu = name if ":" in name else preferred or f"cuda:{_local_gpu(framework, gpus, local_rank)}"
    if int(gpu.removeprefix("cuda:")) not in gpus:
        raise RuntimeError(f"{origin} is {gpu!r}, but {framework.name} sees only the GPUs {gpus}")
    try:
        return build(gpu), gpu, None
    except RuntimeError as error:
        if name != "auto":
            raise
        warn(f"using the CPU: {error}")
        return build("cpu"), "cpu", str(error)
