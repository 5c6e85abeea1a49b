"""The likelihood of a stray count, of which the model believes only that it is at least its cap t.

That likelihood is P(X >= t) = P(X = t) H, for a negative binomial X of mean m and size r = 1 / delta. With
p = m / (m + r), the tail is the incomplete beta function I_p(t, r), and H is the continued fraction of that function
(Abramowitz and Stegun, 26.5.8). The same code serves NumPy and JAX, whose own I_p has no derivative in r.
"""

from typing import Any

_DEPTH = 12


def _fraction(a: Any, b: Any, x: Any) -> Any:
    """I_x(a, b) over x^a (1 - x)^b / (a B(a, b)). It converges quickly where x < (a + 1) / (a + b + 2)."""
    rest = 1.0
    for n in range(_DEPTH, 0, -1):
        even = n * (b - n) * x / ((a + 2 * n - 1) * (a + 2 * n))
        odd = -(a + n - 1) * (a + b + n - 1) * x / ((a + 2 * n - 2) * (a + 2 * n - 1))
        rest = 1 + odd / (1 + even / rest)
    return 1 / rest


def tail_ratio(cap: Any, mean: Any, delta: Any) -> Any:
    """H, for a cap that lies above the mean."""
    return _fraction(cap, 1 / delta, mean * delta / (1 + mean * delta))


def log_tail(cap: Any, mean: Any, delta: Any, log_mass: Any) -> Any:
    """log P(X >= cap) at any mean, given log P(X = cap). Within the bulk it is taken from 1 - I_(1 - p)(r, t)."""
    xp, size, p = log_mass.__array_namespace__(), 1 / delta, mean * delta / (1 + mean * delta)
    above = p < (cap + 1) / (cap + size + 2)
    fraction = _fraction(xp.where(above, cap, size), xp.where(above, size, cap), xp.where(above, p, 1 - p))
    below = xp.where(above, 0, xp.exp(log_mass) * cap / size * fraction)
    return xp.where(above, log_mass + xp.log(fraction), xp.log1p(-below))


def expected_excess(cap: Any, mean: Any, delta: Any, ratio: Any) -> Any:
    """E[X - t | X >= t], given H. Over 1 + delta m, it is the slope of log H in log m."""
    return mean + cap * (1 + delta * mean) / ratio - cap
