"""Genes as points, coloured by their calls."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from pyvalid.analysis.calls.changes import Outcome, higher_in
from pyvalid.report.style import BLUE, INK, VERMILION, dots, legend, literal, log_axes, marker_size, named, panels

DASHED: dict[str, Any] = {"color": INK, "linewidth": 0.7, "linestyle": "--"}
MEAN = "mean expression, mu"
_MOST_NAMED = 8
_UNCALLED = {"not tested": "#DDDDDD", "no call": "#AAAAAA"}


def changes(outcome: Outcome, level: pd.Series, label: str, groups: Sequence[str]) -> Figure:
    """MA and volcano plots. ``level`` is each gene's mean expression, and ``label`` names the change."""
    table, column, calls = outcome.ranked.assign(level=level), outcome.quantity.change, [*map(higher_in, groups)]
    figure, (ma, volcano) = panels(2, size=(4.9, 3.3))
    by_call(ma, table, "level", column, calls)
    log_axes(ma, "x")
    ma.set(xlabel=MEAN, ylabel=literal(label))
    name_genes(ma, table[~table["call"].isin(list(_UNCALLED))], "level", column)
    by_call(volcano, table, column, "prob", calls)
    volcano.set(xlabel=literal(label), ylabel="probability of a change", ylim=(-0.03, 1.03))
    for cut in map(outcome.quantity.from_fold, (outcome.fold, 1 / outcome.fold)):
        ma.axhline(cut, **DASHED)
        volcano.axvline(cut, **DASHED)
    legend(figure, ma)
    return figure


def by_call(axis: Any, table: pd.DataFrame, x: str, y: str, calls: Sequence[str]) -> None:
    """``calls`` are the words for up and for down. They are sized by their own number, so that a few stand out."""
    called = int((~table["call"].isin(list(_UNCALLED))).sum())
    for call, colour in (_UNCALLED | {calls[1]: BLUE, calls[0]: VERMILION}).items():
        if len(rows := table[table["call"] == call]):
            style = dots(len(table)) if call in _UNCALLED else {"s": marker_size(4 * called), "linewidths": 0}
            points = axis.scatter(rows[x], rows[y], color=colour, label=literal(f"{call} ({len(rows):,})"), **style)
            named(points, rows.index, rows.get("symbol"))


def name_genes(axis: Any, table: pd.DataFrame, x: str, y: str) -> None:
    """Ring and name the first few genes, by symbol if they have one. A name that would cover another is left out."""
    axis.autoscale_view()
    # Rough sizes, as shares of the axes, whose own size is settled only when the figure is drawn.
    letter = 0.07 / (axis.figure.get_figwidth() / len(axis.figure.axes) - 0.7)
    placed: dict[str, Bbox] = {}
    for gene, row in table.head(3 * _MOST_NAMED).iterrows():
        across, up = (axis.transScale + axis.transLimits).transform((row[x], row[y]))
        name = (symbol if isinstance(symbol := row.get("symbol"), str) and symbol else gene)[:20]
        width = letter * (len(name) + 2)
        side = 1 if across + width < 1 else -1
        box = Bbox([[across - side * letter, up - 0.03], [across + side * width, up + 0.03]])
        if len(placed) < _MOST_NAMED and not box.count_overlaps(list(placed.values())):
            placed[gene] = box
            place = {"xytext": (5 * side, 0), "ha": "left" if side > 0 else "right", "va": "center"}
            text = axis.annotate(literal(name), (row[x], row[y]), textcoords="offset points", size=7.5, **place)
            text.set(in_layout=False, bbox={"color": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5})
    ringed = table.loc[list(placed)]
    axis.scatter(ringed[x], ringed[y], s=28, facecolors="none", edgecolors=INK, linewidths=0.7)
