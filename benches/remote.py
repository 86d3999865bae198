"""Times reading from a server that is 30 ms away, beside a plain download, local files, LitData and Mosaic Streaming.

    python benches/remote.py --litdata PYTHON --mosaic PYTHON

Each peer needs a Python that has it. The server is this benchmark's own, on the loopback address, and the keys are made
up. It runs on Linux, and takes five times `--gib` of disk. docs/performance.md has the method.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from remote_parts import rows as data
from remote_parts.ours import counts

import bunchline as bl

LATENCY, MIB = 0.03, 1 << 20
# What docs/remote-reading.md allows beyond the budget.
FIXED_BYTES = 384 * MIB
# Connections, and the bytes of a part.
DOWNLOADS = [(16, 16 * MIB), (32, 8 * MIB), (64, 4 * MIB)]


class Site:
    """The served files, and a way to run a contender against them with nothing cached."""

    def __init__(self, folder: Path, port: int) -> None:
        self.folder, self.port, self.cache = folder, port, folder / "cache"
        endpoint = f"http://127.0.0.1:{port}"
        self.environment = {
            **{name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ},
            **dict.fromkeys(("AWS_ENDPOINT_URL", "S3_ENDPOINT_URL"), endpoint),
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "made-up"),
            **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), "us-east-1"),
            **dict.fromkeys(("AWS_ALLOW_HTTP", "AWS_EC2_METADATA_DISABLED"), "true"),
            **dict.fromkeys(("LITDATA_DISABLE_VERSION_CHECK", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"), "1"),
            "HOME": str(folder),
        }

    def run(self, module: str, task: str, python: str = sys.executable, **arguments: Any) -> dict[str, Any]:
        """What the task gives, with what the server did meanwhile."""
        shutil.rmtree(self.cache, ignore_errors=True)
        self.cache.mkdir()
        os.sync()
        before, command = counts(self.port), [python, "-m", f"remote_parts.{module}", task, json.dumps(arguments)]
        done = subprocess.run(command, cwd=Path(__file__).parent, env=self.environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        served = {f"server_{name}": count - before[name] for name, count in counts(self.port).items()}
        result: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
        return result | served

    def first(self, rows: int, budget: int, copies: int = 1, **options: Any) -> dict[str, Any]:
        sources = [f"s3://bucket/{copy}/rows.bpk" for copy in range(copies)]
        options["cache_dir"] = str(self.cache)
        result = self.run("ours", "first", sources=sources, budget=budget, options=options)
        assert (result["rows"], result["total"]) == (copies * rows, copies * rows * (rows - 1) // 2)
        return result


@contextmanager
def serving(folder: Path, gigabits: float = float("inf")) -> Iterator[Site]:
    script = Path(__file__).parent / "remote_parts/server.py"
    command = [sys.executable, str(script), str(folder / "bucket"), str(LATENCY), str(gigabits * 1e9 / 8)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield Site(folder, int(server.stdout.readline()))
        finally:
            server.terminate()


def write(folder: Path, rows: int) -> dict[str, int]:
    """A packed set under ten names. Gives the sizes of the first one's objects."""
    x, y = (np.concatenate(column) for column in zip(*data.shards(rows), strict=True))
    (folder / "0").mkdir(parents=True)
    bl.pack({"x": x, "y": y}, folder / "0/rows.bpk", shard_size=data.SHARD_BYTES)
    for copy in range(1, 10):
        (folder / str(copy)).symlink_to("0")
    return {f"0/{path.name}": path.stat().st_size for path in (folder / "0").iterdir()}


def verdict(what: str, figure: str, target: str, is_met: bool) -> None:
    print(f"  => {what}: {figure}; the target is {target}: {'met' if is_met else 'MISSED'}", flush=True)


def show(name: str, result: dict[str, Any], size: int) -> None:
    cpu = f"{result['cpu']:.2f} s of CPU, and {result['server_cpu']:.2f} s in the server"
    print(f"  {name:14} {size / MIB / result['seconds']:6.0f} MiB/s, {result['server_requests']:5} requests, {cpu}")


