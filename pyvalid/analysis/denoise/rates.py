"""Denoised rates: the one analysis that touches every draw of every gene in every cell.

A gene's own level rho in a cell has the posterior mean (1 + delta x) / (1 + delta mu kappa) in each draw. Where batches
have means of their own, mu is multiplied by the batch's ratio to it. The sum over the draws is taken for one tile of
the matrix at a time, which stays in the processor's cache.
"""

import numpy as np
from numpy.typing import NDArray

from pyvalid.analysis.draws import cell_scale, medians, pooled
from pyvalid.models.basics.trend import AnyArray
from pyvalid.posterior.fit import Fit
from pyvalid.support.progress import progress_bar
from pyvalid.support.threads import map_threads, slices

_TILE, _WIDEST = 2**13, 256


def denoised_rates(fit: Fit, ratios: NDArray, scale: float, progress: bool) -> NDArray[np.float64]:
    """(gene, cell): ``scale`` times the median of mu, the (gene, batch) ``ratios`` and the mean of rho."""
    import jax  # Compiled sums are ten times as quick as NumPy's.

    from pyvalid.models.backend.jax_setup import compiler_options

    def sum_over_draws(counts: AnyArray, ratio: AnyArray, *draws: AnyArray) -> AnyArray:
        def add(total: AnyArray, draw: tuple[AnyArray, ...]) -> tuple[AnyArray, None]:
            delta, delta_mu, kappa = draw
            return total + (1 + delta[:, None] * counts) / (1 + delta_mu[:, None] * kappa[None, :] * ratio), None

        return jax.lax.scan(add, 0 * counts, draws)[0]

    compiled = jax.jit(sum_over_draws, compiler_options=compiler_options())
    rates, levels = np.empty(fit.counts.matrix.shape), scale * medians(fit, "mu")
    columns = slices(rates.shape[1], 1, values=_WIDEST)
    kappas = [jax.device_put(cell_scale(fit, "nu", cells=cells)) for cells in columns]

    def fill(genes: slice) -> int:
        mu, delta = (pooled(fit, name)[:, genes].astype(float) for name in ("mu", "delta"))
        by_gene, counts = jax.device_put((delta, delta * mu)), fit.counts.matrix[genes].toarray().astype(float)
        for cells, kappa in zip(columns, kappas, strict=True):
            ratio = ratios[genes][:, fit.counts.batch_codes[cells]]
            rho = np.asarray(compiled(counts[:, cells], ratio, *by_gene, kappa)) / len(mu)
            rates[genes, cells] = levels[genes, None] * ratio * rho
        return genes.stop

    with progress_bar("denoise", show=progress) as advance:
        for done in map_threads(fill, slices(len(rates), columns[0].stop, values=_TILE)):
            advance(done, len(rates))
    return rates
