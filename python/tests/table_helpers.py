"""What the tests of folders and shards share."""

import warnings

import pyarrow as pa
import pyarrow.parquet as pq

import bunchline as bl


def read(source, **options):
    """Every column as a list, and the warnings."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        data = bl.open(source, **options)
        (batch,) = bl.Loader(data, len(data), shuffle=False, framework="numpy")
    batch = batch if len(data.columns) > 1 else [batch]
    columns = {name: part.tolist() for name, part in zip(data.columns, batch, strict=True)}
    return columns, [str(it.message) for it in said if "bunchline pack" not in str(it.message)]


def quietly(source, **options):
    columns, said = read(source, **options)
    assert said == []
    return columns


def parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path
