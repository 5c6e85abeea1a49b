"""Calls against the truth."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

import pyvalid
from pyvalid.analysis.compare.result import Comparison

QUIET: dict[str, Any] = {"jobs": 1, "progress": False}


def compared(study: Any, **options: Any) -> Comparison:
    """``compare`` at its defaults, but for the other labellings, which decide no call."""
    usual: dict[str, Any] = {"condition": "condition", "subject": "donor", "relabellings": 0, **QUIET}
    return pyvalid.compare(study, **usual | options)


def score(calls: pd.Series, truth: pd.Series) -> dict[str, int]:
    """A call is false unless the gene changed, and in the direction called. Both are indexed by gene."""
    made = calls[calls.str.startswith("higher")]
    right = int((made == truth.astype(str)[made.index]).sum())
    return {"studies": 1, "planted": int((truth != "none").sum()), "true": right, "false": len(made) - right}


def totals(rows: Iterable[Mapping[str, Any]], *by: str) -> pd.DataFrame:
    """The sums of ``score``'s counts, with the share of the calls that are false, and of the changes that are found."""
    table = pd.DataFrame(rows).groupby(list(by), sort=False).sum(numeric_only=True)
    false_share = table["false"] / (table["true"] + table["false"])
    return table.assign(false_share=false_share, found=table["true"] / table["planted"])
