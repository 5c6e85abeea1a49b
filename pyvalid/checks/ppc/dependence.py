"""Whether genes vary together from cell to cell more than the model predicts, as they do in a mixture of cell types.

A count's residual is that of ``study.cells.residuals``, about its mean over all the data sets, so whatever the model
explains (cell sizes, doses) is gone. The leading pattern is the first principal component of the genes' standardised
residuals, and the statistic is its share of their variance.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.checks.ppc.power import TRIALS, with_cell_types
from pyvalid.data.counts import Counts
from pyvalid.study.cells.residuals import residuals
from pyvalid.support.threads import map_threads

_GENES, _BEST_SEEN, _CELLS = 200, 1000, 2500
_PATTERNS_SHOWN = 10
# A gene follows the pattern if it has this squared correlation with it, and that is beyond chance at this level.
_FOLLOWS, _CHANCE = 0.1, 0.001
# A column of the cell table explains the pattern if it accounts for this share of it, with this many cells a level.
_EXPLAINS, _CELLS_A_LEVEL = 0.25, 5


def choose(counts: Counts, rng: np.random.Generator) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The positions of a random sample of the genes that are seen most often, and of the cells."""
    best_seen = np.argsort(-np.diff(counts.matrix.indptr), kind="stable")[:_BEST_SEEN]
    return np.sort(rng.permutation(best_seen)[:_GENES]), np.sort(rng.permutation(len(counts.cells))[:_CELLS])


@dataclass(frozen=True, eq=False)
class Dependence:
    """The leading patterns of a sample of genes, in the observed data set and then in each replicated one."""

    shares: NDArray
    """(data set, pattern): each pattern's share of the variance, largest first."""
    scores: pd.Series
    """Where each sampled cell lies along the observed leading pattern, in sds."""
    genes: int
    residuals_of: Callable[[NDArray], NDArray]
    """From a data set's counts to its residuals."""
    kept: NDArray
    """The counts of a few replicated data sets."""

    @classmethod
    def of(cls, sets: NDArray, cells: pd.Index) -> Self:
        """``sets`` are counts as (data set, gene, cell). Every one is centred and scaled alike."""
        mean = sets.mean(axis=0)
        excess = sum(((each - mean) ** 2).sum(axis=1) for each in sets) / (len(sets) - 1) - mean.sum(axis=1)
        delta = np.maximum(excess, 0)[:, None] / ((mean**2).sum(axis=1, keepdims=True) + 1e-12)
        # Cells whose residuals are larger in every gene would crowd out the rest.
        squares = sum((_standardised(residuals(each, mean, delta)) ** 2).mean(axis=0) for each in sets)
        residuals_of = partial(_scaled_residuals, mean, delta, np.sqrt(squares + 1e-12))
        shares = np.array([*map_threads(lambda each: _shares(residuals_of(each)), sets)], dtype=float)
        leading = np.linalg.svd(_standardised(residuals_of(sets[0])), full_matrices=False).Vh[0]
        scores = pd.Series(leading * np.sqrt(len(cells)), cells, float, "pattern")
        return cls(shares, scores, sets.shape[1], residuals_of, sets[1 : 1 + TRIALS].copy())

    def trials(self) -> Iterator[Self]:
        """What would have been found, had each of some replicates been observed with two cell types planted in it."""
        rng = np.random.default_rng(0)
        for each in self.kept:
            planted = _shares(self.residuals_of(with_cell_types(each, rng)))
            yield replace(self, shares=np.vstack([planted, self.shares[1:]]))

    @property
    def observed(self) -> float:
        return float(self.shares[0, 0])

    @property
    def predicted(self) -> float:
        return float(np.median(self.shares[1:, 0]))

    @property
    def most_extreme(self) -> bool:
        return self.observed > self.shares[1:, 0].max()

    @property
    def p_value(self) -> float:
        """From a Gumbel law with the replicates' moments. Its tail is heavier than a largest eigenvalue's."""
        replicated = self.shares[1:, 0]
        scale = max(replicated.std(ddof=1), 1e-6) * np.sqrt(6) / np.pi
        z = (self.observed - replicated.mean()) / scale + np.euler_gamma
        return float(-np.expm1(-np.exp(min(-z, 700))))

    def followers(self, counts: Counts) -> NDArray[np.bool_]:
        """Which genes, of all, follow the pattern once their counts are divided by the cells' totals."""
        matrix = counts.matrix[:, counts.cells.get_indexer(self.scores.index)].astype(float)
        totals, size = matrix.sum(axis=0), len(self.scores)
        matrix.data = np.log1p(matrix.data * totals.mean() / totals[matrix.indices])
        variance = matrix.power(2).mean(axis=1) - matrix.mean(axis=1) ** 2
        squared = (matrix @ self.scores.to_numpy() / size) ** 2
        return squared > np.maximum(variance, 1e-12) * max(_FOLLOWS, special.chdtri(1, _CHANCE) / size)

    def explanation(self, counts: Counts) -> tuple[str, float] | None:
        """The column that splits the cells into groups along the pattern, with the share of it that it explains."""
        table, size, explained = counts.cell_table.loc[self.scores.index], len(self.scores), {}
        for name, column in table.items():
            if 1 < (levels := column.nunique(dropna=False)) <= size / _CELLS_A_LEVEL:
                within = self.scores - self.scores.groupby(column, observed=True, dropna=False).transform("mean")
                explained[str(name)] = 1 - (within**2).sum() / (size - levels) / self.scores.var()
        best = max(explained.items(), key=lambda pair: pair[1], default=None)
        return best if best and best[1] > _EXPLAINS else None


def _scaled_residuals(mean: NDArray, delta: NDArray, cell_sd: NDArray, counts: NDArray) -> NDArray:
    return residuals(counts, mean, delta) / cell_sd[None, :]


def _shares(values: NDArray) -> NDArray:
    rows = _standardised(values)
    return np.linalg.eigvalsh(rows @ rows.T)[::-1][:_PATTERNS_SHOWN] / len(rows)


def _standardised(values: NDArray) -> NDArray:
    """Rows of mean 0 and length 1, or of zeros if they are constant."""
    centred = values - values.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-4)
