"""All that the model needs to know about the cells of each sample, gene by gene.

With size factors k fixed, and without terms that depend on the counts alone, a sample's log-likelihood is

    sum_j sum_{n < x_j} log(1 + n delta)  +  log(mu) sum_j x_j  -  sum_j (x_j + 1 / delta) log(1 + delta mu k_j).

The first sum needs only the histogram of the counts. The last is smooth in log k, so interpolation moves the cells and
their counts to a few Chebyshev nodes. Nothing after the tally costs anything for each cell.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.study.cells.strays import moment_delta


@dataclass(frozen=True, eq=False)
class Tally:
    """Sufficient statistics of the counts, after stray counts were capped."""

    totals: NDArray[np.float64]
    """(gene, sample) sums of counts."""
    node_sizes: NDArray[np.float64]
    """(node, sample) size factors at which the likelihood is evaluated."""
    node_cells: NDArray[np.float64]
    """(node, sample): each sample's cells, shared out among its nodes."""
    node_counts: NDArray[np.float64]
    """(node, gene, sample): their counts, likewise."""
    histogram: sparse.csr_array
    """Row gene x samples + sample has, in column x, the number of cells with a count of x, for x of 2 or more."""

    @property
    def cells(self) -> NDArray[np.intp]:
        """The number of cells in each sample."""
        return self.node_cells.sum(axis=0).round().astype(np.intp)

    @cached_property
    def exposure(self) -> NDArray[np.float64]:
        """Each sample's sum of size factors."""
        return (self.node_cells * self.node_sizes).sum(axis=0)

    @property
    def log_mu(self) -> NDArray[np.float64]:
        """(gene, sample) log means, from each sample alone. Half a count is added, so that they are finite."""
        return np.log((self.totals + 0.5) / self.exposure)

    @property
    def level(self) -> NDArray[np.float64]:
        """Each gene's log mean, with every sample given the same weight."""
        return np.log((self.totals / self.exposure).mean(axis=1) + 0.5 / self.exposure.sum())

    @property
    def detected(self) -> NDArray[np.intp]:
        """(gene, sample): in how many cells there is a count."""
        return (self.totals - self._sum_over_cells(self.histogram.indices - 1.0)).round().astype(np.intp)

    @property
    def pairs(self) -> NDArray[np.float64]:
        """(gene, sample) sums of x (x - 1)."""
        return self._sum_over_cells(self.histogram.indices * (self.histogram.indices - 1.0))

    @property
    def weighted(self) -> NDArray[np.float64]:
        """(gene, sample) sums of x k."""
        return np.einsum("ngs,ns->gs", self.node_counts, self.node_sizes)

    @property
    def rough_delta(self) -> NDArray[np.float64]:
        """Each gene's over-dispersion within samples, by moments."""
        squares = (self.node_cells * self.node_sizes**2).sum(axis=0)
        return moment_delta(np.exp(self.log_mu), self.weighted, self.pairs, squares)

    def _sum_over_cells(self, values: NDArray) -> NDArray[np.float64]:
        """(gene, sample) sums of a function of the count, given at each stored entry of the histogram."""
        rows = np.repeat(np.arange(self.totals.size), np.diff(self.histogram.indptr))
        return np.bincount(rows, self.histogram.data * values, self.totals.size).reshape(self.totals.shape)

    def select(self, genes: NDArray | slice = slice(None), samples: NDArray | slice = slice(None)) -> Self:
        """Keep some genes or samples, each given as a mask, positions or a slice."""
        kept = np.arange(len(self.totals))[genes]
        rows = kept[:, None] * self.totals.shape[1] + np.arange(self.totals.shape[1])[None, samples]
        return replace(
            self,
            totals=self.totals[kept][:, samples],
            node_sizes=self.node_sizes[:, samples],
            node_cells=self.node_cells[:, samples],
            node_counts=self.node_counts[:, kept][..., samples],
            histogram=self.histogram[rows.ravel()],
        )
