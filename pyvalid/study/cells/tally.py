"""All that the model needs to know about the cells of each sample, gene by gene.

With size factors k fixed, and without terms that depend on the counts alone, a sample's log-likelihood is

    sum_j sum_{n < x_j} log(1 + n delta)  +  log(mu) sum_j x_j  -  sum_j (x_j + 1 / delta) log(1 + delta mu k_j).

The first sum needs only the histogram of the counts. The last is smooth in log k, so interpolation moves the cells and
their counts to a few Chebyshev nodes. Nothing after the tally costs anything for each cell.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.study.cells.covariates import Covariates


class Strays(NamedTuple):
    """The censored counts, each at a ``site``, which is gene x samples + sample."""

    site: NDArray[np.intp]
    size_factor: NDArray[np.float64]
    cap: NDArray[np.float64]
    debris: NDArray[np.bool_]
    shape: tuple[int, ...]

    def at(self, values: NDArray) -> NDArray[np.float64]:
        """From (..., gene, sample) values to (..., stray count)."""
        return values.reshape(*values.shape[:-2], -1)[..., self.site]

    def total(self, values: NDArray) -> NDArray[np.float64]:
        """Sums from (..., stray count) to (..., gene, sample)."""
        sums = np.zeros((*values.shape[:-1], self.shape[0] * self.shape[1]))
        np.add.at(sums.T, self.site, values.T)
        return sums.reshape(*values.shape[:-1], *self.shape)


@dataclass(frozen=True, eq=False)
class Tally:
    """Sufficient statistics of the counts. A stray count stands at its cap, and is listed as ``censored``."""

    totals: NDArray[np.float64]
    """(gene, sample) sums of counts."""
    node_sizes: NDArray[np.float64]
    """(node, sample) size factors at which the likelihood is evaluated."""
    node_cells: NDArray[np.float64]
    """(node, 1, sample): each sample's cells, shared out among its nodes. With ``covariates``, (node, gene, sample)."""
    node_counts: NDArray[np.float64]
    """(node, gene, sample): their counts, likewise."""
    histogram: sparse.csr_array
    """Row gene x samples + sample has, in column x, the number of cells with a count of x, for x of 2 or more."""
    sample: NDArray[np.integer]
    size_factors: NDArray[np.float64]
    """Of each cell."""
    censored: sparse.csr_array
    """(gene, cell): the caps of the counts of which the model believes only that they are at least so high."""
    log_kept: NDArray[np.float64]
    """(gene, sample) logs of the share of the molecules that the caps leave, times the factor by which ambient RNA
    raises the gene there. ``likelihood.log_w`` adds what the negative binomial expects beyond the caps."""
    log_diluted: NDArray[np.float64]
    """(gene, sample): what ambient RNA and a lack of depth add to log delta."""
    rough_delta: NDArray[np.float64]
    """Each gene's over-dispersion within samples, as if they all had one."""
    silent: NDArray[np.bool_]
    """(gene, sample): where there is no count. The likelihood has ``rough_delta`` there, in place of the sample's."""
    debris: NDArray[np.bool_]
    """(gene, sample): where a stray count may be debris."""
    covariates: Covariates | None = None
    """Properties of the cells, by which a cell's size factor differs from gene to gene."""
    is_w_fixed: bool = False
    """Whether ``log_kept`` is the whole of log w, as it is in a resolved model."""

    @cached_property
    def cells(self) -> NDArray[np.intp]:
        """The number of cells in each sample."""
        return np.bincount(self.sample, minlength=self.totals.shape[1])

    @cached_property
    def exposure(self) -> NDArray[np.float64]:
        """Each sample's sum of size factors."""
        return np.bincount(self.sample, self.size_factors, self.totals.shape[1])

    @cached_property
    def exposures(self) -> NDArray[np.float64]:
        """The same as (1, sample), or with ``covariates`` as (gene, sample)."""
        return np.einsum("ngs,ns->gs", self.node_cells, self.node_sizes)

    @property
    def log_mu(self) -> NDArray[np.float64]:
        """(gene, sample) log means, from each sample alone. Half a count is added, so that they are finite."""
        return np.log((self.totals + 0.5) / self.exposures)

    @cached_property
    def level(self) -> NDArray[np.float64]:
        """Each gene's log mean, with every sample given the same weight."""
        return np.log((self.totals / self.exposures).mean(axis=1) + 0.5 / self.exposure.sum())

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
    def squares(self) -> NDArray[np.float64]:
        """Sums of k^2, in the shape of ``exposures``."""
        return np.einsum("ngs,ns->gs", self.node_cells, self.node_sizes**2)

    @cached_property
    def strays(self) -> Strays:
        gene, cell = np.repeat(np.arange(len(self.totals)), np.diff(self.censored.indptr)), self.censored.indices
        site = gene * self.totals.shape[1] + self.sample[cell]
        caps, debris = self.censored.data.astype(float), self.debris.reshape(-1)[site]
        return Strays(site, self.factors_at(gene, cell), caps, debris, self.totals.shape)

    def factors_at(self, gene: NDArray[np.integer], cell: NDArray[np.integer]) -> NDArray[np.float64]:
        """The size factors of single counts."""
        return self.size_factors[cell] * (np.exp(self.covariates.log_factors_at(gene, cell)) if self.covariates else 1)

    def in_likelihood(self, log_delta: NDArray) -> NDArray[np.float64]:
        """(..., gene, sample) log delta as the likelihood takes it, so that a sample with no count says nothing."""
        return np.where(self.silent, np.log(self.rough_delta)[:, None], log_delta)

    def _sum_over_cells(self, values: NDArray) -> NDArray[np.float64]:
        """(gene, sample) sums of a function of the count, given at each stored entry of the histogram."""
        rows = np.repeat(np.arange(self.totals.size), np.diff(self.histogram.indptr))
        return np.bincount(rows, self.histogram.data * values, self.totals.size).reshape(self.totals.shape)

    def select(self, genes: NDArray | slice = slice(None), samples: NDArray | slice = slice(None)) -> Self:
        """Keep some genes or samples, each given as a mask, positions or a slice."""
        kept = np.arange(len(self.totals))[genes]
        rows = kept[:, None] * self.totals.shape[1] + np.arange(self.totals.shape[1])[None, samples]
        number = np.full(self.totals.shape[1], -1, np.int32)
        number[samples] = np.arange(rows.shape[1])
        cells: dict[str, Any] = {"censored": self.censored[kept]}
        own: NDArray | slice = slice(None)
        if not np.array_equal(number, np.arange(len(number))):
            own = np.flatnonzero(number[self.sample] >= 0)
            cells = {"censored": cells["censored"][:, own], "size_factors": self.size_factors[own]}
            cells["sample"] = number[self.sample[own]]
        totals = self.totals[kept][:, samples]
        return replace(
            self,
            totals=totals,
            node_sizes=self.node_sizes[:, samples],
            node_cells=(self.node_cells[:, kept] if self.covariates else self.node_cells)[..., samples],
            node_counts=_adding_up(self.node_counts[:, kept][..., samples], totals),
            histogram=self.histogram[rows.ravel()],
            log_kept=self.log_kept[kept][:, samples],
            log_diluted=self.log_diluted[kept][:, samples],
            rough_delta=self.rough_delta[kept],
            silent=self.silent[kept][:, samples],
            debris=self.debris[kept][:, samples],
            covariates=self.covariates and self.covariates.select(kept, own),
            **cells,
        )


def _adding_up(node_counts: NDArray, totals: NDArray) -> NDArray[np.float64]:
    """In double precision, with what single precision lost of the totals put back.

    Where counts come in bursts, cells / delta is under one count, and the likelihood turns on so small a difference.
    """
    if node_counts.dtype == np.float64:
        return node_counts
    return node_counts + (totals - node_counts.sum(axis=0, dtype=float))[None] / len(node_counts)
