"""Negative binomial counts, drawn several times faster than NumPy draws them where most are small."""

import numpy as np
from numpy.typing import NDArray

from pyvalid.models import negative_binomial

# Inversion takes a step for each unit of a count, so rows with a larger average or a longer tail are left to NumPy.
_LARGEST_AVERAGE = 5.0
_LARGEST_REACH = 40.0
# Below this, a dispersion times a mean would underflow, and the counts are Poisson to any precision.
_LEAST_DISPERSION = 1e-30
# Rounding can leave a little of a uniform that no mass covers. Within the reach, only the far tail is below this.
_LEAST_MASS = 1e-20


def draw(mean: NDArray, delta: NDArray, rng: np.random.Generator) -> NDArray[np.float64]:
    """One count for each entry of ``mean`` (row, cell), with the over-dispersion ``delta`` (row, 1)."""
    delta = np.maximum(delta, _LEAST_DISPERSION)
    small = (mean.mean(axis=1) < _LARGEST_AVERAGE) & (mean.max(axis=1) * (1 + delta[:, 0]) < _LARGEST_REACH)
    counts = np.empty(mean.shape)
    counts[small] = _invert(mean[small], delta[small], rng)
    counts[~small] = negative_binomial.draw(mean[~small], delta[~small], rng)
    return counts


def _invert(mean: NDArray, delta: NDArray, rng: np.random.Generator) -> NDArray[np.float64]:
    """Take the masses of 0, 1, 2 and so on from a uniform until it is spent, for the entries that still have some."""
    odds = mean * delta
    mass = np.log1p(odds)
    mass *= -1 / delta
    np.exp(mass, out=mass)
    left = rng.random(mean.shape)
    left -= mass
    counts, at = np.zeros(mean.size), np.flatnonzero(left > 0)
    left, mass, start, odds = (each.take(at) for each in (left, mass, mean, odds))
    start, slope, count = start / (1 + odds), odds / (1 + odds), 0
    while at.size:
        mass *= (start + slope * count) / (count + 1)
        left -= mass
        counts[at] = count = count + 1
        going = np.flatnonzero((left > 0) & (mass > _LEAST_MASS))
        at = at.take(going)
        left, mass, start, slope = (each.take(going) for each in (left, mass, start, slope))
    return counts.reshape(mean.shape)
