"""Pearson correlations between parameters under MCMC and under VI, and which of them VI misses."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.checks.agreement import DEGREES_PER_ESS
from pyvalid.checks.verdicts import USABLE_ESS
from pyvalid.posterior.diagnostics import effective_size, split_chains
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import slices, unconstrained

MARGIN = 0.2
AVERAGES = "block averages"


def compare_correlations(mcmc: Fit, vi: Fit, false_alarm: float) -> pd.DataFrame:
    """A row for each pair of parameters within a gene or a cell, and for each pair of blocks' averages.

    The averages show what is shared by everything, such as the common scale of mu and nu. ``p_mcmc`` tests MCMC's
    correlation against 0 and ``p_missed`` against VI's, both with Holm's adjustment over all the rows.
    """
    rows = [
        pd.DataFrame({"first": first, "second": second, "name": names, **_test(*pairs)})
        for first, second, names, pairs in _pairs(mcmc, vi)
    ]
    if not rows:
        return pd.DataFrame(columns=["first", "second", "name", "mcmc_r", "vi_r", "p_mcmc", "p_missed", "missed"])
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


def _pairs(mcmc: Fit, vi: Fit) -> Iterator[tuple[str, str, list[str], list[list[NDArray]]]]:
    blocks = mcmc.model.parameters
    for pair in combinations(blocks, 2):
        if blocks[pair[0]].dims == blocks[pair[1]].dims and blocks[pair[0]].dims in [("gene",), ("cell",)]:
            labels = mcmc.labels(pair[0])
            for which in slices(mcmc, vi, name=pair[0]):
                yield *pair, labels[which], [[unconstrained(fit, name, which) for name in pair] for fit in (mcmc, vi)]
    if any(block.dims != ("gene",) for block in blocks.values()):
        averages = [{name: pair_draws(fit, name, AVERAGES) for name in blocks} for fit in (mcmc, vi)]
        for pair in combinations(blocks, 2):
            yield *pair, [AVERAGES], [[side[name] for name in pair] for side in averages]


def _test(mcmc: list[NDArray], vi: list[NDArray]) -> dict[str, NDArray]:
    with np.errstate(invalid="ignore", divide="ignore"):
        (exact, error, ess), (approximate, other_error, other_ess) = _correlation(*mcmc), _correlation(*vi)
        degrees = np.where(ess >= USABLE_ESS, DEGREES_PER_ESS * np.minimum(ess, other_ess), np.nan)
        scores = {"p_mcmc": exact / error, "p_missed": (exact - approximate) / np.hypot(error, other_error)}
    return {"mcmc_r": exact, "vi_r": approximate} | {
        key: 2 * special.stdtr(degrees, -abs(z)) for key, z in scores.items()
    }


def _correlation(first: NDArray, second: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """r, its Monte Carlo error and its ESS, from its influence function, which assumes no Normal shape."""
    x, y = (series - series.mean(axis=(1, 2), keepdims=True) for series in map(split_chains, (first, second)))
    # A constraint can fix an average. What is left of it is rounding, and has no correlation.
    x, y = (z / np.where((sd := z.std(axis=(1, 2), keepdims=True)) > 1e-6, sd, np.nan) for z in (x, y))
    r = (x * y).mean(axis=(1, 2))
    influence = (x * y - r[:, None, None] / 2 * (x**2 + y**2)).astype(np.float32)
    ess = effective_size(influence)
    return r, influence.std(axis=(1, 2)) / np.sqrt(ess), ess


def _holm(p_values: pd.Series) -> pd.Series:
    ordered = p_values.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p_values.index)
