"""What ``sensitivity`` keeps of the posterior under each prior."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.variable.run import variable
from pyvalid.checks.verdicts import USABLE_ESS
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import CURVE_LEVELS, highest_density, logged, middle, summarise_sorted
from pyvalid.support.checkpoint import Record
from pyvalid.support.errors import InputError

UNSTEADY = ""
"""The call of a gene on which runs under the same prior disagree."""


def reduce_fit(fit: Fit, blocks: Iterable[str] | None = None) -> dict[str, NDArray]:
    """Summaries of these blocks, or of all, and the genes' calls."""
    record = {"calls": _calls(fit), "divergences": np.array(fit.convergence.divergences)}
    for name in blocks or fit.model.parameters:
        summaries = summarise_sorted(fit, name, partial(_summarise, positive=fit.model.parameters[name].positive))
        moments, record[f"interval.{name}"], record[f"curve.{name}"] = np.split(summaries, [2, 5])
        record[f"moments.{name}"] = np.array([*moments, np.ravel(fit.convergence.ess[name])])
        record[f"labels.{name}"] = np.array(fit.labels(name))
    return record


def _summarise(ordered: NDArray, positive: bool) -> list[NDArray]:
    scaled = logged(ordered) if positive else ordered
    curve = ordered[:, (CURVE_LEVELS * ordered.shape[1]).astype(int)].T
    return [scaled.mean(axis=1), scaled.std(axis=1), middle(ordered), *highest_density(ordered, 0.89), *curve]


def _calls(fit: Fit) -> NDArray[np.str_]:
    """Each gene's call from the draws, or none for a fit that ``variable`` does not take.

    The default rule of ``variable`` works from the counts, so no prior can change its calls.
    """
    try:
        return variable(fit, rule="basics").genes["call"].reindex(fit.counts.genes).to_numpy(str)
    except InputError:
        return np.array([], str)


@dataclass(frozen=True, eq=False)
class Pooled:
    """One block under one prior, over its replicates. Moments of positive parameters are of their logs."""

    labels: pd.Index
    mean: NDArray
    sd: NDArray
    error: NDArray
    """Monte Carlo error of ``mean``: from the ESS, or from the spread of the replicates if that is more."""
    usable: NDArray[np.bool_]
    interval: NDArray
    """The median and the ends of the 89% highest-density interval, averaged over the replicates."""
    curves: NDArray
    """(replicate, level, parameter) quantiles at CURVE_LEVELS."""

    def varying(self, other: "Pooled") -> NDArray[np.bool_]:
        """Which parameters are not one and the same constant in both."""
        ends = np.concatenate([self.curves[:, [0, -1]], other.curves[:, [0, -1]]])
        return np.ptp(ends, axis=(0, 1)) != 0

    @classmethod
    def of(cls, records: Sequence[Record], name: str) -> Self:
        moments, intervals, curves = (
            np.array([record[f"{part}.{name}"] for record in records]) for part in ("moments", "interval", "curve")
        )
        means, sds, ess = moments.swapaxes(0, 1)
        variance = (sds**2 / ess).mean(axis=0)
        if len(records) > 1:
            variance = np.maximum(variance, means.var(axis=0, ddof=1))
        usable = (np.median(ess, axis=0) >= USABLE_ESS) & (variance > 0)
        labels, error = pd.Index(records[0][f"labels.{name}"], name="name"), np.sqrt(variance / len(records))
        return cls(labels, means.mean(axis=0), sds.mean(axis=0), error, usable, intervals.mean(axis=0), curves)


@dataclass(frozen=True, eq=False)
class Posterior:
    """The posterior under one prior."""

    blocks: Mapping[str, Pooled]
    calls: NDArray[np.str_]
    """Each gene's call, or none if the model has no calls."""
    diverged: bool
    unweighted: "Posterior | None" = None
    """If it comes from reweighting, the same draws without their weights. Its errors are those of the difference."""
    pareto_k: NDArray | None = None
    """If it comes from reweighting, each gene's k-hat. It is NaN where the weights are too even to need one."""

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self:
        """From the results of ``reduce_fit`` for replicate fits."""
        names = [key.removeprefix("labels.") for key in records[0] if key.startswith("labels.")]
        calls, diverged = agreed([each["calls"] for each in records]), any(each["divergences"] for each in records)
        return cls({name: Pooled.of(records, name) for name in names}, calls, diverged)


def agreed(calls: Sequence[NDArray[np.str_]]) -> NDArray[np.str_]:
    """The calls that all of several runs make."""
    return np.where((np.array(calls) == calls[0]).all(axis=0), calls[0], UNSTEADY)


class Curves(NamedTuple):
    """One parameter's posterior under several priors."""

    title: str
    quantiles: Mapping[str, NDArray]
    """For each prior, (replicate, level)."""
    positive: bool
    truth: float | None
