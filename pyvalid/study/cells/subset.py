"""A bounded subset of a group's cells, held in memory, for whatever needs many rounds over single cells."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.study.cells.covariates import Covariates
from pyvalid.study.cells.residuals import residuals
from pyvalid.support.threads import slices

MOST_CELLS, _FEWEST_CELLS, _LEAST_IN_A_SAMPLE = 20_000, 2000, 20
MOST_ENTRIES = 2**26
"""How many counts above zero the subsets of all a study's groups share."""
_VALUES_AT_ONCE = 2**22


def subset_size(entries: int, entries_a_cell: float) -> int:
    """How many cells a subset has, if it may hold about so many counts above zero."""
    return int(np.clip(entries / max(entries_a_cell, 1), _FEWEST_CELLS, MOST_CELLS))


def choose_cells(sample: NDArray[np.integer], most: int = MOST_CELLS) -> NDArray[np.intp]:
    """The positions of about ``most`` cells, in order of their samples. The largest samples give up cells first.

    They are evenly spaced within each sample, so the choice needs no seed.
    """
    sizes, order = np.bincount(sample), np.argsort(sample, kind="stable")
    limits = np.arange(_LEAST_IN_A_SAMPLE, max(most, _LEAST_IN_A_SAMPLE) + 1)
    taken = np.cumsum(len(sizes) - np.searchsorted(np.sort(sizes), np.arange(limits[-1]), "right"))[limits - 1]
    kept = np.minimum(sizes, limits[max(0, int(np.searchsorted(taken, most, "right")) - 1)])
    firsts = sizes.cumsum() - sizes
    return order[np.concatenate([f + np.arange(k) * n // k for f, n, k in zip(firsts, sizes, kept, strict=True)])]


@dataclass(frozen=True, eq=False)
class Subset:
    """Cells of every sample, in order of their samples."""

    counts: sparse.csr_array
    """(gene, cell)."""
    sample: NDArray[np.intp]
    size_factors: NDArray[np.float64]
    positions: NDArray[np.intp]
    """Among the group's cells."""
    covariates: Covariates | None = None
    """Of these cells, where the study is adjusted for properties of cells."""

    @cached_property
    def sizes(self) -> NDArray[np.intp]:
        """The number of cells in each sample."""
        return np.bincount(self.sample)

    @cached_property
    def runs(self) -> list[slice]:
        """Each sample's cells."""
        return [slice(end - size, end) for end, size in zip(self.sizes.cumsum(), self.sizes, strict=True)]

    def total(self, values: NDArray) -> NDArray:
        """(..., sample) sums of (..., cell) values."""
        return np.add.reduceat(values, self.sizes.cumsum() - self.sizes, axis=-1)

    def spread(self, values: NDArray) -> NDArray:
        """(..., cell) copies of (..., sample) values."""
        return np.repeat(values, self.sizes, axis=-1)

    def centred(self, values: NDArray) -> NDArray:
        """(..., cell) values, less their mean in each sample."""
        return values - self.spread(self.total(values) / self.sizes.astype(values.dtype))

    def blocks(self, genes: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
        """The genes, as many at a time as can be made dense."""
        return (genes[part] for part in slices(len(genes), len(self.sample), values=_VALUES_AT_ONCE))

    def dense(self, genes: NDArray[np.intp]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The (gene, cell) counts, and the size factors, which with covariates differ between genes."""
        counts, sizes = self.counts[genes].astype(np.float32).toarray(), self.size_factors.astype(np.float32)[None, :]
        return counts, sizes if self.covariates is None else sizes * np.exp(self.covariates.log_factors(genes=genes))

    def mean(self, counts: NDArray, sizes: NDArray) -> NDArray[np.float32]:
        """What each of some dense counts is expected to be, from its sample's total."""
        return self.spread((self.total(counts) + np.float32(0.01)) / self.total(sizes)) * sizes

    def residuals(self, genes: NDArray[np.intp], delta: NDArray) -> NDArray[np.float32]:
        """(gene, cell) residuals, centred in each sample. ``delta`` has a value for every gene of the study."""
        found = []
        for part in slices(len(genes), len(self.sample)):
            counts, sizes = self.dense(genes[part])
            found.append(self.centred(residuals(counts, self.mean(counts, sizes), delta[genes[part], None])))
        return np.vstack(found) if found else np.empty((0, len(self.sample)), np.float32)

    @cached_property
    def depth(self) -> NDArray[np.float32]:
        """Each cell's log size factor, less its sample's mean."""
        return self.centred(np.log(self.size_factors)).astype(np.float32)

    def net_of_depth(self, values: NDArray) -> NDArray:
        """Centred (row, cell) values, less what follows the cells' sizes. Few genes are quite proportional to size.

        That is a slope on log size in each sample, and one bend that the samples share.
        """
        unit = self.depth / self.spread(np.sqrt(self.total(self.depth**2)) + np.float32(1e-3))

        def without_slopes(rows: NDArray) -> NDArray:
            return rows - self.spread(self.total(rows * unit[None, :])) * unit[None, :]

        bend, values = without_slopes(self.centred(self.depth**2)[None, :]), without_slopes(values)
        return values - (values @ bend.T) * bend / ((bend**2).sum() + np.float32(1e-6))

    def gains(self, genes: NDArray[np.intp], delta: NDArray) -> NDArray[np.float64]:
        """(gene, sample): how far a residual moves with the log of a cell's expression, sqrt(m / (1 + delta m)).

        Dividing by it puts samples of any depth and any mean on one scale.
        """
        members = sparse.csr_array((np.ones(len(self.sample)), self.sample, np.arange(len(self.sample) + 1)))
        mean = ((self.counts[genes] @ members).toarray() + 0.5) / self.sizes[None, :]
        return np.sqrt(mean / (1 + delta[genes, None] * mean))

    def select(self, genes: NDArray[np.intp]) -> Self:
        return replace(self, counts=self.counts[genes], covariates=self.covariates and self.covariates.select(genes))

    def regress(self, genes: NDArray[np.intp], covariates: Covariates) -> Covariates:
        """The ``covariates`` of these cells, with the slopes of these genes."""
        for block in self.blocks(genes):
            covariates = covariates.fitted(
                self.counts[block].astype(np.float32).toarray(), self.size_factors, self.sample
            )
        return covariates
