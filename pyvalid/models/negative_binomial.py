"""The negative binomial with variance ``mean + delta * mean**2``, in NumPy, right down to the Poisson limit."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

# NumPy's Poisson generator refuses rates near the top of int64.
_LARGEST_RATE = 1e15
# Inversion takes a step for each unit of a count, so rows with a larger average or a longer tail are left to NumPy.
_LARGEST_AVERAGE, _LARGEST_REACH = 5.0, 40.0
# Below this, a dispersion times a mean would underflow, and the counts are Poisson to any precision.
_LEAST_DISPERSION = 1e-30
# Rounding can leave a little of a uniform that no mass covers. Within the reach, only the far tail is below this.
_LEAST_MASS = 1e-20


def log_mass(counts: NDArray, mean: NDArray, delta: NDArray) -> NDArray[np.floating]:
    """Log mass of each count. In R: ``dnbinom(counts, size = 1 / delta, mu = mean, log = TRUE)``."""
    counts, odds, size = np.broadcast_arrays(counts, mean * delta, 1 / delta)
    mass, seen = np.asarray(-(counts + size) * np.log1p(odds)), counts > 0
    counts, odds, size = counts[seen], odds[seen], size[seen]  # the slow terms are 0 elsewhere
    # betaln switches to an asymptotic series for a large size, where a difference of gammaln is noise.
    mass[seen] += special.xlogy(counts, odds) - special.betaln(counts, size) - np.log(counts, dtype=float)
    return mass


def draw(mean: NDArray, delta: NDArray, rng: np.random.Generator, *, invert: bool = False) -> NDArray:
    """One count for each entry of ``mean``, as a Poisson count with a Gamma rate.

    With ``invert``, rows of small counts come from the inverse of the distribution function instead, which is three
    times as fast on droplet data. ``delta`` then needs as many axes as ``mean``, and the counts are floats.
    """
    if not invert:
        rate = rng.standard_gamma(1 / delta, size=mean.shape)
        np.multiply(rate, mean * delta, out=rate)
        return rng.poisson(np.minimum(rate, _LARGEST_RATE, out=rate))
    delta = np.broadcast_to(np.maximum(delta, _LEAST_DISPERSION), (*mean.shape[:-1], delta.shape[-1]))
    small = (mean.mean(axis=-1) < _LARGEST_AVERAGE) & (mean.max(axis=-1) * (1 + delta.max(axis=-1)) < _LARGEST_REACH)
    counts = np.empty(mean.shape)
    counts[small] = _invert(mean[small], delta[small], rng)
    counts[~small] = draw(mean[~small], delta[~small], rng)
    return counts


def _invert(mean: NDArray, delta: NDArray, rng: np.random.Generator) -> NDArray[np.float64]:
    """Take the masses of 0, 1, 2 and so on from a uniform until it is spent, for the entries that still have some.

    With odds = mean * delta, p(0) = (1 + odds)^(-1 / delta) and p(n + 1) = p(n) (mean + n odds) / (1 + odds) / (n + 1).
    """
    odds = mean * delta
    mass = np.exp(np.log1p(odds) * (-1 / delta))
    left = rng.random(mean.shape) - mass
    counts, at = np.zeros(mean.size), np.flatnonzero(left > 0)
    left, mass, start, odds = (each.take(at) for each in (left, mass, mean, odds))
    start, slope, count = start / (1 + odds), odds / (1 + odds), 0
    while at.size:
        mass *= (start + slope * count) / (count + 1)
        left -= mass
        counts[at] = count = count + 1
        going = np.flatnonzero((left > 0) & (mass > _LEAST_MASS))
        at, left, mass, start, slope = (each.take(going) for each in (at, left, mass, start, slope))
    return counts.reshape(mean.shape)
