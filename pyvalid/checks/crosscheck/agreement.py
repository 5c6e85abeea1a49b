"""The statistics behind the cross-check: how far apart two sets of draws are, beyond Monte Carlo error.

Every difference is in posterior sds. A tail quantile is compared through the share of each set's draws beyond it,
turned into sds as for a Normal, which needs no density estimate and suits skewed posteriors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyvalid.posterior.diagnostics import effective_size, split_chains
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import logged, slices
from pyvalid.support.threads import map_threads

STATISTICS = ("mean", "sd", "lower_tail", "upper_tail")
# A 5% quantile is about twice as hard to estimate as a mean, so its margin is twice as wide.
MARGIN_FACTORS = np.array([1.0, 1.0, 2.0, 2.0])
_TAIL = 0.05
_TAIL_DENSITY = float(np.exp(-(special.ndtri(_TAIL) ** 2) / 2) / np.sqrt(2 * np.pi))
_BATCHES = 24
# An ESS is itself estimated, about as well as a variance from this share of that many draws.
DEGREES_PER_ESS = 0.2


class Distance(NamedTuple):
    """The root-mean-square difference of a block, for each statistic."""

    estimate: NDArray
    low: NDArray
    high: NDArray


class Series(NamedTuple):
    """Some parameters' draws, on the log scale if they are positive."""

    mean: NDArray
    sd: NDArray
    centred: NDArray[np.float32]
    """(parameter, half chain, draw)"""

    @classmethod
    def of(cls, draws: NDArray, *, log: bool = False) -> "Series":
        """``draws`` is (chain, draw, parameter)."""
        series = split_chains(draws).astype(float)
        if log:
            logged(series, out=series)
        with np.errstate(invalid="ignore"):
            mean = series.mean(axis=(1, 2))
            series -= mean[:, None, None]
        centred = series.astype(np.float32)
        return cls(mean, np.sqrt(np.vecdot(centred, centred).mean(axis=1, dtype=float) / centred.shape[2]), centred)

    @classmethod
    def from_fit(cls, fit: Fit, name: str, which: slice) -> "Series":
        return cls.of(fit.flat(name)[:, :, which], log=fit.model.parameters[name].positive)


@dataclass(frozen=True, eq=False)
class Estimates:
    """Statistics that ought to be 0, with their Monte Carlo errors. The last axis of every array is the parameter."""

    difference: NDArray
    error: NDArray
    degrees: NDArray
    """(statistic, parameter), the Monte Carlo standard error, and the degrees of freedom of that."""
    batches: NDArray
    """(statistic, batch, parameter) values in stretches of the runs, which show how errors correlate."""

    def beyond(self, margin: NDArray, level: float) -> NDArray[np.bool_]:
        """Which parameters are beyond its ``margin`` in any statistic, each tested at this false-alarm rate."""
        doubt = -special.stdtrit(self.degrees, level / 2) * self.error
        return (np.abs(self.difference) - doubt > margin).any(axis=0)

    def distance(self, which: NDArray[np.bool_], low_level: float, high_level: float) -> Distance:
        """The block's distance with Monte Carlo variance taken off, and one-sided bounds that miss at these rates.

        Errors are correlated, through the common scale above all. The bounds allow for the worst case: that their
        largest principal component, whose variance is at most the root of trace(Cov^2), lies along the difference.
        """
        if not (which := which & self.error.any(axis=0)).any():  # constants would only dilute the rest
            return Distance(*np.zeros((3, len(self.error))))
        variances = self.error[:, which] ** 2
        noise, size = variances.mean(axis=1), which.sum()
        batches = self.batches[:, :, which] - self.batches[:, :, which].mean(axis=1, keepdims=True)
        gram, free = batches @ batches.transpose(0, 2, 1), batches.shape[1] - 1
        trace = np.maximum(np.trace(gram, axis1=1, axis2=2), np.finfo(np.float32).eps)
        concentration = ((gram**2).sum(axis=(1, 2)) / trace**2 - 1 / free) * free**2 / ((free - 1) * (free + 2))
        if_independent = (variances**2).sum(axis=1) / (size * noise) ** 2
        largest = noise * np.sqrt(np.clip(concentration, if_independent, 1))

        excess = (self.difference[:, which] ** 2).mean(axis=1) - noise
        centre, degrees = np.sqrt(np.maximum(excess + largest, 0)), np.median(self.degrees[:, which], axis=1)
        low = centre + special.stdtrit(degrees, low_level / 2) * np.sqrt(largest)
        high = centre - special.stdtrit(degrees, high_level) * np.sqrt(largest)
        return Distance(np.sqrt(np.maximum(excess, 0)), np.maximum(low, 0), high)


