"""The posterior of some genes under fixed priors: first their means, then their over-dispersions, then the means again.

Taking the two in turn loses little, because they are orthogonal, and because a sample's mean is known far better than
its over-dispersion.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyvalid.study.cells.tally import Tally
from pyvalid.study.design.matrix import Design
from pyvalid.study.inference.propagation import Propagation
from pyvalid.study.model.effects import Effect
from pyvalid.study.model.likelihood import LOG_DELTA, dispersion_table, log_w, mean_likelihood, pooled_log_delta
from pyvalid.study.model.priors import Priors
from pyvalid.study.model.splines import Splines

_FIRST_SWEEPS, _FINE_SWEEPS = 2, 2
# The means need fewer at first, since they are taken up again once the over-dispersions are known.
_MEAN_SWEEPS, _DISPERSION_SWEEPS = 1, 3
AMPLE_FREEDOM = 20
"""With this many degrees of freedom a scale is well known, and three nodes are enough."""
# They are also enough where under this share of a change lies between subjects, as when a paired study lacks a sample.
# Whatever the subjects' scale is, it then alters the sd of that change by at most 5%.
_NEARLY_CANCELS = 0.1


@dataclass(frozen=True, eq=False)
class Posterior:
    tally: Tally
    design: Design
    priors: Priors
    level: NDArray[np.float64]
    mean: Propagation
    dispersion: Propagation
    assumed: NDArray[np.float64]
    """The (gene, sample) log mu at which the prior of log delta was taken."""

    @property
    def log_w(self) -> NDArray[np.float64]:
        """(gene, sample), at the fitted over-dispersions."""
        return self.mean.regression.offset - self.level[:, None]

    @property
    def coupling(self) -> NDArray[np.float64]:
        """(3, gene): signs that a gene's means and over-dispersions should not have been taken in turn.

        They are how far log mu then moved, in its sds; how much of the sd of log delta the trend could add from that
        of log mu; and the sd of the log of the information on mu. Each is the 90th centile of the samples.
        """
        (log_mu, mean_variance), (log_delta, variance) = self.mean.z, self.dispersion.z
        trend = (self.priors.expected(self.level, log_mu + 0.1) - self.priors.expected(self.level, log_mu - 0.1)) / 0.2
        bursty = special.expit(log_mu + log_delta + np.log(self.tally.exposure / self.tally.cells))
        signs = (log_mu - self.assumed) ** 2 / mean_variance, trend**2 * mean_variance / variance, bursty**2 * variance
        return np.sqrt(np.quantile(signs, 0.9, axis=-1))


def approximate(tally: Tally, design: Design, priors: Priors, level: NDArray, patience: int = 1) -> Posterior:
    """The number of sweeps is fixed, so that a gene's result does not depend on which others are with it.

    It is ``patience`` times the usual number.
    """
    mean = start_mean(tally, design, priors, level)
    rules = _rules(design)
    _settle(mean, rules, _MEAN_SWEEPS, patience)
    dispersion, assumed = start_dispersion(tally, design, priors, level, mean), mean.z[0]
    _settle(dispersion, rules, _DISPERSION_SWEEPS, patience)
    log_delta = dispersion.z[0]
    likelihood, pull = mean_likelihood(tally, assumed, log_delta), _pull(dispersion, priors, level, assumed)
    mean.regression = priors.of_mean(design, level, log_w(tally, assumed, log_delta))
    pull, centre = np.array([pull, assumed], np.float32)
    mean.likelihood = lambda z: likelihood(z) + pull * np.tanh(z - centre)
    _sweep(mean, 2, patience)
    for each in (mean, dispersion):
        each.refine(rules)
        _sweep(each, 0 if each.is_coarse else _FINE_SWEEPS, patience)
    return Posterior(tally, design, priors, level, mean, dispersion, assumed)


def _rules(design: Design) -> tuple[int, ...]:
    """How many nodes each scale needs: one if its effect cancels in every change, and three if it nearly does, or if
    the scale is well known.
    """
    exposed = np.array([1.0, *(_exposure(design.matrix[:, design.tested], each) for each in design.random_effects)])
    is_settled = (exposed < _NEARLY_CANCELS) | (np.array(design.freedom) >= AMPLE_FREEDOM)
    sizes = np.select([exposed < 1e-12, is_settled], [1, 3], 0)
    return tuple(np.where(sizes, sizes, 7 if np.count_nonzero(sizes == 0) == 1 else 5).tolist())


def _exposure(tested: NDArray, effect: Effect) -> float:
    """The largest share of a tested column's sum of squares that lies between the effect's groups."""
    if not tested.size:
        return 1.0
    tested = np.column_stack([tested, tested.sum(axis=1)])  # The sum stands for the reference, which has no column.
    between = (effect.project(tested.T) ** 2 / effect.project(effect.loading).clip(1e-12)).sum(axis=1)
    return float((between / (tested**2).sum(axis=0).clip(1e-12)).max())


def _settle(propagation: Propagation, rules: tuple[int, ...], sweeps: int, patience: int) -> None:
    """Find where each scale's posterior lies, and fit the sites there."""
    _sweep(propagation, _FIRST_SWEEPS, patience)
    propagation.refine(tuple(min(size, 3) for size in rules))
    _sweep(propagation, sweeps, patience)


