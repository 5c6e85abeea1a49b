"""How far each gene's or cell's statistic is from its predictions, judged against what the replicates do themselves."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

# The expected share of the listed misfits that are chance.
FALSE_DISCOVERY = 0.05
# Only the part of a z-score beyond this counts towards a block's misfit.
_ORDINARY = 2.0
# Batches shift most genes a little, and can only add to their differences, so there a smaller excess counts.
_ORDINARY_BATCH = 1.0
# With fewer units than this, most replicates have no excess at all, and a t distribution understates its tail.
_FEW, _CHANCE_SETS = 64, 20_000


@dataclass(frozen=True, eq=False)
class Misfit:
    """One statistic of every gene, cell or spike-in, against its predictions."""

    observed: NDArray
    predicted: NDArray
    """The median over the replicated data sets."""
    z: NDArray
    """The observed statistic less the predicted one, in predictive sds on a scale that makes it nearly normal."""
    listed: NDArray[np.bool_]
    p_value: float
    """For all of them together. Like any posterior predictive p-value it errs on the high side."""
    most_extreme: bool
    """Whether the observed data set misfits more than every replicated one."""
    fold: float
    """The median factor between the observed and the predicted values of those listed, or NaN if there are none."""

    @property
    def direction(self) -> str:
        """It names one side only if that has most of the misfit, and the other no more of the list than chance."""
        upward = (self.z[self.z > 0] ** 4).sum() / max((self.z**4).sum(), 1e-9)
        strays = (self.listed & (self.z < 0 if upward > 0.5 else self.z > 0)).sum()
        if 0.2 <= upward <= 0.8 or strays > max(1, FALSE_DISCOVERY * self.listed.sum()):
            return "both higher and lower"
        return "higher" if upward > 0.5 else "lower"

    @classmethod
    def of(cls, statistic: str, values: NDArray, averaged_over: int) -> Self:
        """``values`` is (data set, gene or cell), with the observed data set first."""
        z = _scores(*_stabilised(statistic, values, averaged_over))
        size, draws = np.abs(z), len(z) - 1
        ordinary = _ORDINARY
        if statistic == "batch":
            size, ordinary = np.maximum(z, 0), _ORDINARY_BATCH
        excess = _excess(size, ordinary)
        spread = excess[1:].std(ddof=1) * np.sqrt(1 + 1 / draws)
        p_value = special.stdtr(draws - 1, (excess[1:].mean() - excess[0]) / max(spread, 1e-9))
        if z.shape[1] < _FEW:
            p_value = max(p_value, (_chance_excesses(z.shape[1], draws, ordinary) >= excess[0]).mean())
        listed, most_extreme = _discoveries(size[0], size[1:]), bool(excess[0] > excess[1:].max())
        predicted, step = np.median(values[1:], axis=0), 0.5 if statistic == "maximum" else 0.5 / averaged_over
        gaps = np.abs(np.log(np.maximum(values[0], step) / np.maximum(predicted, step)))[listed]
        fold = float(np.exp(np.median(gaps))) if gaps.size else np.nan
        return cls(values[0], predicted, z[0], listed, float(p_value), most_extreme, fold)


def _excess(sizes: NDArray, ordinary: float) -> NDArray:
    return np.sqrt(np.maximum(sizes - ordinary, 0).sum(axis=1))


@lru_cache(maxsize=8)
def _chance_excesses(units: int, draws: int, ordinary: float) -> NDArray:
    """The excess in many sets of independent normal statistics, each scored against ``draws`` replicates."""
    z = np.random.default_rng(0).standard_t(draws - 1, (_CHANCE_SETS, units)) * np.sqrt(1 + 1 / draws)
    return _excess(np.abs(z), ordinary)


def _stabilised(statistic: str, values: NDArray, size: int) -> tuple[NDArray, float]:
    """The statistic on a nearly normal scale, and the least sd that its steps allow it there."""
    if statistic == "zeros":
        return np.arcsin(np.sqrt((size * values + 3 / 8) / (size + 3 / 4))), 0.25 / np.sqrt(size)
    if statistic in ("batch", "scatter"):  # The cube root of a mean square is nearly normal (Wilson and Hilferty).
        return np.cbrt(values**2 if statistic == "batch" else values), 1e-9
    return np.log(values + (1 if statistic == "maximum" else 1 / size)), 0.1 if statistic == "maximum" else 1e-9


def _scores(values: NDArray, least_sd: float) -> NDArray:
    """Each data set against the replicates. A replicate is left out of its own mean and sd."""
    draws, centred = len(values) - 1, values - values[1:].mean(axis=0)
    squares = (centred[1:] ** 2).sum(axis=0)
    own = np.r_[0, np.ones(draws)][:, None]
    stretch = 1 + own / (draws - 1)
    variance = (squares - own * stretch * centred**2) / (draws - 1 - own)
    return stretch * centred / np.sqrt(np.maximum(variance, least_sd**2))


def _discoveries(observed: NDArray, replicated: NDArray) -> NDArray[np.bool_]:
    """The longest list from the top for which an average replicate, cut at the same size, lists few enough."""
    cuts, null = np.sort(observed)[::-1], np.sort(replicated, axis=None)
    by_chance = (1 + len(null) - np.searchsorted(null, cuts)) / (1 + len(replicated))
    allowed = (by_chance <= FALSE_DISCOVERY * np.arange(1, len(cuts) + 1)) & (cuts > _ORDINARY)
    return observed >= cuts[allowed].min(initial=np.inf)
