"""Denoised rates: the one analysis that touches every draw of every gene in every cell.

A gene's own level rho in a cell has the posterior mean (1 + delta x) / (1 + delta mu kappa) in each draw. These are
summed over the draws for one tile of the matrix at a time, which stays in the processor's cache.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import loky
import numpy as np
from numpy.typing import NDArray

from pyvalid.analysis.draws import cell_scale, medians, pooled
from pyvalid.models.basics.trend import AnyArray
from pyvalid.posterior.fit import Fit
from pyvalid.support.progress import progress_bar

_TILE, _WIDEST = 2**13, 256
# Compiled sums are twenty times as quick, which from this many terms repays the time that JAX takes to start.
_WORTH_COMPILING = 4e8


def denoised_rates(fit: Fit, jobs: int | None, progress: bool) -> NDArray[np.float64]:
    """(gene, cell): the median of mu times the mean of rho."""
    (n_genes, n_cells), n_draws = fit.counts.matrix.shape, len(pooled(fit, "mu"))
    place, add_up = _summation(compiled=n_draws * n_genes * n_cells > _WORTH_COMPILING)
    width = _even_step(n_cells, _WIDEST)
    height = _even_step(n_genes, _TILE // width)
    columns = [slice(first, first + width) for first in range(0, n_cells, width)]
    kappas = [place(_in_fours(cell_scale(fit, "nu", cells=cells), width)[:, :, None]) for cells in columns]
    rates = fit.counts.matrix.astype(float).toarray()

    def fill(first: int) -> None:
        genes = slice(first, first + height)
        mu, delta = (pooled(fit, name)[:, genes].astype(float) for name in ("mu", "delta"))
        by_gene = [place(_in_fours(values, height)[..., None]) for values in (delta, delta * mu)]
        for cells, kappa in zip(columns, kappas, strict=True):
            tile = rates[genes, cells]
            counts = np.pad(tile, [(0, height - tile.shape[0]), (0, width - tile.shape[1])])
            total = np.asarray(add_up(counts, *by_gene, kappa))[: tile.shape[0], : tile.shape[1]]
            tile[:] = (total - (-n_draws) % 4) / n_draws  # each draw of padding has added 1

    with progress_bar("denoise", show=progress) as advance, ThreadPoolExecutor(jobs or loky.cpu_count()) as pool:
        for done, _ in enumerate(pool.map(fill, range(0, n_genes, height))):
            advance(done * height, n_genes)
    rates *= medians(fit, "mu")[:, None]
    return rates


def _even_step(size: int, most: int) -> int:
    """A multiple of 8 that cuts ``size`` into nearly equal parts of about ``most`` or less."""
    return 8 * -(-size // (8 * -(-size // most)))


def _in_fours(draws: NDArray, size: int) -> NDArray:
    """(draw, parameter) as (step, 4, ``size``), padded with zeros so that every tile has one shape."""
    return np.pad(draws, [(0, -len(draws) % 4), (0, size - draws.shape[1])]).reshape(-1, 4, size)


def _four_draws(counts: AnyArray, delta: AnyArray, delta_mu: AnyArray, kappa: AnyArray) -> AnyArray:
    """Their sum, over a common denominator because division is the slow step."""
    (a, b), (c, d), (e, f), (g, h) = ((1 + delta[at] * counts, 1 + delta_mu[at] * kappa[at]) for at in range(4))
    first, second = b * d, f * h
    return ((a * d + c * b) * second + (e * h + g * f) * first) / (first * second)


def _add_up(counts: NDArray, *steps: NDArray) -> AnyArray:
    return sum((_four_draws(counts, *step) for step in zip(*steps, strict=True)), 0 * counts)


@cache
def _summation(*, compiled: bool) -> tuple[Callable[..., AnyArray], Callable[..., AnyArray]]:
    """How to prepare an array that several tiles use, and how to sum a tile's draws."""
    if not compiled:
        return np.asarray, _add_up
    import jax

    from pyvalid.models.jax_setup import compiler_options

    def add_up(counts: AnyArray, *steps: AnyArray) -> AnyArray:
        return jax.lax.scan(lambda total, step: (total + _four_draws(counts, *step), None), 0 * counts, steps)[0]

    return jax.device_put, jax.jit(add_up, compiler_options=compiler_options())
