"""How PyTorch, JAX and NumPy import a slab."""

import importlib
import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from . import _jax
from ._columns import Form
from ._native import Tensor


@dataclass(frozen=True)
class Handover:
    """What the native half needs to turn bunches into batches."""

    cut: Callable[[Tensor, int], Sequence[Any]]
    whole_slabs: bool
    # With it, each stream that is current at a handover waits for the slab and is noted as a reader.
    # Without it, the host waits for the slab.
    current_stream: Callable[[], int] | None
    keys: list[Any] | None
    bare: bool


class Framework(ABC):
    name: str
    # Whether `cut` gets whole slabs, rather than single bunches.
    whole_slabs = True
    # Whether each bunch must start at an aligned address.
    aligned = False

    @abstractmethod
    def cut(self, tensor: Tensor, rows: int) -> Sequence[Any]:
        """Arrays of `rows` rows that share `tensor`'s memory. The last may be short, and there is at least one."""

    @abstractmethod
    def gpus(self) -> list[int]:
        """The ordinals of the GPUs that it can use."""

    def chosen_gpu(self) -> int | None:
        """The GPU that the user has told the framework to use."""
        return None

    def check(self, name: str, dtype: str) -> None:  # noqa: B027
        """Refuses a column that it has no type for."""

    def narrowing(self) -> str | None:
        """While it has no 64-bit types, what to do about an integer that needs them."""
        return None

    def stream_getter(self, ordinal: int) -> Callable[[], int]:
        raise ValueError(f"reuse='streams' needs PyTorch: {self.name} does not say on which stream it works")

    def handover(self, form: Form, device: str, reuse: str) -> Handover:
        by_streams = reuse == "streams" and device != "cpu"
        current_stream = self.stream_getter(int(device.removeprefix("cuda:"))) if by_streams else None
        return Handover(self.cut, self.whole_slabs, current_stream, form.keys, form.bare)


def numpy_dtype(dtype: str) -> str:
    return "|b1" if dtype == "bool" else "<u2" if dtype == "bf16" else f"<{dtype[0]}{int(dtype[1:]) // 8}"


class _Writable:
    """Lends host memory to NumPy, whose `from_dlpack` gives read-only arrays in most versions."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        typestr, data = numpy_dtype(tensor.dtype), (tensor.address, False)
        self.__array_interface__ = {"version": 3, "shape": tensor.shape, "typestr": typestr, "data": data}


class NumPy(Framework):
    name = "numpy"

    def gpus(self) -> list[int]:
        return []

    def check(self, name: str, dtype: str) -> None:
        if dtype == "bf16" and importlib.util.find_spec("ml_dtypes") is None:
            raise TypeError(f"column {name!r}: NumPy has no bf16; cast it to 'f32', or install ml_dtypes")

    def cut(self, tensor: Tensor, rows: int) -> Sequence[Any]:
        array = np.asarray(_Writable(tensor))
        if tensor.dtype == "bf16":
            self.check(tensor.name, tensor.dtype)
            array = array.view(importlib.import_module("ml_dtypes").bfloat16)
        if len(array) == rows:
            return [array]
        # Iterating makes a view in half the time that slicing does.
        count, rest = divmod(len(array), rows)
        batches = list(array[: count * rows].reshape(count, rows, *array.shape[1:]))
        return [*batches, array[-rest:]] if rest else batches


class Torch(Framework):
    name = "torch"

    def __init__(self) -> None:
        self.torch = importlib.import_module("torch")

    def gpus(self) -> list[int]:
        # A ROCm build also answers to "cuda".
        usable = self.torch.version.cuda is not None and self.torch.cuda.is_available()
        return list(range(self.torch.cuda.device_count())) if usable else []

    def chosen_gpu(self) -> int | None:
        distributed = self.torch.distributed
        if distributed.is_available() and (bound := getattr(distributed.group.WORLD, "bound_device_id", None)):
            return int(bound.index)
        # GPU 0 is current until another is set, so it shows no choice.
        return (self.torch.cuda.current_device() or None) if self.torch.cuda.is_initialized() else None

    def stream_getter(self, ordinal: int) -> Callable[[], int]:
        self.torch.cuda.init()
        # The public function builds an object, which takes longer than all the rest of a handover.
        if raw := getattr(self.torch._C, "_cuda_getCurrentRawStream", None):
            return partial(raw, ordinal)
        return lambda: int(self.torch.cuda.current_stream(ordinal).cuda_stream)

    def handover(self, form: Form, device: str, reuse: str) -> Handover:
        if device != "cpu":
            # Importing a capsule does not start PyTorch's CUDA side.
            self.torch.cuda.init()
        return super().handover(form, device, reuse)

    def cut(self, tensor: Tensor, rows: int) -> Sequence[Any]:
        torch = self.torch
        if torch.is_inference_mode_enabled():
            # The slab's later bunches may be taken outside this mode, and trained on.
            with torch.inference_mode(False):
                return self.cut(tensor, rows)
        whole = torch.from_dlpack(tensor.__dlpack__(stream=-1))
        if tensor.shape[0] == rows:
            return [whole]
        # Unlike those of `split`, these views have a version counter each, so writing to one fails no other's backward.
        # Given the sizes, PyTorch makes them in less than half the time that `unsafe_split` takes.
        count, rest = divmod(tensor.shape[0], rows)
        batches: Sequence[Any] = whole.unsafe_split_with_sizes([rows] * count + [rest] * (rest > 0))
        return batches


class Jax(Framework):
    name = "jax"
    aligned = True

    def __init__(self) -> None:
        self.jax = importlib.import_module("jax")
        self.importer = _jax.Importer()

    def _gpus(self) -> dict[int, Any]:
        try:
            return {device.local_hardware_id: device for device in self.jax.local_devices(backend="cuda")}
        except RuntimeError:
            return {}

    def gpus(self) -> list[int]:
        return list(self._gpus())

    def chosen_gpu(self) -> int | None:
        default = self.jax.config.jax_default_device
        return next((ordinal for ordinal, device in self._gpus().items() if device == default), None)

    def narrowing(self) -> str | None:
        return None if self.jax.config.jax_enable_x64 else _jax.X64_REMEDY

    def cut(self, tensor: Tensor, rows: int) -> Sequence[Any]:
        return self.importer.cut(tensor, rows)


FRAMEWORKS: dict[str, Callable[[], Framework]] = {"torch": Torch, "jax": Jax, "numpy": NumPy}


def load(name: str | None) -> Framework:
    """The framework of that name. The default is PyTorch where it is installed, and otherwise NumPy."""
    if name is None:
        name = "torch" if importlib.util.find_spec("torch") else "numpy"
    if name not in FRAMEWORKS:
        raise ValueError(f"unknown framework {name!r}; use torch, jax or numpy")
    return FRAMEWORKS[name]()
