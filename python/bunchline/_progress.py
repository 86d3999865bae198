"""The line that shows how far a long call has come."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_PATIENCE_SECONDS = 2.0
_WANTED = ContextVar("wanted", default=True)


class _Line:
    """Drawn only on a terminal, and only once the call has kept its caller waiting."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _PATIENCE_SECONDS
        self._shown = ""

    def show(self, task: str, share: float) -> None:
        if time.monotonic() >= self._due and _WANTED.get():
            self._draw(f"{task} {share:.0%}")

    def clear(self) -> None:
        self._draw("")

    def _draw(self, text: str) -> None:
        # A closed or broken stderr must not fail the work.
        with suppress(AttributeError, OSError, ValueError):
            if text != self._shown and sys.stderr.isatty():
                width, self._shown = len(self._shown), text
                print(f"\r{text:{width}}", end="" if text else "\r", file=sys.stderr, flush=True)


def begin() -> tuple[Callable[[str, float], None], Callable[[], None]] | None:
    """How a native call that starts now shows and clears its line. Only the main thread has one, or gets signals."""
    if threading.get_ident() != threading.main_thread().ident:
        return None
    line = _Line()
    return line.show, line.clear


@contextmanager
def wanted(value: bool) -> Iterator[None]:
    """Whether calls in the block may show their line."""
    token = _WANTED.set(value)
    try:
        yield
    finally:
        _WANTED.reset(token)