def _pull(dispersion: Propagation, priors: Priors, level: NDArray, log_mu: NDArray) -> NDArray[np.float64]:
    """What the over-dispersions say of each log mu, through their prior: the slope of their log evidence in it."""
    normal, (low, high) = dispersion.conditional, (log_mu - 0.1, log_mu + 0.1)
    by_trend = (priors.expected(level, high) - priors.expected(level, low)) * dispersion.average(normal.slope)
    last = np.eye(normal.coefficients.shape[-1])[-1]
    own = normal.coefficients[..., -1:] * normal.slope - normal.sites.precision * normal.covariance_with(last)
    by_slope = (priors.departed(level, high) - priors.departed(level, low)) * dispersion.average(own)
    return (by_trend + by_slope) / 0.2


def _sweep(propagation: Propagation, times: int, patience: int) -> None:
    """With patience, the nodes move only every other sweep. Where a sample is far out, they can chase the sites."""
    for done in range(1, times * patience + 1):
        propagation.sweep(follow=patience == 1 or done % 2 == 0)


def start_mean(tally: Tally, design: Design, priors: Priors, level: NDArray) -> Propagation:
    rough = tally.log_mu, np.log(tally.rough_delta)[:, None]
    return Propagation(mean_likelihood(tally, *rough), priors.of_mean(design, level, log_w(tally, *rough)), rough[0])


def start_dispersion(tally: Tally, design: Design, priors: Priors, level: NDArray, mean: Propagation) -> Propagation:
    log_mu, (expected, variance) = mean.z[0], mean.cavity
    # The prior of log delta is taken at this log mu, so the integral over log mu is kept near it.
    table = dispersion_table(
        tally, log_mu, (1 / np.minimum(variance, 1), (expected - log_mu) / np.maximum(variance, variance**2))
    )
    regression = priors.of_dispersion(design, level, log_mu, tally.log_diluted, tally.rough_delta)
    pooled = pooled_log_delta(table, regression.offset.mean(axis=1))
    table = table.astype(np.float32, order="C")
    return Propagation(Splines(LOG_DELTA, table, np.float32), regression, _peak(table, pooled[:, None], 0.7))


def _peak(table: NDArray, centre: NDArray, sd: float) -> NDArray[np.float64]:
    """The most probable point of the grid, under a Normal prior."""
    return LOG_DELTA[(table - (((LOG_DELTA - centre[..., None]) / sd) ** 2 / 2).astype(table.dtype)).argmax(axis=-1)]
