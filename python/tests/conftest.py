import os
from pathlib import Path

import pytest

# JAX would otherwise take most of a GPU that PyTorch and the loader also use.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    """One process on the CPU, unless a test asks for more."""
    monkeypatch.setenv("BUNCHLINE_DEVICE", "cpu")
    for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def loopback_only(monkeypatch):
    """No proxy, endpoint or key of the environment's leads a request away from a test's own server."""
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def lingering(monkeypatch):
    """For tests whose subprocesses use Gloo."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("lingering")), prepend=os.pathsep)
