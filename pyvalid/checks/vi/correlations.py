"""Pearson correlations between parameters under MCMC and under VI, and which of them VI misses."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.checks.crosscheck.agreement import DEGREES_PER_ESS, Series
from pyvalid.checks.verdicts import USABLE_ESS
from pyvalid.posterior.diagnostics import effective_size
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import slices, unconstrained
from pyvalid.support.threads import map_threads

MARGIN = 0.2
AVERAGES = "block averages"
_FOUND = ("mcmc_r", "vi_r", "p_mcmc", "p_missed")
# An sd this small is what rounding leaves of a constant.
_ROUNDING = 1e-6


def compare_correlations(mcmc: Fit, vi: Fit, false_alarm: float) -> pd.DataFrame:
    """A row for each pair of parameters within a gene or a cell, and for each pair of blocks' averages.

    The averages show what is shared by everything, such as the common scale of mu and nu. ``p_mcmc`` tests MCMC's
    correlation against 0 and ``p_missed`` against VI's, both with Holm's adjustment over all the rows.
    """
    rows = [*_within((mcmc, vi), "gene"), *_within((mcmc, vi), "cell"), *_between_averages((mcmc, vi))]
    if not rows:
        return pd.DataFrame(columns=["first", "second", "name", *_FOUND, "missed"])
    table = pd.concat(rows, ignore_index=True)
    table[["p_mcmc", "p_missed"]] = table[["p_mcmc", "p_missed"]].apply(_holm)
    gap = (table["mcmc_r"] - table["vi_r"]).abs()
    table["missed"] = (table["p_missed"] < false_alarm) & (gap > MARGIN)
    return table.iloc[np.lexsort((-gap.fillna(0), ~table["missed"]))].reset_index(drop=True)


def pair_draws(fit: Fit, block: str, name: str) -> NDArray:
    """(chain, draw, 1) draws of one side of a row of the table."""
    if name != AVERAGES:
        return unconstrained(fit, block, np.array([fit.labels(block).index(name)]))
    sums = sum(unconstrained(fit, block, which).sum(axis=2, keepdims=True) for which in slices(fit, name=block))
    return np.asarray(sums) / fit.flat(block).shape[2]


def _within(fits: tuple[Fit, Fit], unit: str) -> Iterator[pd.DataFrame]:
    blocks = [name for name, block in fits[0].model.parameters.items() if block.dims == (unit,)]
    if not (pairs := list(combinations(blocks, 2))):
        return

    def test(which: slice) -> list[NDArray]:
        series = {name: [Series.from_fit(fit, name, which) for fit in fits] for name in blocks}
        return [_test(series[first], series[second]) for first, second in pairs]

    parts = list(map_threads(test, slices(*fits, name=blocks[0])))
    for pair, found in zip(pairs, np.concatenate(parts, axis=1), strict=True):
        yield _rows(pair, fits[0].counts.coords[unit], found)


def _between_averages(fits: tuple[Fit, Fit]) -> Iterator[pd.DataFrame]:
    mcmc = fits[0]
    if all(block.dims == ("gene",) for block in mcmc.model.parameters.values()):
        return
    series = {name: [Series.of(pair_draws(fit, name, AVERAGES)) for fit in fits] for name in mcmc.model.parameters}
    # If parameters move while their average does not, a constraint fixes it, and it has no correlation to test.
    still = [name for name, (average, _) in series.items() if average.sd[0] <= _ROUNDING]
    fixed = [name for name in still if Series.from_fit(mcmc, name, slice(1)).sd[0] > _ROUNDING]
    for first, second in combinations([name for name in series if name not in fixed], 2):
        yield _rows((first, second), [AVERAGES], _test(series[first], series[second]))


def _rows(pair: tuple[str, str], names: Sequence[str] | pd.Index, found: NDArray) -> pd.DataFrame:
    return pd.DataFrame({"first": pair[0], "second": pair[1], "name": names, **dict(zip(_FOUND, found.T, strict=True))})


def _test(first: list[Series], second: list[Series]) -> NDArray:
    """(parameter, _FOUND), from each side's draws under MCMC and under VI."""
    with np.errstate(invalid="ignore", divide="ignore"):
        (exact, error, ess), (approximate, other_error, other_ess) = map(_correlation, first, second)
        degrees = np.where(ess >= USABLE_ESS, DEGREES_PER_ESS * np.minimum(ess, other_ess), np.nan)
        scores = np.array([exact / error, (exact - approximate) / np.hypot(error, other_error)])
    return np.transpose([exact, approximate, *2 * special.stdtr(degrees, -abs(scores))])


def _correlation(first: Series, second: Series) -> tuple[NDArray, NDArray, NDArray]:
    """r, its Monte Carlo error and its ESS, from its influence function, which assumes no Normal shape."""
    x, y = (
        each.centred / np.where(each.sd > _ROUNDING, each.sd, np.nan).astype(np.float32)[:, None, None]
        for each in (first, second)
    )
    r = np.vecdot(x, y).mean(axis=1) / x.shape[2]
    influence = x * y - r[:, None, None] / 2 * (x * x + y * y)  # its mean is 0
    ess = effective_size(influence)
    return r, np.sqrt(np.vecdot(influence, influence).mean(axis=1) / x.shape[2] / ess), ess


def _holm(p_values: pd.Series) -> pd.Series:
    ordered = p_values.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p_values.index)
