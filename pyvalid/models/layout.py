"""Where each gene and cell sits in the JAX engines' padded arrays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from pyvalid.models.interpolation import nodes_needed

# A cell joins the interpolation grid if its log kappa has a smaller sd than this. The grid extends this many sds
# past every such cell; even the least informed of them would go that far less than once in a million steps.
_GRIDDED_SD = 0.35
_REACH_IN_SDS = 10
# Room for the spread of log kappa to turn out wider than its first estimate.
_SPARE_WIDTH = 0.3
# Below this many entries a direct pass is as quick as building the grid.
SMALL_MATRIX = 20_000
# From this many entries the two matrix products are most of a sweep, and single precision halves them. Its rounding
# grows with the totals: at these limits it changes a log acceptance ratio by about 0.002 at most.
_LARGE_MATRIX = 2_000_000
_SINGLE_CELL_TOTAL, _SINGLE_GENE_TOTAL = 3e4, 1e7
# Up to this many genes spare nodes cost little, and they let data sets that differ a little share a compiled program.
FEW_GENES = 2000


@dataclass(frozen=True, eq=False)
class Layout:
    """Sizes are rounded up, so that data sets of similar size share one compiled program."""

    genes: int
    cells: int
    direct: int
    """Slots at the start for the cells whose likelihood is not interpolated."""
    nodes: int
    slot: NDArray[np.intp]
    """Each cell's slot."""
    reach: NDArray[np.floating]
    single: bool = False
    """Whether the two matrix products are taken in single precision."""

    @classmethod
    def choose(cls, matrix: sparse.csr_array, log_kappa: NDArray, sd: NDArray) -> Self:
        """Lay out (gene, cell) counts, given each cell's estimated log kappa and its posterior sd."""
        n_genes, n_cells = matrix.shape
        reach, gridded = _REACH_IN_SDS * sd, (sd < _GRIDDED_SD) & (n_genes * n_cells > SMALL_MATRIX)
        nodes = _nodes(matrix, log_kappa[gridded], reach[gridded], _SPARE_WIDTH) if gridded.any() else 0
        if n_genes <= FEW_GENES:
            nodes = _round_up(nodes, 4)
        if gridded.sum() <= nodes:
            gridded, nodes = np.zeros(n_cells, dtype=bool), 0
        direct = _round_up(int((~gridded).sum()), 16)
        slot = np.where(gridded, direct + gridded.cumsum(), (~gridded).cumsum()) - 1
        return cls(_round_up(n_genes, 32), direct + _round_up(int(gridded.sum()), 16), direct, nodes, slot, reach)

    def quickened(self, matrix: sparse.csr_array) -> Self:
        """In single precision if that pays and is safe, for a sampler that decides on one gene or cell at a time."""
        pays = (self.cells - self.direct) * self.genes > _LARGE_MATRIX
        safe = matrix.sum(axis=0).max() <= _SINGLE_CELL_TOTAL and matrix.sum(axis=1).max() <= _SINGLE_GENE_TOTAL
        return replace(self, single=bool(pays and safe))

    def suits(self, matrix: sparse.csr_array, log_kappa: NDArray, sd: NDArray) -> bool:
        """Whether the grid is still accurate and long enough, now that the cells are better known."""
        gridded = self.slot >= self.direct
        if not gridded.any():
            return True
        long_enough = (self.reach > 0.6 * _REACH_IN_SDS * sd)[gridded].all()
        return bool(long_enough) and _nodes(matrix, log_kappa[gridded], self.reach[gridded], 0) <= self.nodes

    def by_gene(self, values: ArrayLike, fill: float = 0.0) -> NDArray[np.floating]:
        """Pad the last axis from genes to slots."""
        values = np.asarray(values)
        padded = np.full((*values.shape[:-1], self.genes), fill)
        padded[..., : values.shape[-1]] = values
        return padded

    def by_cell(self, values: ArrayLike, fill: float = 0.0) -> NDArray[np.floating]:
        """Move the last axis from cells to slots."""
        padded = np.full((*np.shape(values)[:-1], self.cells), fill)
        padded[..., self.slot] = values
        return padded


def _nodes(matrix: sparse.csr_array, log_kappa: NDArray, reach: NDArray, spare: float) -> int:
    width = (log_kappa + reach).max() - (log_kappa - reach).min() + spare
    # The interpolated term weighs each entry by its count and, about as much again, by its mean.
    return nodes_needed(width, 2 * max(matrix.sum(axis=0).max(), matrix.sum(axis=1).max()))


def _round_up(size: int, least_step: int) -> int:
    step = max(least_step, 1 << max(0, size.bit_length() - 6))
    return -(-size // step) * step
