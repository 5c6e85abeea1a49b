"""Stein's identities, and how far a set of draws is from them (Gorham and Mackey 2015).

Let T be minus the derivative of the log posterior along some direction, less that direction's divergence, and let f be
any function of the parameters, with derivative f' along it. Integration by parts gives, under the true posterior,

    E[T] = 0    and    E[T (f - E f)] = E[f'].

For one parameter, T is minus its score, f is the parameter and f' is 1. Three statistics follow:

- location is mean(T) / sd(T). Draws of an independent Normal that are d sds too high give d.
- width is (cov(T, f) - f') / 2u, where u^2 = |f' cov(T, f)| + var(T) var(f) - cov(T, f)^2. Draws of an independent
  Normal that are c times too wide give sinh(log c), which is close to log c. The last two terms are the noise that
  other parameters put into T and f. With them the statistic is as precise for a correlated parameter, but blunter.
- dependence is the same with another parameter as f, so that f' is 0. It is about half a correlation.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyvalid.checks.audit.scores import BlockScores
from pyvalid.checks.crosscheck.agreement import DEGREES_PER_ESS, Estimates, batch_means
from pyvalid.posterior.diagnostics import effective_size, split_chains


class Probe(NamedTuple):
    """Directions and the functions that go with them. Each array is (chain, draw, direction)."""

    force: NDArray
    """T"""
    function: NDArray
    slope: NDArray
    """f'"""
    partners: Sequence[NDArray] = ()
    """Other functions, which do not change along the direction."""

    def estimates(self) -> tuple[Estimates, NDArray]:
        """Location, width, then dependence on each partner; and each direction's least ESS among those."""
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            terms = [self.force / self.force.std(axis=(0, 1)), self._mismatch(self.function, self.slope)]
            terms += [self._mismatch(partner, np.zeros((1, 1, 1))) for partner in self.partners]
            series = [split_chains(each) for each in terms]
            ess = np.array([effective_size(each) for each in series])
            rows = np.reshape(series, (*ess.shape, -1))
            error, degrees = rows.std(axis=2) / np.sqrt(ess), np.maximum(DEGREES_PER_ESS * ess, 1)
            return Estimates(rows.mean(axis=2), error, degrees, batch_means(rows)), ess[:2].min(axis=0)

    def tie(self) -> NDArray:
        """Each parameter's posterior sd over its sd given the others, as for a Normal. It is at least 1.

        An error in the parameter's own prior moves its posterior by this many sds for each unit of location.
        """
        with np.errstate(invalid="ignore", over="ignore"):
            return np.fmax(self.force.std(axis=(0, 1)) * self.function.std(axis=(0, 1)), 1)

    def _mismatch(self, function: NDArray, slope: NDArray) -> NDArray:
        """The terms whose mean is the width, or the dependence."""
        deviation, force = deviations(function), self.force - self.force.mean(axis=(0, 1))
        covariance = (force * deviation).mean(axis=(0, 1))
        noise = force.var(axis=(0, 1)) * (deviation**2).mean(axis=(0, 1)) - covariance**2
        return (self.force * deviation - slope) / (2 * np.sqrt(np.abs(slope.mean(axis=(0, 1)) * covariance) + noise))


def deviations(draws: NDArray) -> NDArray:
    """Each half of the run less the other half's mean. Its own mean would bias a sum over many parameters."""
    halves = np.array_split(draws, 2, axis=1)
    return np.concatenate([own - other.mean(axis=(0, 1)) for own, other in (halves, halves[::-1])], axis=1)


def of_block(block: BlockScores, siblings: Sequence[BlockScores]) -> Probe:
    """Each parameter on its own. Its partners are the other parameters of the same gene or cell."""
    return Probe(-block.posterior, block.coordinate, block.slope, [each.coordinate for each in siblings])


def of_averages(blocks: Mapping[str, BlockScores]) -> Probe:
    """Each block moved as a whole, every parameter by its own sd. It adds up small errors that point the same way."""
    forces, sums, slopes = [], [], []
    for block in blocks.values():
        sd = block.coordinate.std(axis=(0, 1))
        forces.append(-block.posterior @ sd)
        sums.append(block.coordinate @ (1 / sd))
        slopes.append(block.slope.sum(axis=2))
    force, function, slope = (np.stack(each, axis=2) for each in (forces, sums, slopes))
    return Probe(force, function, slope, [np.roll(function, turn, axis=2) for turn in range(1, len(blocks))])


def of_log_likelihood(blocks: Sequence[BlockScores], log_likelihood: NDArray) -> Probe:
    """All the parameters moved towards their means, which raises the log-likelihood.

    With d the deviations and g the scores, T = sum(d g + slope), and f' = -sum(d times the likelihood's derivative).
    """
    force, slope = np.zeros((2, *log_likelihood.shape))
    for block in blocks:
        deviation = deviations(block.coordinate)
        force += (deviation * block.posterior + block.slope).sum(axis=2)
        slope -= (deviation * block.likelihood).sum(axis=2)
    return Probe(force[..., None], log_likelihood[..., None], slope[..., None])
