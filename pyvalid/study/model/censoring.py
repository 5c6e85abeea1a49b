"""The likelihood of a stray count, of which the model believes only that it is at least its cap t.

It comes either from the gene's negative binomial X, of mean m and size r = 1 / delta, or from debris. So its likelihood
is P(X >= t) + pi, where pi is the odds of debris. Without pi, one such count among few cells could pass for a change
in delta. Where debris is ruled out, pi is 0.

P(X >= t) = P(X = t) H. With p = m / (m + r), that tail is the incomplete beta function I_p(t, r), and H is the
continued fraction of that function (Abramowitz and Stegun, 26.5.8). The same code serves NumPy and JAX, whose own I_p
has no derivative in r.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyvalid.models import negative_binomial

DEBRIS = 1e-3
"""pi, which is about the share of real counts that are stray."""
_DEPTH = 12


def _fraction(a: Any, b: Any, x: Any) -> Any:
    """I_x(a, b) over x^a (1 - x)^b / (a B(a, b)). It converges quickly where x < (a + 1) / (a + b + 2)."""
    rest = 1.0
    for n in range(_DEPTH, 0, -1):
        even = n * (b - n) * x / ((a + 2 * n - 1) * (a + 2 * n))
        odd = -(a + n - 1) * (a + b + n - 1) * x / ((a + 2 * n - 2) * (a + 2 * n - 1))
        rest = 1 + odd / (1 + even / rest)
    return 1 / rest


def log_stray(cap: Any, mean: Any, delta: Any, log_mass: Any, debris: Any) -> Any:
    """The log-likelihood at any mean, given log P(X = cap). In the bulk, the tail is taken from 1 - I_(1 - p)(r, t)."""
    xp, size, p = log_mass.__array_namespace__(), 1 / delta, mean * delta / (1 + mean * delta)
    above = p < (cap + 1) / (cap + size + 2)
    fraction = _fraction(xp.where(above, cap, size), xp.where(above, size, cap), xp.where(above, p, 1 - p))
    below = xp.where(above, 0, xp.exp(log_mass) * cap / size * fraction)
    log_tail = xp.where(above, log_mass + xp.log(fraction), xp.log1p(-below))
    return xp.where(debris, xp.logaddexp(log_tail, np.log(DEBRIS)), log_tail)


def stray_terms(cap: NDArray, mean: NDArray, delta: NDArray, debris: NDArray) -> tuple[NDArray, NDArray]:
    """The log-likelihood less log P(X = t), and the expected X - t, for a cap that lies above the mean.

    Over 1 + delta m, the second is the slope of the first in log m. It follows from E[X | X >= t] = m + t (1 + delta m)
    / H, and from E[X] = m where the count is debris.
    """
    odds = mean * delta
    log_h = np.log(np.maximum(_fraction(cap, 1 / delta, odds / (1 + odds)), 1))
    log_pi = np.where(debris, np.log(DEBRIS), -np.inf)
    log_ratio = np.logaddexp(log_h, log_pi - negative_binomial.log_mass(cap, mean, delta))
    return log_ratio, mean + cap * (1 + odds) * np.exp(-log_ratio) - cap
