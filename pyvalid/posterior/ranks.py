"""Rank statistics of simulation-based calibration, and the tests of their uniformity."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyvalid.posterior.exchange import exchange_test

UNRANKED = -1
PATTERNS = ("location", "width", "skew")
_LAGS = (1, 2)
_NULL_SAMPLES = 10_000


def rank_block(candidates: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray, float]:
    """Rank one simulation's (1 + draw, parameter) values, with the truth first and ties broken at random.

    Gives the truth's ranks; each candidate's mean score for the three patterns; and the part of the truth's width
    score that is due to what autocorrelation the thinned draws still have. A parameter with a NaN is not ranked.
    """
    size, usable = len(candidates) - 1, ~np.isnan(candidates).any(axis=0)
    truth = np.full(candidates.shape[1], UNRANKED, np.int16)
    if not usable.any():
        return truth, np.zeros((len(PATTERNS), size + 1)), 0.0
    ranks = np.lexsort((rng.random((size + 1, usable.sum())), candidates[:, usable]), axis=0).argsort(axis=0)
    truth[usable] = ranks[0]
    centred = ranks / size - 0.5
    kurtosis = (centred**4).mean() / (centred**2).mean()
    scores = np.array([centred, centred**2, centred**3 - kurtosis * centred]).mean(axis=2)
    # Two draws are on opposite sides of the truth with a probability that is their distance in rank. It is 1/3 for
    # independent draws, and any shortfall inflates the variance of the truth's rank although the target is right.
    among_draws = (ranks[1:] - (ranks[1:] > ranks[:1])) / (size + 1)
    gaps = [(size - lag) * (1 / 3 - np.abs(among_draws[lag:] - among_draws[:-lag]).mean()) for lag in _LAGS]
    return truth, scores, float(np.sum(gaps) / size**2)


@dataclass(frozen=True, eq=False)
class Ranks:
    """One block's results from ``rank_block``, stacked over the simulations that ranked any of it."""

    values: NDArray
    """(simulation, parameter), from 0 to the number of draws, or UNRANKED."""
    scores: NDArray
    inflation: NDArray

    @property
    def draws(self) -> int:
        return self.scores.shape[2] - 1

    @property
    def first(self) -> NDArray:
        """Each simulation's rank of the first gene or cell that it kept, which is all that Li et al. look at."""
        return self.values[np.arange(len(self.values)), (self.values != UNRANKED).argmax(axis=1)]

    @cached_property
    def pooled(self) -> dict[str, tuple[float, float]]:
        """The z-score and p-value of each pattern, over every parameter."""
        offsets = 0.0, self.inflation.sum(), 0.0
        return {name: exchange_test(self.scores[:, row], offsets[row]) for row, name in enumerate(PATTERNS)}

    @property
    def mean(self) -> float:
        """The mean rank on a scale from 0 to 1."""
        return float(self.scores[:, 0, 0].mean() + 0.5)

    @property
    def shift_and_width(self) -> tuple[float, float]:
        """The bias of the draws in posterior sds, and their sd over the right one, if all were normal."""
        square = (self.draws * (self.scores[:, 1, 0] - self.inflation).mean() - 1 / 4) / (self.draws - 1)
        mean = np.clip(self.mean, 1e-4, 1 - 1e-4)
        height = special.ndtri(mean)
        # The mean of u (1 - u) is twice Owen's T at width / sqrt(2 + width^2), which rises with the width.
        widths = np.geomspace(0.01, 100, 401)
        width = np.interp(1 / 4 - square, 2 * special.owens_t(height, widths / np.sqrt(2 + widths**2)), widths)
        return float(-height * np.sqrt(1 + width**2)), float(width)

    def reading(self, level: float) -> str | None:
        """The main fault of the draws, or None if no pattern is significant at ``level`` over the three."""
        found = {name for name, (_, p_value) in self.pooled.items() if p_value * len(PATTERNS) < level}
        shift, width = self.shift_and_width
        # A shift also crowds the ranks at one end, which the other two patterns pick up.
        if "location" in found and ("width" not in found or abs(shift) > min(1, abs(np.log(width)))):
            return "too high" if shift > 0 else "too low"
        if "width" in found:
            return "too narrow" if width < 1 else "too wide"
        return "skewed" if found else None

    def gammas(self) -> NDArray:
        """Each parameter's gamma statistic."""
        return gamma(histograms(self.values.T, self.draws))

    def pooled_ecdf(self, prob: float) -> tuple[NDArray, NDArray, NDArray]:
        """Like ``ecdf_difference`` for every parameter together, with a band from a multiplier bootstrap."""
        if self.values.shape[1] == 1 or len(self.values) < 2:
            return ecdf_difference(self.first, self.draws, prob)
        counts = histograms(self.values, self.draws)
        each = (counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True))[:, :-1] - levels(self.draws)
        residuals = (each - each.mean(axis=0)) / np.sqrt(len(each) * (len(each) - 1))
        error = np.maximum(np.linalg.norm(residuals, axis=0), 1e-12)
        noise = np.random.default_rng(0).standard_normal((1000, len(each))) @ residuals
        reach = np.quantile(np.abs(noise / error).max(axis=1), prob) * error
        return each.mean(axis=0), -reach, reach


