"""Size factors that can be compared between samples, and that neither a large gene nor many changed genes sway.

Counts show only how genes change relative to each other, so one set of genes must be taken as unchanged. Here that is
the largest group of genes that move alike, which is found as the mode of their log ratios. A median would be pulled
towards the changed genes whenever more of them rise than fall.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# The median of ratios takes the genes that expect this many counts in the sample, or else the most expressed genes.
_ENOUGH_COUNTS, _LEAST_GENES = 10, 50
_LEAST_DELTA = 0.02
# A cell of so many times the usual size has its counts held to this many sds, in so many rounds.
_LARGE, _MOST_SDS, _SIZE_ROUNDS = 1.5, 5, 4
# The sd of the kernel, in natural logs: about how far unchanged genes differ between two groups of subjects.
_BANDWIDTH = 0.12
# Log ratios further apart than this, a change of 1.5-fold, are of different groups of genes.
_APART = np.log(1.5)
_GRID = np.linspace(-3, 3, 121)
# A second group of genes with this share of the largest group's density leaves the offset in doubt.
_DOUBTFUL = 0.75
# The samples are searched for changes along this many principal axes, in at most this many genes.
_AXES, _MOST_GENES = 3, 2000


class Mode(NamedTuple):
    """The commonest log ratio, and the commonest of those that are at least 1.5-fold from it."""

    centre: float
    rival: float
    rival_density: float
    """As a share of the density at the centre."""

    @property
    def in_doubt(self) -> bool:
        """Whether the genes at the rival might as well be the unchanged ones."""
        return self.rival_density >= _DOUBTFUL


def gene_delta(totals: NDArray, pairs: NDArray) -> NDArray[np.float64]:
    """Each gene's over-dispersion about the cells' library sizes, from its (gene, sample) sums of counts.

    ``pairs`` is each gene's sum over cells of x (x - 1) / library size, whose expectation is (1 + delta) times the sum
    over samples of total^2 / the sample's libraries.
    """
    poisson = (totals**2 / np.maximum(totals.sum(axis=0), 1)).sum(axis=1)
    return np.maximum(pairs / np.maximum(poisson, 1e-300) - 1, _LEAST_DELTA)


def cell_sizes(rows: sparse.csr_array, weights: NDArray, mean: NDArray, delta: NDArray) -> NDArray[np.float64]:
    """Sums of w_i x_ij for some (cell, gene) ``rows`` of a sample. The score equation gives w = 1 / (1 + delta mu).

    A cell that is very high in a few genes is not a large cell. So where a sum is large, each count is held to a few
    sds above what the sample's ``mean`` would give in a cell of that size, and the sum is taken again.
    """
    sums, usual = rows @ weights, max(mean @ weights, 1e-300)
    large = np.flatnonzero(sums > _LARGE * usual)
    entries = rows[large].tocoo()
    for _ in range(_SIZE_ROUNDS if len(large) else 0):
        expected = mean[entries.col] * (sums[large] / usual)[entries.row]
        most = 1 + expected + _MOST_SDS * np.sqrt(expected + delta[entries.col] * expected**2)
        sums[large] = np.bincount(entries.row, weights[entries.col] * np.minimum(entries.data, most))
    return sums


def mode_of_ratios(log_ratios: NDArray, variances: NDArray | float = 0.0) -> Mode:
    """The peak of f(m) = sum_i Normal(log ratio_i | m, bandwidth^2 + variance_i), in which noisy genes count little.

    A median is far more precise than a mode, so it is taken if it is near the peak, and if f is not lower there by
    three standard errors.
    """
    precision = np.broadcast_to(1 / (_BANDWIDTH**2 + np.asarray(variances)), log_ratios.shape)

    def kernel(at: NDArray | float) -> NDArray[np.float64]:
        return np.sqrt(precision) * np.exp(-precision * (log_ratios - at) ** 2 / 2)

    grid = np.quantile(log_ratios, 0.5, method="nearest") + _GRID
    density = kernel(grid[:, None]).sum(axis=1)
    centre = grid[density.argmax()]
    for _ in range(20):  # The mean shift climbs from the best point of the grid to the peak.
        centre = np.average(log_ratios, weights=kernel(centre) * precision)
    median = np.median(log_ratios)
    gains = kernel(centre) - kernel(median)
    is_median = bool(abs(centre - median) < _APART / 2 and gains.sum() <= 3 * gains.std() * np.sqrt(len(gains)))
    rival = np.where(np.abs(grid - centre) >= _APART, density, 0).argmax()
    return Mode(float(median if is_median else centre), float(grid[rival]), float(density[rival] / density.max()))


def mode_between(totals: NDArray, exposure: NDArray, first: NDArray, second: NDArray) -> Mode:
    """The mode of the genes' log ratios between two sets of samples, each given as a mask or as positions."""
    genes = _ranked(totals, exposure)[:_MOST_GENES]
    sums = np.array([totals[genes][:, side].sum(axis=1) + 0.5 for side in (first, second)])
    log_ratios = np.log(sums[0] / sums[1] * exposure[second].sum() / exposure[first].sum())
    return mode_of_ratios(log_ratios, (1 / sums).sum(axis=0))


