"""Trains a cell-type classifier straight from an .h5ad file.

    python3 examples/cell_types.py atlas.h5ad --label cell_type
    python3 examples/cell_types.py    # writes made-up cells first, which needs anndata

A .zarr folder, a glob of shards or a SOMA experiment works too. X must hold counts.
"""

import argparse
import tempfile

import numpy as np
import torch

import bunchline as bl

CELLS, GENES, MARKERS = 6_000, 1_500, 40
TYPES = ["B cell", "dendritic cell", "monocyte", "NK cell", "platelet", "T cell"]


def write_cells(path: str) -> None:
    """Poisson counts, in which each type raises a few marker genes. The cells are sorted by type."""
    import anndata
    import pandas as pd
    import scipy.sparse

    rng = np.random.default_rng(0)
    rates = np.tile(rng.gamma(0.5, 0.12, GENES), (len(TYPES), 1))
    for of_type in rates:
        of_type[rng.choice(GENES, MARKERS, replace=False)] += 0.2
    codes = np.sort(rng.integers(0, len(TYPES), CELLS))
    counts = scipy.sparse.csr_matrix(rng.poisson(rates[codes]), dtype=np.float32)
    # anndata 0.12 cannot write the strings of pandas 3.
    with pd.option_context("future.infer_string", False):
        obs = {"cell_type": pd.Categorical.from_codes(codes, TYPES)}
        anndata.AnnData(counts, obs).write_h5ad(path, compression="gzip")


def accuracy(source: str, label: str) -> float:
    data = bl.open(source, label=label)
    genes, types = data.columns["features"].shape[1], data.columns["labels"].classes or ()
    print(f"{len(data)} cells, {genes} genes; types: {', '.join(types)}")
    train, valid = data.split([0.9, 0.1], stratify=label)
    # Rows stay sparse in the cache. They are normalised as they are made dense.
    columns = [bl.col("features").normalize_total(1e3).log1p(), bl.col("labels")]
    loader = bl.Loader(train, 256, columns=columns)
    model = torch.nn.Linear(genes, len(types)).to(loader.device)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(5):
        for x, cell_type in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), cell_type).backward()
            optimizer.step()
    held_out = bl.Loader(valid, 1024, columns=columns, shuffle=False)
    return sum(int((model(x).argmax(1) == y).sum()) for x, y in held_out) / len(valid)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a cell-type classifier.")
    parser.add_argument("source", nargs="?", help="the cells; by default, made-up ones")
    parser.add_argument("--label", default="cell_type", help="a categorical column of obs")
    args = parser.parse_args()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        if args.source is None:
            args.source = f"{folder}/cells.h5ad"
            write_cells(args.source)
        print(f"held-out accuracy: {accuracy(args.source, args.label):.3f}")


if __name__ == "__main__":
    main()
