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

from pyvalid.analysis.draws import median, medians, pieces, pooled, rows
from pyvalid.analysis.offset import Pair
from pyvalid.models.basics import Basics
from pyvalid.posterior.fit import Fit

# Draws are binned around each gene's median, on the natural log scale.
_STEP, _BINS = 0.02, 512
_OFFSETS = (np.arange(_BINS) - _BINS // 2) * _STEP
_LAGS = (np.arange(2 * _BINS) - _BINS) * _STEP
# g is a mixture of uniform densities that reach this far from 0. The first is on both sides, and means no change.
_REACHES = 0.02 * 2 ** np.arange(0, 10.1, 0.5)
# g is fitted as if this many more genes were unchanged, which makes it cautious where genes are few.
_UNCHANGED_GENES = 10
_TREND_DRAWS = 200
_MOST_STEPS, _TOLERANCE = 5000, 1e-4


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
        model, centre = fit.model, np.zeros(len(fit.counts.genes))
        assert isinstance(model, Basics)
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
        draws = rows(self.fit, self.block, genes)
        if self.fit.model.parameters[self.block].positive:
            draws = _log(draws)
        middle = median(draws)
        bins = np.clip((draws - middle[:, None]) / _STEP + (_BINS // 2 + 0.5), 0, _BINS - 1).astype(np.intp)
        bins += _BINS * np.arange(len(genes))[:, None]
        histogram = np.bincount(bins.ravel(), minlength=_BINS * len(genes)).reshape(-1, _BINS)
        weight = -self.log_prior((middle - self.centre[genes])[:, None] + _OFFSETS[None, :]) / 2
        weight[histogram == 0] = -np.inf
        return middle, histogram * np.exp(weight - weight.max(axis=1, keepdims=True))

    def root_prior(self) -> NDArray[np.float64]:
        """On twice the range of the bins, at twice their step."""
        log_prior = self.log_prior(2 * _OFFSETS)
        return np.exp((log_prior - log_prior.max()) / 2)


def change_probabilities(
    fits: Pair[Fit], block: str, genes: Pair[NDArray[np.intp]], shift: float, threshold: float
) -> NDArray[np.float64]:
    """(2, gene): the probabilities that first - second - ``shift`` is above ``threshold``, and below minus that.

    ``genes`` are positions in each fit, and both numbers are natural logs.
    """
    cuts = np.unique([*_REACHES, np.clip(threshold, _REACHES[0], _REACHES[-1])])
    edges = np.concatenate([-cuts[::-1], cuts])
    likelihood = _likelihood((Marginal.of(fits[0], block), Marginal.of(fits[1], block)), genes, shift, edges)
    lower = np.concatenate([[-_REACHES[0]], -_REACHES[1:], 0 * _REACHES[1:]])[:, None]
    upper = np.concatenate([[_REACHES[0]], 0 * _REACHES[1:], _REACHES[1:]])[:, None]
    overlap = np.diff(np.clip(edges[None, :], lower, upper), axis=1)
    densities = overlap / np.diff(edges)[None, :] / (upper - lower)
    posterior = likelihood * (_mixture_weights(likelihood @ densities.T) @ densities)[None, :]
    beyond = edges[:-1] >= min(threshold, _REACHES[-2]) if threshold else edges[:-1] > 0
    return np.array([posterior @ beyond, posterior @ beyond[::-1]]) / posterior.sum(axis=1)


def _likelihood(sides: Pair[Marginal], genes: Pair[NDArray[np.intp]], shift: float, edges: NDArray) -> NDArray:
    """(gene, interval): each gene's likelihood of a change, integrated between the edges and scaled to sum to 1."""
    normaliser = _differences(sides[0].root_prior(), sides[1].root_prior())
    parts = []
    for which in pieces(len(genes[0]), max(len(pooled(side.fit, "mu")) for side in sides)):
        at = genes[0][which], genes[1][which]
        (first, ours), (second, theirs) = sides[0].tempered(at[0]), sides[1].tempered(at[1])
        off_centre = first - second - (sides[0].centre[at[0]] - sides[1].centre[at[1]])
        scale = np.interp(off_centre[:, None] + _LAGS[None, :], 2 * _LAGS, normaliser / normaliser.max())
        total = np.cumsum(_differences(ours, theirs) / np.maximum(scale, 1e-6), axis=1)
        # A change too large for the grid is counted in its outermost interval.
        change = np.clip(first - second - shift, edges[0] - _LAGS[0], edges[-1] - _LAGS[-1])
        below = np.array([np.interp(edges, _LAGS + _STEP / 2 + x, row) for x, row in zip(change, total, strict=True)])
        parts.append(np.diff(below, axis=1) / total[:, -1:])
    return np.concatenate(parts)


def _log(draws: NDArray) -> NDArray:
    return np.log(np.maximum(draws, np.finfo(np.float32).tiny))


def _differences(first: NDArray, second: NDArray) -> NDArray:
    """The histogram over ``_LAGS`` of the differences of all pairs, from two histograms along the last axis."""
    spectrum = np.fft.rfft(first, 2 * _BINS) * np.fft.rfft(second, 2 * _BINS).conj()
    pairs = np.fft.fftshift(np.fft.irfft(spectrum), axes=-1)
    return np.where(pairs > 1e-12 * pairs.max(axis=-1, keepdims=True), pairs, 0)  # the rest is rounding


def _mixture_weights(likelihood: NDArray) -> NDArray:
    """The weights that best explain (gene, component) likelihoods, by expectation-maximisation."""
    size, components = likelihood.shape
    extra = np.full(components, 1 / components)
    extra[0] = _UNCHANGED_GENES
    weights = extra / extra.sum()
    for _ in range(_MOST_STEPS):
        gain = (1 / (likelihood @ weights)) @ likelihood + extra / weights
        gain /= size + extra.sum()
        weights = weights * gain
        if gain.max() < 1 + _TOLERANCE:  # no weights have a log likelihood higher by this much for each gene
            break
    return weights
