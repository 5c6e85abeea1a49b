"""The genes' negative binomial log-likelihood, fast, for the JAX engines.

With kappa = phi nu, and without terms that depend on the counts alone, one entry is

    sum_{k < x} log(1 + k delta)  +  x log(mu kappa)  -  (x + 1 / delta) log(1 + delta mu kappa).

That form has no gammaln and no cancellation as delta goes to 0. The first sum is interpolated in log k and the last
term in log kappa, so a gene costs a few dozen logarithms however many cells and counts it has, after one matrix
product. Cells whose kappa is poorly known could leave any narrow interval, so they are evaluated directly.

This is the form that can be differentiated. ``tiled_likelihood`` takes the same sums in blocks, for the engine gibbs.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray
from scipy import sparse, special

from pyvalid.models import interpolation
from pyvalid.models.backend import jax_setup  # noqa: F401
from pyvalid.models.backend.layout import FEW_GENES, Layout
from pyvalid.models.backend.logarithms import column_sums

# Past this, exp overflows or 1 / delta does, and the likelihood has long reached its limit.
_LOG_DELTA_LIMIT = 200.0
# Sums over k are taken term by term up to here, and by the Euler-Maclaurin formula beyond.
_SUMMED = 2**14


class Likelihood(NamedTuple):
    """The counts, arranged by a Layout. Padding holds zeros."""

    direct: Array
    """(cell, gene) counts of the cells that are evaluated directly, which come first."""
    gridded: Array
    """Those of the others."""
    grid: Array
    """The nodes on [-1, 1] for those cells."""
    reach: Array
    """How far each of those cells' log kappa may move in one step."""
    rising_at: Array
    rising_weight: Array
    """The first sum is that of ``rising_weight`` (node, gene) times log(1 + ``rising_at`` delta)."""
    gene_total: Array
    cell_total: Array
    gene_mask: Array
    cell_mask: Array

    def of_genes(self, log_kappa: Array) -> Callable[[Array, Array], Array]:
        """Fix the cells, and give each gene's log-likelihood as a function of (log mu, log delta)."""
        split = len(self.direct)
        parts = []
        if split:
            parts.append((jnp.exp(log_kappa[:split]), self.cell_mask[:split], self.direct))
        if len(self.gridded):
            centre, radius = self._window(log_kappa[split:])
            shares = self._shares(log_kappa[split:], centre, radius)
            parts.append((jnp.exp(centre + radius * self.grid), shares.sum(axis=1), shares @ self.gridded))

        def log_likelihood(log_mu: Array, log_delta: Array) -> Array:
            delta, size, scaled = exponentials(log_mu, log_delta, self.gene_mask)
            total = column_sums((self.rising_weight, None, None), self.rising_at, delta)
            for kappa, cells, counts in parts:
                total -= column_sums((counts, cells, size), kappa, scaled)
            return total + self.gene_total * log_mu

        return log_likelihood

    def _window(self, log_kappa: Array) -> tuple[Array, Array]:
        real = self.cell_mask[len(self.direct) :] > 0
        low = jnp.where(real, log_kappa - self.reach, jnp.inf).min()
        high = jnp.where(real, log_kappa + self.reach, -jnp.inf).max()
        return lax.stop_gradient(((low + high) / 2, (high - low) / 2))

    def _shares(self, log_kappa: Array, centre: Array, radius: Array) -> Array:
        points = jnp.clip((log_kappa - centre) / radius, -1, 1)
        return interpolation.basis(points, len(self.grid)) * self.cell_mask[None, len(self.direct) :]


def exponentials(log_mu: Array, log_delta: Array, mask: Array) -> tuple[Array, Array, Array]:
    """delta, 1 / delta, which is zero for padding, and delta mu."""
    log_delta = jnp.clip(log_delta, -_LOG_DELTA_LIMIT, _LOG_DELTA_LIMIT)
    delta = jnp.exp(log_delta)
    return delta, mask / delta, jnp.exp(log_mu + log_delta)


def arrange(matrix: sparse.csr_array, layout: Layout) -> Likelihood:
    """Build the tables from (gene, cell) counts."""
    dense = layout.dense(matrix, layout.genes, float)
    rising_at, rising_weight = rising_table(matrix)
    return Likelihood(
        *(
            dense[: layout.direct],
            dense[layout.direct :],
            interpolation.nodes(layout.nodes),
            layout.by_cell(layout.reach)[layout.direct :],
            rising_at,
            layout.by_gene(rising_weight),
            layout.by_gene(matrix.sum(axis=1)),
            layout.by_cell(matrix.sum(axis=0)),
            layout.by_gene(np.ones(matrix.shape[0])),
            layout.by_cell(np.ones(matrix.shape[1])),
        )
    )


def rising_table(matrix: sparse.csr_array, *, spare: bool = True) -> tuple[NDArray, NDArray]:
    """Nodes k, and (node, gene) weights, for the sum over cells and over 0 < k < x of a function smooth in log k.

    ``spare`` nodes let small data sets share a compiled program.
    """
    largest = max(int(matrix.data.max(initial=0)), 2)
    width = np.log(largest)
    size = interpolation.nodes_needed(width, matrix.sum(axis=1).max())
    if spare and matrix.shape[0] <= FEW_GENES:
        size = max(24, -(-size // 12) * 12)

    def shares(k: NDArray) -> NDArray:
        return interpolation.basis(2 * np.log(k) / width - 1, size)

    summed = min(largest, _SUMMED)
    table = np.concatenate([np.zeros((size, 2)), shares(np.arange(1.0, summed)).cumsum(axis=1)], axis=1)
    column = matrix.data.copy()
    if largest > summed:
        large, position = np.unique(column[column > summed], return_inverse=True)
        column[column > summed] = summed + 1 + position
        table = np.concatenate([table, table[:, -1:] + _sum_between(shares, np.append(summed, large))], axis=1)
    histogram = sparse.csr_array((np.ones(matrix.nnz), column, matrix.indptr), shape=(matrix.shape[0], table.shape[1]))
    return np.exp((interpolation.nodes(size) + 1) * width / 2), (histogram @ table.T).T


def _sum_between(function: Callable[[NDArray], NDArray], edges: NDArray) -> NDArray:
    """Sums of a slowly varying function over the whole numbers from the first edge up to, not including, each other."""
    limits = np.log(edges - 0.5)
    steps = np.union1d(limits, np.arange(limits[0], limits[-1], 0.05))
    points, weights = special.roots_legendre(6)
    half = np.diff(steps) / 2
    places = (np.exp(steps[:-1] + half * (1 + point)) for point in points)
    pieces = sum(weight * half * place * function(place) for weight, place in zip(weights, places, strict=True))
    integrals = np.cumsum(pieces, axis=1)[:, np.searchsorted(steps, limits[1:]) - 1]
    slopes = function(edges.astype(float)) - function(edges - 1.0)
    return integrals - (slopes[:, 1:] - slopes[:, :1]) / 24
