"""Genes as points, coloured by their calls."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pyvalid.analysis.calls.changes import Outcome, higher_in
from pyvalid.analysis.calls.efdr import NO_CALL, NOT_TESTED
from pyvalid.report.charts import Axis, Chart, Panel, Points, Tag
from pyvalid.report.style import BLUE, GREEN, VERMILION, dots, marker_size

MEAN = "mean expression, mu"
PROBABILITIES = (-0.03, 1.03)
"""The limits of an axis of probability."""
_MOST_TAGGED = 24
_UNCALLED = {NOT_TESTED: "#DDDDDD", NO_CALL: "#AAAAAA"}


def changes(outcome: Outcome, level: pd.Series, label: str, groups: Sequence[str], title: str) -> Chart:
    """MA and volcano plots. ``level`` is each gene's mean expression, and ``label`` names the change."""
    table, column, calls = outcome.ranked.assign(level=level), outcome.quantity.change, [*map(higher_in, groups)]
    change = Axis(label, rules=[*map(outcome.quantity.from_fold, (outcome.fold, 1 / outcome.fold))])
    top, probability = table[table["call"].isin(calls)], Axis("probability of a change", limits=PROBABILITIES)
    ma = Panel(Axis(MEAN, log=True), change, by_call(table, "level", column, calls), tags=tags(top, "level", column))
    return Chart(title, [ma, Panel(change, probability, by_call(table, column, "prob", calls))], size=(4.9, 3.1))


def by_call(table: pd.DataFrame, x: str, y: str, calls: Sequence[str]) -> list[Points]:
    """``calls`` are the words for up and for down. They are sized by their own number, so that a few stand out."""
    across, up, kinds, names = (np.asarray(each) for each in (table[x], table[y], table["call"], table.index))
    symbols, faint = np.asarray(table.get("symbol", names)), dots(len(table))
    colours = _UNCALLED | dict.fromkeys(sorted({*kinds} - {*_UNCALLED, *calls}), GREEN)
    size, layers = marker_size(4 * sum((kinds == call).sum() for call in calls)), []
    for call, colour in (colours | {calls[1]: BLUE, calls[0]: VERMILION}).items():
        if (own := kinds == call).any():
            look = (faint["s"], faint["alpha"]) if call in _UNCALLED else (size, 1.0)
            label, named = f"{call} ({own.sum():,})", {"names": names[own].tolist(), "symbols": symbols[own].tolist()}
            layers.append(Points(across[own], up[own], colour, label, *look, **named))
    return layers


def tags(table: pd.DataFrame, x: str, y: str) -> list[Tag]:
    """The first few genes, by symbol if they have one."""
    top = table.head(_MOST_TAGGED)
    rows = zip(top[x], top[y], top.index, top.get("symbol", top.index), strict=True)
    return [Tag(x, y, (symbol if isinstance(symbol, str) and symbol else gene)[:20]) for x, y, gene, symbol in rows]
