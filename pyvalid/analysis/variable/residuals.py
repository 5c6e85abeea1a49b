"""Each gene's over-dispersion between the cells of a sample, against that of genes with the same mean.

Gene i has a mean mu_is in each sample s, and one over-dispersion delta_i about those means. As in BASiCS's regression,

    log delta_i = trend(log mu_i) + epsilon_i,    epsilon_i ~ sigma t_5.

The likelihood of log delta_i is the sum of the samples' own. The trend and sigma maximise the marginal likelihood of
all the genes, and each gene's posterior is then worked out on a grid.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pyvalid.models.basics.trend import design_matrix
from pyvalid.study.cells.tally import Tally
from pyvalid.study.model.likelihood import LOG_DELTA, dispersion_table
from pyvalid.study.model.splines import Splines
from pyvalid.support.threads import slices

_FREEDOM, _BASES = 5, 5
# Normal priors on the trend's intercept, slope and radial bases, and on log sigma.
_PRIOR_MEAN = np.array([0, 0, *[0] * _BASES, np.log(0.6)])
_PRIOR_SD = np.array([3, 1, *[0.5] * _BASES, 0.5])
_MOST_STEPS, _TOLERANCE = 100, 1e-3
# Sigma is much wider than the coarse step. The fine one has to resolve a high gene in thousands of cells.
_COARSE, _FINE = (np.arange(LOG_DELTA[0], LOG_DELTA[-1], step) for step in (0.125, 0.02))
# A sample with fewer counts of a gene than this says next to nothing about its delta.
_FEW_COUNTS = 5


@dataclass(frozen=True, eq=False)
class Trend:
    """log delta as a function of log mu. It is level beyond ``locations``, where there are few genes."""

    locations: NDArray[np.float64]
    coefficients: NDArray[np.float64]
    covariance: NDArray[np.float64]
    sigma: float

    def __call__(self, log_mu: NDArray) -> NDArray[np.float64]:
        return _basis(log_mu, self.locations) @ self.coefficients

    def sd(self, log_mu: NDArray) -> NDArray[np.float64]:
        basis = _basis(log_mu, self.locations)
        return np.sqrt(np.einsum("gk,kl,gl->g", basis, self.covariance, basis))


@dataclass(frozen=True, eq=False)
class Residuals:
    """The posterior of each gene's delta and epsilon."""

    trend: Trend
    expected: NDArray[np.float64]
    """(gene, sample): the trend at the sample's own mean."""
    weights: NDArray[np.float64]
    """(2, gene, sample): each sample's share of the cells that show the gene, and its share of the gene's counts."""
    cumulative: NDArray[np.float32]
    """(gene, ``_FINE``): the posterior probability that log delta is below each point."""

    @classmethod
    def of(cls, tally: Tally, log_mu: NDArray, informative: NDArray[np.bool_]) -> Self:
        """``log_mu`` is (gene, sample). The trend is learned from the ``informative`` genes."""
        parts = slices(len(log_mu), log_mu.shape[1] * len(tally.node_sizes))
        table = np.concatenate([dispersion_table(tally.select(part)).sum(axis=1) for part in parts])
        totals = tally.totals + 0.1
        weights = np.array([tally.cells[None, :] * totals**2 / (totals**2 + _FEW_COUNTS**2), totals])
        weights /= weights.sum(axis=2, keepdims=True)
        level = (weights[0] * log_mu).sum(axis=1)[informative]
        trend = _learn_trend(level, _likelihood(table[informative], _COARSE))
        expected = trend(log_mu.ravel()).reshape(log_mu.shape)
        centre = (weights[0] * expected).sum(axis=1)
        cumulative = np.empty((len(table), len(_FINE)), np.float32)
        for part in slices(len(table), len(_FINE)):
            mass = _likelihood(table[part], _FINE) * _student((_FINE[None, :] - centre[part, None]) / trend.sigma)
            cumulative[part] = (mass.cumsum(axis=1) - mass / 2) / mass.sum(axis=1, keepdims=True)
        return cls(trend, expected, weights, cumulative)

    def log_delta(self, level: float) -> NDArray[np.float64]:
        """Each gene's posterior quantile."""
        after = (self.cumulative < level).sum(axis=1).clip(1, len(_FINE) - 1)
        below, above = (self.cumulative[np.arange(len(after)), after + side] for side in (-1, 0))
        return np.interp(after - (above - level) / np.maximum(above - below, 1e-9), np.arange(len(_FINE)), _FINE)

    def epsilon(self, level: float) -> NDArray[np.float64]:
        """Each gene's posterior quantile, from the trend in the average cell's sample."""
        return self.log_delta(level) - (self.weights[0] * self.expected).sum(axis=1)

    def beyond(self, high: float, low: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The probabilities that epsilon is above ``high``, and that it is below ``low``.

        Where a gene's mean differs between samples, so does the trend that it is measured from. The sample is then
        that of a random cell or of a random count, whichever gives less, so no call rests on a difference in means.
        """
        above, below = 1 - self._below(self.expected + high), self._below(self.expected + low)
        return (self.weights * above).sum(axis=2).min(axis=0), (self.weights * below).sum(axis=2).min(axis=0)

    def _below(self, log_delta: NDArray) -> NDArray[np.float64]:
        place = np.interp(log_delta, _FINE, np.arange(len(_FINE)))
        left = place.astype(np.intp).clip(max=len(_FINE) - 2)
        lower, upper = (np.take_along_axis(self.cumulative, left + side, axis=1) for side in (0, 1))
        return (lower + (place - left) * (upper - lower)).clip(0, 1)


def _likelihood(table: NDArray, grid: NDArray) -> NDArray[np.float64]:
    """(gene, grid) likelihoods with a maximum of 1, from their logs on ``LOG_DELTA``."""
    # A spline is linear in its values, so one matrix interpolates every gene.
    values = table @ Splines(LOG_DELTA, np.eye(len(LOG_DELTA)))(np.repeat(grid[:, None], len(LOG_DELTA), axis=1)).T
    return np.exp(np.maximum(values - values.max(axis=1, keepdims=True), -100))


def _student(z: NDArray) -> NDArray[np.float64]:
    """The density of Student's t, up to a constant."""
    return (1 + z * z / _FREEDOM) ** -((_FREEDOM + 1) / 2)


def _basis(log_mu: NDArray, locations: NDArray) -> NDArray[np.float64]:
    """(gene, coefficient)."""
    middle = locations.mean()
    return design_matrix(log_mu.clip(*locations[[0, -1]]) - middle, locations - middle, np.diff(locations)[0]).T


def _learn_trend(log_mu: NDArray, likelihood: NDArray) -> Trend:
    """Fisher scoring, with the information estimated by the outer products of the genes' scores.

    With z = epsilon / sigma and u = 6 z / (5 + z^2), a gene's scores are E[u] / sigma for its trend and E[u z] - 1
    for log sigma, where the expectations are over its posterior.
    """
    low, high = np.quantile(log_mu, [0.002, 0.998])
    locations = np.linspace(low, max(high, low + 1), _BASES)
    basis = _basis(log_mu, locations)

    def evaluate(parameters: NDArray) -> tuple[float, NDArray]:
        sigma = np.exp(parameters[-1])
        z = (_COARSE[None, :] - (basis @ parameters[:-1])[:, None]) / sigma
        mass = likelihood * _student(z)
        total, pull = mass.sum(axis=1), mass * z * (_FREEDOM + 1) / (_FREEDOM + z * z)
        scores = np.c_[basis * (pull.sum(axis=1) / total / sigma)[:, None], (pull * z).sum(axis=1) / total - 1]
        return np.log(total / sigma).sum() - (((parameters - _PRIOR_MEAN) / _PRIOR_SD) ** 2).sum() / 2, scores

    parameters = _PRIOR_MEAN
    value, scores = evaluate(parameters)
    for _ in range(_MOST_STEPS):
        covariance = np.linalg.inv(scores.T @ scores + np.diag(_PRIOR_SD**-2.0))
        slope = scores.sum(axis=0) - (parameters - _PRIOR_MEAN) / _PRIOR_SD**2
        step = covariance @ slope
        step /= max(1, np.abs(step).max())
        while slope @ step > _TOLERANCE and (tried := evaluate(parameters + step))[0] < value:
            step /= 2
        if slope @ step <= _TOLERANCE:
            break
        parameters, (value, scores) = parameters + step, tried
    return Trend(locations, parameters[:-1], covariance[:-1, :-1], float(np.exp(parameters[-1])))
