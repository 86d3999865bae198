"""Serves a folder on the loopback address as the one bucket of a minimal S3, with a delay before each answer.

It is one loop around `sendfile`, so that it leaves the cores to its clients. It checks no signature.

    python server.py FOLDER SECONDS [BYTES_PER_SECOND]
"""

import json
import os
import selectors
import socket
import sys
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, unquote

DATE = "Wed, 01 Jan 2025 00:00:00 GMT"


@dataclass
class Answer:
    """Some bytes, and then a range of an open file."""

    head: bytes
    file: int = -1
    start: int = 0
    end: int = 0


def plain(status: int, body: str) -> Answer:
    return Answer(f"HTTP/1.1 {status} -\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())


class Bucket:
    def __init__(self, folder: Path) -> None:
        self.folder, self.bytes, self.requests = folder, 0, 0
        self.files: dict[str, tuple[int, int]] = {}

    def answer(self, request: str) -> Answer:
        method, target, _ = request.split(" ", 2)
        if target == "/counts":
            return plain(200, json.dumps({"bytes": self.bytes, "requests": self.requests, "cpu": time.process_time()}))
        self.requests += 1
        path, _, query = target.partition("?")
        if "list-type" in query:
            return self.listing(parse_qs(query).get("prefix", [""])[0])
        if path not in self.files:
            file = self.folder / unquote(path).removeprefix("/bucket/")
            if ".." in file.parts or not file.is_relative_to(self.folder) or not file.is_file():
                return plain(404, "")
            self.files[path] = os.open(file, os.O_RDONLY), file.stat().st_size
        descriptor, size = self.files[path]
        start, end, head = 0, size, "HTTP/1.1 200 OK"
        if wanted := request.lower().partition("\r\nrange: bytes=")[2]:
            first, last = wanted.partition("\r")[0].split("-")
            start, end = int(first), min(int(last or size) + 1, size)
            head = f"HTTP/1.1 206 -\r\ncontent-range: bytes {start}-{end - 1}/{size}"
        if path.endswith(".json"):
            # Mosaic's forked workers would all use the connection that fetched the index, and garble its answers.
            head += "\r\nconnection: close"
        head += f'\r\ncontent-length: {end - start}\r\netag: "{size}"\r\nlast-modified: {DATE}\r\n\r\n'
        end = start if method == "HEAD" else end
        self.bytes += end - start
        return Answer(head.encode(), descriptor, start, end)

    def listing(self, prefix: str) -> Answer:
        """In one page, with `/` as the delimiter."""
        parent, items = prefix[: prefix.rfind("/") + 1], []
        for path in sorted((self.folder / parent).glob("*")):
            key, size = parent + path.name, path.stat().st_size
            if key.startswith(prefix) and path.is_dir():
                items.append(f"<CommonPrefixes><Prefix>{key}/</Prefix></CommonPrefixes>")
            elif key.startswith(prefix):
                date = "<LastModified>2025-01-01T00:00:00.000Z</LastModified>"
                items.append(f'<Contents><Key>{key}</Key><Size>{size}</Size>{date}<ETag>"{size}"</ETag></Contents>')
        return plain(200, f"<ListBucketResult>{''.join(items)}</ListBucketResult>")


def send(client: socket.socket, answer: Answer) -> bool:
    """Whether nothing is left to send."""
    try:
        while answer.head:
            answer.head = answer.head[client.send(answer.head, socket.MSG_MORE * (answer.start < answer.end)) :]
        while answer.start < answer.end:
            answer.start += os.sendfile(client.fileno(), answer.file, answer.start, answer.end - answer.start)
    except BlockingIOError:
        return False
    except OSError:
        pass  # The client has gone, as the next read will show.
    return True


def receive(client: socket.socket) -> bytes:
    try:
        return client.recv(1 << 16)
    except OSError:
        return b""


def serve(bucket: Bucket, latency: float, rate: float) -> None:
    listener, selector = socket.create_server(("127.0.0.1", 0), backlog=4096), selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)
    print(listener.getsockname()[1], flush=True)
    received: dict[socket.socket, bytes] = {}
    delayed: deque[tuple[float, socket.socket, Answer]] = deque()
    link_free = 0.0
    while True:
        for key, events in selector.select(max(0, delayed[0][0] - time.monotonic()) if delayed else None):
            client = key.fileobj
            assert isinstance(client, socket.socket)
            if client is listener:
                client = listener.accept()[0]
                client.setblocking(False)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(client, selectors.EVENT_READ)
            elif events & selectors.EVENT_WRITE:
                if send(client, key.data):
                    selector.modify(client, selectors.EVENT_READ)
            elif not (more := receive(client)):
                selector.unregister(client)
                received.pop(client, None)
                client.close()
            elif (request := received.pop(client, b"") + more).endswith(b"\r\n\r\n"):
                answer = bucket.answer(request.decode())
                # Bodies cross the link one after the other.
                link_free = max(link_free, time.monotonic() + latency) + (answer.end - answer.start) / rate
                delayed.append((link_free, client, answer))
            else:
                received[client] = request
        while delayed and delayed[0][0] <= time.monotonic():
            _, client, answer = delayed.popleft()
            if client.fileno() >= 0 and not send(client, answer):
                selector.modify(client, selectors.EVENT_WRITE, answer)


if __name__ == "__main__":
    serve(Bucket(Path(sys.argv[1])), float(sys.argv[2]), float(sys.argv[3]) if sys.argv[3:] else float("inf"))
