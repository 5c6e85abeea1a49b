"""A Normal linear mixed model for each gene, solved in time proportional to the number of samples.

    z_s = offset_s + X_s theta + sum_r Z_rs u_r + e_s,    theta ~ N(0, V),  u_r ~ N(0, tau_r^2),  e ~ N(0, tau_e^2)

Each z_s is observed through a Normal site, exp(shift z - precision z^2 / 2). First e and then each u_r is integrated
out, which leaves a small system for theta. Arrays may have leading axes before the gene's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pyvalid.study.model.effects import Effect

SKEW = 0.2
"""A few genes vary far more between subjects than the rest, so the prior on log tau has a long right tail."""


def log_scale(score: Any, centre: Any, spread: Any) -> Any:
    """log tau, from its standard Normal score. The same code serves NumPy and JAX arrays."""
    return centre + spread * score.__array_namespace__().expm1(SKEW * score) / SKEW


class Sites(NamedTuple):
    """(..., gene, sample) Normal stand-ins for the likelihood of each z."""

    precision: NDArray[np.float64]
    shift: NDArray[np.float64]

    def log_density(self, z: NDArray) -> NDArray[np.float64]:
        return z * (self.shift - self.precision / 2 * z)


@dataclass(frozen=True, eq=False)
class Regression:
    """The prior of z, which is log mu or log delta."""

    offset: NDArray[np.float64]
    """(gene, sample)."""
    matrix: NDArray[np.float64]
    """X, as (gene, sample, coefficient)."""
    covariance: NDArray[np.float64]
    """V, as (gene, coefficient, coefficient)."""
    effects: tuple[Effect, ...]
    """The u_r. Each group of one lies within a group of the next."""
    centre: NDArray[np.float64]
    """(gene, effect) medians of log tau, for e and then each u_r."""
    spread: NDArray[np.float64]
    """(effect,)."""

    @cached_property
    def precision(self) -> NDArray[np.float64]:
        """The inverse of V."""
        return _invert(self.covariance)[0]

    @cached_property
    def columns(self) -> NDArray[np.float64]:
        """X as (gene, coefficient, sample). NumPy is several times as fast when the longest axis is the last."""
        return np.ascontiguousarray(self.matrix.mT)

    def scales(self, scores: NDArray) -> NDArray[np.float64]:
        """(..., gene, effect) values of tau."""
        return np.exp(log_scale(scores, self.centre, self.spread).clip(-12, 4))


def _invert(matrices: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The inverses and log determinants of many small positive definite matrices, by Gauss and Jordan's elimination.

    Each step is taken in all of them at once, which spares a call to LAPACK for each.
    """
    work = np.moveaxis(matrices, (-2, -1), (0, 1)).copy()
    pivots = np.empty(work.shape[1:])
    for at in range(len(work)):
        column, pivots[at] = work[:, at].copy(), work[at, at]
        work[:, at], work[at, at] = 0, 1
        row = work[at] / pivots[at]
        work -= column[:, None] * row
        work[at] = row
    return np.ascontiguousarray(np.moveaxis(work, (0, 1), (-2, -1))), np.add.reduce(np.log(np.abs(pivots)))


class _Integrated(NamedTuple):
    """A u_r that has been integrated out. Arrays are (..., gene, 1, sample), and alike within a group but the first."""

    effect: Effect
    loading: NDArray[np.float64]
    """How far u_r moves each sample, once the earlier effects have taken their part."""
    mean: NDArray[np.float64]
    variance: NDArray[np.float64]
    """Of u_r, where the later effects and theta are 0."""


