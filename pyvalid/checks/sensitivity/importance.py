"""The posterior under another prior with no refit: each gene's draws are resampled by importance weights of its own."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyvalid.checks.sensitivity.posteriors import Posterior, agreed, reduce_fit
from pyvalid.checks.verdicts import USABLE_ESS, main_blocks
from pyvalid.models.model import Model, Reweighting
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.importance import K_HAT_LIMIT, pareto_k
from pyvalid.posterior.summaries import logged
from pyvalid.support.threads import map_threads, slices

_DRAWS = 1000
# k-hat does not depend on the weights' scale, so it says nothing about weights that keep this share of the draws.
_EVEN_ENOUGH = 0.5
# k-hat is noisy, so among thousands of genes a few always pass its limit.
_MOST_UNRELIABLE = 0.01
# Weights that fall on a few draws cap a gene's shift at about 3 sds. One of 10 sds in this share of the genes would
# alone reach the margin.
_MOST_COLLAPSED = 0.001


def reweighted(fit: Fit, own: Posterior, models: Mapping[str, Model]) -> Iterator[tuple[str, Posterior | None]]:
    """Each model's posterior from ``fit``, which ``own`` summarises, or None where the weights cannot be trusted."""
    fit = _thinned(fit)
    plain = Posterior.of([reduce_fit(fit, main_blocks(fit.model.parameters))])
    # Both sides of a comparison then hold the same draws, so all of its error is put on the weighted side.
    blocks = {name: replace(block, error=np.zeros_like(block.error)) for name, block in plain.blocks.items()}
    plain = replace(plain, blocks=blocks, calls=agreed([plain.calls, own.calls]))
    draws = {name: fit.draws[name].values[0] for name in fit.model.parameters}
    ways = list(map_threads(lambda model: fit.model.reweighting(model, draws, fit.counts), models.values()))
    for (key, model), weigh in zip(models.items(), ways, strict=True):
        yield key, None if weigh is None else _resampled(fit, model, weigh, plain)


def _thinned(fit: Fit) -> Fit:
    """Evenly spaced draws of all the chains as one chain, with the diagnostics of the whole."""
    length = fit.draws.sizes["draw"]
    size = fit.draws.sizes["chain"] * length
    at = np.divmod(np.linspace(0, size - 1, min(size, _DRAWS)).astype(int), length)
    # All that follows works along a parameter's draws, so those are put side by side in memory.
    draws = {name: np.asfortranarray(fit.draws[name].values[at])[None] for name in fit.model.parameters}
    return Fit.from_arrays(draws, fit.model, fit.counts, fit.run, convergence=fit.convergence)


def _resampled(fit: Fit, model: Model, weigh: Reweighting, plain: Posterior) -> Posterior | None:
    size, n_genes = fit.draws.sizes["draw"], len(fit.counts.genes)
    draws = {name: np.empty_like(fit.draws[name].values) for name in plain.blocks}
    variances = {name: np.empty(n_genes) for name in plain.blocks}
    k_hat, collapsed = np.full(n_genes, np.nan), np.zeros(n_genes, bool)

    def resample(genes: slice) -> None:
        log_weights, moved = weigh(genes)
        weights = special.softmax(log_weights, axis=0)
        kept = 1 / (weights**2).sum(axis=0)
        uneven = ~(kept > _EVEN_ENOUGH * size)
        k_hat[genes][uneven] = pareto_k(log_weights[:, uneven].T)
        collapsed[genes] = uneven & ~(kept >= USABLE_ESS)
        copies = _copies(np.where(np.isfinite(kept), weights, 1 / size))
        for name, values in moved.items():
            draws[name][0, :, genes] = np.repeat(values.T.ravel(), copies.T.ravel()).reshape(-1, size).T
            scaled = logged(values) if model.parameters[name].positive else values
            # The variance of each draw's influence on the shift: the weighted mean's less the plain mean's.
            influence = copies * (scaled - (copies * scaled).mean(axis=0)) - scaled
            variances[name][genes] = influence.var(axis=0)

    list(map_threads(resample, slices(n_genes, size, values=2**16)))
    if collapsed.mean() > _MOST_COLLAPSED or (k_hat > K_HAT_LIMIT).mean() > _MOST_UNRELIABLE:
        return None
    resampled = fit.draws.assign({name: (fit.draws[name].dims, values) for name, values in draws.items()})
    found = Posterior.of([reduce_fit(replace(fit, draws=resampled), plain.blocks)])
    errors = {name: np.sqrt(variances[name] / np.minimum(fit.convergence.ess[name], size)) for name in plain.blocks}
    blocks = {name: replace(block, error=errors[name]) for name, block in found.blocks.items()}
    return replace(found, blocks=blocks, unweighted=plain, pareto_k=k_hat)


def _copies(weights: NDArray) -> NDArray[np.intp]:
    """Systematic resampling: how often each draw is taken. Equal weights take each draw once."""
    return np.diff(np.rint(len(weights) * np.cumsum(weights, axis=0)).astype(np.intp), axis=0, prepend=0)
