"""Planting known changes in real counts.

A count x is Poisson about a hidden rate. Keeping each molecule with probability g, or adding Poisson((g - 1) rate) more
with the rate drawn from its posterior, makes it Poisson about g times that rate. So one factor g for all the cells of a
group changes the mean. For the over-dispersion, each cell has a factor of its own:

    rate ~ Gamma(a),  g ~ fold Beta(a / fold, a - a / fold)   give   g rate ~ Gamma(a / fold), with the same mean,

where a = 1 / delta. Subjects still differ as they did, genes still vary together, and stray counts stay stray.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data.counts import Counts
from pyvalid.study.run import fit_batches


@dataclass(frozen=True, eq=False)
class Planter:
    """Real counts, with the negative binomial that each is nearest to."""

    counts: Counts
    means: NDArray[np.float64]
    """(gene, sample), where the samples are the batches."""
    size_factors: NDArray[np.float64]
    delta: NDArray[np.float64]

    @classmethod
    def of(cls, counts: Counts) -> Self:
        fit = fit_batches(counts).group()
        batch, size = counts.batch_codes, len(counts.cells)
        totals = counts.matrix @ sparse.csr_array((np.ones(size), batch, np.arange(size + 1)))
        means = (totals.toarray() + 0.3) / np.bincount(batch, fit.size_factors)
        delta = np.exp(fit.log_delta_at(np.ones((1, 1)))[:, 0])
        return cls(counts, means, fit.size_factors, fit.spread(delta, 1.0))

    def change_means(self, folds: NDArray, first: NDArray[np.bool_], rng: np.random.Generator) -> sparse.csr_array:
        """Counts in which each gene's mean is ``folds`` times as high in the ``first`` cells as in the others."""
        genes = np.flatnonzero(folds != 1)
        return self.scaled(genes, (np.where(first, folds[gene], 1 / folds[gene]) ** 0.5 for gene in genes), rng)

    def change_dispersions(
        self, folds: NDArray, first: NDArray[np.bool_], rng: np.random.Generator
    ) -> sparse.csr_array:
        """The same for delta, which is raised in the ``first`` cells or in the others."""

        def factors(gene: int) -> NDArray:
            shape, fold = 1 / self.delta[gene], max(folds[gene], 1 / folds[gene])
            drawn = fold * rng.beta(shape / fold, shape - shape / fold, len(first))
            return np.where(first == (folds[gene] > 1), drawn, 1)

        genes = np.flatnonzero(folds != 1)
        return self.scaled(genes, map(factors, genes), rng)

    def scaled(self, genes: NDArray[np.intp], factors: Iterable[NDArray], rng: np.random.Generator) -> sparse.csr_array:
        """Counts in which the rates of some genes are multiplied by a factor for each cell."""
        matrix, rows = self.counts.matrix, []
        for gene, factor in zip(genes, factors, strict=True):
            count, shape = matrix[[gene]].toarray()[0], 1 / self.delta[gene]
            mean = self.means[gene, self.counts.batch_codes] * self.size_factors
            rate = rng.gamma(shape + count, mean / (shape + mean))
            changed = rng.binomial(count, np.minimum(factor, 1)) + rng.poisson(np.maximum(factor - 1, 0) * rate)
            rows.append(sparse.csr_array(changed[None, :]))
        order = np.arange(matrix.shape[0])
        order[genes] = len(order) + np.arange(len(genes))
        return sparse.vstack([matrix, *rows], format="csr")[order]
