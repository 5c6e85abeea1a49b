"""Each gene's posterior of a Regression: quadrature over its scales, and expectation propagation at each node.

Given the scales, only the samples' likelihoods are not Normal. Expectation propagation (Minka 2001) replaces each by
the Normal site under which z keeps the mean and variance that the likelihood itself would give it. That holds up where
a Normal fitted at the peak does not: at low counts the likelihood of log delta is flat on the left.
"""

from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e
from numpy.typing import NDArray

from pyvalid.study.model.likelihood import SiteLikelihood
from pyvalid.study.model.mixed import Conditional, Regression, Sites

_POINTS, _WEIGHTS = hermite_e.hermegauss(5)
_POWERS = (_POINTS[:, None] ** np.arange(3)).astype(np.float32)
_MOMENTS = (_WEIGHTS / _WEIGHTS.sum() * _POWERS.T).astype(np.float32)
# The first differences of values at those points, and minus the second.
_SLOPES = np.diff(np.eye(5), axis=0) / np.diff(_POINTS)[:, None]
_BENDS = -2 * np.diff(_SLOPES, axis=0) / (_POINTS[2:] - _POINTS[:-2])[:, None]
_COARSE, _REACH = 3, {5: (-1.75, 5.25), 7: (-2.8, 5.6)}
_STEP, _LEAST_PRECISION = 0.05, 1e-6
# Both are in posterior sds.
_MOST_ERROR, _MOST_ASIDE = 1.0, 1.5


