"""Runs the blocks of a page of docs/recipes as they are written, in the current folder."""

import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent.parent

needs_docs = pytest.mark.skipif(not (ROOT / "docs").exists(), reason="the documentation is not on this host")


def blocks(recipe, language):
    found = re.findall(r"```(\w*)\n(.*?)```", (ROOT / f"docs/recipes/{recipe}.md").read_text(), re.DOTALL)
    assert {it for it, _ in found} <= {"python", "sh"}, "nothing runs a block in another language"
    return [code for it, code in found if it == language]


def run_python(recipe):
    """Runs the Python blocks as one program, and gives its variables as they were after each."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    variables, after, threads = {}, [], torch.get_num_threads()
    # On models this small, further threads only spin.
    torch.set_num_threads(1)
    try:
        for code in blocks(recipe, "python"):
            exec(code, variables)
            after.append(SimpleNamespace(**variables))
    finally:
        torch.set_num_threads(threads)
    return after


def shell(code):
    return subprocess.run(["bash", "-ec", code], capture_output=True, text=True, timeout=300, check=False)


def run_commands(recipe):
    """Runs the shell blocks, and gives what they printed. It comes last in a test, since it may skip the rest."""
    if not shutil.which("bunchline"):
        pytest.skip("the Python blocks passed, but the shell blocks need the command on the PATH")
    done = shell("".join(blocks(recipe, "sh")))
    if done.returncode and "cargo feature" in done.stderr:
        pytest.skip("the Python blocks passed, but the shell blocks need a command built with --features full")
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_same_rows(got, due):
    assert got.keys() == due.keys()
    for name in due:
        np.testing.assert_array_equal(got[name], due[name], name, strict=True)
