"""The negative binomial with variance ``mean + delta * mean**2``, in NumPy, right down to the Poisson limit."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

# NumPy's Poisson generator refuses rates near the top of int64.
_LARGEST_RATE = 1e15


def log_mass(counts: NDArray, mean: NDArray, delta: NDArray) -> NDArray[np.floating]:
    """Log mass of each count. In R: ``dnbinom(counts, size = 1 / delta, mu = mean, log = TRUE)``."""
    size = 1 / delta
    positive = np.maximum(counts, 1)
    # betaln switches to an asymptotic series for a large size, where a difference of gammaln is noise.
    choose = np.where(counts > 0, -special.betaln(positive, size) - np.log(positive), 0.0)
    return choose + special.xlogy(counts, mean * delta) - (counts + size) * np.log1p(mean * delta)


def draw(mean: NDArray, delta: NDArray, rng: np.random.Generator) -> NDArray[np.int64]:
    """One count for each entry of ``mean``."""
    rate = mean * delta * rng.standard_gamma(1 / delta, size=mean.shape)
    return rng.poisson(np.minimum(rate, _LARGEST_RATE))