def sample_factors(totals: NDArray, exposure: NDArray) -> NDArray[np.float64]:
    """What to multiply each sample's size factors by, so that its unchanged genes are like those of the other samples.

    ``totals`` are (gene, sample) sums of counts, and ``exposure`` is each sample's sum of size factors. The factor is
    the median of ratios of DESeq (Anders and Huber 2010), taken over the steady genes alone. The conditions are not
    used, so the factors are the same under any labelling of the samples.
    """
    totals = totals[_ranked(totals, exposure)]
    rough = _median_of_ratios(totals, exposure)
    totals = totals[:_MOST_GENES]
    return _median_of_ratios(totals[_steady(totals, exposure * rough)], exposure)


def _log_rates(totals: NDArray, exposure: NDArray) -> NDArray[np.float64]:
    # The median of a Poisson count is about a sixth below its mean, which matters in a sample of few cells.
    return np.log((totals + 1 / 6) / exposure)


def _ranked(totals: NDArray, exposure: NDArray) -> NDArray[np.intp]:
    """The genes that have a count, from the highest geometric mean down."""
    order = np.argsort(-_log_rates(totals, exposure).mean(axis=1), kind="stable")
    return order[: max(1, np.count_nonzero(totals.any(axis=1)))]


def _median_of_ratios(totals: NDArray, exposure: NDArray) -> NDArray[np.float64]:
    """Of ranked genes, each against its geometric mean over the samples."""
    log_rate = _log_rates(totals, exposure)
    reference = log_rate.mean(axis=1)
    enough = np.searchsorted(-reference, np.log(exposure / _ENOUGH_COUNTS)).clip(_LEAST_GENES)
    log_factor = np.array([np.median(log_rate[:count, s] - reference[:count]) for s, count in enumerate(enough)])
    return np.exp(log_factor - log_factor.mean())


def _steady(totals: NDArray, exposure: NDArray) -> NDArray[np.bool_]:
    """The genes that are near the mode along each of the principal axes on which the samples differ.

    Any condition that moves many genes is such an axis. A gene's slope on it is scaled to be its log ratio between the
    samples on the two sides, so that all the samples together tell a changed gene from a noisy one.
    """
    log_rate, steady = _log_rates(totals, exposure), np.ones(len(totals), bool)
    precision = 1 / (1 / (np.exp(log_rate.mean(axis=1, keepdims=True)) * exposure) + _BANDWIDTH**2)

    def centred(values: NDArray, axis: int) -> NDArray[np.float64]:
        return values - (precision * values).sum(axis=axis, keepdims=True) / precision.sum(axis=axis, keepdims=True)

    ratios = centred(log_rate, 1)
    # Clipping keeps a few huge changes, as in the genes of one sex, from taking an axis.
    scaled = np.sqrt(precision) * centred(ratios.clip(-1, 1), 0)
    for axis in np.linalg.svd(scaled, full_matrices=False).Vh[: min(_AXES, len(exposure) - 1)]:
        axis = axis - axis.mean()
        if np.ptp(axis) < 1e-9:
            continue
        along = centred(axis / (axis[axis > 0].mean() - axis[axis < 0].mean()), 1)
        variances = 1 / (precision * along**2).sum(axis=1)
        slopes = (precision * along * ratios).sum(axis=1) * variances
        mode = mode_of_ratios(slopes[steady], variances[steady])
        near = steady & (np.abs(slopes - mode.centre) < np.maximum(_APART, 2 * np.sqrt(variances)))
        if near.sum() >= min(_LEAST_GENES, len(totals) / 3):
            steady = near
    return steady
