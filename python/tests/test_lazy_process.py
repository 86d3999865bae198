"""A lazy column never hangs its process. Each case runs in a process of its own."""

import pytest
from script_helpers import run_script

PRELUDE = """
import gc, warnings, weakref

warnings.simplefilter("ignore")
bl._lazy._EXIT_SECONDS = 0.1
entered, released = threading.Event(), threading.Event()

def block():
    entered.set()
    released.wait()

class Array:
    '''Calls `hook` in each read but a loader's probes.'''
    shape, dtype = (4000, 100), np.int64

    def __init__(self, hook=block, chunks=None):
        self.hook, self.chunks = hook, chunks

    def __getitem__(self, rows):
        if rows.stop - rows.start > 1:
            self.hook()
        return np.arange(rows.start, rows.stop).repeat(100).reshape(-1, 100)

def loader_of(data, **options):
    return bl.Loader(data, 50, framework="numpy", threads=2, **options)

def assert_whole(batches):
    assert sorted(np.concatenate(list(batches))[:, 0]) == list(range(4000))

def interrupted(call):
    def interrupt():
        entered.wait()
        os.kill(os.getpid(), signal.SIGINT)
    try:
        threading.Thread(target=interrupt).start()
        call()
    except KeyboardInterrupt:
        return
    raise AssertionError("it was not interrupted")
"""


def run(code, folder):
    assert run_script(PRELUDE, code, "print('done')", folder=folder) == ["done"]


CASES = {
    "ctrl-c leaves the epoch usable": """
        batches = iter(loader_of(bl.lazy(Array())))
        interrupted(lambda: next(batches))
        released.set()
        assert_whole(batches)
    """,
    "ctrl-c in stats": "interrupted(lambda: bl.lazy(Array(chunks=(4000, 1))).stats('0'))",
    "ctrl-c in pack": """
        interrupted(lambda: bl.pack(bl.lazy(Array()), "x.bpk"))
        assert not os.listdir()
    """,
    "ctrl-c in the probes": """
        Array.__getitem__ = lambda self, rows: block()
        interrupted(lambda: loader_of(bl.lazy(Array())))
    """,
    "ctrl-c behind another thread's chunk": """
        data = bl.lazy(Array(chunks=(4000, 1)))
        threading.Thread(target=data.stats, args=["0"], daemon=True).start()
        entered.wait()
        entered.clear()
        threading.Timer(0.1, entered.set).start()
        interrupted(lambda: data.stats("0"))
    """,
    "a drop does not wait for a read, and the array is freed after it": """
        array = Array()
        freed, batches = weakref.ref(array), iter(loader_of(bl.lazy(array), cache_rows=1000, block_rows=10))
        interrupted(lambda: next(batches))
        del batches, array
        released.set()
        while freed():
            time.sleep(0.01)
            bl.open(np.zeros(1))
    """,
    "a drop and a collection inside a read": """
        def drop():
            block()
            held.clear()
            gc.collect()
            dropped.set()
        for cyclic in (False, True):
            entered, released, dropped = (threading.Event() for _ in range(3))
            held = [[iter(loader_of(bl.lazy(Array(drop))))]]
            interrupted(lambda: next(held[0][0]))
            if cyclic:
                held[0].append(held[0])
            released.set()
            dropped.wait()
    """,
    "a read may use another lazy column": """
        inner = bl.lazy(Array(lambda: None))
        assert_whole(loader_of(bl.lazy(Array(lambda: assert_whole(loader_of(inner))))))
    """,
    "exit with a read blocked for good": """
        batches = iter(loader_of(bl.lazy(Array())))
        interrupted(lambda: next(batches))
    """,
    "exit unwinds a long read, which frees its locks": """
        import atexit, os
        lock = threading.Lock()
        atexit.register(lambda: os._exit(1) if lock.locked() else None)
        def long():
            with lock:
                entered.set()
                while True:
                    time.sleep(0.001)
        bl._lazy._EXIT_SECONDS = 5
        threading.Thread(target=bl.lazy(Array(long)).stats, args=["0"], daemon=True).start()
        entered.wait()
    """,
    "exit lets a read end, and refuses later ones": """
        import atexit
        def last():
            assert released.is_set()
            try:
                data.stats("0")
            except RuntimeError as error:
                assert "the interpreter is exiting" in str(error)
            else:
                raise AssertionError("it was read")
        def slow():
            entered.set()
            exiting.wait()
            time.sleep(0.1)
            released.set()
        atexit.register(last)
        bl._lazy._EXIT_SECONDS, exiting = 30, threading.Event()
        data = bl.lazy(Array(slow))
        atexit.register(exiting.set)
        threading.Thread(target=data.stats, args=["0"], daemon=True).start()
        entered.wait()
    """,
    "exit with daemon threads that read, wait and spin": """
        def spin():
            entered.set()
            while True:
                pass
        def train(hook):
            loader = loader_of(bl.lazy(Array(hook)), cache_rows=500, block_rows=10)
            while True:
                list(loader)
        for hook in (entered.set, block, spin):
            entered.clear()
            threading.Thread(target=train, args=[hook], daemon=True).start()
            entered.wait()
    """,
    "a child reads what was being read at the fork": """
        array = Array(chunks=(4000, 1))
        data = bl.lazy(array)
        batches = iter(loader_of(data))
        interrupted(lambda: next(batches))
        if not os.fork():
            signal.alarm(50)
            array.hook = lambda: None
            del batches
            assert_whole(loader_of(data))
            sys.exit()
        assert os.wait()[1] == 0
        released.set()
        assert_whole(batches)
    """,
}


@pytest.mark.parametrize("case", CASES)
def test_nothing_hangs(case, tmp_path):
    run(CASES[case], tmp_path)


@pytest.mark.parametrize(
    ("module", "array"),
    [
        ("h5py", "h5py.File(path, 'w').create_dataset('x', data=values, chunks=(100, 100), compression='gzip')"),
        ("zarr", "zarr.create_array(path, data=values, chunks=(100, 100))"),
        ("dask.array", "dask.array.from_array(values, chunks=(100, 100))"),
    ],
    ids=["h5py", "zarr", "dask"],
)
def test_exit_while_a_library_reads_ahead(module, array, tmp_path):
    pytest.importorskip(module)
    code = f"""
        import {module}
        bl._lazy._EXIT_SECONDS = 30
        path, values = "x", Array(lambda: None)[0:4000]
        batches = iter(loader_of(bl.lazy({array}), cache_rows=2000))
        next(batches)
    """
    run(code, tmp_path)
