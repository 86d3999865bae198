"""A small DLPack consumer for the simulated driver, which aborts on a race. test_simulated.py runs each scenario."""

import ctypes
import itertools
import sys
import threading
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

import numpy as np
import pytest

import bunchline as bl
from bunchline import _arrays, _cache, _frameworks, _placement

driver, python = ctypes.CDLL("libcuda.so"), ctypes.pythonapi
python.PyCapsule_GetName.restype = c_char_p
python.PyCapsule_GetPointer.restype = c_void_p
USED = {b"dltensor": b"used_dltensor", b"dltensor_versioned": b"used_dltensor_versioned"}
DATA = np.arange(400 * 8 * 64, dtype=np.float32).reshape(-1, 64)
# Slabs of four bunches, each written again many times.
OPTIONS = {"batch_size": 8, "cache": "512KiB"}


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


def made_by(name, *arguments):
    result = c_void_p()
    call(name, byref(result), *arguments)
    return result.value


def counter(index):
    counters = (c_uint64 * 9)()
    driver.bunchline_sim_counters(counters)
    return counters[index]


DEVICE_BYTES, CONTEXT_SYNCS = 0, 7


class Description(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


OWNER = [("context", c_void_p), ("deleter", ctypes.CFUNCTYPE(None, c_void_p))]


class Legacy(ctypes.Structure):
    _fields_ = [("description", Description), *OWNER]


class Versioned(ctypes.Structure):
    _fields_ = [("version", c_uint32 * 2), *OWNER, ("flags", c_uint64), ("description", Description)]


class Imported:
    """Takes a capsule over, and calls its deleter without the GIL."""

    def __init__(self, capsule):
        capsule = ctypes.py_object(capsule)
        name = python.PyCapsule_GetName(capsule)
        self.header = (Legacy if name == b"dltensor" else Versioned).from_address(
            python.PyCapsule_GetPointer(capsule, name)
        )
        python.PyCapsule_SetName(capsule, USED[name])

    def __del__(self):
        self.header.deleter(ctypes.addressof(self.header))


class Consumer(_frameworks.Framework):
    """Its batch is an imported slab and an offset."""

    name = "consumer"
    current = export = None

    def gpus(self):
        return [0]

    def stream_getter(self, ordinal):
        return lambda: self.current

    def cut(self, tensor, rows):
        slab = Imported(tensor.__dlpack__(stream=self.export))
        return [(slab, at * DATA[0].nbytes) for at in range(0, tensor.shape[0], rows)]


def new_stream():
    return made_by("cuStreamCreate", 1)


def read_epoch(reuse, export, currents, readers, source=DATA):
    """Queues a read of each batch, drops the batch, and looks at the results only at the end."""
    expected = np.stack(list(bl.Loader(DATA, framework="numpy", **OPTIONS)))
    size, host = expected[0].nbytes, made_by("cuMemHostAlloc", c_size_t(expected.nbytes), 0)
    loader = bl.Loader(source, framework="consumer", device="cuda", reuse=reuse, **OPTIONS)
    batches, addresses, syncs = iter(loader), [], counter(CONTEXT_SYNCS)
    consumer.export = export
    for step, current, reader in zip(range(len(expected)), itertools.cycle(currents), itertools.cycle(readers)):
        consumer.current = current
        slab, offset = next(batches)
        addresses.append(slab.header.description.data + offset)
        copy = c_void_p(host + step * size), c_void_p(addresses[-1]), c_size_t(size), c_void_p(reader)
        call("cuMemcpyDtoHAsync_v2", *copy)
        del slab
    assert (counter(CONTEXT_SYNCS) == syncs) == (reuse == "streams")
    call("cuCtxSynchronize")
    assert len(set(addresses)) < len(addresses) / 4
    assert ctypes.string_at(host, expected.nbytes) == expected.tobytes()


def any_stream_by_default():
    read_epoch("device", -1, [None], [new_stream() for _ in range(3)])


def the_stream_of_each_handover():
    streams = [new_stream(), 0, new_stream()]
    read_epoch("streams", -1, streams, streams)


def the_stream_of_the_export():
    stream = new_stream()
    read_epoch("streams", stream, [new_stream()], [stream])


def no_stream_means_the_default_one():
    read_epoch("streams", None, [new_stream()], [0])


def a_stream_that_was_never_named():
    read_epoch("streams", -1, [new_stream()], [new_stream()])


def capsules():
    consumer.cut = lambda tensor, rows: [tensor]
    consumer.whole_slabs = False
    tensor = next(iter(bl.Loader(DATA.reshape(-1, 4, 16), 3, framework="consumer", device="auto")))
    assert tensor.__dlpack_device__() == (2, 0)
    for bad, error in [
        ({"stream": 0}, ValueError),
        ({"copy": True}, BufferError),
        ({"dl_device": (1, 0)}, BufferError),
    ]:
        with pytest.raises(error):
            tensor.__dlpack__(**bad)
    untaken = [tensor.__dlpack__(stream=2), tensor.__dlpack__(max_version=(1, 0))]
    taken = [Imported(tensor.__dlpack__(max_version=version)) for version in (None, (0, 8), (1, 3))]
    assert [type(it.header) for it in taken] == [Legacy, Legacy, Versioned]
    assert (taken[2].header.version[:], taken[2].header.flags) == ([1, 0], 0)
    for it in (it.header.description for it in taken):
        assert (it.device[:], it.code, it.bits, it.lanes, it.byte_offset, it.data % 256) == ([2, 0], 2, 32, 1, 0, 0)
        assert (it.shape[: it.ndim], it.strides[: it.ndim]) == ([3, 4, 16], [64, 16, 1])
    del tensor, untaken
    assert counter(DEVICE_BYTES) > 0
    thread = threading.Thread(target=taken.clear)
    thread.start()
    thread.join()
    assert counter(DEVICE_BYTES) == 0


def pushes():
    """The source is overwritten after each push: on its stream, or on any where it has none."""
    consumer.cut = lambda tensor, rows: [tensor.to_bytes()]
    consumer.whole_slabs = False
    _cache.where_it_is = lambda name, array: array
    source, stream = made_by("cuMemAlloc_v2", c_size_t(5)), new_stream()
    cache, seen = bl.Cache(8, 4, shuffle=False, framework="consumer", device="auto"), []
    for value in range(8):
        call("cuMemsetD8Async", c_void_p(source), value, c_size_t(5), c_void_p(stream))
        if value % 2:
            call("cuStreamSynchronize", c_void_p(stream))
        cache.push(_arrays.DeviceArray(None, source, 5, "u8", (5,), "cuda:0", None if value % 2 else stream))
        call("cuMemsetD8Async", c_void_p(source), 99, c_size_t(5), c_void_p(stream))
        seen += cache
    assert list(b"".join(seen)) == [value for value in range(8) for _ in range(5)]


def lazy_columns():
    read_epoch("device", -1, [None], [new_stream()], bl.lazy(DATA))


def a_crowded_card():
    """The size that a process chose alone is not carried into a process group."""
    model = made_by("cuMemAlloc_v2", c_size_t((8 << 20) - 600_000))
    with pytest.warns(RuntimeWarning, match="default cache does not fit") as caught:
        loader = bl.Loader(DATA, 8, framework="consumer", device="auto")
    assert len(caught) == 1 and f"set cache_rows to {loader.state_dict()['cache_rows']}" in str(caught[0].message)
    with pytest.raises(MemoryError, match="give every rank the same cache size"):
        bl.Loader(DATA, 8, framework="consumer", device="auto", rank=1, world_size=2)
    next(iter(loader))
    call("cuMemFree_v2", c_void_p(model))
    _placement.group_share = lambda: (1, 2)
    assert loader.state_dict()["cache_rows"] == len(DATA)


def auto_says_why_it_fell_back():
    driver.bunchline_sim_fail(b"cuModuleLoadData", c_uint64(1), 222)
    with pytest.raises(RuntimeError, match="cuModuleLoadData failed"):
        bl.Loader(DATA, framework="consumer", device="cuda")
    driver.bunchline_sim_fail(b"cuModuleLoadData", c_uint64(1), 222)
    with pytest.warns(RuntimeWarning, match="using the CPU: .*driver 525"):
        assert bl.Loader(DATA, framework="consumer").device == "cpu"


consumer = Consumer()
_frameworks.FRAMEWORKS["consumer"] = lambda: consumer
call("cuInit", 0)
call("cuCtxSetCurrent", c_void_p(made_by("cuDevicePrimaryCtxRetain", 0)))
globals()[sys.argv[1]]()
