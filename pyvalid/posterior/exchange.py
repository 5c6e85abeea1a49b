"""A test for many dependent parameters at once, with the simulation as the unit.

If an engine is right, the true parameters and its independent draws are exchangeable. So any statistic of the truth
is a random pick from the values that it takes as each of these candidates in turn is taken for the truth, whatever
the dependence between genes and cells. The null distribution of a sum over simulations follows from those values.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

_STEEPEST_TILT = 200.0


def exchange_test(statistics: NDArray, offset: float = 0.0) -> tuple[float, float]:
    """The z-score and two-sided p-value of the truth's sum, less ``offset``, given (simulation, candidate) values.

    The truth is the first candidate. The tail is the saddlepoint approximation of Barndorff-Nielsen, which unlike the
    normal one holds far out, and for a few skewed terms.
    """
    centred = statistics - statistics.mean(axis=1, keepdims=True)
    sd = np.sqrt(centred.var(axis=1).sum())
    if not sd > 1e-12:
        return 0.0, 1.0
    z = float((centred[:, 0].sum() - offset) / sd)
    if abs(z) < 0.5:
        return z, float(2 * special.ndtr(-abs(z)))
    terms = np.sign(z) * centred / sd

    def moments(tilt: float) -> tuple[float, float]:
        """K'(tilt) and K''(tilt), where K is the cumulant generating function of the sum."""
        weights = special.softmax(tilt * terms, axis=1)
        means = (weights * terms).sum(axis=1, keepdims=True)
        return means.sum(), (weights * (terms - means) ** 2).sum()

    # At the t with K'(t) = |z|, let w = sqrt(2 (t |z| - K(t))) and u = t sqrt(K''(t)).
    # The tail is then Phi(-w - log(u / w) / w).
    reachable = moments(_STEEPEST_TILT)[0] > abs(z)
    tilt = optimize.brentq(lambda t: moments(t)[0] - abs(z), 0, _STEEPEST_TILT) if reachable else _STEEPEST_TILT
    reached, variance = moments(tilt)
    rate = tilt * reached - (special.logsumexp(tilt * terms, axis=1) - np.log(terms.shape[1])).sum()
    tail, root = np.exp(-rate), np.sqrt(2 * rate)  # Chernoff's bound, which is exact at the edge of the support
    if reachable and variance > 0:
        tail = min(tail, special.ndtr(-root - np.log(tilt * np.sqrt(variance) / root) / root))
    return z, float(min(1.0, 2 * tail))
