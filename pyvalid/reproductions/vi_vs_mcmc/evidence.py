"""Deciding a claim by a 95% interval, so that a few genes give "cannot tell" and not an answer.

An answer is True, False, or None where the interval lies on both sides of the line.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

type Interval = tuple[float, float]


def share(events: ArrayLike) -> Interval:
    """Wilson's interval for the share of true values."""
    events = np.asarray(events, dtype=bool)
    return tuple(stats.binomtest(int(events.sum()), events.size).proportion_ci(method="wilson"))


def excess(first: ArrayLike, second: ArrayLike) -> Interval:
    """Newcombe's interval for the first share less the second, which combines their Wilson intervals."""
    a, b = (np.mean(np.asarray(events, dtype=bool)) for events in (first, second))
    (a_low, a_high), (b_low, b_high) = share(first), share(second)
    return a - b - np.hypot(a - a_low, b_high - b), a - b + np.hypot(a_high - a, b - b_low)


def median(values: ArrayLike) -> Interval:
    """The interval for a median that lies between two order statistics. With under 6 values it has no ends."""
    low, high = stats.quantile_test(values).confidence_interval() if np.size(values) else (np.nan, np.nan)
    return (-np.inf, np.inf) if np.isnan(low + high) else (low, high)


def within(interval: Interval, low: float = -np.inf, high: float = np.inf) -> bool | None:
    """Whether the quantity lies between ``low`` and ``high``."""
    if low < interval[0] and interval[1] < high:
        return True
    return False if interval[1] <= low or high <= interval[0] else None


def every(*answers: bool | None) -> bool | None:
    """Whether all are true."""
    return False if False in answers else None if None in answers else True
