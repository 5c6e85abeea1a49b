"""Denoised rates: the one analysis that touches every draw of every gene in every cell.

A gene's own level rho in a cell has the posterior mean (1 + delta x) / (1 + delta mu kappa) in each draw. These are
summed over the draws for one tile of the matrix at a time, which stays in the processor's cache.
"""

import numpy as np
from numpy.typing import NDArray

from pyvalid.analysis.draws import cell_scale, medians, pooled
from pyvalid.models.basics.trend import AnyArray
from pyvalid.posterior.fit import Fit
from pyvalid.support.progress import progress_bar
from pyvalid.support.threads import map_threads, slices

_TILE, _WIDEST = 2**13, 256


def denoised_rates(fit: Fit, progress: bool) -> NDArray[np.float64]:
    """(gene, cell): the median of mu times the mean of rho."""
    import jax  # Compiled sums are ten times as quick as NumPy's.

    from pyvalid.models.jax_setup import compiler_options

    def sum_over_draws(counts: AnyArray, *draws: AnyArray) -> AnyArray:
        def add(total: AnyArray, draw: tuple[AnyArray, ...]) -> tuple[AnyArray, None]:
            delta, delta_mu, kappa = draw
            return total + (1 + delta[:, None] * counts) / (1 + delta_mu[:, None] * kappa[None, :]), None

        return jax.lax.scan(add, 0 * counts, draws)[0]

    compiled = jax.jit(sum_over_draws, compiler_options=compiler_options())
    rates = fit.counts.matrix.astype(float).toarray()
    columns = slices(rates.shape[1], 1, values=_WIDEST)
    kappas = [jax.device_put(cell_scale(fit, "nu", cells=cells)) for cells in columns]

    def fill(genes: slice) -> int:
        mu, delta = (pooled(fit, name)[:, genes].astype(float) for name in ("mu", "delta"))
        by_gene = jax.device_put((delta, delta * mu))
        for cells, kappa in zip(columns, kappas, strict=True):
            rates[genes, cells] = np.asarray(compiled(rates[genes, cells], *by_gene, kappa)) / len(mu)
        return genes.stop

    with progress_bar("denoise", show=progress) as advance:
        for done in map_threads(fill, slices(len(rates), columns[0].stop, values=_TILE)):
            advance(done, len(rates))
    rates *= medians(fit, "mu")[:, None]
    return rates
