"""From the planned studies to the size that finds a given share of the changes, and to what is best spent on.

With n subjects and C cells in each group, the variance of a gene's estimated change is s / n + c / C: a part from the
differences between subjects, and a part from the cells. So, with n0 and C0 those of the real study and w the share of
the first part there, a test's power is taken to be

    logit power = a + b log I,    1 / I = w n0 / n + (1 - w) C0 / C.

b and w are fitted to the shares that the planned studies found, by binomial likelihood. Simulated counts are cleaner
than real ones, so a is not taken from them: it is what puts the curve through the power of the trials on real counts.
A study with f times the subjects, each with as many cells as now, has I = f. The intervals come from resampling genes,
which are the same in every planned study and in every trial.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

_RESAMPLES, _SHARES, _STEPS = 400, np.linspace(0, 1, 41), 25
_QUANTILES = (0.025, 0.975)
_FEWEST_GENES = 10
# The curve is trusted up to this many times the information of the largest planned study.
_REACH = 2.0


def determined(sizes: NDArray) -> bool:
    """Whether (study, 2) subjects and cells differ enough to fit the curve. One sample shows nothing about subjects."""
    rank = np.linalg.matrix_rank(np.column_stack([np.ones(len(sizes)), np.log(sizes)])) if len(sizes) > 2 else 0
    return rank == 3 or (rank == 2 and bool((sizes[:, 0] == 1).all()))


class Anchor(NamedTuple):
    """The trials on real counts."""

    subjects: float
    cells: float
    """In each of their groups."""
    found: NDArray[np.intp]
    planted: NDArray[np.intp]
    """How often a change was found in each gene, and how often one was planted."""


@dataclass(frozen=True, eq=False)
class PowerCurve:
    """One test's. Each parameter has its estimate first, and then its value in each resample."""

    own: tuple[int, int]
    """n0 and C0."""
    sizes: NDArray[np.int64]
    """(study, 2): n and C of each planned study."""
    a: NDArray[np.float64]
    b: NDArray[np.float64]
    w: NDArray[np.float64]
    anchor: Anchor | None
    """Without one, a is that of the planned studies."""

    @classmethod
    def of(
        cls, own: tuple[int, int], sizes: NDArray, found: NDArray[np.bool_], anchor: Anchor | None = None
    ) -> Self | None:
        """``found`` is (study, changed gene). There is no curve if the studies or the genes are too few."""
        if found.shape[1] < _FEWEST_GENES or not determined(sizes):
            return None
        rng = np.random.default_rng(0)
        shares = _resampled_shares(found, np.ones(found.shape[1]), rng)
        grid = _SHARES[:1] if (sizes[:, 0] == 1).all() else _SHARES
        a, b, likelihood = _logistic(_log_information(own, sizes[:, 0], sizes[:, 1], grid[:, None]), shares[:, None])
        rows, best = np.arange(len(shares)), likelihood.argmax(axis=1)
        a, b, w = a[rows, best], b[rows, best], grid[best]
        if anchor is not None:
            real = _resampled_shares(anchor.found[None], anchor.planted, rng)[:, 0]
            a = special.logit(real) - b * _log_information(own, anchor.subjects, anchor.cells, w)
        return cls(own, sizes, a, b, w, anchor)

    def power(self, subjects: float, cells: float) -> NDArray[np.float64]:
        return special.expit(self.a + self.b * _log_information(self.own, subjects, cells, self.w))

    def factor(self, power: float) -> NDArray[np.float64]:
        """The f that reaches this power, which is infinite if the curve does not rise."""
        rises = self.b > 1e-3
        return np.where(
            rises, np.exp(((special.logit(power) - self.a) / np.where(rises, self.b, 1)).clip(-50, 50)), np.inf
        )

    @property
    def reach(self) -> tuple[float, float]:
        """The least and the greatest f that the planned studies say anything about.

        With few subjects their differences are also poorly known, which the curve leaves out. So it is never followed
        below the fewest subjects that were tried.
        """
        information = np.exp(_log_information(self.own, self.sizes[:, 0], self.sizes[:, 1], self.w[0]))
        fewest = min(self.sizes[:, 0].min(), self.anchor.subjects if self.anchor else np.inf) * (self.own[0] > 1)
        return max(information.min() / _REACH, fewest / self.own[0]), information.max() * _REACH

    def size(self, factor: float) -> tuple[int, int]:
        """The subjects and cells of a study that is at least so many times the real one. One sample stays one."""
        subjects, cells = self.own
        if subjects == 1:
            return 1, max(2, round(factor * cells))
        return (more := max(2, int(np.ceil(factor * subjects - 1e-9)))), round(more * cells / subjects)

    def row(self, power: float) -> dict[str, Any]:
        """Estimates with 95% intervals. A size beyond the reach of the planned studies is NaN."""
        (subjects, cells), (least, most) = self.own, self.reach
        now, factors = self.power(subjects, cells), _summary(self.factor(power))
        sizes = [self.size(max(each, least)) if each <= most else (np.nan, np.nan) for each in factors]
        gains = {"cells": self.power(subjects, 2 * cells) - now}
        gains["subjects"] = self.power(2 * subjects, cells) - now if subjects > 1 else np.full(len(now), np.nan)
        _, low, high = _summary(gains["cells"] - gains["subjects"])
        columns = {"power": _summary(now), "subjects": np.array(sizes)[:, 0], "cells": np.array(sizes)[:, 1]}
        columns |= {f"gain_from_{name}": _summary(gain) for name, gain in gains.items()}
        row = {
            name + end: value
            for name, values in columns.items()
            for end, value in zip(("", "_low", "_high"), values, strict=True)
        }
        return row | {"matters_more": "cells" if low > 0 else "subjects" if high < 0 else "unclear"}


