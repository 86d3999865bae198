"""Writes files of tokens."""

import struct

import numpy as np


def write_megatron(prefix, rows):
    """Each row is a document of one sequence, in u16."""
    lengths = np.int32([len(row) for row in rows])
    index = [lengths, 2 * (lengths.cumsum() - lengths), np.arange(len(rows) + 1)]
    header = struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, len(rows), len(rows) + 1)
    prefix.with_suffix(".idx").write_bytes(header + b"".join(map(np.ndarray.tobytes, index)))
    np.concatenate(rows).astype(np.uint16).tofile(prefix.with_suffix(".bin"))