@cache
def _rule(size: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Points in posterior sds of a scale's score, and the logs of their weights.

    Up to three are Gauss and Hermite's. More are evenly spaced and reach further to the right, because the evidence
    against a large change comes from the large scales that could explain it away.
    """
    if size <= _COARSE:
        points, weights = hermite_e.hermegauss(size)
        return points, np.log(weights) + points**2 / 2
    return np.linspace(*_REACH[size], size), np.zeros(size)


def _combine(matrix: NDArray, values: NDArray) -> NDArray[np.float64]:
    """The matrix times the first axis of the values, in their precision."""
    return (matrix.astype(values.dtype) @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


class Tilted(NamedTuple):
    log_ratio: NDArray[np.float64]
    """The sum over samples of the log of the mean of likelihood / site."""
    moved: NDArray[np.float64]
    scaled: NDArray[np.float64]
    """The mean and the variance of z with that as a weight, in units of its sd without."""
    values: NDArray[np.float64]
    """The log-likelihood at each point."""


class Propagation:
    """Arrays lead with the node. Call ``sweep`` until ``error`` is small; ``regression`` may change in between."""

    conditional: Conditional
    log_ratios: NDArray[np.float64]
    """(node, gene): the sum over samples of the log of the mean of likelihood / site."""
    log_weights: NDArray[np.float64]
    weights: NDArray[np.float64]
    """(node, gene) posterior probabilities."""
    error: NDArray[np.float64]
    """(gene,): how far the last sweep moved a sample's z, in its own sds."""

    def __init__(self, likelihood: SiteLikelihood, regression: Regression, start: NDArray) -> None:
        self.likelihood, self.regression = likelihood, regression
        below, at, above = (likelihood(start + step) for step in (-_STEP, 0, _STEP))
        precision = np.maximum((2 * at - below - above) / _STEP**2, 1e-3)
        self.centre, self.width = np.zeros_like(regression.centre), np.ones_like(regression.centre)
        slope = (above - below) / (2 * _STEP)
        self._place((_COARSE,) * self.centre.shape[1], Sites(precision, precision * start + slope))

    def _place(self, sizes: tuple[int, ...], sites: Sites) -> None:
        """Lay a rule with so many nodes along each scale's score."""
        points, log_weights = (np.array(list(product(*each))) for each in zip(*map(_rule, sizes), strict=True))
        self._sizes, self._nodes, self._log_rule = sizes, points[:, None, :], log_weights.sum(axis=1)[:, None]
        self.sites = Sites(*(part[None] for part in sites))

    @property
    def is_coarse(self) -> bool:
        """Whether no scale has over three nodes. The middle node is then at the posterior's peak."""
        return max(self._sizes) <= _COARSE

    @property
    def is_unsettled(self) -> NDArray[np.bool_]:
        """(gene,): whether the sites still move, or the posterior of a scale lies to one side of its nodes."""
        aside = np.abs(self.weights.T @ self._nodes[:, 0]).max(axis=1)
        return (self.error > _MOST_ERROR) | (aside > _MOST_ASIDE)

    def refine(self, sizes: tuple[int, ...]) -> None:
        """Go on with other numbers of nodes. Only a rule of three follows the posterior: others stay where they are."""
        if sizes != self._sizes:
            self._place(sizes, self.average_sites())

    def sweep(self, *, follow: bool = True) -> None:
        """Update every site at once, and then let the nodes ``follow`` the posterior."""
        scores = self.centre + self.width * self._nodes
        self.conditional = normal = Conditional(self.regression, self.sites, scores)
        sd = np.sqrt(normal.variance)
        self.log_ratios, moved, scaled, values = self.tilt(self.sites, normal.mean, sd)
        # A site is never sharper or steeper than its likelihood is nearby, and holding it so undoes a bad step at once.
        slopes, bend = _combine(_SLOPES, values), _combine(_BENDS, values).max(axis=0)
        precision = np.minimum(self.sites.precision * normal.variance + (1 / scaled - 1), bend) / normal.variance
        # Negative precisions could leave the Normal improper. Without them the mean is still matched.
        precision, mean = np.maximum(precision, _LEAST_PRECISION), normal.mean + sd * moved
        slope = self.sites.shift - self.sites.precision * mean + moved / sd
        shift = precision * mean + slope.clip(slopes.min(axis=0, initial=0) / sd, slopes.max(axis=0, initial=0) / sd)
        self.sites = Sites(precision, shift)

        log_posterior = normal.log_evidence + self.log_ratios - (scores**2).sum(axis=-1) / 2
        log_weights = log_posterior + self._log_rule
        self.log_weights = log_weights - np.logaddexp.reduce(log_weights, axis=0)
        self.weights = np.exp(self.log_weights)
        self.error = (self.weights * np.abs(moved).max(axis=-1)).sum(axis=0)
        if follow and self.is_coarse:
            self._follow(log_weights)

    def tilt(self, sites: Sites, mean: NDArray, sd: NDArray) -> Tilted:
        """What likelihood / site does to a Normal z, by a rule of five points, which single precision serves."""
        parts = np.empty((4, *mean.shape), np.float32)
        pulled = sites.precision * mean
        parts[0], parts[1], parts[2], parts[3] = mean, sd, sd * (sites.shift - pulled), sites.precision * sd**2 / -2
        values = self.likelihood(_combine(_POWERS[:, :2], parts[:2]))
        ratio = values - _combine(_POWERS[:, 1:], parts[2:])
        largest = ratio.max(axis=0)
        ratio -= largest
        total, first, second = _combine(_MOMENTS, np.exp(ratio, out=ratio))
        log_ratio = (np.log(total) + largest).sum(axis=-1, dtype=float) - np.vecdot(mean, sites.shift - pulled / 2)
        # A site that is far off puts all the weight on one point. It then needs several bounded steps.
        moved = first / total
        return Tilted(log_ratio, moved, (second / total - moved**2).clip(0.25, 3), values)

    def _follow(self, log_weights: NDArray) -> None:
        """Centre the nodes on the parabola through each score's log posterior, however narrow that is."""
        grid = log_weights.reshape(*self._sizes, -1)
        for effect in np.flatnonzero(np.equal(self._sizes, _COARSE)).tolist():
            low, middle, high = np.logaddexp.reduce(
                np.moveaxis(grid, effect, 0).reshape(_COARSE, -1, grid.shape[-1]), 1
            )
            # The rule's weights are 1 : 4 : 1, at -sqrt(3), 0 and sqrt(3), for a standard Normal.
            curvature = ((2 * middle - low - high - 2 * np.log(4)) / 3 + 1).clip(0.25, None)
            width = self.width[:, effect]
            step = (width * (high - low) / (2 * np.sqrt(3) * curvature)).clip(-1.5, 1.5)
            self.centre[:, effect] += step
            self.width[:, effect] = np.maximum(width / np.sqrt(curvature), np.abs(step) / 3).clip(0.01, 1.2)

    def average(self, values: NDArray) -> NDArray[np.float64]:
        """The posterior mean of (node, gene, ...) values."""
        return np.einsum("ng,ng...->g...", self.weights, values)

    def moments(self, mean: NDArray, variance: NDArray | float = 0.0) -> tuple[NDArray, NDArray]:
        """The posterior mean and variance of something that has this mean and variance at each node."""
        overall = self.average(mean)
        return overall, self.average(variance + (mean - overall) ** 2)

    @cached_property
    def for_tails(self) -> tuple[Conditional, NDArray[np.float64]]:
        """The last sweep's ``conditional`` and ``log_ratios``, at the nodes where tails are corrected.

        Where the scales are well known, the correction at the middle node serves the others too.
        """
        if not self.is_coarse:
            return self.conditional, self.log_ratios
        middle = slice(len(self._nodes) // 2, len(self._nodes) // 2 + 1)
        return self.conditional.at(middle), self.log_ratios[middle]

    def at_typical_scales(self) -> Conditional:
        """The Normal posterior at the middle of the nodes, with no leading axis."""
        return Conditional(self.regression, self.average_sites(), self.centre)

    def average_sites(self) -> Sites:
        return Sites(*map(self.average, self.sites))

    @property
    def z(self) -> tuple[NDArray, NDArray]:
        """(gene, sample) posterior means and variances."""
        return self.moments(self.conditional.mean, self.conditional.variance)

    @property
    def cavity(self) -> tuple[NDArray, NDArray]:
        """The same from the other samples alone: each z's posterior with its own site divided out."""
        normal = self.conditional
        variance = 1 / np.maximum(1 / normal.variance - normal.sites.precision, 1e-2)
        return self.moments(normal.mean - variance * normal.slope, variance)

    @property
    def coefficients(self) -> tuple[NDArray, NDArray]:
        """(gene, coefficient) posterior means and variances."""
        return self.moments(self.conditional.coefficients, np.einsum("...pp->...p", self.conditional.covariance))
