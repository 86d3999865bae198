"""Times Parquet files from the page cache to NumPy, beside pyarrow: python benches/tables.py"""

import argparse
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import bunchline as bl

# How the names of the columns of text start.
TEXT = "word"


def workloads() -> Iterator[tuple[str, Any, str]]:
    """Each table, with its name and its codec."""
    rng = np.random.default_rng(0)
    floats = pa.table({f"x{index}": rng.standard_normal(2_000_000, np.float32) for index in range(28)})
    yield "2M rows of 28 f32", floats, "snappy"
    yield "2M rows of 28 f32", floats, "zstd"
    ids = {f"id{index}": rng.integers(0, 10 ** (1 + index % 6), 2_000_000) for index in range(12)}
    yield "2M rows of 12 i64 ids", pa.table(ids), "snappy"
    vectors = pa.FixedSizeListArray.from_arrays(rng.standard_normal(100_000 * 512, np.float32), 512)
    yield "100k lists of 512 f32", pa.table({"embedding": vectors}), "snappy"
    gaps = {f"x{index}": pa.array(floats[index].to_numpy(), mask=rng.random(2_000_000) < 0.1) for index in range(12)}
    yield "2M rows of 12 f32, a tenth null", pa.table(gaps), "snappy"
    words = {f"{TEXT}{index}": pa.array(ids[f"id{index}"]).cast(pa.string()) for index in range(4)}
    yield "2M rows of 4 categories", pa.table(words), "snappy"


def with_pyarrow(path: Path) -> list[Any]:
    def array(column: Any) -> Any:
        if pa.types.is_fixed_size_list(column.type):
            return column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)
        if pa.types.is_dictionary(column.type):
            # Codes in the order of their names, as ours are.
            whole = column.combine_chunks()
            return (pc.rank(whole.dictionary).to_numpy().astype(np.int64) - 1)[whole.indices.to_numpy()]
        return (column.fill_null(0) if column.null_count else column).to_numpy()

    return [array(column) for column in pq.read_table(path, read_dictionary=texts(path)).columns]


def texts(path: Path) -> list[str]:
    return [name for name in pq.read_schema(path).names if name.startswith(TEXT)]


def opened(path: Path) -> bl.Dataset:
    return bl.open(path, codes=texts(path), fill=0)


def kept(path: Path) -> bl.Dataset:
    return bl.open(path, codes=texts(path), fill=0, cache_dir=path.parent / "kept")


def with_bunchline(path: Path) -> list[Any]:
    """One batch of all rows, which copies them out of what `open` has mapped."""
    data = opened(path)
    loader = bl.Loader(data, len(data), columns=list(data.columns), shuffle=False, framework="numpy", cache="4GiB")
    return list(next(iter(loader)))


def in_batches(path: Path) -> None:
    for _ in bl.Loader(opened(path), 65_536, shuffle=False, framework="numpy"):
        pass


def seconds(read: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    result = read(path)
    elapsed = time.perf_counter() - start
    del result
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7, help="the runs of which the median is taken")
    runs = parser.parse_args().runs
    warnings.filterwarnings("ignore", ".*bunchline pack")
    print(f"pyarrow {pa.__version__} on {pa.cpu_count()} threads; milliseconds, and pyarrow's time over ours\n")
    ways = "`bl.open` | Ratio | And an epoch | Ratio | And one whole batch | Ratio | Kept: first, later"
    print(f"| Table | Codec | pyarrow to NumPy | {ways} |")
    print("|---" * 10 + "|")
    readers = (with_pyarrow, opened, in_batches, with_bunchline)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.parquet")
        for name, table, codec in workloads():
            pq.write_table(table, path, compression=codec)
            if not all(np.array_equal(*pair) for pair in zip(with_pyarrow(path), with_bunchline(path), strict=True)):
                raise RuntimeError(f"the readers disagree on {name}")
            # The readers take turns, so that a busy spell slows them alike.
            times = [[seconds(read, path) for read in readers] for _ in range(runs)]
            peer, *ours = (1000 * statistics.median(each) for each in zip(*times, strict=True))
            cells = "".join(f" {each:.0f} | {peer / each:.2f} |" for each in ours)
            first, *later = (1000 * seconds(kept, path) for _ in range(1 + runs))
            print(f"| {name} | {codec} | {peer:.0f} |{cells} {first:.0f}, {statistics.median(later):.1f} |", flush=True)


if __name__ == "__main__":
    main()
