"""Runs each case in a process of its own, and prints one table. A case that fails makes the exit status 1."""

import argparse
import importlib
import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

from .rig import Rig

CASES = {
    "gathers": ["right_bytes", "delivery", "sparse", "padding", "cache"],
    "steps": ["right_bytes", "images", "counts"],
    "streams": ["warm", "large", "cold", "past_the_cache", "training"],
    "busy": ["graphs", "slow_capture", "whole_life", "compiled", "crowded"],
    "xla": ["indexing", "beside_the_pool", "training"],
}
NAMES = [f"{module}.{case}" for module, cases in CASES.items() for case in cases]
SECONDS = 300


def lacking(name: str) -> str | None:
    """The package that a case needs and does not have."""
    needed = {"gathers": "scipy", "steps": "scipy", "xla": "jax"}.get(name.partition(".")[0], "torch")
    return None if importlib.util.find_spec(needed) else needed


def main() -> int:
    parser = argparse.ArgumentParser(prog="trainers", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any start of {', '.join(NAMES)}")
    parser.add_argument("--folder", type=Path, help="where 35 GB of files are made, on the disk to be measured")
    parser.add_argument("--rehearse", action="store_true", help="try the cases out on the CPU, at 1/64 of the size")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    device, shrink = ("cpu", 64) if args.rehearse else ("cuda", 1)
    if args.here:
        module, _, case = args.cases[0].partition(".")
        getattr(importlib.import_module(f"{__package__}.{module}"), case)(Rig(device, args.folder, shrink))
        return 0
    if unknown := [start for start in args.cases if not any(name.startswith(start) for name in NAMES)]:
        parser.error(f"there is no case {unknown[0]!r}")
    if args.rehearse:
        print("This is a rehearsal on the CPU, with small sizes. Its figures mean nothing.\n")
    print("| What | Ours over the peer's | Peer | Target |\n|---|---|---|---|", flush=True)
    status = 0
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        for name in (name for name in NAMES if name.startswith(tuple(args.cases) or "")):
            if lack := lacking(name):
                print(f"| {name} | skipped: it needs {lack} | | |", flush=True)
                continue
            command = [sys.executable, "-m", str(__package__), "--here", name, "--folder", folder]
            if code := subprocess.call(["timeout", str(SECONDS), *command, *["--rehearse"] * args.rehearse]):
                print(f"| {name} | **failed** with status {code} | | |", flush=True)
                status = 1
    return status


sys.exit(main())
