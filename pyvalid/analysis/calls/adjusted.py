"""Calls among a few items, such as programs or sets of genes, which are too few or too alike to learn a prior from."""

import numpy as np
import pandas as pd

from pyvalid.analysis.calls.changes import higher_in
from pyvalid.analysis.calls.efdr import NO_CALL, NOT_TESTED

SIDES = ["positive side", "negative side"]
"""Columns with the labels of each row's change, which ``with_calls`` uses up."""


def with_calls(table: pd.DataFrame, rate: float) -> pd.DataFrame:
    """With ``p_adjusted`` and ``call`` after ``p_value``, by the rule of Benjamini and Hochberg (1995) over all rows.

    So if nothing changes, there is any call in at most that ``rate`` of studies.
    """
    p = table["p_value"].to_numpy(float)
    order = np.argsort(p, kind="stable")[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum.accumulate((p[order] * len(order) / np.arange(1, len(order) + 1))[::-1])[::-1]
    side = np.where(table["log2_fold_change"] > 0, *table[SIDES].to_numpy(object).T)
    call = np.where(
        np.isnan(p), NOT_TESTED, np.where(adjusted <= rate, np.array([*map(higher_in, side)], str), NO_CALL)
    )
    table, place = table.drop(columns=SIDES), table.drop(columns=SIDES).columns.tolist().index("p_value")
    table.insert(place + 1, "p_adjusted", adjusted)
    table.insert(place + 2, "call", call)
    return table
