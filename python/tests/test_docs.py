"""The Python in the README and the manual runs, and their links lead somewhere."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from recipe_helpers import ROOT, needs_docs

PAGES = sorted(ROOT.glob("docs/**/*.md"))


@needs_docs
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
    monkeypatch.chdir(ROOT)
    snippets = re.findall(r"```python\n(.*?)```", Path(page).read_text(), re.DOTALL)
    assert snippets
    for snippet in snippets:
        exec(snippet, {})


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """The relative links of a page, each as a path and an anchor."""
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for target in re.findall(r"\]\(([^)\s]+)", text) + re.findall(r"^\[[^]]+\]: +(\S+)", text, re.MULTILINE):
        url = urlsplit(target)
        if not url.scheme:
            yield (page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment


def anchors(page):
    """Those that GitHub gives the headings. A heading that comes again gets a number."""
    headings = re.findall(r"^#+ +(.*)", prose(page), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", it.strip().lower()).replace(" ", "-") for it in headings)
    return {f"{name}-{nth}" if nth else name for name, count in counts.items() for nth in range(count)}


def broken_links(page):
    return [(path, it) for path, it in links(page) if not path.exists() or (it and it not in anchors(path))]


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The files' `pages`\n```\n# code\n```\n[a](#the-files-pages) [b](a.md#code) [c](b.md) `[d](e)`")
    assert broken_links(page) == [(page.resolve(), "code"), (page.resolve().with_name("b.md"), "")]


@needs_docs
def test_every_link_resolves():
    assert [(page, link) for page in [ROOT / "README.md", *PAGES] for link in broken_links(page)] == []


@needs_docs
def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(PAGES) - {path for path, _ in links(index)} == {index}
