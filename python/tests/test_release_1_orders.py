"""The batches and states that release 1 gave from Python. `tests/promises` has those that Rust gives too."""

import json
from pathlib import Path

import pytest

pytest.importorskip("scipy")
from release_1_orders import RUNS, digest, loader, record  # noqa: E402

FIXTURES = Path(__file__).resolve().parent.parent.parent / "tests/fixtures"
if not FIXTURES.exists():
    pytest.skip("the fixtures are not on this host", allow_module_level=True)
FROZEN = json.loads((FIXTURES / "release-1/python.json").read_text())


def known(now, then):
    """`now`, without the keys that have been added since `then`."""
    if isinstance(then, dict):
        return {key: known(now[key], value) for key, value in then.items()}
    return [known(*pair) for pair in zip(now, then, strict=True)] if isinstance(then, list) else now


@pytest.mark.parametrize("run", sorted({*RUNS, *FROZEN}))
def test_a_new_loader_gives_the_batches_and_the_state_that_it_gave(run):
    then, now = FROZEN[run], record(run)
    # A new state may have a later version.
    assert now["state"]["version"] >= then["state"]["version"]
    now["state"]["version"] = then["state"]["version"]
    assert known(now, then) == then


@pytest.mark.parametrize("run", FROZEN)
def test_a_state_resumes_to_the_batches_that_followed_it(run):
    then, resumed = FROZEN[run], loader(run)
    resumed.load_state_dict(then["state"])
    assert (digest(resumed), digest(resumed)) == (then["rest"], then["next"])
