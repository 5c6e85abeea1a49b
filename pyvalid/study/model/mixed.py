"""A Normal linear mixed model for each gene, solved in time proportional to the number of samples.

    z_s = offset_s + X_s theta + u_(subject of s) + e_s,    theta ~ N(0, V),  u ~ N(0, tau_u^2),  e ~ N(0, tau_e^2)

Each z_s is observed through a Normal site, exp(shift z - precision z^2 / 2). First e and then u are integrated out,
which leaves a small system for theta. Arrays may have leading axes before the gene's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
    membership: NDArray[np.float64] | None
    """(sample, subject) indicators. Without them there is no u."""
    centre: NDArray[np.float64]
    """(gene, effect) medians of log tau, for e and then u."""
    spread: NDArray[np.float64]
    """(effect,)."""

    @cached_property
    def precision(self) -> NDArray[np.float64]:
        """The inverse of V."""
        return np.linalg.inv(self.covariance)

    def scales(self, scores: NDArray) -> NDArray[np.float64]:
        """(..., gene, effect) values of tau."""
        return np.exp(log_scale(scores, self.centre, self.spread).clip(-12, 4))


class Noise(NamedTuple):
    """Standard Normal values that decide one draw, given the scales."""

    coefficients: NDArray[np.float64]
    subjects: NDArray[np.float64]
    samples: NDArray[np.float64]


class Conditional:
    """The Normal posterior of theta and z, given the sites and the scores of the scales."""

    def __init__(self, regression: Regression, sites: Sites, scores: NDArray) -> None:
        self.regression, self.sites, self.scores = regression, sites, scores
        matrix, members, variances = regression.matrix, regression.membership, regression.scales(scores) ** 2
        self._own = variances[..., :1]
        self._shift = sites.shift - sites.precision * regression.offset
        # Integrating e out weakens each site by this factor.
        self._kept = 1 / (1 + sites.precision * self._own)
        self._precision, shift = sites.precision * self._kept, self._shift * self._kept
        twice = (np.log(self._kept) + self._shift * shift * self._own + 2 * sites.log_density(regression.offset)).sum(
            -1
        )

        # Given theta, X theta + u has the mean `_rows` theta + `_base`, and the variance `_shared`.
        self._rows, self._base, self._shared = matrix, np.zeros(1), np.zeros(1)
        weighted = self._precision[..., None] * matrix
        if members is not None:
            subject, total, pull = members.argmax(axis=1), self._precision @ members, shift @ members
            variance = variances[..., 1:] / (1 + variances[..., 1:] * total)
            twice += (variance * pull**2 - np.log1p(variances[..., 1:] * total)).sum(axis=-1)
            self._rows = matrix - (variance[..., None] * (members.T @ weighted))[..., subject, :]
            self._base, self._shared = (variance * pull)[..., subject], variance[..., subject]

        information = weighted.mT @ self._rows + regression.precision
        pull = np.vecmat(shift, self._rows)
        self.covariance = np.linalg.inv(information)
        self.coefficients = np.matvec(self.covariance, pull)
        self.log_evidence = (twice + np.vecdot(pull, self.coefficients) - np.linalg.slogdet(information)[1]) / 2
        """Up to a term that depends on V alone."""

    @cached_property
    def mean(self) -> NDArray[np.float64]:
        """(..., gene, sample) means of z."""
        return self._shrunk(np.matvec(self._rows, self.coefficients))

    @cached_property
    def cross(self) -> NDArray[np.float64]:
        """(..., gene, sample, coefficient) covariances of z and theta."""
        return self._kept[..., None] * (self._rows @ self.covariance)

    @cached_property
    def variance(self) -> NDArray[np.float64]:
        """(..., gene, sample) variances of z."""
        explained = np.einsum("...p,...p->...", self.cross, self._rows)
        return self._kept * (explained + self._kept * self._shared + self._own)

    @cached_property
    def _factor(self) -> NDArray[np.float64]:
        return np.linalg.cholesky((self.covariance + self.covariance.mT) / 2)

    def _shrunk(self, predicted: NDArray) -> NDArray[np.float64]:
        return self.regression.offset + self._kept * (predicted + self._base + self._own * self._shift)

    def draw(self, noise: Noise) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """theta and z."""
        coefficients = self.coefficients + np.matvec(self._factor, noise.coefficients)
        predicted = np.matvec(self._rows, coefficients)
        if (members := self.regression.membership) is not None:
            predicted += np.sqrt(self._shared) * (noise.subjects @ members.T)
        return coefficients, self._shrunk(predicted) + np.sqrt(self._own * self._kept) * noise.samples

    @property
    def slope(self) -> NDArray[np.float64]:
        """(..., gene, sample): the derivative of the log evidence by the offset."""
        return self.sites.shift - self.sites.precision * self.mean

    def curvature(self, node: int, weights: NDArray) -> NDArray[np.float64]:
        """(sample, sample): minus the second derivative by the offset, summed over genes with these weights.

        It is taken at one position ``node`` along the leading axis.
        """
        precision, rows, cross = self._precision[node], self._at(self._rows, node), self.cross[node]
        weighted = weights[:, None] * precision
        left = weighted[..., None] * rows
        total = np.diag(weighted.sum(axis=0))
        total -= np.tensordot(left, self.sites.precision[node][..., None] * cross, ([0, 2], [0, 2]))
        if (members := self.regression.membership) is not None:
            total -= ((weighted * self._shared[node]).T @ precision) * (members @ members.T)
        return total

    def curvature_along(self, node: int, directions: NDArray) -> NDArray[np.float64]:
        """The same for changes of the offset in (gene, sample, direction), as (direction, direction)."""
        weighted = self._precision[node][..., None] * directions
        projected = self._at(self._rows, node).mT @ weighted
        total = directions.mT @ weighted - projected.mT @ self.covariance[node] @ projected
        if (members := self.regression.membership) is not None:
            total -= (members.T @ (self._shared[node][..., None] * weighted)).mT @ (members.T @ weighted)
        return total.sum(axis=0)

    @staticmethod
    def _at(rows: NDArray, node: int) -> NDArray:
        return rows if rows.ndim == 3 else rows[node]
