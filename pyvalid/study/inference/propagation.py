"""Each gene's posterior of a Regression: quadrature over its scales, and expectation propagation at each node.

Given the scales, only the samples' likelihoods are not Normal. Expectation propagation (Minka 2001) replaces each by
the Normal site under which z keeps the mean and variance that the likelihood itself would give it. That holds up where
a Normal fitted at the peak does not: at low counts the likelihood of log delta is flat on the left.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e
from numpy.typing import NDArray

from pyvalid.study.model.likelihood import SiteLikelihood
from pyvalid.study.model.mixed import Conditional, Regression, Sites

_POINTS, _WEIGHTS = hermite_e.hermegauss(5)
_POWERS = _POINTS[:, None] ** np.arange(3)
_MOMENTS = _WEIGHTS / _WEIGHTS.sum() * _POWERS.T
# The first differences of values at those points, and minus the second.
_SLOPES = np.diff(np.eye(5), axis=0) / np.diff(_POINTS)[:, None]
_BENDS = -2 * np.diff(_SLOPES, axis=0) / (_POINTS[2:] - _POINTS[:-2])[:, None]
_COARSE, _REACH = 3, {5: (-1.75, 5.25), 7: (-2.8, 5.6)}
_STEP, _LEAST_PRECISION = 0.05, 1e-6


def _rule(size: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Points in posterior sds of a scale's score, and the logs of their weights.

    Up to three are Gauss and Hermite's. More are evenly spaced and reach further to the right, because the evidence
    against a large change comes from the large scales that could explain it away.
    """
    if size <= _COARSE:
        points, weights = hermite_e.hermegauss(size)
        return points, np.log(weights) + points**2 / 2
    return np.linspace(*_REACH[size], size), np.zeros(size)


class Tilted(NamedTuple):
    log_ratio: NDArray[np.float64]
    """The log of the mean of likelihood / site."""
    moved: NDArray[np.float64]
    scaled: NDArray[np.float64]
    """The mean and the variance of z with that as a weight, in units of its sd without."""
    values: NDArray[np.float64]
    """The log-likelihood at each point."""


class Propagation:
    """Arrays lead with the node. Call ``sweep`` until ``error`` is small; ``regression`` may change in between."""

    conditional: Conditional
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
        self.sites = Sites(*(np.broadcast_to(part, (len(points), *part.shape)) for part in sites))

    def refine(self, sizes: tuple[int, ...]) -> None:
        """Go on with other numbers of nodes. Only a rule of three follows the posterior: others stay where they are."""
        if sizes != self._sizes:
            self._place(sizes, self.average_sites())

    def sweep(self) -> None:
        """Update every site at once, and then move the nodes."""
        scores = self.centre + self.width * self._nodes
        self.conditional = normal = Conditional(self.regression, self.sites, scores)
        sd = np.sqrt(normal.variance)
        self.log_ratios, moved, scaled, values = self.tilt(normal.mean, sd)
        # A site is never sharper or steeper than its likelihood is nearby, and holding it so undoes a bad step at once.
        slopes, bends = np.tensordot(_SLOPES, values, 1) / sd, np.tensordot(_BENDS, values, 1) / normal.variance
        precision = np.minimum(self.sites.precision + (1 / scaled - 1) / normal.variance, bends.max(axis=0))
        # Negative precisions could leave the Normal improper. Without them the mean is still matched.
        precision, mean = np.maximum(precision, _LEAST_PRECISION), normal.mean + sd * moved
        slope = self.sites.shift - self.sites.precision * mean + moved / sd
        shift = precision * mean + slope.clip(slopes.min(axis=0, initial=0), slopes.max(axis=0, initial=0))
        self.sites = Sites(precision, shift)

        log_posterior = normal.log_evidence + self.log_ratios.sum(axis=-1) - (scores**2).sum(axis=-1) / 2
        log_weights = log_posterior + self._log_rule
        self.log_weights = log_weights - np.logaddexp.reduce(log_weights, axis=0)
        self.weights = np.exp(self.log_weights)
        self.error = (self.weights * np.abs(moved).max(axis=-1)).sum(axis=0)
        if max(self._sizes) == _COARSE:
            self._follow(log_weights)

    def tilt(self, mean: NDArray, sd: NDArray) -> Tilted:
        """What likelihood / site does to a Normal z, by a rule of five points."""
        sites, values = self.conditional.sites, self.likelihood(np.tensordot(_POWERS[:, :2], [mean, sd], 1))
        site = sites.log_density(mean), sd * (sites.shift - sites.precision * mean), -sites.precision / 2 * sd**2
        ratio = values - np.tensordot(_POWERS, site, 1)
        largest = ratio.max(axis=0)
        ratio -= largest
        total, first, second = np.tensordot(_MOMENTS, np.exp(ratio, out=ratio), 1)
        # A site that is far off puts all the weight on one point. It then needs several bounded steps.
        moved = first / total
        return Tilted(np.log(total) + largest, moved, (second / total - moved**2).clip(0.25, 3), values)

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
