"""The user's arrays and tensors, as bytes that the native half can read."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

_SHORT_NAMES = {"bool": "bool", "bfloat16": "bf16"} | {
    f"{kind}{bits}": f"{kind[0]}{bits}"
    for kind in ("uint", "int", "float")
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("float", 8)
}


@dataclass(frozen=True)
class HostArray:
    """Contiguous, little-endian elements, which `owner` keeps alive."""

    owner: Any
    address: int
    nbytes: int
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class DeviceArray:
    """Contiguous elements on a GPU. `stream` orders their use; without one, they are already written."""

    owner: Any
    address: int
    nbytes: int
    dtype: str
    shape: tuple[int, ...]
    device: str
    stream: int | None


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance` for a framework's class, without importing the framework."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_scipy(value: Any) -> bool:
    """Whether it is a sparse matrix or array of SciPy, in any layout."""
    return is_instance(value, "scipy.sparse", "spmatrix") or is_instance(value, "scipy.sparse", "sparray")


def dtype_name(dtype: Any) -> str:
    """The name of a dtype of PyTorch, JAX or NumPy, such as "float32"."""
    return str(dtype).removeprefix("torch.") if is_instance(dtype, "torch", "dtype") else str(np.dtype(dtype).name)


def short_dtype(name: str, dtype: Any) -> str:
    """Our name for the dtype of the column `name`, such as "f32"."""
    dtype = dtype_name(dtype)
    if dtype not in _SHORT_NAMES:
        raise TypeError(f"column {name!r}: its dtype is {dtype}; convert it to bools, integers or floats")
    return _SHORT_NAMES[dtype]


def _checked_dtype(name: str, array: Any) -> str:
    dtype = short_dtype(name, array.dtype)
    if array.ndim == 0:
        raise ValueError(f"column {name!r}: a scalar has no rows")
    return dtype


def on_host(name: str, value: Any) -> HostArray:
    """Borrows `value` where it is contiguous in host memory, and otherwise copies it."""
    if is_instance(value, "torch", "Tensor"):
        dtype = _checked_dtype(name, value)
        # NumPy has no bf16, and only the bytes matter here.
        array = (value.detach().view(sys.modules["torch"].int16) if dtype == "bf16" else value).numpy(force=True)
    elif is_instance(value, "numpy.ma", "MaskedArray"):
        raise TypeError(f"column {name!r}: a masked array would lose its mask; pass its filled()")
    elif is_scipy(value):
        raise TypeError(f"column {name!r}: only dense rows fit here; pass its toarray(), or open or pack the matrix")
    elif hasattr(value, "__array__") and not is_instance(value, "bunchline", "Dataset"):
        array = np.asarray(value)
        dtype = _checked_dtype(name, array)
    else:
        raise TypeError(f"column {name!r}: expected an array or a tensor, not {type(value).__name__}")
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("<") if array.dtype.byteorder == ">" else None)
    return HostArray(array, array.ctypes.data, array.nbytes, dtype, array.shape)


def where_it_is(name: str, value: Any) -> HostArray | DeviceArray:
    """Like `on_host`, but leaves an array of PyTorch or JAX on its GPU."""
    if is_instance(value, "torch", "Tensor") and value.is_cuda:
        dtype, value = _checked_dtype(name, value), value.detach().resolve_neg().contiguous()
        stream = sys.modules["torch"].cuda.current_stream(value.device).cuda_stream
        return DeviceArray(value, value.data_ptr(), value.nbytes, dtype, tuple(value.shape), str(value.device), stream)
    if is_instance(value, "jax", "Array") and len(value.devices()) == 1:
        (device,) = value.devices()
        if device.platform == "gpu":
            dtype, address = _checked_dtype(name, value), value.block_until_ready().unsafe_buffer_pointer()
            return DeviceArray(
                value, address, value.nbytes, dtype, value.shape, f"cuda:{device.local_hardware_id}", None
            )
    return on_host(name, value)