@dataclass(frozen=True, eq=False)
class Differences(Estimates):
    """The first set of draws less the second."""

    means: NDArray
    sds: NDArray
    """(set, parameter)"""

    @classmethod
    def of(cls, first: Series, second: Series) -> Self:
        """A constant or missing parameter gives NaN."""
        means, centred = np.array([first.mean, second.mean]), [first.centred, second.centred]
        sds = np.array([first.sd, second.sd])
        with np.errstate(invalid="ignore", divide="ignore"):
            unit = np.sqrt((sds**2).mean(axis=0))
            limits = sum(_tail_limits(each) + mean for each, mean in zip(centred, means, strict=True)) / 2
            parts = [_statistics(centred[side], sds[side], unit, limits - means[side]) for side in (0, 1)]
            (shares, variances, ess, batches), (other_shares, other_variances, other_ess, other_batches) = parts
            difference = np.array([(means[0] - means[1]) / unit, np.log(sds[0] / sds[1]), *(shares - other_shares)])
            variance = variances + other_variances
            degrees = variance**2 / (variances**2 / ess + other_variances**2 / other_ess) * DEGREES_PER_ESS
        return cls(difference, np.sqrt(variance), np.maximum(degrees, 1), batches - other_batches, means, sds)


def on_log_scale(fits: Sequence[Fit], name: str) -> bool:
    """Whether a block is compared on the log scale. One program may know it to be positive where another does not."""
    return any(fit.model.parameters[name].positive for fit in fits)


def block_differences(fits: tuple[Fit, Fit], name: str) -> Differences:
    """The first fit less the second, for every parameter of a block."""

    def compare(which: slice) -> Differences:
        return Differences.of(*(Series.of(fit.flat(name)[:, :, which], log=on_log_scale(fits, name)) for fit in fits))

    parts = [vars(part).values() for part in map_threads(compare, slices(*fits, name=name))]
    found = Differences(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))
    if any(fit.model.parameters[name].derived for fit in fits):
        # An entry that both programs fix at one value, such as a reference level at 0, agrees with no error at all.
        fixed = np.all([np.ptp(fit.flat(name), axis=(0, 1)) == 0 for fit in fits], axis=0) & np.isclose(*found.means)
        found.difference[:, fixed], found.error[:, fixed], found.degrees[:, fixed] = 0, 0, 1
    return found


def batch_means(series: Sequence[NDArray] | NDArray) -> NDArray:
    """(statistic, batch, parameter) means over stretches of each statistic's (parameter, draw) series."""
    edges = np.linspace(0, series[0].shape[1], _BATCHES + 1).astype(int)
    sums = np.array([np.add.reduceat(values, edges[:-1], axis=1).T for values in series])
    return sums / np.maximum(np.diff(edges), 1).astype(np.float32)[:, None]


def _tail_limits(series: NDArray) -> NDArray:
    ordered = np.sort(series.reshape(len(series), -1), axis=1)
    rank = int(_TAIL * ordered.shape[1])
    return ordered[:, [rank, -1 - rank]].T


def _statistics(centred: NDArray, sd: NDArray, unit: NDArray, limits: NDArray) -> tuple[NDArray, ...]:
    """Tail shares, then each statistic's Monte Carlo variance, ESS and batch means, from its influence function."""
    sd, unit, lower, upper = (values.astype(np.float32)[:, None, None] for values in (sd, unit, *limits))
    height = np.float32(1 / _TAIL_DENSITY)
    series = centred / unit, (centred / sd) ** 2 / 2, (centred < lower) * -height, (centred > upper) * height
    ess = np.array([effective_size(values) for values in series])
    ess = np.where(np.isnan(ess), ess[0], ess)  # no draw beyond a limit
    rows = [values.reshape(len(centred), -1) for values in series]
    size = rows[0].shape[1]
    means = np.array([values.sum(axis=1) for values in rows], dtype=float) / size
    spread = np.maximum(np.array([np.vecdot(values, values) for values in rows], dtype=float) / size - means**2, 0)
    spread[2:] = np.maximum(spread[2:], _TAIL * (1 - _TAIL) * height**2)
    return means[2:], spread / ess, ess, batch_means(rows)
