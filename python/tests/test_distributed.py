"""Real DDP under torchrun, on the loopback interface."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bunchline as bl
from bunchline import _frameworks, _placement

torch = pytest.importorskip("torch")


def torchrun(data, folder, *arguments):
    folder.mkdir(exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    addresses = ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    command = [*launcher, *addresses, Path(__file__).with_name("ddp.py"), data, folder, *arguments]
    variables = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300)


def results(data, folder):
    done = torchrun(data, folder)
    assert done.returncode == 0, done.stderr
    return [torch.load(folder / f"rank-{rank}.pt") for rank in range(2)]


@pytest.mark.usefixtures("lingering")
def test_a_killed_run_resumes_to_the_same_weights(tmp_path):
    # 353 rows are 11 whole steps, and one in which a rank has no rows.
    for shard, rows in enumerate([300, 1, 52]):
        np.save(tmp_path / f"x-{shard}.npy", np.random.default_rng(shard).random((rows, 3), np.float32))
    whole = results(tmp_path, tmp_path / "whole")
    assert "for rank 1 of 2" in whole[1]["repr"]
    for epoch in range(3):
        batches = [batch for rank in whole for batch in rank["rows"][12 * epoch : 12 * (epoch + 1)]]
        assert sorted(sum(batches, [])) == list(range(353)) and [] in batches

    assert "SIGKILL" in torchrun(tmp_path, tmp_path / "cut", "17").stderr
    for resumed, expected in zip(results(tmp_path, tmp_path / "cut"), whole, strict=True):
        assert resumed["rows"] == expected["rows"][15:]
        torch.testing.assert_close(resumed["weights"], expected["weights"], rtol=0, atol=0)


def test_a_loader_follows_a_process_group_that_starts_later(monkeypatch):
    follower, alone = bl.Loader(np.arange(64), 8), bl.Loader(np.arange(64), 8, world_size=1)
    expected = bl.Loader(np.arange(64), 8, rank=1, world_size=2)
    for loader in (follower, expected):
        loader.set_epoch(3)
    for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    assert (len(follower), len(alone)) == (4, 8)
    assert torch.equal(torch.cat(list(follower)), torch.cat(list(expected)))


@pytest.mark.parametrize(("local_rank", "current", "expected"), [("", 0, 0), ("2", 0, 2), ("5", 0, 1), ("2", 3, 3)])
def test_the_local_gpu_is_the_one_that_was_set_or_else_that_of_the_rank(monkeypatch, local_rank, current, expected):
    framework = _frameworks.Torch()
    monkeypatch.setenv("LOCAL_RANK", local_rank)
    monkeypatch.setattr(framework, "gpus", lambda: [0, 1, 2, 3])
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
    assert _placement.build_on("cuda", framework, str)[0] == f"cuda:{expected}"
