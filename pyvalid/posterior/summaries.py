"""Per-parameter summaries of a Fit, computed a slice at a time so that large fits need little memory."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.posterior import PROB
from pyvalid.posterior.fit import Fit
from pyvalid.support import threads
from pyvalid.support.errors import InputError

CURVE_LEVELS = special.ndtr(np.linspace(-2.3, 2.3, 17))
"""The quantiles that stand for a whole posterior in a figure."""


def slices(fit: Fit, *others: Fit, name: str) -> list[slice]:
    """Ranges of a block's parameters whose draws, in the longest of the fits, stay in the processor's cache."""
    longest = max(each.draws.sizes["chain"] * each.draws.sizes["draw"] for each in (fit, *others))
    return threads.slices(fit.flat(name).shape[2], longest)


def unconstrained(fit: Fit, name: str, which: slice | NDArray = slice(None)) -> NDArray[np.float64]:
    """(chain, draw, parameter) draws of a block: their logs if it is positive."""
    draws = fit.flat(name)[:, :, which].astype(float)
    return logged(draws, out=draws) if fit.model.parameters[name].positive else draws


def sorted_draws(fit: Fit, name: str, which: slice, count: int | None = None) -> NDArray[np.float64]:
    """For each of these parameters of a block, a sorted row of its first ``count`` draws, or of all."""
    draws = fit.flat(name).reshape(-1, fit.flat(name).shape[2])[:count]
    return np.sort(np.ascontiguousarray(draws[:, which].T), axis=1).astype(float)


def summarise_sorted(fit: Fit, name: str, summarise: Callable[[NDArray], Sequence[NDArray]]) -> NDArray[np.float64]:
    """(summary, parameter) of a block. ``summarise`` takes the ``sorted_draws`` of some parameters at a time."""
    parts = threads.map_threads(lambda which: summarise(sorted_draws(fit, name, which)), slices(fit, name=name))
    return np.concatenate(list(parts), axis=1)


def logged(values: NDArray, out: NDArray | None = None) -> NDArray:
    """Logs that stay finite where a draw has underflowed to 0."""
    return np.log(np.maximum(values, np.finfo(float).tiny, out=out), out=out)


def median(values: NDArray[np.floating]) -> NDArray[np.float64]:
    """The median along the last axis, or NaN where a value is. ``np.median`` takes ten times as long."""
    size = values.shape[-1]
    parted = np.partition(values, size // 2, axis=-1)
    middle = (parted[..., : (size + 1) // 2].max(axis=-1).astype(float) + parted[..., size // 2]) / 2
    return np.where(np.isnan(parted[..., size // 2 :].max(axis=-1)), np.nan, middle)


def middle(ordered: NDArray) -> NDArray[np.float64]:
    """The median of each sorted row, or NaN where a value is."""
    size = ordered.shape[1]
    return np.where(np.isnan(ordered[:, -1]), np.nan, (ordered[:, (size - 1) // 2] + ordered[:, size // 2]) / 2)


def highest_density(ordered: NDArray, prob: float) -> tuple[NDArray, NDArray]:
    """The ends of the shortest interval that holds ``prob`` of each sorted row's draws."""
    # An interval runs from the k-th of the lowest draws to the k-th of as many of the highest.
    ends, rows = ordered.shape[1] - int(prob * ordered.shape[1]), np.arange(len(ordered))
    lows, highs = ordered[:, :ends], ordered[:, -ends:]
    with np.errstate(invalid="ignore"):
        shortest = (highs - lows).argmin(axis=1)
    return lows[rows, shortest], highs[rows, shortest]


def block_table(fit: Fit, name: str, prob: float = PROB) -> pd.DataFrame:
    """Median, mean, sd, highest-density interval and diagnostics of each parameter of a block, on its natural scale."""
    if not 0 < prob < 1:
        raise InputError(f"An interval's probability must lie between 0 and 1, not at {prob}.")

    def summarise(ordered: NDArray) -> list[NDArray]:
        return [middle(ordered), ordered.mean(axis=1), ordered.std(axis=1, ddof=1), *highest_density(ordered, prob)]

    names = ["median", "mean", "sd", "hdi_low", "hdi_high"]
    columns = dict(zip(names, summarise_sorted(fit, name, summarise), strict=True))
    convergence = fit.convergence
    diagnostics = {"ess_bulk": convergence.ess[name], "rhat": convergence.rhat[name]}
    diagnostics["converged"] = ~convergence.unconverged(name)
    index = pd.Index(fit.labels(name), name=", ".join(fit.model.parameters[name].dims) or "parameter")
    return pd.DataFrame(columns | {key: np.ravel(values) for key, values in diagnostics.items()}, index=index)
