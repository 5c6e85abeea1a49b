"""Time and peak memory of reading some or all cells of a large simulated AnnData, each in a process of its own.

python scripts/measure_reading.py FOLDER [--cells 200000] [--genes 20000] [--per-cell 200]
"""

import argparse
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

WORK = {
    "a misspelt column": "try: read_counts(path, where={'grup': 0})\nexcept InputError: pass",
    "500 scattered cells": "assert len(read_counts(path, where={'group': 0}).cells) == 500",
    "every chunk": "sum(chunk.matrix.nnz for chunk in open_counts(path).chunks())",
    "all at once": "read_counts(path)",
}
# Linux's own figure for the peak, because getrusage would include this process's.
PROGRAM = """import sys, time
from pyvalid import InputError, open_counts, read_counts
path = sys.argv[1]
{}
peak = next(line for line in open('/proc/self/status') if line.startswith('VmHWM')).split()[1]
print(f'{{time.process_time():.1f}} CPU s, {{int(peak) * 1024 / 1e9:.2f}} GB')"""


def simulated(cells: int, genes: int, per_cell: int) -> anndata.AnnData:
    """Each cell has a count for one gene in each of ``per_cell`` equal ranges of the genes."""
    rng, width = np.random.default_rng(0), genes // per_cell
    indices = rng.integers(0, width, (cells, per_cell), np.int32) + width * np.arange(per_cell, dtype=np.int32)
    values = rng.integers(1, 6, indices.size, np.int8).astype(np.float32)
    matrix = sparse.csr_matrix((values, indices.ravel(), per_cell * np.arange(cells + 1)), shape=(cells, genes))
    obs = pd.DataFrame({"group": rng.permutation(cells) // 500}, index=[f"cell_{at}" for at in range(cells)])
    return anndata.AnnData(matrix, obs=obs, var=pd.DataFrame(index=[f"gene_{at}" for at in range(genes)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for name, default in {"--cells": 200_000, "--genes": 20_000, "--per-cell": 200}.items():
        parser.add_argument(name, type=int, default=default)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    data = simulated(given.cells, given.genes, given.per_cell)
    data.write_h5ad(given.folder / "by_cell.h5ad")
    data.write_zarr(given.folder / "by_cell.zarr")
    data.X = matrix = sparse.csc_matrix(data.X)
    data.write_h5ad(given.folder / "by_gene.h5ad")
    print(f"{matrix.nnz:,} counts above zero")
    del data, matrix
    for name in "by_cell.h5ad", "by_cell.zarr", "by_gene.h5ad":
        for work, code in WORK.items():
            print(f"{name}, {work}: ", end="", flush=True)
            subprocess.run([sys.executable, "-c", PROGRAM.format(code), given.folder / name], check=True)


if __name__ == "__main__":
    main()
