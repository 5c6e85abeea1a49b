"""How far a posterior moves between two sets of replicate fits, apart from Monte Carlo noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.checks.verdicts import FALSE_PASS, USABLE_ESS, USABLE_SHARE
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import CURVE_LEVELS, highest_density, logged, median, sorted_draws
from pyvalid.replicates.checkpoint import Record


def reduce_fit(fit: Fit) -> dict[str, NDArray]:
    """What is kept of each replicate."""
    record = {f"labels.{name}": np.array(fit.labels(name)) for name in fit.model.parameters}
    for name, block in fit.model.parameters.items():
        parts = []
        for _, ordered in sorted_draws(fit, name):
            scaled, interval = logged(ordered) if block.positive else ordered, highest_density(ordered, 0.89)
            curve = ordered[:, (CURVE_LEVELS * ordered.shape[1]).astype(int)].T
            parts.append([scaled.mean(axis=1), scaled.std(axis=1), median(ordered), *interval, *curve])
        moments, record[f"interval.{name}"], record[f"curve.{name}"] = np.split(np.concatenate(parts, axis=1), [2, 5])
        record[f"moments.{name}"] = np.array([*moments, np.ravel(fit.convergence.ess[name])])
    return record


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


def shift_table(baseline: Pooled, other: Pooled, margin: float, level: float) -> pd.DataFrame:
    """Each parameter's shift in the baseline's posterior sds. It has ``moved`` if that is beyond the margin."""
    usable = baseline.usable & other.usable
    sd = np.where(baseline.sd > 0, baseline.sd, np.nan)
    shift, error = (other.mean - baseline.mean) / sd, np.hypot(baseline.error, other.error) / sd
    columns = {"shift": shift, "error": error, "sd_ratio": other.sd / sd, "compared": usable}
    columns["moved"] = usable & (np.abs(shift) + special.ndtri(level / 2) * error > margin)
    return pd.DataFrame(
        columns | {"baseline_median": baseline.interval[0], "median": other.interval[0]}, baseline.labels
    )


def judge_shifts(table: pd.DataFrame, margin: float, level: float) -> dict[str, Any]:
    """A block's root-mean-square shift and its verdict.

    Errors are correlated through the common scale, so the bounds take the worst case, in which all are one.
    """
    compared = table[table["compared"]]
    row = {"verdict": "inconclusive", "distance": np.nan, "noise": np.nan, "moved": int(table["moved"].sum())}
    if len(compared) < USABLE_SHARE * len(table):
        return row | {"moved": 0}
    raw, noise = np.sqrt((compared[["shift", "error"]] ** 2).mean())
    distance = np.sqrt(max(raw**2 - noise**2, 0))
    bound = (raw if len(table) == 1 else distance) - special.ndtri(FALSE_PASS) * noise
    within = bound < margin and len(compared) == len(table)
    verdict = "fail" if raw + special.ndtri(level / 2) * noise > margin else "pass" if within else "inconclusive"
    return row | {"verdict": verdict, "distance": distance, "noise": noise}