class Conditional:
    """The Normal posterior of theta and z, given the sites and the scores of the scales.

    Integrating e out leaves sites of precision P = K precision and shift h = K shift, where K = 1 / (1 + precision
    tau_e^2). Then, within each group of an effect whose loadings have so far become y,

        v = 1 / (1 / tau_r^2 + Z' P y),    u_r ~ N(v y' h - v Z' P (the later terms), v),

    so each later column d becomes d - y v Z' P d. With R the rows of X after that, theta has the precision
    X' P R + V^-1, and the shift R' h.
    """

    def __init__(self, regression: Regression, sites: Sites, scores: NDArray) -> None:
        self.regression, self.sites, self.scores = regression, sites, scores
        variances = regression.scales(scores) ** 2
        self._own = variances[..., :1]
        self._shift = sites.shift - sites.precision * regression.offset
        self._kept = 1 / (1 + sites.precision * self._own)
        self._precision, shift = (sites.precision * self._kept)[..., None, :], self._shift * self._kept
        twice = np.log(self._kept).sum(axis=-1) + np.vecdot(self._shift, shift) * self._own[..., 0]
        twice += np.vecdot(sites.shift + self._shift, regression.offset)

        self._integrated: list[_Integrated] = []
        for at, effect in enumerate(regression.effects, 1):
            loading, prior = self._left_of(effect.loading), variances[..., at, None, None]
            total = prior * effect.project(self._precision * loading)
            variance, pull = prior / (1 + total), effect.total(shift[..., None, :] * loading)
            twice += (variance * pull**2 - np.log1p(total)).sum(axis=(-2, -1))
            self._integrated.append(_Integrated(effect, loading, *map(effect.spread, (variance * pull, variance))))

        self._columns = self._left_of(regression.columns)
        information = (self._precision * self._columns) @ regression.matrix + regression.precision
        pull, (self.covariance, log_determinant) = np.matvec(self._columns, shift), _invert(information)
        self.coefficients = np.einsum("...pq,...q->...p", self.covariance, pull)
        self.log_evidence = (twice + np.einsum("...p,...p->...", pull, self.coefficients) - log_determinant) / 2
        """Up to a term that depends on V alone."""

    def at(self, nodes: slice) -> Self:
        """At some places on the leading axis of the scores."""
        return type(self)(self.regression, Sites(*(part[nodes] for part in self.sites)), self.scores[nodes])

    def _left_of(self, columns: NDArray) -> NDArray[np.float64]:
        """What the effects that have been integrated out leave of (..., column, sample) terms."""
        for effect, loading, _, variance in self._integrated:
            columns = columns - loading * variance * effect.spread(effect.project(self._precision * columns))
        return columns

    @cached_property
    def mean(self) -> NDArray[np.float64]:
        """(..., gene, sample) means of z."""
        return self._shrunk(np.vecmat(self.coefficients, self._columns))

    def covariance_with(self, weights: NDArray) -> NDArray[np.float64]:
        """(..., gene, sample) covariances of z with a weighted sum of theta."""
        return self._kept * np.vecmat(np.matvec(self.covariance, weights), self._columns)

    @cached_property
    def variance(self) -> NDArray[np.float64]:
        """(..., gene, sample) variances of z."""
        explained = np.einsum("...ps,...ps->...s", self.covariance @ self._columns, self._columns)
        for each in self._integrated:
            explained += (each.loading**2 * each.variance)[..., 0, :]
        return self._kept * (self._kept * explained + self._own)

    @cached_property
    def _factor(self) -> NDArray[np.float64]:
        return np.linalg.cholesky((self.covariance + self.covariance.mT) / 2)

    def _shrunk(self, predicted: NDArray) -> NDArray[np.float64]:
        shared = sum((each.loading * each.mean)[..., 0, :] for each in self._integrated)
        return self.regression.offset + self._kept * (predicted + shared + self._own * self._shift)

    def draw(self, noise: Sequence[NDArray]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """theta and z, from standard Normal values: for theta, for the groups of each effect, and for the samples."""
        coefficients = self.coefficients + np.matvec(self._factor, noise[0])
        predicted = np.vecmat(coefficients, self._columns)
        for each, values in zip(self._integrated, noise[1:-1], strict=True):
            predicted += (each.loading * np.sqrt(each.variance))[..., 0, :] * values[..., each.effect.group]
        return coefficients, self._shrunk(predicted) + np.sqrt(self._own * self._kept) * noise[-1]

    @property
    def slope(self) -> NDArray[np.float64]:
        """(..., gene, sample): the derivative of the log evidence by the offset."""
        return self.sites.shift - self.sites.precision * self.mean

    @property
    def weights(self) -> NDArray[np.float64]:
        """(..., gene, sample): P, which bounds the diagonal of ``curvature``."""
        return self._precision[..., 0, :]

    def curvature(self, directions: NDArray) -> NDArray[np.float64]:
        """Minus the second derivative of the log evidence by the offset, times (..., gene, direction, sample) steps."""
        projected = (self._precision * directions) @ self._columns.mT
        return self._precision * (self._left_of(directions) - projected @ self.covariance @ self._columns)
