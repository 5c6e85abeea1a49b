"""Real cells, split at random into conditions A and B, with known changes.

Each function gives an AnnData with obs["condition"], and var["truth"]: "higher in A", "higher in B" or "none".
Differences between subjects, dependence between genes and stray counts stay as they were.
"""

import runpy
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Self

import anndata
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.checks.calls.planting import Planter
from pyvalid.data.counts import Counts

from .bench import Bench
from .studies import Cells

SHARE, FOLDS = 0.1, (2, 3, 4)
_LEAST_MEAN = 0.2
# Seeds that are this far apart never meet in one run.
_ANOTHER_SEED = 10**6


@dataclass(frozen=True)
class Changes:
    fold: NDArray
    """Of each gene, and 1 in most."""
    in_b: NDArray
    """Whether it is B that has the higher value."""

    @classmethod
    def draw(cls, genes: int, rng: np.random.Generator, chosen: NDArray | None = None) -> Self:
        """The genes at the ``chosen`` positions change: by default a tenth, at random."""
        changed = np.isin(range(genes), rng.permutation(genes)[: int(SHARE * genes)] if chosen is None else chosen)
        return cls(np.where(changed, rng.choice(FOLDS, genes), 1), rng.random(genes) < 0.5)

    @property
    def truth(self) -> NDArray:
        return np.where(self.fold == 1, "none", np.where(self.in_b, "higher in B", "higher in A"))


def split(cells: Cells, rng: np.random.Generator, *, paired: bool = False) -> NDArray:
    """Which cells are in B: those of half of the donors, or if ``paired`` half of all."""
    unit = np.arange(cells.data.n_obs) if paired else pd.factorize(cells.data.obs["donor"])[0]
    while True:
        in_b = rng.permutation(unit.max() + 1)[unit] < (unit.max() + 1) // 2
        if not _is_real(cells, in_b):
            return in_b


def expressed(cells: Cells, genes: int, rng: np.random.Generator) -> NDArray:
    """The positions of some genes, at random among those with enough counts for a change in mean to show."""
    return rng.permutation(np.flatnonzero(np.asarray(cells.data.X.mean(axis=0)).ravel() > _LEAST_MEAN))[:genes]


def as_study(cells: Cells, counts: NDArray | sparse.sparray, in_b: NDArray, truth: NDArray | str) -> anndata.AnnData:
    """``counts`` are (cell, gene)."""
    obs, var = cells.data.obs.assign(condition=np.where(in_b, "B", "A")), cells.data.var.assign(truth=truth)
    return anndata.AnnData(sparse.csr_matrix(counts, dtype=np.int32), obs=obs, var=var)


def variability(bench: Bench, cells: Cells, seed: int, *, paired: bool = False) -> anndata.AnnData:
    """Some genes have 2, 3 or 4 times the over-dispersion in one condition, and the same mean."""
    if bench.plant:
        plant = runpy.run_path(str(bench.plant))["plant"]
        studies = (plant(cells.data, "donor", each, paired) for each in count(seed, _ANOTHER_SEED))
        return next(study for study in studies if not _is_real(cells, (study.obs["condition"] == "B").to_numpy()))
    rng = np.random.default_rng(seed)
    in_b, changes = split(cells, rng, paired=paired), Changes.draw(cells.data.n_vars, rng)
    counts = planter_of(cells).change_dispersions(np.where(changes.in_b, changes.fold, 1 / changes.fold), in_b, rng)
    return as_study(cells, counts.T, in_b, changes.truth)


def means(cells: Cells, seed: int, chosen: NDArray | None = None) -> anndata.AnnData:
    """One condition keeps a half, a third or a quarter of some genes' molecules, which leaves delta as it was."""
    rng = np.random.default_rng(seed)
    in_b, changes = split(cells, rng), Changes.draw(cells.data.n_vars, rng, chosen)
    kept = np.where(in_b[:, None] == changes.in_b, 1, 1 / changes.fold)
    return as_study(cells, rng.binomial(cells.data.X.toarray(), kept), in_b, changes.truth)


def thinned_variability(cells: Cells, seed: int) -> anndata.AnnData:
    """Some genes keep half their molecules: evenly in one condition, and in the other by a share that varies by cell.

    A share whose squared coefficient of variation is v turns 1 + delta into (1 + delta) (1 + v), whatever the counts'
    distribution.
    """
    rng, counts = np.random.default_rng(seed), cells.data.X.toarray()
    in_b, changes = split(cells, rng), Changes.draw(cells.data.n_vars, rng)
    size = counts.sum(axis=1) / counts.sum(axis=1).mean()
    for gene in np.flatnonzero(changes.fold > 1):
        x = np.minimum(counts[:, gene], np.ceil(np.quantile(counts[:, gene] / size, 0.997) * size))
        delta = max((x * (x - 1)).sum() / (x.mean() ** 2 * (size**2).sum()) - 1, 0.03)
        shape = (1 / min((changes.fold[gene] - 1) * delta / (1 + delta), 0.95) - 1) / 2
        share = np.where(in_b == changes.in_b[gene], rng.beta(shape, shape, len(size)), 0.5)
        counts[:, gene] = rng.binomial(counts[:, gene], share)
    return as_study(cells, counts, in_b, changes.truth)


def _is_real(cells: Cells, in_b: NDArray) -> bool:
    """Whether a split is the study's own condition, under which genes that nobody planted do change."""
    if "condition" not in cells.data.obs:
        return False
    real = pd.factorize(cells.data.obs["condition"])[0]
    return bool((real == in_b).all() or (real == ~in_b).all())


@cache
def planter_of(cells: Cells) -> Planter:
    return Planter.of(Counts.from_arrays(cells.data.X.T, batch=cells.data.obs["donor"]))