def beside_download(site: Site, sizes: dict[str, int], rows: int, budget: int) -> float:
    """The median of three turns, in each of which the download has its best setting. Gives our rows a second."""
    size, downloads, epochs = sum(sizes.values()), [], []
    place: dict[str, Any] = {"port": site.port, "sizes": sizes, "folder": str(site.cache)}
    for _ in range(3):
        tries = [site.run("ours", "download", **place, connections=count, part_bytes=part) for count, part in DOWNLOADS]
        downloads.append(min(tries, key=lambda it: it["seconds"]))
        epochs.append(site.first(rows, budget))
    download, epoch = (sorted(runs, key=lambda it: it["seconds"])[1] for runs in (downloads, epochs))
    show("plain download", download, size)
    show("first epoch", epoch, size)
    share, fetched = download["seconds"] / epoch["seconds"], max(it["server_bytes"] for it in epochs) / size
    verdict("rate", f"{share:.0%} of the download's", "80%", share >= 0.8)
    verdict("bytes fetched", f"{fetched:.3f} times the objects'", "1.1", fetched <= 1.1)
    return float(rows / epoch["seconds"])


def beside_peer(site: Site, peer: str, python: str, rows: int, seconds: float, ours: float) -> None:
    folder = site.folder / "bucket" / peer
    version = site.run("peers", "write", python, peer=peer, folder=str(folder), rows=rows)["version"]
    rates, cores = [], len(os.sched_getaffinity(0))
    place: dict[str, Any] = {"peer": peer, "url": f"s3://bucket/{peer}", "cache": str(site.cache)}
    for workers in (0, cores, 2 * cores):
        result = site.run("peers", "read", python, **place, workers=workers, seconds=seconds)
        rates.append(result["rows"] / result["seconds"])
        print(f"  {peer} {version}, {workers} workers: {rates[-1]:,.0f} rows/s over {result['rows']:,} rows")
    verdict(f"{ours:,.0f} rows/s", f"{ours / max(rates):.1f} times {peer}'s best", "5", ours >= 5 * max(rates))


def beside_local(site: Site, budget: int) -> None:
    sources, paths = ["s3://bucket/0/rows.bpk"], [str(site.folder / "bucket/0/rows.bpk")]
    options = {"cache_dir": str(site.cache)}
    result = site.run("ours", "later", sources=sources, paths=paths, budget=budget, options=options, port=site.port)
    share = result["local_seconds"] / result["seconds"]
    print(f"  {result['seconds']:.3f} s from the disk cache, and {result['local_seconds']:.3f} s from local files")
    verdict("requests", str(result["requests"]), "0", result["requests"] == 0)
    verdict("rate", f"{share:.0%} of the local one", "90%", share >= 0.9)


def memory(site: Site, size: int, rows: int, budget: int) -> None:
    for copies in (1, 10):
        result = site.first(rows, budget, copies, disk_cache=2 * size)
        show(f"{copies * size / MIB:.0f} MiB", result, copies * size)
        print(f"  {'':14} fetched {result['server_bytes'] / copies / size:.3f} times, with the next epoch's start")
        beyond = result["memory"] - budget
        verdict("beyond the budget", f"{beyond / MIB:.0f} MiB", f"{FIXED_BYTES // MIB} MiB", beyond <= FIXED_BYTES)


def main() -> None:
    parts = ["download", "link", "later", "memory"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gib", type=float, default=2, help="the size of the rows")
    parser.add_argument("--budget-mib", type=int, default=512, help="the loader's `cache`")
    parser.add_argument("--gigabits", type=float, default=2.5, help="the rate of the limited link")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="the peers go with `download`")
    parser.add_argument("--litdata", metavar="PYTHON", type=os.path.abspath)
    parser.add_argument("--mosaic", metavar="PYTHON", type=os.path.abspath)
    parser.add_argument("--peer-seconds", type=float, default=30, help="a peer's epoch is cut off after this")
    given = parser.parse_args()
    rows, budget = int(given.gib * (1 << 30)) // data.ROW_BYTES, given.budget_mib * MIB
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sizes = write(folder / "bucket", rows)
        print(f"{rows:,} rows of {data.ROW_BYTES} bytes in {len(sizes)} objects; {len(os.sched_getaffinity(0))} cores")
        if "link" in given.parts:
            print(f"A first epoch, over a link of {given.gigabits} Gbit/s")
            with serving(folder, given.gigabits) as site:
                beside_download(site, sizes, rows, budget)
        with serving(folder) as site:
            if "download" in given.parts:
                print("A first epoch, over a link with no limit")
                ours = beside_download(site, sizes, rows, budget)
                for peer in ("litdata", "mosaic"):
                    if python := getattr(given, peer):
                        beside_peer(site, peer, python, rows, given.peer_seconds, ours)
                    else:
                        print(f"  {peer} is skipped, for want of --{peer}")
            if "later" in given.parts:
                print("Later epochs")
                beside_local(site, budget)
            if "memory" in given.parts:
                print("Peak memory in a first epoch")
                memory(site, sum(sizes.values()), rows, budget)


if __name__ == "__main__":
    main()
