"""The probability of a change, under a prior on changes that is learned from all the genes.

Two separate fits treat a gene's two values as unrelated, which presumes that most genes change. Where most do not,
their tail probabilities are too high, and so is the share of false calls. Here each gene's likelihood of a change is
recovered from its draws, and the distribution of changes is fitted to all of them (adaptive shrinkage).

With prior densities p1 and p2 in the two fits, the joint prior p1(x1) p2(x2) is replaced by
g(x1 - x2) sqrt(p1(x1) p2(x2)) / c, where c makes g the density of the change. A gene that does not change keeps
its prior.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyvalid.analysis.calls.prior import beyond, change_posterior, interval_edges
from pyvalid.analysis.differential.offset import Pair
from pyvalid.analysis.draws import basics_model, in_pieces, medians, pooled, rows
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import median

# Draws are binned around each gene's median, on the natural log scale.
_STEP, _BINS = 0.02, 512
_OFFSETS = (np.arange(_BINS) - _BINS // 2) * _STEP
_LAGS = (np.arange(2 * _BINS) - _BINS) * _STEP
_TREND_DRAWS = 200


@dataclass(frozen=True, eq=False)
class Marginal:
    """One fit's draws and prior for a block, on the log scale if the block is positive."""

    fit: Fit
    block: str
    centre: NDArray[np.float64]
    """Where each gene's prior lies."""
    log_prior: Callable[[NDArray], NDArray]
    """Of the distance from that centre, up to a constant."""

    @classmethod
    def of(cls, fit: Fit, block: str) -> Self:
        model, centre = basics_model(fit), np.zeros(len(fit.counts.genes))
        priors = model.priors
        if block == "mu":
            centre += np.asarray(priors.mu_mu)
            if not model.spikes and priors.constraint is not None:
                centre += priors.constraint - centre[model.pinned(len(centre))].mean()
            return cls(fit, block, centre, lambda x: -(x**2) / (2 * priors.s2_mu))
        if model.regression:
            if block == "delta":  # the trend at the gene's mean, for which a few hundred draws are plenty
                some = slice(None, None, -(-len(pooled(fit, block)) // _TREND_DRAWS))
                centre = median((_log(pooled(fit, block)[some]) - pooled(fit, "epsilon")[some]).T)
            spread = priors.eta * medians(fit, "sigma2")[0]
            return cls(fit, block, centre, lambda x: -(priors.eta + 1) / 2 * np.log1p(x**2 / spread))

        def mixture(x: NDArray) -> NDArray:
            normal = -(x**2 / priors.s2_delta + np.log(2 * np.pi * priors.s2_delta)) / 2
            scaled = np.minimum(x + np.log(priors.b_delta), 50)
            gamma = priors.a_delta * scaled - np.exp(scaled) - special.gammaln(priors.a_delta)
            with np.errstate(divide="ignore"):
                return np.logaddexp(np.log1p(-model.contamination) + normal, np.log(model.contamination) + gamma)

        return cls(fit, block, centre, mixture)

    def tempered(self, genes: NDArray[np.intp]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each gene's median, and around it the posterior over the square root of the prior, as (gene, bin)."""
        draws = rows(self.fit, self.block, genes, None)
        if self.fit.model.parameters[self.block].positive:
            draws = _log(draws)
        middle = median(draws)
        bins = (draws - middle[:, None].astype(draws.dtype)) / _STEP + (_BINS // 2 + 0.5)
        bins = bins.clip(0, _BINS - 1, out=bins).astype(np.intp)
        bins += _BINS * np.arange(len(genes))[:, None]
        histogram = np.bincount(bins.ravel(), minlength=_BINS * len(genes)).astype(float)
        filled = np.flatnonzero(histogram > 0)
        gene, place = np.divmod(filled, _BINS)
        weight = -self.log_prior((middle - self.centre[genes])[gene] + _OFFSETS[place]) / 2
        weight -= np.maximum.reduceat(weight, gene.searchsorted(np.arange(len(genes))))[gene]
        histogram[filled] *= np.exp(weight)
        return middle, histogram.reshape(-1, _BINS)


def change_probabilities(fits: Pair[Fit], block: str, genes: NDArray, shift: float, threshold: float) -> NDArray:
    """(2, gene): the probabilities that first - second - ``shift`` is above ``threshold``, and below minus that.

    ``genes`` are positions in each fit, and both numbers are natural logs.
    """
    edges = interval_edges(threshold)
    likelihood = _likelihood((Marginal.of(fits[0], block), Marginal.of(fits[1], block)), genes, shift, edges)
    return beyond(change_posterior(likelihood, edges), edges, threshold)


def _likelihood(sides: Pair[Marginal], genes: NDArray[np.intp], shift: float, edges: NDArray) -> NDArray:
    """(gene, interval): each gene's likelihood of a change, integrated between the edges and scaled to sum to 1."""
    log_priors = [side.log_prior(2 * _OFFSETS) for side in sides]  # on twice the range of the bins
    normaliser = _differences(*(np.exp((each - each.max()) / 2) for each in log_priors))

    def integrate(which: slice) -> NDArray:
        at = genes[0][which], genes[1][which]
        (first, ours), (second, theirs) = sides[0].tempered(at[0]), sides[1].tempered(at[1])
        off_centre = first - second - (sides[0].centre[at[0]] - sides[1].centre[at[1]])
        scale = np.interp(off_centre[:, None] + _LAGS[None, :], 2 * _LAGS, normaliser / normaliser.max())
        total = np.cumsum(_differences(ours, theirs) / np.maximum(scale, 1e-6), axis=1)
        # A change too large for the grid is counted in its outermost interval.
        change = np.clip(first - second - shift, edges[0] - _LAGS[0], edges[-1] - _LAGS[-1])
        below = np.array([np.interp(edges, _LAGS + _STEP / 2 + x, row) for x, row in zip(change, total, strict=True)])
        return np.diff(below, axis=1).T / total[None, :, -1]

    return in_pieces(integrate, len(genes[0]), max(len(_LAGS), *(len(pooled(side.fit, "mu")) for side in sides))).T


def _log(draws: NDArray) -> NDArray:
    return np.log(np.maximum(draws, np.finfo(np.float32).tiny))


def _differences(first: NDArray, second: NDArray) -> NDArray:
    """The histogram over ``_LAGS`` of the differences of all pairs, from two histograms along the last axis."""
    spectrum = np.fft.rfft(first, 2 * _BINS) * np.fft.rfft(second, 2 * _BINS).conj()
    pairs = np.fft.fftshift(np.fft.irfft(spectrum), axes=-1)
    return np.where(pairs > 1e-12 * pairs.max(axis=-1, keepdims=True), pairs, 0)  # the rest is rounding