def _resampled_shares(found: NDArray, planted: NDArray, rng: np.random.Generator) -> NDArray[np.float64]:
    """(resample, study) shares of the changes that were found, from (study, gene) numbers. The first is the real one.

    A quarter of a change on each side keeps the logit finite where all were found, or none.
    """
    genes = len(planted)
    weights = np.vstack([np.ones(genes), rng.multinomial(genes, np.full(genes, 1 / genes), _RESAMPLES)])
    return (weights @ found.T + 0.25) / (weights @ planted + 0.5)[:, None]


def _summary(values: NDArray) -> list[float]:
    """The estimate, and the ends of its interval."""
    return [values[0], *np.quantile(values[1:], _QUANTILES, method="nearest")]


def _log_information(own: tuple[int, int], subjects: ArrayLike, cells: ArrayLike, w: ArrayLike) -> NDArray[np.float64]:
    share = np.asarray(w)
    return -np.log(share * np.divide(own[0], subjects) + (1 - share) * np.divide(own[1], cells))


def _logistic(x: NDArray, y: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The intercept, slope and log-likelihood of many logistic regressions along the last axis, by Newton's method."""
    x, y = np.broadcast_arrays(x, y)
    a, b = special.logit(y.mean(axis=-1, keepdims=True)), np.zeros_like(y[..., :1])
    for _ in range(_STEPS):
        p = special.expit(a + b * x)
        weight = p * (1 - p) + 1e-9
        total, centre = weight.sum(axis=-1, keepdims=True), np.average(x, -1, weight, keepdims=True)
        slope = ((y - p) * (x - centre)).sum(axis=-1, keepdims=True)
        slope = (slope / ((weight * (x - centre) ** 2).sum(axis=-1, keepdims=True) + 1e-9)).clip(-1, 1)
        level = ((y - p).sum(axis=-1, keepdims=True) / total).clip(-1, 1)
        a, b = a + level - slope * centre, b + slope
        if max(np.abs(slope).max(), np.abs(level).max()) < 1e-4:
            break
    return a[..., 0], b[..., 0], (y * (a + b * x) + special.log_expit(-a - b * x)).sum(axis=-1)
