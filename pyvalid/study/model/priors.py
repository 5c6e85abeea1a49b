"""What the genes share: the trend, the samples' shifts, and the priors on each gene's coefficients and scales."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pyvalid.study.design.matrix import Design
from pyvalid.study.model.mixed import Regression

# Where a gene's scales are taken to be at least, as a prior median. Real counts are never quite negative binomial.
_LEAST_MEAN_SCALE, _LEAST_DISPERSION_SCALE = 0.02, 0.07


def trend_basis(log_mu: Any, knots: Any) -> Any:
    """(..., knot) Gaussian weights that sum to 1, so that a trend is level beyond its knots. For NumPy and JAX."""
    xp = log_mu.__array_namespace__()
    # The knots come first while they are summed over, which NumPy does far faster than along a short last axis.
    squares = ((log_mu[None] - xp.reshape(knots, (-1,) + (1,) * log_mu.ndim)) / (0.7 * (knots[1] - knots[0]))) ** 2
    weights = xp.exp((xp.min(squares, axis=0, keepdims=True) - squares) / 2)
    return xp.moveaxis(weights / xp.sum(weights, axis=0, keepdims=True), 0, -1)


def departure(distance: Any) -> Any:
    """What a gene's slope multiplies: its log mean less its level, levelling off at 2.

    It is for NumPy and JAX. Without that limit a gene that is off in a sample could have so large a delta
    there that zeros meant nothing.
    """
    return 2 * distance.__array_namespace__().tanh(distance / 2)


@dataclass(frozen=True, eq=False, kw_only=True)
class Priors:
    """With f the trend across genes, and m a sample's log mu, a gene of a given ``level`` has

        log delta = f(level) + trend_share (f(m) - f(level)) + slope departure(m - level) + shift + X c + effects.

    ``trend_share`` is how much of the trend holds within the typical gene. The gene's own ``slope`` is one more
    coefficient, so a large change in mean makes a change in residual over-dispersion that much less certain.
    """

    knots: NDArray[np.float64]
    trend: NDArray[np.float64]
    """f near each knot."""
    level_range: NDArray[np.float64]
    """The least, mean and greatest level of the genes that were learned from, and the sd."""
    shifts: NDArray[np.float64]
    """(2, sample): each sample's shift of log delta in the average gene, and its change with ``position``."""
    mean_scales: NDArray[np.float64]
    """(effect, 3): the prior median of log tau for log mu, as a quadratic in ``position``."""
    mean_spread: NDArray[np.float64]
    dispersion_scales: NDArray[np.float64]
    dispersion_spread: NDArray[np.float64]
    depth: NDArray[np.float64] | float = 0.0
    """The log of each sample's mean size factor."""
    information: NDArray[np.float64] | float = 1.0
    """How much each sample shows of the average gene's log delta, on any scale."""
    scale_rise: NDArray[np.float64] | float = 0.0
    """(effect,): how log tau for log delta rises with ``excess``. Variable genes differ more between subjects too."""
    trend_covariance: NDArray[np.float64] | float = 0.0
    trend_share: float = 1.0
    slope_sd: float = 0.3
    residual_sd: float = 1.0
    """Of the gene's residual over-dispersion, which is X c averaged over the samples by their ``information``."""
    mean_sd: float = 2.0
    dispersion_sd: float = 1.0
    """Of a and of the rest of c. They are wide, and calls replace them by a prior learned from the changes."""

    def describe(self) -> dict[str, Any]:
        return {field.name: np.asarray(getattr(self, field.name)).tolist() for field in fields(self)}

    @classmethod
    def from_description(cls, values: dict[str, Any]) -> Self:
        arrays: dict[str, Any] = {name: np.array(value) for name, value in values.items() if isinstance(value, list)}
        return cls(**values | arrays)

    def position(self, level: NDArray) -> NDArray[np.float64]:
        """(gene, 3): 1, the gene's level in sds from the mean, and a centred square of that."""
        least, mean, greatest, sd = self.level_range
        standard = (level.clip(least, greatest) - mean) / sd
        return np.stack([np.ones_like(standard), standard, (standard**2 - 1) / 3], axis=-1)

    def excess(self, level: NDArray, rough_delta: NDArray) -> NDArray[np.float64]:
        """How far above the trend each gene's pooled log delta lies. Further below than 1, it is mostly noise."""
        return (np.log(rough_delta) - self.trend_at(level)).clip(-1, 4)

    def trend_at(self, log_mu: NDArray) -> NDArray[np.float64]:
        return np.einsum("...k,k", trend_basis(log_mu, self.knots), self.trend)

    def expected(self, level: NDArray, log_mu: NDArray) -> NDArray[np.float64]:
        """The trend's part of log delta, at (..., gene, sample) values of log mu."""
        return (1 - self.trend_share) * self.trend_at(level)[:, None] + self.trend_share * self.trend_at(log_mu)

    def shift(self, level: NDArray) -> NDArray[np.float64]:
        """(gene, sample)."""
        return self.position(level)[:, :2] @ self.shifts

    def departed(self, level: NDArray, log_mu: NDArray) -> NDArray[np.float64]:
        """What each gene's slope multiplies, at (..., gene, sample) values of log mu."""
        return departure(log_mu - level[:, None])

    def of_mean(self, design: Design, level: NDArray, log_kept: NDArray | float = 0.0) -> Regression:
        """The prior of log (mu w), given log w."""
        size = len(level), *design.matrix.shape
        return Regression(
            offset=np.broadcast_to(level[:, None] + log_kept, size[:2]),
            matrix=np.broadcast_to(design.matrix, size),
            covariance=np.broadcast_to(self.mean_sd**2 * design.correlation, (size[0], size[2], size[2])),
            effects=design.random_effects,
            centre=np.maximum(self.position(level) @ self.mean_scales.T, np.log(_LEAST_MEAN_SCALE)),
            spread=self.mean_spread,
        )

    def of_dispersion(
        self, design: Design, level: NDArray, log_mu: NDArray, log_diluted: NDArray | float, rough_delta: NDArray
    ) -> Regression:
        """The prior of log delta, given each sample's own log mu. The gene's slope is the last coefficient.

        It is the weighted average of X c that is independent of the changes. Were it the intercept, a side with few
        cells would be pulled past the trend to make up for the other, and a very variable gene would seem to change.
        """
        covariance = np.pad(self.dispersion_sd**2 * design.correlation, (0, 1))
        covariance[0, 0], covariance[-1, -1] = self.residual_sd**2, self.slope_sd**2
        to_intercept, weights = np.eye(len(covariance)), np.broadcast_to(self.information, len(design.matrix))
        to_intercept[0, 1:-1] = design.matrix[:, 1:].T @ (1 / len(weights) - weights / weights.sum())
        covariance = to_intercept @ covariance @ to_intercept.T
        centre = self.position(level) @ self.dispersion_scales.T
        centre += np.outer(self.excess(level, rough_delta), self.scale_rise)
        shared = np.broadcast_to(design.matrix, (len(level), *design.matrix.shape))
        return Regression(
            offset=self.expected(level, log_mu) + self.shift(level) + log_diluted,
            matrix=np.concatenate([shared, self.departed(level, log_mu)[..., None]], axis=-1),
            covariance=np.broadcast_to(covariance, (len(level), *covariance.shape)),
            effects=design.random_effects,
            centre=np.maximum(centre, np.log(_LEAST_DISPERSION_SCALE)),
            spread=self.dispersion_spread,
        )
