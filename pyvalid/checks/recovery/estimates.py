"""Point estimates of a posterior, and how well they recover the truth."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.posterior.summaries import logged, median

ESTIMATES = ("median", "mean", "mode", "geometric_mean")
# Li et al. (2021) draw this band of relative error around the truth.
BAND = 0.2


def point_estimates(ordered: NDArray, *, positive: bool) -> dict[str, NDArray]:
    """Each estimate for every row of sorted draws. Only positive parameters have a geometric mean."""
    found = {"median": median(ordered), "mean": ordered.mean(axis=1), "mode": half_sample_mode(ordered)}
    if positive:
        found["geometric_mean"] = np.exp(logged(ordered).mean(axis=1))
    return found


def half_sample_mode(ordered: NDArray) -> NDArray:
    """Keep the shortest half of each row until two draws are left (Bickel and Frühwirth 2006)."""
    while (size := ordered.shape[1]) > 2:
        half = (size + 1) // 2
        start = (ordered[:, half - 1 :] - ordered[:, : size - half + 1]).argmin(axis=1)
        ordered = np.take_along_axis(ordered, start[:, None] + np.arange(half)[None], axis=1)
    return ordered.mean(axis=1)


def compare_estimates(truth: NDArray, estimates: Mapping[str, NDArray], *, positive: bool) -> pd.DataFrame:
    """A row for each estimate, from (data set, parameter) arrays in which NaN marks what was not fitted.

    Each column is averaged over the data sets. ``rank_gain_se`` is the standard error of an estimate's rank
    correlation less the median's, which tells a real difference from chance.
    """
    rows, correlations = {}, {}
    for name, estimate in estimates.items():
        pairs = [(a[kept], b[kept]) for a, b in zip(estimate, truth, strict=True) if (kept := ~np.isnan(a + b)).any()]
        each = pd.DataFrame([_errors(*pair, positive) for pair in pairs])
        correlations[name] = each.get("rank_correlation", pd.Series([np.nan]))
        rows[name] = {**each.mean(), "rank_gain_se": (correlations[name] - correlations["median"]).sem()}
    return pd.DataFrame.from_dict(rows, orient="index")


def _errors(estimate: NDArray, truth: NDArray, positive: bool) -> dict[str, float]:
    error = estimate - truth
    found = {"rms_error": np.sqrt(np.mean(error**2)), "absolute_error": np.abs(error).mean()}
    if positive:
        found["rms_log_error"] = np.sqrt(np.mean(logged(estimate / truth) ** 2))
        found["within_20_percent"] = np.mean(np.abs(error) <= BAND * truth)
    if len(truth) > 2 and np.ptp(estimate) > 0 and np.ptp(truth) > 0:
        found["rank_correlation"] = np.corrcoef(pd.Series(estimate).rank(), pd.Series(truth).rank())[0, 1]
    return found
