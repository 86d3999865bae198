"""Code that runs in a process of its own."""

import subprocess
import sys
import textwrap

TIMEOUT = 120
# A shell starts its background jobs with Ctrl-C ignored, and Python would leave it so.
IMPORTS = """
import os, signal, sys, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)
import numpy as np, bunchline as bl
"""


def command(*parts):
    """Each part is dedented apart. Python warns of a fork while there are threads, which is what some tests do."""
    code = "\n".join(map(textwrap.dedent, (IMPORTS, *parts)))
    return [sys.executable, "-W", "ignore:This process:DeprecationWarning", "-c", code]


def run_script(*parts, folder=None):
    """The lines that it prints. It must succeed, and write nothing to stderr."""
    done = subprocess.run(command(*parts), cwd=folder, capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.splitlines()


def stopped(call, then):
    """Code in which Ctrl-C comes during `call`, after which `then` is printed."""
    return f"""
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {call}
        except KeyboardInterrupt:
            print({then})
    """
