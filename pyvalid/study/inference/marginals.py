"""The posterior density of a weighted sum c of a gene's coefficients, out to the far tails on which calls depend.

At each node, expectation propagation makes c Normal. Its tails are then corrected by putting back each sample's true
likelihood, one sample at a time (EP-FACT; Cseke and Heskes 2011):

    p(c) = q(c) prod_s E_q[ likelihood_s(z_s) / site_s(z_s) | c ].

That takes the samples to be independent given c, which makes the tails up to twice too thin where counts are low. So a
further term allows for the level that they still share.
"""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pyvalid.study.inference.posterior import Posterior
from pyvalid.study.inference.propagation import Propagation, Tilted
from pyvalid.study.model.mixed import Conditional
from pyvalid.study.model.splines import Splines

# A density is held at these many sds from its mean. They are a tenth apart in the middle, and reach to 13.
_PLACES = np.linspace(-3.3, 3.3, 67)
_POINTS = np.sinh(_PLACES)
_CORRECTED_AT = np.linspace(-4.5, 4.5, 7)
# The least share of its precision that a correction may leave the samples' common level.
_LEAST_LEFT = 0.2


class Contrast(NamedTuple):
    """offset + weights . coefficients, of the ``layer`` "mean" or "dispersion"."""

    layer: str
    weights: NDArray[np.float64]
    """(gene, coefficient), or (coefficient,)."""
    offset: NDArray[np.float64] | float = 0.0
    offset_variance: NDArray[np.float64] | float = 0.0
    """An offset that rests on the other layer's coefficients is only as sure as they are."""

    def of(self, posterior: Posterior) -> Propagation:
        return posterior.mean if self.layer == "mean" else posterior.dispersion


@dataclass(frozen=True, eq=False)
class Marginals:
    """One density for each gene, whose log is linear between points."""

    centre: NDArray[np.float64]
    sd: NDArray[np.float64]
    log_density: NDArray[np.float32]
    """(gene, point), up to a constant."""
    prior_mean: NDArray[np.float64]
    prior_sd: NDArray[np.float64]
    """Of the Normal prior that the density includes."""

    @property
    def points(self) -> NDArray[np.float64]:
        return self.centre[:, None] + self.sd[:, None] * _POINTS

    def shifted(self, by: NDArray | float) -> Self:
        return replace(self, centre=self.centre + by, prior_mean=self.prior_mean + by)

    def select(self, genes: NDArray) -> Self:
        return type(self)(*(getattr(self, field.name)[genes] for field in fields(self)))

    def below(self, values: NDArray) -> NDArray[np.float64]:
        """(gene, value): the probability below each of the values, which are (value,) or (gene, value)."""
        return self._cumulative(self.log_density.astype(float), values)

    def quantiles(self, probabilities: NDArray | list[float]) -> NDArray[np.float64]:
        """(gene, probability), for probabilities that are (probability,) or (gene, probability)."""
        density, rise, total = _integrate(self.log_density.astype(float))
        wanted = np.asarray(probabilities) * total[:, -1:]
        piece = np.array([row.searchsorted(some) for row, some in zip(total[:, 1:-1], wanted, strict=True)])
        density, rise, before = (np.take_along_axis(each, piece, 1) for each in (density, rise, total))
        flat = (wanted - before) / (density * np.diff(_POINTS)[piece])
        rise = np.where(np.abs(rise) < 1e-9, 1e-9, rise)
        part = np.log1p(np.maximum(flat * rise, -1 + 1e-15)) / rise
        return self.centre[:, None] + self.sd[:, None] * (_POINTS[piece] + part * np.diff(_POINTS)[piece])

    def likelihood(self, edges: NDArray) -> NDArray[np.float64]:
        """(..., gene, interval): the density over the prior, integrated between the (..., edge) values.

        Whatever lies beyond the outermost edges is counted within them, so the intervals sum to 1.
        """
        log = self.log_density + ((self.points - self.prior_mean[:, None]) / self.prior_sd[:, None]) ** 2 / 2
        # Far out, the ratio of two tiny densities means nothing. It may stay level there, but not rise.
        far = np.searchsorted(_POINTS, 4)
        for tail in (log[:, far:], log[:, ::-1][:, far:]):
            tail[:] = np.minimum.accumulate(tail, axis=1)
        below = np.moveaxis(self._cumulative(log, edges.ravel()).reshape(len(log), *edges.shape), 0, -2)
        below[..., 0], below[..., -1] = 0, 1
        return np.maximum(np.diff(below), 0)

    def _cumulative(self, log: NDArray, values: NDArray) -> NDArray[np.float64]:
        density, rise, total = _integrate(log)
        standard = ((values - self.centre[:, None]) / self.sd[:, None]).clip(_POINTS[0], _POINTS[-1])
        piece = ((np.arcsinh(standard) - _PLACES[0]) / (_PLACES[1] - _PLACES[0])).astype(int).clip(0, len(_POINTS) - 2)
        at, length = piece + len(_POINTS) * np.arange(len(log))[:, None], standard - _POINTS.take(piece)
        slope = np.pad(rise / np.diff(_POINTS), ((0, 0), (0, 1))).take(at)
        return (total.take(at) + density.take(at) * length * _mean_exp(slope * length)) / total[:, -1:]

    def discrepancy(self) -> NDArray[np.float64]:
        """How far the mean has moved from ``centre``, in sds, or the log of the sd from that of ``sd`` if more."""
        mass = np.exp(self.log_density - self.log_density.max(axis=1, keepdims=True)) * np.cosh(_PLACES)
        mean, square = (mass @ _POINTS**power / mass.sum(axis=1) for power in (1, 2))
        return np.maximum(np.abs(mean), np.abs(np.log(np.maximum(square - mean**2, 1e-12))) / 2)


