"""Ranks from srun, mpirun and JAX. The real launchers run on this machine alone."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bunchline as bl
from bunchline import _frameworks, _placement

SCRIPT = [sys.executable, Path(__file__).with_name("launched.py")]
BATCH = {"SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NTASKS": "4"}
STEP = BATCH | {"SLURM_PROCID": "3", "SLURM_LOCALID": "1", "SLURM_STEP_NUM_TASKS": "4"}


@pytest.fixture
def launch(monkeypatch):
    monkeypatch.setattr(_placement, "_warned_of_launcher", False)
    return lambda variables: [monkeypatch.setenv(*pair) for pair in variables.items()]


def loader(**options):
    return bl.Loader(np.arange(8), 2, shuffle=False, framework="numpy", **options)


def rows(loader):
    return np.concatenate(list(loader)).tolist()


def assert_shared(folder, launcher, local_ranks):
    results = [json.loads(path.read_text()) for path in folder.glob("*.json")]
    assert sorted(len(result["rows"][0]) for result in results) == [10, 11]
    assert sorted(row for result in results for row in result["rows"][0]) == list(range(21))
    assert {result["local_rank"] for result in results} == local_ranks
    for result in results:
        assert sorted(result["rows"][1]) == list(range(21))
        (warning,) = result["warnings"]
        assert launcher in warning and 'rank="launcher"' in warning


def test_a_real_mpirun_shares_the_rows_out(tmp_path):
    if not shutil.which("mpirun"):
        pytest.skip("there is no mpirun on the PATH")
    # Open MPI wants to be told that root and a crowded machine are fine.
    variables = dict.fromkeys(["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"], "1")
    command = ["mpirun", "-n", "2", "-host", "localhost:2", *SCRIPT, tmp_path]
    subprocess.run(command, env=os.environ | variables, check=True, timeout=300)
    assert_shared(tmp_path, "several processes under", {0, 1})


def test_two_real_jax_processes_share_the_rows_out(tmp_path):
    pytest.importorskip("jax")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    variables = os.environ | {"JAX_PLATFORMS": "cpu", "no_proxy": "127.0.0.1"}
    children = [subprocess.Popen([*SCRIPT, tmp_path, address, rank], env=variables) for rank in "01"]
    try:
        assert [child.wait(300) for child in children] == [0, 0]
    finally:
        for child in children:
            child.kill()
    assert_shared(tmp_path, "JAX", {None})


@pytest.mark.filterwarnings("error")
def test_under_srun_a_loader_without_a_rank_keeps_all_rows_and_warns_once(launch):
    launch(STEP)
    assert rows(loader(rank="launcher")) == [6, 7]
    assert rows(loader(world_size=1)) == list(range(8)) and rows(loader(rank=1, world_size=2)) == [4, 5, 6, 7]
    with pytest.warns(RuntimeWarning, match='under srun.*rank="launcher"') as caught:
        assert rows(loader()) == rows(loader()) == list(range(8))
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_a_rank_that_was_exported_once_for_all_tasks_gets_a_warning(launch):
    launch(STEP | {"RANK": "3", "WORLD_SIZE": "4"})
    assert rows(loader()) == [6, 7]
    launch({"RANK": "0"})
    with pytest.warns(RuntimeWarning, match="others to none.*rank 0 of 4, but srun made it rank 3") as caught:
        assert rows(loader()) == rows(loader()) == [0, 1]
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("variables", [{}, BATCH, BATCH | {"SLURM_STEP_NUM_TASKS": "1"}])
def test_a_single_process_gets_all_rows_and_no_warning(launch, variables):
    launch(variables)
    assert rows(loader()) == rows(loader(rank="launcher")) == list(range(8))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"rank": "launcher"}])
def test_a_process_group_that_starts_later_goes_before_the_launcher(launch, monkeypatch, options):
    launch(STEP)
    early = loader(**options)
    monkeypatch.setattr(_placement, "group_share", lambda: (1, 2))
    assert rows(early) == [4, 5, 6, 7]


def test_the_gpu_is_the_local_ranks_only_if_the_launcher_is_asked(launch, monkeypatch):
    launch(STEP)
    asked, native = [], bl._native.Loader
    monkeypatch.setattr(_frameworks.NumPy, "gpus", lambda _: [0, 1])
    monkeypatch.setattr(bl._native, "Loader", lambda *given: asked.append(given[2]) or native(*given[:2], "cpu"))
    loader(device="cuda", rank="launcher"), loader(device="cuda"), loader(device="cuda:0", rank="launcher")
    assert asked == ["cuda:1", "cuda:0", "cuda:0"]


def test_what_would_need_a_guess_is_refused(launch):
    with pytest.raises(ValueError, match="leave world_size out"):
        loader(rank="launcher", world_size=2)
    with pytest.raises(TypeError, match='a whole number or "launcher"'):
        loader(rank="slurm")
    launch({"PMIX_RANK": "1"})
    with pytest.raises(ValueError, match="does not tell the world size"):
        loader(rank="launcher")
