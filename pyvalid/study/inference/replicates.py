"""Contrasts of any measure that each sample gives once, with the subjects as the replicates.

The measure may be a program's variance, the correlation of two genes, or the average of a set of genes. For each item,

    value_s = X_s theta + sigma (error_s noise_s + sample effect + the design's other random effects),

which is the mixed model of ``mixed.py``. The effects' sds lie on a grid, whose weights are learned from all the items,
and 1 / sigma^2 has a gamma prior about 1, which fills the gaps of the grid. With few items this is nearly a t test on
the samples, and with many it is a moderated one (Smyth 2004).
"""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyvalid.study.design.matrix import Change, Design
from pyvalid.study.model.mixed import Conditional, Regression, Sites
from pyvalid.support.threads import slices

# The grid runs from this multiple of the typical error, in steps of about 2 unless that would make too many nodes.
_LEAST_SCALE, _MOST_NODES = 0.25, 130
_SIGMA_FREEDOM = 40
# The grid's weights are fitted as if this many more items were spread evenly over it.
_EVEN_ITEMS, _STEPS, _MOST_LEARNED = 10, 30, 3000
_COEFFICIENT_SD = 1e3
_VALUES_AT_ONCE = 2**18
# The t distribution's 97.5% point is interpolated, since working it out takes microseconds for each item.
_FREEDOMS = np.geomspace(0.5, 1e4, 200)
_LOG_QUANTILES = np.log(special.stdtrit(_FREEDOMS, 0.975))


class Estimate(NamedTuple):
    """(row, item) posteriors, each a t distribution."""

    centre: NDArray[np.float64]
    scale: NDArray[np.float64]
    freedom: NDArray[np.float64]

    def times(self, factor: NDArray) -> "Estimate":
        """In another unit for each item."""
        return Estimate(self.centre * factor[None, :], self.scale * factor[None, :], self.freedom)

    def row(self, at: int) -> "Estimate":
        return Estimate(*(values[at] for values in self))

    def interval(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The central 95%."""
        reach = self.scale * np.exp(np.interp(self.freedom, _FREEDOMS, _LOG_QUANTILES))
        return self.centre - reach, self.centre + reach

    def p_value(self, threshold: float = 0.0) -> NDArray[np.float64]:
        """Against a true size of at most ``threshold``, on either side (McCarthy and Smyth 2009)."""
        size = np.abs(self.centre)
        return sum(special.stdtr(self.freedom, (end - size) / self.scale) for end in (threshold, -threshold))


def sides_and_changes(changes: Iterable[Change]) -> NDArray[np.float64]:
    """Three rows of X for each change: its positive side, its negative side, and their difference."""
    return np.array([row for change in changes for row in (*change.sides.T @ change.rows, change.weights)])


def across_subjects(
    values: NDArray,
    errors: NDArray,
    design: Design,
    rows: NDArray,
    *,
    widest: float = 100,
    kinds: NDArray | None = None,
) -> Estimate:
    """The posterior of (row, coefficient) ``rows`` times theta, from (item, sample) ``values``.

    ``errors`` are the samples' standard errors, which all items share. No effect is expected to have an sd of more than
    ``widest`` times the typical one. Items of different ``kinds``, numbered from 0, have weights of their own,
    so an item that is alone of its kind is not moderated.
    """
    unit = np.median(errors)
    count = min(round(np.log2(widest / _LEAST_SCALE)) + 1, int(_MOST_NODES ** (1 / len(design.freedom))))
    points = np.log(np.geomspace(_LEAST_SCALE, widest, count))
    grid = np.array(list(product(*(points if freedom else points[:1] for freedom in design.freedom))))
    kinds, freedom = np.zeros(len(values), int) if kinds is None else kinds, _SIGMA_FREEDOM + sum(design.freedom)

    def at_nodes(items: NDArray | slice) -> tuple[NDArray, NDArray, NDArray]:
        """(node, item) log evidence, and the (node, row, item) centres and precisions of t distributions."""
        found = [_solve(values[items] / unit, errors / unit, design, rows, scales) for scales in grid]
        at_zero, squares, centre, variance = map(np.array, zip(*found, strict=True))
        spread = (_SIGMA_FREEDOM + squares) / freedom
        return at_zero[:, None] - freedom / 2 * np.log(spread), centre, 1 / (variance[..., None] * spread[:, None, :])

    counts = np.zeros((len(grid), kinds.max(initial=0) + 1))
    for kind in np.flatnonzero(np.bincount(kinds) > 1):
        items = np.flatnonzero(kinds == kind)
        counts[:, kind] = _counts(at_nodes(items[:: 1 + len(items) // _MOST_LEARNED])[0])

    found = np.empty((3, len(rows), len(values)))
    for items in slices(len(values), max(values.shape[1], len(rows) * len(grid) // 8), values=_VALUES_AT_ONCE):
        evidence, centre, precision = at_nodes(items)
        evidence, weights = special.softmax(evidence, axis=0), np.zeros_like(evidence)
        for _ in range(3):
            weights = _shares(evidence, counts[:, kinds[items]], weights)
        found[0, :, items] = mean = np.einsum("ni,nri->ri", weights, centre)
        # One t stands for the mixture: its precision has the gamma law with the same mean and the same mean log.
        precision = 1 / (1 / precision + (centre - mean[None]) ** 2)
        average, average_log = (np.einsum("ni,nri->ri", weights, each) for each in (precision, np.log(precision)))
        gap = np.log(average) - average_log + np.log(freedom / 2) - special.digamma(freedom / 2)
        found[1:, :, items] = average**-0.5, (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (6 * gap)
    return Estimate(unit * found[0], unit * found[1], found[2])


def _solve(values: NDArray, errors: NDArray, design: Design, rows: NDArray, log_scales: NDArray) -> tuple:
    """At one node, where sigma is 1: the log evidence of values of 0, and each item's weighted sum of squared
    residuals; the (row, item) estimates, and the rows' variances. One small system serves all the items.
    """
    regression = Regression(
        offset=np.zeros((1, len(errors))),
        matrix=design.matrix[None],
        covariance=_COEFFICIENT_SD**2 * design.correlation[None],
        effects=design.random_effects,
        centre=log_scales[None],
        spread=np.zeros(len(log_scales)),
    )
    values, precision = np.vstack([0 * errors, values]), errors[None, :] ** -2.0
    normal = Conditional(regression, Sites(precision, values * precision), np.zeros((1, len(log_scales))))
    squares = np.vecdot(values, values * precision) - 2 * (normal.log_evidence - normal.log_evidence[0])
    variance = np.vecdot(rows @ normal.covariance[0], rows)
    return normal.log_evidence[0], np.maximum(squares[1:], 0), rows @ normal.coefficients[1:].T, variance


def _counts(log_evidence: NDArray) -> NDArray[np.float64]:
    """How many items are at each node, from their (node, item) evidence, by expectation-maximisation."""
    evidence, shares = special.softmax(log_evidence, axis=0), np.zeros_like(log_evidence)
    for _ in range(_STEPS):
        shares = _shares(evidence, shares.sum(axis=1, keepdims=True), shares)
    return shares.sum(axis=1)


def _shares(evidence: NDArray, counts: NDArray, before: NDArray) -> NDArray[np.float64]:
    """(node, item) posteriors. An item's prior is the ``counts`` without its own part, so that it counts only once."""
    shares = evidence * (np.maximum(counts - before, 0) + _EVEN_ITEMS / len(evidence))
    return shares / shares.sum(axis=0, keepdims=True)