def _mean_exp(x: NDArray) -> NDArray[np.float64]:
    """The mean of exp between 0 and x. It is SciPy's exprel, at a fifth of the cost."""
    x = x + 1e-200
    return np.expm1(x) / x


def _integrate(log: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The density at each point, the rise of its log to the next, and its integral up to the point."""
    log = np.maximum(log - log.max(axis=1, keepdims=True), -200)
    density, rise = np.exp(log), np.diff(log, axis=1)
    pieces = density[:, :-1] * np.diff(_POINTS) * _mean_exp(rise)
    return density, rise, np.pad(pieces.cumsum(axis=1), ((0, 0), (1, 0)))


def _together(tilted: Tilted, shared: NDArray, least: NDArray) -> NDArray[np.float64]:
    """By how much the log of E prod_s r_s exceeds the sum of the logs of E r_s, where r is likelihood / site.

    Each r_s is taken for exp(h z - p z^2 / 2) with its ``tilted`` moments, where p is at ``least`` what would undo the
    site. A standardised z_s has the correlation ``shared`` with u, and is otherwise independent, so given u the mean of
    r_s is proportional to exp(a_s u - b_s u^2 / 2). The log of the mean of that is F(a, b) = (a^2 / (1 + b) -
    log(1 + b)) / 2, and the excess is F(sum a, sum b) - sum F(a_s, b_s).
    """

    def log_mean(a: NDArray, b: NDArray) -> NDArray[np.float64]:
        precision = np.maximum(1 + b, _LEAST_LEFT)
        return (a**2 / precision - np.log(precision)) / 2

    p = np.maximum(1 / tilted.scaled - 1, least)
    kept = shared / (1 + p * (1 - shared**2))
    a, b = kept * tilted.moved * (1 + p), kept * p * shared
    return log_mean(a.sum(axis=-1), b.sum(axis=-1)) - log_mean(a, b).sum(axis=-1)


def _moments(normal: Conditional, contrast: Contrast) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """(node, gene) means and sds of c, less its offset."""
    variance = np.vecdot(np.matvec(normal.covariance, contrast.weights), contrast.weights)
    return np.vecdot(normal.coefficients, contrast.weights), np.sqrt(variance + contrast.offset_variance)


def _corrections(layer: Propagation, contrast: Contrast) -> NDArray[np.float64]:
    """(node, gene, ``_CORRECTED_AT``) logs of p(c) / q(c)."""
    (normal, log_ratios), weights = layer.for_tails, contrast.weights
    sd = _moments(normal, contrast)[1]
    loading = normal.covariance_with(weights) / sd[..., None]
    left = np.sqrt(np.maximum(normal.variance - loading**2, 1e-12))
    # Given c, the samples still rise and fall together with u, the level of those that c compares.
    level = np.matvec(layer.regression.columns, np.abs(loading))
    with_level = np.matvec(normal.covariance, level)
    along = np.vecdot(with_level, weights) / sd
    spread = np.sqrt(np.maximum(np.vecdot(with_level, level) - along**2, 0)) + 1e-6
    shared = ((normal.covariance_with(level) - loading * along[..., None]) / (spread[..., None] * left)).clip(-1, 1)
    shared, least = np.array([shared, -normal.sites.precision * left**2], np.float32)
    tilts = (layer.tilt(normal.sites, normal.mean + loading * at, left) for at in _CORRECTED_AT)
    return np.stack([each.log_ratio - log_ratios + _together(each, shared, least) for each in tilts], axis=-1)


def marginals(posterior: Posterior, contrast: Contrast) -> Marginals:
    """``centre`` and ``sd`` are those before the correction, so that ``discrepancy`` measures its size."""
    layer, weights = contrast.of(posterior), contrast.weights
    mean, sd = _moments(layer.conditional, contrast)
    # Where the likelihood ends in a wall, the correction plunges. A spline follows its asinh without ringing.
    correction = Splines(_CORRECTED_AT, np.arcsinh(_corrections(layer, contrast) / 2))

    centre, variance = layer.moments(mean, sd**2)
    standard = (centre + np.sqrt(variance) * _POINTS[:, None, None] - mean) / sd
    log = 2 * np.sinh(correction(standard.clip(_CORRECTED_AT[0], _CORRECTED_AT[-1]))) - standard**2 / 2
    log += layer.log_weights - np.log(sd)
    largest = log.max(axis=1)
    log_density = (np.log(np.exp(log - largest[:, None]).sum(axis=1)) + largest).T
    prior_sd = np.sqrt(np.vecdot(np.matvec(layer.regression.covariance, weights), weights) + contrast.offset_variance)
    found = Marginals(centre, np.sqrt(variance), log_density.astype(np.float32), np.zeros_like(centre), prior_sd)
    return found.shifted(contrast.offset)
