"""Loaders that are made inside the workers of PyTorch's DataLoader."""

import subprocess
import sys

import pytest

SCRIPT = """
import warnings, numpy as np, torch, bunchline as bl

class Rows(torch.utils.data.IterableDataset):
    def __iter__(self):
        info = torch.utils.data.get_worker_info()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            loader = bl.Loader(np.arange(8), 1, device="cpu", {share})
        yield from (str(warning.message) for warning in caught)
        yield from (int(batch) for batch in loader)

loader = torch.utils.data.DataLoader(Rows(), None, num_workers={workers}, multiprocessing_context="fork")
items = [*loader, *loader]
messages = [item for item in items if isinstance(item, str)]
assert all("rank=info.id and world_size=info.num_workers" in message for message in messages), messages
print(items.count(5) // 2, len(messages))
"""


@pytest.mark.parametrize(
    ("workers", "share", "copies", "warnings"),
    [
        (2, "", 2, 1),
        (2, "rank=0, world_size=1", 2, 1),
        (2, "rank=info.id, world_size=info.num_workers", 1, 0),
        (1, "", 1, 0),
    ],
)
def test_repeated_rows_get_one_warning_over_all_workers_and_epochs(workers, share, copies, warnings):
    script = SCRIPT.format(workers=workers, share=share)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert done.stdout == f"{copies} {warnings}\n", done.stderr


def test_the_check_does_not_import_torch():
    script = "import sys, numpy, bunchline as bl; bl.Loader(numpy.arange(8), 1, framework='numpy'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "bunchline" in modules and "torch" not in modules
