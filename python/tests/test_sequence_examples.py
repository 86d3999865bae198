"""The examples on sequences run, and their models learn."""

import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parent.parent.parent / "examples"


@pytest.fixture
def figures(monkeypatch, capsys):
    """Runs an example, and gives the figures in each line that it prints."""
    torch = pytest.importorskip("torch")
    if not EXAMPLES.exists():
        pytest.skip("the examples are not on this host")

    def run(name):
        monkeypatch.setattr("sys.argv", [name])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return [list(map(float, re.findall(r"\d+\.\d+", line))) for line in capsys.readouterr().out.splitlines()]

    # On a busy host, threads that wait for each other make these small steps many times slower.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield run
    torch.set_num_threads(threads)


def test_the_language_model_learns_padded_and_packed(figures):
    pytest.importorskip("transformers")
    *_, padded, packed = figures("fine_tune.py")
    assert padded[0] == packed[0] > 5 and max(padded[1], packed[1]) < 4


def test_the_forecaster_beats_the_naive_forecasts(figures):
    with pytest.warns(RuntimeWarning, match="too short"):
        ((ours, last_day, last_week),) = figures("forecaster.py")
    assert ours < last_week < last_day
