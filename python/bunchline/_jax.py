"""How JAX imports a slab."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._native import Tensor

X64_REMEDY = "call jax.config.update('jax_enable_x64', True)"
_NARROW = {"i64": np.int32, "u64": np.uint32, "f64": np.float32}


class Importer:
    """Makes JAX arrays that share the memory of a slab's bunches.

    A slice of a JAX array is a copy, and a jitted split takes a compilation for each shape. So each bunch is imported,
    but by the one call inside `from_dlpack` that does the work, which takes a tenth of the time. That call is private,
    so it has to agree with the public one on the first bunch, and otherwise the public one is used.
    """

    def __init__(self) -> None:
        self.jax = importlib.import_module("jax")
        self.from_dlpack = importlib.import_module("jax.dlpack").from_dlpack
        # For each DLPack device, JAX's own and the quick way onto it.
        self.ways: dict[tuple[int, int], tuple[Any, Callable[..., Any] | None]] = {}

    def _way(self, bunch: Tensor) -> tuple[Any, Callable[..., Any] | None]:
        expected = self.from_dlpack(bunch)
        (device,) = expected.devices()
        try:
            quick = importlib.import_module("jaxlib._jax").dlpack_managed_tensor_to_buffer
            got = quick(bunch.__dlpack__(stream=-1), device, None)
            traits = [(it.aval, it.sharding, it.committed, it.unsafe_buffer_pointer()) for it in (got, expected)]
            return device, quick if type(got) is type(expected) and traits[0] == traits[1] else None
        except Exception:
            return device, None

    def cut(self, slab: Tensor, rows: int) -> Sequence[Any]:
        bunches = slab.split(rows)
        if slab.dtype in _NARROW and not self.jax.config.jax_enable_x64:
            return self._narrowed(slab, bunches)
        place = slab.__dlpack_device__()
        if 0 in slab.shape:
            return [self.from_dlpack(bunch) for bunch in bunches]
        if place not in self.ways:
            self.ways[place] = self._way(bunches[0])
        device, quick = self.ways[place]
        if quick is None:
            return [self.from_dlpack(bunch) for bunch in bunches]
        # The host has waited for the slab, so no stream needs to.
        return [quick(bunch.__dlpack__(stream=-1), device, None) for bunch in bunches]

    def _narrowed(self, slab: Tensor, bunches: Sequence[Tensor]) -> Sequence[Any]:
        """What the gather could not narrow. JAX would keep an integer's low 32 bits without a word."""
        if slab.dtype == "f64":
            return [self.from_dlpack(bunch) for bunch in bunches]
        wide = np.frombuffer(slab.to_bytes(), f"<{slab.dtype[0]}8").reshape(slab.shape)
        narrow = wide.astype(_NARROW[slab.dtype])
        if (lost := wide[wide != narrow]).size:
            raise OverflowError(f"column {slab.name!r}: {lost[0]} does not fit JAX's {narrow.dtype}; {X64_REMEDY}")
        kind, ordinal = slab.__dlpack_device__()
        devices = self.jax.local_devices(backend="cpu" if kind == 1 else "cuda")
        device = next(it for it in devices if kind == 1 or it.local_hardware_id == ordinal)
        rows = bunches[0].shape[0]
        arrays: Sequence[Any] = self.jax.device_put([narrow[i * rows :][:rows] for i in range(len(bunches))], device)
        return arrays
