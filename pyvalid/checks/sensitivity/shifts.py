"""How far a posterior moves from one prior to another, apart from Monte Carlo noise."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pyvalid.checks.sensitivity.posteriors import Pooled
from pyvalid.checks.verdicts import FALSE_PASS, USABLE_SHARE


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