def levels(draws: int) -> NDArray:
    """The chance that a uniform rank is below 1, 2, ... ``draws``."""
    return np.arange(1, draws + 1) / (draws + 1)


def histograms(ranks: NDArray, draws: int) -> NDArray:
    """How often each rank occurs in each row."""
    return np.array([np.bincount(row[row != UNRANKED], minlength=draws + 1) for row in ranks])


def gamma(counts: NDArray) -> NDArray:
    """The statistic of Säilynoja et al. (2022) for each histogram: twice the ECDF's least pointwise tail."""
    below, total = counts.cumsum(axis=1)[:, :-1], counts.sum(axis=1, keepdims=True)
    return _two_sided_tail(below, total, counts.shape[1] - 1).min(axis=1)


def gamma_p_value(ranks: NDArray, draws: int) -> float:
    """For one parameter's ranks. Below what simulation can resolve, it is Bonferroni's bound."""
    observed = gamma(histograms(ranks[None], draws))[0]
    simulated = (1 + np.searchsorted(_null_gammas(len(ranks), draws), observed, side="right")) / (1 + _NULL_SAMPLES)
    return float(min(simulated, draws * observed))


def ecdf_difference(ranks: NDArray, draws: int, prob: float) -> tuple[NDArray, NDArray, NDArray]:
    """One parameter's ECDF less ``levels``, and the band that holds all of a uniform one with probability ``prob``."""
    from arviz_stats.ecdf_utils import get_pointwise_confidence_band

    total, chance = len(ranks), levels(draws)
    pointwise = 1 - np.quantile(_null_gammas(total, draws), 1 - prob, method="lower")
    low, high = get_pointwise_confidence_band(pointwise, total, chance)
    below = histograms(ranks[None], draws)[0].cumsum()[:-1]
    return below / total - chance, low - chance, high - chance


@lru_cache(maxsize=16)
def _null_gammas(total: int, draws: int) -> NDArray:
    """The sorted gamma statistics of many sets of ``total`` uniform ranks, from a table of every count's tail."""
    counts = np.random.default_rng(0).multinomial(total, np.full(draws + 1, 1 / (draws + 1)), _NULL_SAMPLES)
    tails = _two_sided_tail(np.arange(total + 1)[:, None], total, draws)
    return np.sort(tails[counts.cumsum(axis=1)[:, :-1], np.arange(draws)].min(axis=1))


def _two_sided_tail(below: NDArray, total: NDArray | int, draws: int) -> NDArray:
    """For the number of ranks below each level, which is binomial if they are uniform."""
    return 2 * np.minimum(special.bdtr(below, total, levels(draws)), special.bdtrc(below - 1, total, levels(draws)))
