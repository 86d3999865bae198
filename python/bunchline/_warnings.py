"""Warnings that point at the user's line."""

import sys
import warnings

from . import _native


def warn(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def pass_on() -> None:
    """Raises the warnings that the native half has logged."""
    for message in dict.fromkeys(_native.take_warnings()):
        warn(message)
