"""Where each gene and cell sits in the JAX engines' padded arrays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from pyvalid.models.interpolation import coefficient_size, nodes_needed

# A cell joins the interpolation grid if its log kappa has a smaller sd than this. The grid extends this many sds
# past every such cell; even the least informed of them would go that far less than once in a million steps.
_GRIDDED_SD = 0.35
_REACH_IN_SDS = 10
# Room for the spread of log kappa to turn out wider than its first estimate.
_SPARE_WIDTH = 0.3
# Below this many entries a direct pass is as quick as building the grid.
SMALL_MATRIX = 20_000
# From this many entries and cells the two matrix products are much of a sweep, and it pays to take them in bytes.
_LARGE_MATRIX, _MANY_CELLS = 500_000, 200
DIGITS = 4
"""The most digits in base 256 that a factor of those products keeps."""
# The sd of the rounding that any one dropped digit may leave in a gene's or a cell's log-likelihood.
_ROUNDING = 1e-4
_LARGEST_BYTE = 127
# A sum of bytes times digits must fit in 32 bits.
_LARGEST_TOTAL = 2**24 - 1
# Up to this many genes, spare nodes and cells cost little, and let data sets of similar size share a compiled program.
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
    width: float
    """Of the interval in log kappa that the nodes serve."""
    digits: tuple[int, ...] = ()
    """If the matrix products are taken in bytes: for each digit in turn, how many Chebyshev coefficients keep it."""
    large_genes: int = 0
    """How many of the first slots hold genes whose counts are too large for that."""
    gene_slot: NDArray[np.intp] | None = None
    """Each gene's slot, unless they are in their own order."""

    @classmethod
    def choose(cls, matrix: sparse.csr_array, log_kappa: NDArray, sd: NDArray) -> Self:
        """Lay out (gene, cell) counts, given each cell's estimated log kappa and its posterior sd."""
        n_genes, n_cells = matrix.shape
        reach, gridded = _REACH_IN_SDS * sd, (sd < _GRIDDED_SD) & (n_genes * n_cells > SMALL_MATRIX)
        width = _width(log_kappa[gridded], reach[gridded]) + _SPARE_WIDTH if gridded.any() else 0
        nodes = _nodes(matrix, width) if width else 0
        if n_genes <= FEW_GENES:
            nodes = _round_up(nodes, 4)
        if gridded.sum() <= nodes:
            gridded, nodes = np.zeros(n_cells, dtype=bool), 0
        direct = _round_up(int((~gridded).sum()), 16 if n_genes <= FEW_GENES else 8)
        slot = np.where(gridded, direct + gridded.cumsum(), (~gridded).cumsum()) - 1
        cells = direct + _round_up(int(gridded.sum()), 16)
        return cls(_round_up(n_genes, 16), cells, direct, nodes, slot, reach, width)

    def quickened(self, matrix: sparse.csr_array) -> Self:
        """For a sampler that needs no gradients: with like genes together, and the products in bytes if that pays."""
        largest = matrix.max(axis=1).toarray()
        small = (largest <= _LARGEST_BYTE) & (matrix.sum(axis=1) <= _LARGEST_TOTAL)
        return replace(self._in_bytes(matrix, small), gene_slot=np.lexsort((-largest, small)).argsort())

    def _in_bytes(self, matrix: sparse.csr_array, small: NDArray[np.bool_]) -> Self:
        cells = self.cells - self.direct
        if cells < _MANY_CELLS or cells * self.genes < _LARGE_MATRIX:
            return self
        if small.mean() < 0.5 or (small @ matrix).max() > _LARGEST_TOTAL:
            return self
        # Rounding errors are independent, so their sum over a gene or a cell grows as the root of its sum of squares.
        squares = sparse.csr_array(
            (np.square(matrix.data, dtype=np.float32), matrix.indices, matrix.indptr), matrix.shape
        )
        norm = np.sqrt(max(squares.sum(axis=1)[small].max(), (small @ squares).max()))
        sizes = coefficient_size(self.width, np.arange(1, self.nodes))
        # The sd that is left if a coefficient stops before each digit. Every coefficient keeps its first.
        left = norm * sizes * 2 / np.sqrt(12) / 256.0 ** np.arange(1, DIGITS)[:, None]
        # The product costs as much for a few digits as for the next multiple of 16, so that many are kept.
        spare = _round_up(len(sizes) + int((left > _ROUNDING).sum()), 16) - len(sizes)
        kept = (left >= np.sort(left, axis=None)[-min(spare, left.size)]).sum(axis=1) if spare else []
        digits = (len(sizes), *(int(count) for count in kept if count))
        return replace(self, digits=digits, large_genes=int((~small).sum()))

    def suits(self, matrix: sparse.csr_array, log_kappa: NDArray, sd: NDArray) -> bool:
        """Whether the grid is still accurate and long enough, now that the cells are better known."""
        gridded = self.slot >= self.direct
        if not gridded.any():
            return True
        long_enough = (self.reach > 0.6 * _REACH_IN_SDS * sd)[gridded].all()
        return bool(long_enough) and _nodes(matrix, _width(log_kappa[gridded], self.reach[gridded])) <= self.nodes

    def by_gene(self, values: ArrayLike, fill: float = 0.0) -> NDArray[np.floating]:
        """Pad the last axis from genes to slots."""
        values = np.asarray(values)
        padded = np.full((*values.shape[:-1], self.genes), fill)
        padded[..., slice(values.shape[-1]) if self.gene_slot is None else self.gene_slot] = values
        return padded

    def of_genes(self, padded: NDArray, genes: int) -> NDArray:
        """The inverse of ``by_gene``."""
        return padded[..., :genes] if self.gene_slot is None else padded.take(self.gene_slot, axis=-1)

    def by_cell(self, values: ArrayLike, fill: float = 0.0) -> NDArray[np.floating]:
        """Move the last axis from cells to slots."""
        padded = np.full((*np.shape(values)[:-1], self.cells), fill)
        padded[..., self.slot] = values
        return padded

    def dense(self, matrix: sparse.csr_array, columns: int, kind: type) -> NDArray:
        """(cell slot, gene) from (gene, cell) counts, padded to this many columns."""
        dense = np.zeros((self.cells, columns), kind)
        dense[self.slot[matrix.indices], np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))] = matrix.data
        return dense


def _width(log_kappa: NDArray, reach: NDArray) -> float:
    return (log_kappa + reach).max() - (log_kappa - reach).min()


def _nodes(matrix: sparse.csr_array, width: float) -> int:
    # The interpolated term weighs each entry by its count and, about as much again, by its mean.
    return nodes_needed(width, 2 * max(matrix.sum(axis=0).max(), matrix.sum(axis=1).max()))


def _round_up(size: int, least_step: int) -> int:
    step = max(least_step, 1 << max(0, size.bit_length() - 6))
    return -(-size // step) * step
