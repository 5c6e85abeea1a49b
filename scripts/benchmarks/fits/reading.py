"""Time and peak memory of reading some or all cells of a large simulated AnnData."""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from ..bench import Bench, Figures
from ..timing import USUAL_CACHE, timed

WORK = {
    "a misspelt column": "try: read_counts(path, where={'grup': 0})\nexcept InputError: pass",
    "500 scattered cells": "assert len(read_counts(path, where={'group': 0}).cells) == 500",
    "every chunk": "sum(chunk.matrix.nnz for chunk in open_counts(path).chunks())",
    "all at once": "read_counts(path)",
}
PROGRAM = "import sys\nfrom pyvalid import InputError, open_counts, read_counts\npath = sys.argv[1]\n{}"


def simulated(cells: int, genes: int, per_cell: int) -> anndata.AnnData:
    """Each cell has a count for one gene in each of ``per_cell`` equal ranges of the genes."""
    rng, width = np.random.default_rng(0), genes // per_cell
    indices = rng.integers(0, width, (cells, per_cell), np.int32) + width * np.arange(per_cell, dtype=np.int32)
    values = rng.integers(1, 6, indices.size, np.int8).astype(np.float32)
    matrix = sparse.csr_matrix((values, indices.ravel(), per_cell * np.arange(cells + 1)), shape=(cells, genes))
    obs = pd.DataFrame({"group": rng.permutation(cells) // 500}, index=[f"cell_{at}" for at in range(cells)])
    return anndata.AnnData(matrix, obs=obs, var=pd.DataFrame(index=[f"gene_{at}" for at in range(genes)]))


def measure(bench: Bench) -> Figures:
    data = simulated(*bench.size((200_000, 20_000, 200), (1000, 200, 20)))
    data.write_h5ad(bench.folder / "by_cell.h5ad")
    data.write_zarr(bench.folder / "by_cell.zarr")
    data.X = matrix = sparse.csc_matrix(data.X)
    data.write_h5ad(bench.folder / "by_gene.h5ad")
    yield f"{matrix.nnz:,} counts above zero"
    del data, matrix
    for name in bench.cases(dict.fromkeys(["by_cell.h5ad", "by_cell.zarr", "by_gene.h5ad"])):
        for work, code in WORK.items():
            yield f"{name}, {work}: {timed(['-c', PROGRAM.format(code), bench.folder / name], USUAL_CACHE)}"
