"""Real cells with changes planted in any classes of them, for designs beyond two groups."""

import anndata
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.checks.calls.planting import Planter
from pyvalid.data.counts import Counts

FOLD, SHARE = 3, 0.06
"""Of each change, and of the genes that have each pattern of changes."""
_LEAST_MEAN = 0.2

type Planters = list[tuple[NDArray, Planter]]
"""Each with the positions of its cells."""


def dealt(labels: pd.Series, levels: list, rng: np.random.Generator) -> NDArray:
    """Each cell's level, when the distinct ``labels`` are dealt out to the levels at random."""
    codes = pd.factorize(labels)[0]
    return np.array(levels)[rng.permutation(codes.max() + 1)[codes] % len(levels)]


def some_genes(data: anndata.AnnData) -> anndata.AnnData:
    """Up to 450 of the genes with a mean of 0.2, and 150 of the others, evenly spaced. It keeps the runs short."""
    high = np.asarray(data.X.mean(axis=0)).ravel() > _LEAST_MEAN
    kinds = [(np.flatnonzero(high), 450), (np.flatnonzero(~high), 150)]
    kept = [genes[np.linspace(0, len(genes) - 1, min(len(genes), most)).astype(int)] for genes, most in kinds]
    return data[:, np.sort(np.concatenate(kept))].copy()


def patterns(data: anndata.AnnData, count: int, rng: np.random.Generator, within: NDArray | None = None) -> NDArray:
    """Each gene's pattern, from 0, or -1. Genes with a mean under 0.2 in any class ``within`` have none."""
    classes = np.zeros(data.n_obs) if within is None else within
    least = np.min([np.asarray(data.X[classes == each].mean(axis=0)).ravel() for each in np.unique(classes)], axis=0)
    usable, found = rng.permutation(np.flatnonzero(least > _LEAST_MEAN)), np.full(data.n_vars, -1)
    chosen = usable[: count * round(SHARE * len(usable))]
    found[chosen] = np.arange(len(chosen)) % count
    return found


def with_means(data: anndata.AnnData, log_fold: NDArray, rng: np.random.Generator) -> anndata.AnnData:
    """``log_fold`` is (cell, gene). Molecules are thinned, so the cells in which a gene is highest keep all theirs."""
    return _with_counts(data, rng.binomial(data.X.toarray().astype(int), np.exp(log_fold - log_fold.max(axis=0))))


def with_variability(
    data: anndata.AnnData, planters: Planters, log_fold: NDArray, rng: np.random.Generator
) -> anndata.AnnData:
    """The same for delta, which is left as it is in the cells where it is to be lowest."""
    counts, raised = data.X.toarray(), np.exp(log_fold - log_fold.min(axis=0)).round(6)
    for cells, planter in planters:
        kind = pd.factorize(raised[cells] @ rng.random(data.n_vars))[0]
        for own in (kind == each for each in range(kind.max() + 1)):
            counts[cells[own]] = planter.change_dispersions(raised[cells[own][0]], own, rng).T[own].toarray()
    return _with_counts(data, counts)


def planters_of(data: anndata.AnnData) -> Planters:
    """One for each cell type and real condition, since a fold is of the gene's own delta in those cells."""
    kinds = data.obs.groupby([*data.obs.columns.intersection(["cell_type", "condition"])], observed=True).indices
    counts = Counts.from_arrays(data.X.T, batch=data.obs["donor"])
    return [(cells, Planter.of(counts.select(cells=cells))) for cells in kinds.values()]


def _with_counts(data: anndata.AnnData, counts: NDArray) -> anndata.AnnData:
    return anndata.AnnData(sparse.csr_matrix(counts, dtype=np.int32), obs=data.obs, var=data.var)
