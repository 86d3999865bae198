"""Raw files, and files that are converted on opening."""

import warnings

import numpy as np
import pytest

import bunchline as bl


def rows(source, column):
    return np.concatenate(list(bl.Loader(source, batch_size=3, columns=column, shuffle=False, framework="numpy")))


def test_raw_rows_take_a_type_a_shape_and_an_offset(tmp_path):
    x = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
    for index in range(2):
        (tmp_path / f"x-{index}.bin").write_bytes(b"abc" + x[2 * index : 2 * index + 2].tobytes())
    data = bl.raw(tmp_path / "x-*.bin", np.float32, (2, 3), offset=3)
    assert np.array_equal(rows(data, "x"), x)
    assert np.array_equal(rows({"z": data, "y": np.arange(4)}, "z"), x)
    assert bl.raw(tmp_path / "x-0.bin", "u8", 17, name="b").columns == {"b": bl.Column("b", "u8", (3, 17))}
    with pytest.raises(ValueError, match="3 bytes more"):
        bl.raw(tmp_path / "x-0.bin", "f32")
    with pytest.raises(ValueError, match="big-endian"):
        bl.raw(tmp_path / "x-0.bin", np.dtype(">f4"), offset=3)


def test_raw_skips_the_header_of_a_token_shard(tmp_path):
    header = np.zeros(256, np.int32)
    header[:3] = 20240520, 1, 5
    (tmp_path / "tokens.bin").write_bytes(header.tobytes() + np.arange(5, dtype=np.uint16).tobytes())
    assert rows(bl.raw(tmp_path / "tokens.bin", "uint16"), "tokens").tolist() == [0, 1, 2, 3, 4]


def test_compressed_files_use_the_temporary_folder_and_hint_once(tmp_path):
    files = [tmp_path / f"{index}.npz" for index in range(2)]
    for index, file in enumerate(files):
        np.savez_compressed(file, y=np.arange(2) + 2 * index)
    with pytest.raises(OSError, match="absent"):
        bl.open({"y": files}, temp_dir=tmp_path / "absent")
    with pytest.warns(RuntimeWarning, match="bunchline pack") as hints:
        data = bl.open(files, temp_dir=tmp_path)
    assert len(hints) == 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(bl.open(files, temp_dir=tmp_path, pack_hint=False)) == 4
    assert rows(data, "y").tolist() == [0, 1, 2, 3]
