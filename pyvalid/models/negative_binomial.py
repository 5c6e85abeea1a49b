"""The negative binomial with variance ``mean + delta * mean**2``, in NumPy, right down to the Poisson limit."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

# NumPy's Poisson generator refuses rates near the top of int64.
_LARGEST_RATE = 1e15


def log_mass(counts: NDArray, mean: NDArray, delta: NDArray) -> NDArray[np.floating]:
    """Log mass of each count. In R: ``dnbinom(counts, size = 1 / delta, mu = mean, log = TRUE)``."""
    counts, odds, size = np.broadcast_arrays(counts, mean * delta, 1 / delta)
    mass, seen = np.asarray(-(counts + size) * np.log1p(odds)), counts > 0
    counts, odds, size = counts[seen], odds[seen], size[seen]  # the slow terms are 0 elsewhere
    # betaln switches to an asymptotic series for a large size, where a difference of gammaln is noise.
    mass[seen] += special.xlogy(counts, odds) - special.betaln(counts, size) - np.log(counts, dtype=float)
    return mass


def draw(mean: NDArray, delta: NDArray, rng: np.random.Generator) -> NDArray[np.int64]:
    """One count for each entry of ``mean``."""
    rate = rng.standard_gamma(1 / delta, size=mean.shape)
    np.multiply(rate, mean * delta, out=rate)
    return rng.poisson(np.minimum(rate, _LARGEST_RATE, out=rate))
