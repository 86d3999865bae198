"""Checks the imports in src/: no ring of files, no module that uses a later one, and no reading outside the store.

A path counts as a use of the file that defines what it names, so re-exports make no ring. Tests are not checked.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Name = tuple[str, ...]

# Helpers that every module may use.
COMMON = {"dtype", "error", "fork", "host", "launcher", "memory", "parallel", "prefetch", "temporary", "watch"}
# What each module may use beside those.
MAY_USE = {
    "order": set(),
    "transform": {"order"},
    "store": set(),
    "tile": {"store"},
    "codec": set(),
    # An extent names a file of the store.
    "source": {"tile", "codec", "store"},
    # A view passes the store's requests on, keeps indexes in tiles, and casts the members of a stack.
    "view": {"source", "order", "store", "tile", "transform"},
    # A format says how its rows lie, which is a view, and which codecs its chunks need.
    "format": {"source", "store", "view", "codec", "tile"},
    "dataset": {"format", "view"},
    "pack": {"dataset"},
    # The CPU gathers from tiles where they lie.
    "device": {"order", "transform", "tile"},
    "fill": {"device"},
    "cache": {"fill"},
    "loader": {"dataset", "fill"},
    "bench": {"loader"},
    "cudarc_0_19": {"fill"},
}
# These may also use what the modules that they use may, since those hand them such types.
ABOVE = {"dataset", "pack", "fill", "cache", "loader", "bench", "cudarc_0_19"}

READING = re.compile(
    r"\bfs::(read\w*|(symlink_)?metadata|canonicalize|exists)\b|\bFile::open\b|\bread_(exact_at|dir|link)\("
)
MAY_READ = (
    "store/",
    # These read /proc and /sys.
    "host.rs",
    "bench/",
    # The cache folder is local, and is written, locked and listed by its own code.
    "format/kept/",
    # Writers look at their destination, and read back what they wrote.
    "format/burnpack/aside.rs",
    "format/burnpack/writer.rs",
    "format/burnpack/packed/publish.rs",
    "format/burnpack/packed/shard.rs",
    "pack/shuffle.rs",
)

NOT_CODE = re.compile(r"""//[^\n]*|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
TESTS = r"#\[cfg\((?:all\()?test\b[^\n]*\n(?:#\[[^\n]*\n)*(?:pub\S* )?"
USE = re.compile(r"\b(pub(?:\([^)]*\))? )?use ([^;]+);")


@dataclass
class File:
    """A module's code without its imports, and the path that each imported name stands for."""

    path: str
    code: str
    imports: list[tuple[str, Name]]


def expand(tree: str) -> Iterator[tuple[str, Name]]:
    """The names that a `use` brings in, with their paths."""
    path: list[str] = []
    starts = [0]
    for words, mark in re.findall(r"([^{},]*)([{},])", tree + ","):
        text, _, alias = words.strip().partition(" as ")
        path += [part for part in text.split("::") if part and (part != "self" or not path)]
        if mark == "{":
            starts.append(len(path))
            continue
        if text:
            yield alias or path[-1], tuple(path)
        if mark == "}":
            starts.pop()
        del path[starts[-1] :]


def read(root: Path) -> dict[Name, File]:
    """The library's modules, but for those of tests."""
    files: dict[Name, File] = {}
    tests: list[Name] = []
    for path in sorted(root.rglob("*.rs")):
        name = tuple(part for part in path.relative_to(root).with_suffix("").parts if part not in ("mod", "lib"))
        code = re.sub(r"pub\(in [^)]*\)", "pub", NOT_CODE.sub('""', path.read_text()))
        tests += [(*name, child) for child in re.findall(TESTS + r"mod (\w+);", code)]
        code = re.sub(TESTS + r"(?:mod \w+ \{.*?\n\}|use [^;]*;)", "", code, flags=re.DOTALL)
        imports = [it for _, tree in USE.findall(code) for it in expand(tree)]
        files[name] = File(str(path.relative_to(root)), re.sub(r"\bmod \w+;", "", USE.sub("", code)), imports)
    return {name: file for name, file in files.items() if not any(name[: len(it)] == it for it in [*tests, ("bin",)])}


def definer(files: dict[Name, File], module: Name, path: Name) -> Name:
    """The module that defines what `path` names, as seen from `module`. What other crates define counts as its own."""
    for index, part in enumerate(path):
        if part in ("crate", "super", "self"):
            module = {"crate": (), "super": module[:-1], "self": module}[part]
        elif (*module, part) in files and not (index + 1 == len(path) and origin(files[module], part)):
            module = (*module, part)
        else:
            found = origin(files[module], part)
            return definer(files, module, found + path[index + 1 :]) if found else module
    return module


def origin(file: File, name: str) -> Name | None:
    """The path by which a file imports `name`."""
    return next((path for it, path in file.imports if it == name and path[0] != name), None)


def uses(files: dict[Name, File], module: Name) -> set[Name]:
    """The other modules whose definitions a module's code names."""
    file = files[module]
    is_parent = any(name[:-1] == module for name in files if name)
    words = set(re.findall(r"\w+", file.code))
    # A trait is used without being named, and a parent's unnamed import is a re-export.
    paths = [path for name, path in file.imports if name in words or not is_parent]
    paths += [tuple(path.split("::")) for path in re.findall(r"(?<![\w:])\w+(?:::\w+)+", file.code)]
    return {definer(files, module, path) for path in paths} - {module, ()}


def allowed(module: str) -> set[str]:
    """The top-level modules that one may use."""
    direct = MAY_USE.get(module, set())
    return COMMON.union({module}, direct, *(allowed(it) for it in direct if module in ABOVE))


def faults(root: Path) -> Iterator[str]:
    """What breaks the rules."""
    files = read(root)
    graph = {module: uses(files, module) for module in files if module}
    for module, used in graph.items():
        path = files[module].path
        for other in sorted({it[0] for it in used} - allowed(module[0])):
            yield f"{path} uses `{other}`, which `{module[0]}` may not"
        imported = " ".join("::".join(it) for _, it in files[module].imports)
        if (reading := READING.search(files[module].code + imported)) and not path.startswith(MAY_READ):
            yield f"{path} reads the file system with `{reading[0]}`; go through src/store"
    within = {module: sorted(it for it in used if it[0] == module[0]) for module, used in graph.items()}
    while True:
        try:
            TopologicalSorter(within).prepare()
        except CycleError as error:
            ring = error.args[1][::-1]
            yield "a ring of imports: " + " -> ".join(files[module].path for module in ring)
            within[ring[0]].remove(ring[1])
        else:
            return


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).parents[1] / "src")) or None)
