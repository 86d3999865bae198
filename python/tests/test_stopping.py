"""Ctrl-C, the progress line, shutdown and scarce memory in long calls, each in a process of its own."""

import os
import pty
import select
import signal
import subprocess
import sys

import pytest
from script_helpers import TIMEOUT, command, run_script, stopped

# `huge` is a terabyte of holes, so only a stop ends a pass over it in time.
PRELUDE = """
with open("huge", "wb") as file:
    file.truncate(1 << 40)
huge, ids = bl.raw("huge", "u8", name="y"), bl.raw("huge", "i64", name="y")
"""


def run(code, folder):
    return run_script(PRELUDE, code, folder=folder)


@pytest.mark.parametrize(
    "call",
    [
        "bl.Loader(huge, balance='y', cache_rows=1024, framework='numpy')",
        "bl.Loader(huge, weights='y', cache_rows=1024, framework='numpy')",
        "huge.split([0.5, 0.5], groups='y')",
        "huge.with_classes('y', [0, 1])",
        "huge.stats('y')",
        "bl.open([ids, bl.raw('huge', 'i64', name='x')], label='y')",
        "bl.pack(huge, 'out.bpk', compress='zstd')",
        "bl.verify(huge)",
    ],
)
def test_ctrl_c_ends_a_long_call(call, tmp_path):
    code = stopped(call, then="os.listdir(), huge.take([3, 1]).stats('y').count")
    assert run(code, tmp_path) == ["['huge'] 2"]


def shown_on_a_terminal(code, folder, until=None):
    """All that `code` writes to a terminal as its stderr. It gets Ctrl-C once `until` has appeared."""
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(command(PRELUDE, code), cwd=folder, stderr=theirs) as child:
        try:
            while until and until not in shown:
                assert select.select([ours], [], [], TIMEOUT)[0], shown
                shown += os.read(ours, 4096)
            if until:
                child.send_signal(signal.SIGINT)
            assert child.wait(TIMEOUT) == 0
        finally:
            child.kill()
    while select.select([ours], [], [], 0.2)[0]:
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    return shown


def test_a_terminal_shows_progress_after_two_seconds_and_is_left_clean(tmp_path):
    code = """
        start = time.monotonic()
        try:
            huge.split([0.5, 0.5], groups="y")
        except KeyboardInterrupt:
            assert time.monotonic() - start >= 2
    """
    shown = shown_on_a_terminal(code, tmp_path, until=b"%")
    assert shown.startswith(b"\rsplitting ") and shown.endswith(b" " * len("splitting 0%") + b"\r")


def test_progress_false_and_a_pipe_show_nothing(tmp_path):
    code = """
        threading.Timer(3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            bl.verify(huge, progress={})
        except KeyboardInterrupt:
            pass
    """
    assert shown_on_a_terminal(code.format(False), tmp_path) == b""
    assert run(code.format(None), tmp_path) == []


# Each is busy when the interpreter shuts down. `nap` gives the GIL up in Python code that native code has called.
DAEMONS = {
    "stats": "huge.stats('y')",
    "open": "bl.open([ids, bl.raw('huge', 'i64', name='x')], label='y')",
    "pack": "bl.pack(huge, 'out.bpk', compress='zstd')",
    "progress": "bl.verify(huge, progress=nap)",
    "batch": "bl._frameworks.NumPy.cut = nap; next(iter(bl.Loader(np.zeros(9), 3, framework='numpy')))",
    "cache": "bl._frameworks.NumPy.cut = nap; c = bl.Cache(4, 2, framework='numpy'); c.push(np.zeros(4)); list(c)",
    "release": "data = bl.open(np.frombuffer(Napping(8))); del data",
}


# PyO3 panics only where the first thread that ever asks for the GIL comes too late, so one exit comes at once.
@pytest.mark.parametrize("seconds", [0.005, 0.5])
@pytest.mark.parametrize("work", DAEMONS.values(), ids=DAEMONS)
def test_exit_is_clean_while_a_daemon_thread_is_in_a_call(work, seconds, tmp_path):
    code = f"""
        def nap(*_, sleep=time.sleep):
            while True:
                sleep(0.001)

        class Napping(bytearray):
            __del__ = nap

        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(1)

        def work():
            {work}

        sys.modules["slow_exit"] = SlowExit()
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        thread.join({seconds})
        print(thread.is_alive())
    """
    assert run(code, tmp_path) == ["True"]


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc, and a limit on address space that holds")
@pytest.mark.parametrize(
    ("setup", "call", "purpose"),
    [
        ("rows = np.arange(1 << 22)[::-1]", "huge.take(rows)", "rows to take"),
        ("data = bl.open({'y': np.arange(1 << 23)})", "data.split([0.5, 0.5], groups='y')", "split's groups"),
        ("data = bl.open({'y': np.zeros((1, 1 << 22), 'u1')})", "data.stats('y')", "statistics"),
    ],
)
def test_scarce_memory_is_a_memory_error(setup, call, purpose, tmp_path):
    code = f"""
        import resource
        {setup}
        with open("/proc/self/statm") as file:
            limit = int(file.read().split()[0]) * resource.getpagesize() + (60 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        try:
            {call}
        except MemoryError as error:
            print(error)
    """
    (message,) = run(code, tmp_path)
    assert purpose in message
