"""The options of opening that say how files are reached and where their copies go, and change no row."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ._arguments import size

Folder = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Storage:
    temp_dir: str | None
    cache_dir: str | None
    storage_options: list[tuple[str, str]] = field(repr=False)
    disk_cache: int | None
    pack_hint: bool


def storage(
    temp_dir: Folder,
    cache_dir: Folder,
    storage_options: Mapping[str, Any] | None,
    disk_cache: int | str | None,
    pack_hint: bool = True,
) -> Storage:
    pairs, most = storage_pairs(storage_options), size("disk_cache", disk_cache)
    return Storage(folder(temp_dir), folder(cache_dir), pairs, most, bool(pack_hint))


def folder(path: Folder) -> str | None:
    return None if path is None else os.fsdecode(path)


def storage_pairs(options: Mapping[str, Any] | None) -> list[tuple[str, str]]:
    """`storage_options` as text. No message quotes a value, which may be a secret."""
    if not isinstance(options, Mapping | None):
        raise TypeError(f"storage_options is a dict, not {type(options).__name__}")
    given = {name: value for name, value in (options or {}).items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, str | int | float | os.PathLike):
            raise TypeError(f"the storage option {name!r} is text, a number or a bool, not {type(value).__name__}")
    return [(str(name), str(value)) for name, value in given.items()]
