"""bunchline's epochs, and the plain download that they are held against."""

import json
import os
import socket
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import bunchline as bl

from . import rows as data


def download(port: int, sizes: dict[str, int], folder: str, connections: int, part_bytes: int) -> dict[str, Any]:
    """Writes the objects to files, in parts over many connections, with no signature, checksum or sync."""
    own, start, cpu = threading.local(), time.perf_counter(), time.process_time()
    files = {key: os.open(Path(folder, Path(key).name), os.O_WRONLY | os.O_CREAT) for key in sizes}

    def fetch(part: tuple[str, int]) -> None:
        key, at = part
        if not hasattr(own, "link"):
            own.link, own.buffer = socket.create_connection(("127.0.0.1", port)), memoryview(bytearray(512 << 10))
        end = min(at + part_bytes, sizes[key])
        own.link.sendall(f"GET /bucket/{key} HTTP/1.1\r\nrange: bytes={at}-{end - 1}\r\n\r\n".encode())
        own.link.recv(own.link.recv(1024, socket.MSG_PEEK).index(b"\r\n\r\n") + 4)
        while at < end:
            count = own.link.recv_into(own.buffer, min(len(own.buffer), end - at), socket.MSG_WAITALL)
            assert count > 0
            at += os.pwrite(files[key], own.buffer[:count], at)

    # Neighbours in this order write to different files, and so do not wait for each other.
    parts = [(key, at) for at in range(0, max(sizes.values()), part_bytes) for key in sizes if at < sizes[key]]
    with ThreadPoolExecutor(connections) as pool:
        list(pool.map(fetch, parts))
    return {"seconds": time.perf_counter() - start, "cpu": time.process_time() - cpu}


def counts(port: int) -> Any:
    """What the server has done so far."""
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(b"GET /counts HTTP/1.1\r\n\r\n")
        return json.loads(link.recv(1024).partition(b"\r\n\r\n")[2])


def resident_bytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0]) << 10


def loader(sources: list[str], budget: int, **options: Any) -> bl.Loader:
    dataset = bl.open(sources, **options)
    return bl.Loader(
        dataset, data.BATCH, columns={"x": "x", "y": "y"}, cache=budget, tail="short", device="cpu", framework="numpy"
    )


def first(sources: list[str], budget: int, options: dict[str, Any]) -> dict[str, Any]:
    """From before the data is opened to the last batch."""
    before, start, cpu = resident_bytes("VmRSS:"), time.perf_counter(), time.process_time()
    batches = loader(sources, budget, **options)
    return data.consume(batches) | {
        "seconds": time.perf_counter() - start,
        "cpu": time.process_time() - cpu,
        "memory": resident_bytes("VmHWM:") - before,
    }


def later(sources: list[str], paths: list[str], budget: int, options: dict[str, Any], port: int) -> dict[str, Any]:
    """Later epochs from the disk cache and from local files, in turns. Gives their medians."""

    def second(sources: list[str], **options: Any) -> tuple[float, int]:
        batches = loader(sources, budget, **options)
        data.consume(batches)
        before = counts(port)["requests"]
        # Taking the counts gave the loader time to work ahead, so that epoch is not timed.
        data.consume(batches)
        start = time.perf_counter()
        data.consume(batches)
        return time.perf_counter() - start, counts(port)["requests"] - before

    turns = [(second(sources, **options), second(paths)) for _ in range(7)]
    return {
        "seconds": statistics.median(cached for (cached, _), _ in turns),
        "local_seconds": statistics.median(local for _, (local, _) in turns),
        "requests": sum(requests for (_, requests), _ in turns),
    }


if __name__ == "__main__":
    tasks: dict[str, Any] = {"download": download, "first": first, "later": later}
    print(json.dumps(tasks[sys.argv[1]](**json.loads(sys.argv[2]))))
