"""The Python in the README and the manual runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent.parent


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/views.md",
        "docs/sparse.md",
        "docs/augment.md",
        "docs/counts.md",
        "docs/anndata.md",
        "docs/padding.md",
        "docs/windows.md",
        "docs/packing.md",
        "docs/sources.md",
        "docs/ranks.md",
    ],
)
def test_snippets_run(page, monkeypatch):
    pytest.importorskip("torch")
    if not (ROOT / "docs/python.md").exists():
        pytest.skip("the documentation is not on this host")
    monkeypatch.chdir(ROOT)
    snippets = re.findall(r"```python\n(.*?)```", Path(page).read_text(), re.DOTALL)
    assert snippets
    for snippet in snippets:
        exec(snippet, {})
