"""The CUDA export's stream rules, on the crate's simulated driver."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "tests/sim/build.sh"
CANNOT_BUILD = 77


@pytest.fixture(scope="module")
def simulate(tmp_path_factory):
    if not BUILD.exists():
        pytest.skip("the simulated driver's sources are not on this host")
    folder = tmp_path_factory.mktemp("driver")
    built = subprocess.run(["sh", BUILD, folder], capture_output=True, text=True)
    if built.returncode == CANNOT_BUILD:
        pytest.skip(built.stderr)
    assert built.returncode == 0, built.stderr

    def simulate(scenario, order="late", **more):
        paths = filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])
        variables = {"LD_LIBRARY_PATH": ":".join(paths), "BUNCHLINE_SIM_ORDER": order, "BUNCHLINE_DEVICE": ""}
        command = [sys.executable, HERE / "simulated.py", scenario]
        return subprocess.run(command, env=os.environ | variables | more, capture_output=True, text=True, timeout=120)

    return simulate


@pytest.mark.parametrize("order", ["late", "random:1"])
@pytest.mark.parametrize(
    "scenario",
    [
        "any_stream_by_default",
        "the_stream_of_each_handover",
        "the_stream_of_the_export",
        "no_stream_means_the_default_one",
        "capsules",
        "pushes",
        "lazy_columns",
        "auto_says_why_it_fell_back",
    ],
)
def test_a_consumer_that_keeps_the_rules_is_safe(simulate, scenario, order):
    done = simulate(scenario, order)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_consumer_that_breaks_them_is_caught(simulate):
    assert "simulated driver: race" in simulate("a_stream_that_was_never_named").stderr


def test_the_default_cache_takes_less_on_a_crowded_card(simulate):
    done = simulate("a_crowded_card", BUNCHLINE_SIM_MEMORY=str(8 << 20))
    assert (done.returncode, done.stderr) == (0, "")
