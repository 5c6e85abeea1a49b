"""Figures of the recovery of known parameters."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.report.style import (
    BLUE,
    GREEN,
    INK,
    ORANGE,
    SKY,
    VERMILION,
    dots,
    legend,
    literal,
    log_axes,
    named,
    panels,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_INTERVALS = 120
_MOST_POINTS = 30_000


def intervals(tables: Mapping[str, pd.DataFrame], positive: Mapping[str, bool]) -> "Figure":
    figure, axes = panels(len(tables), columns=1, size=(9.9, 2.4))
    for axis, (name, whole) in zip(axes, tables.items(), strict=True):
        table = whole.sort_values("median").iloc[:: max(1, -(-len(whole) // _MOST_INTERVALS))]
        x, inside = np.arange(1, len(table) + 1), table["inside_89"].to_numpy()
        axis.vlines(x, table["low_89"], table["high_89"], color=SKY, linewidth=1, label="89% interval")
        axis.vlines(x, table["low_50"], table["high_50"], color=SKY, linewidth=3.5, label="50% interval")
        named(axis.scatter(x, table["median"], s=40, marker="_", color=BLUE, label="median", zorder=3.5), table.index)
        axis.scatter(x, table["mean"], s=14, marker="_", color=ORANGE, label="mean", zorder=3)
        axis.scatter(x[inside], table["truth"][inside], s=7, color=INK, label="truth", zorder=4)
        axis.scatter(x[~inside], table["truth"][~inside], s=18, marker="x", color=VERMILION, label="truth, missed")
        if positive[name] and len(table):
            # An interval that starts at almost 0 would stretch a log axis without end.
            least = min(table["truth"].min(), table["median"].min())
            log_axes(axis, "y")
            axis.set_ylim(max(least / 3, table["low_89"].clip(upper=least).min() / 1.3), None)
        shown = "each" if len(table) == len(whole) else f"{len(table):,} of {len(whole):,}"
        axis.set(xlabel=f"{shown}, in order of posterior median", ylabel=literal(name))
    legend(figure, axes[0])
    return figure


def medians(
    truths: Mapping[str, NDArray],
    runs: Mapping[str, NDArray],
    positive: Mapping[str, bool],
    band: float,
    columns: int = 3,
    labels: Mapping[str, list[str]] | None = None,
) -> "Figure":
    """``runs`` holds each panel's (run, parameter) medians, and ``band`` is a relative error to mark."""
    figure, axes = panels(len(truths), columns=columns, size=(3.3, 3.1))
    for axis, (name, truth) in zip(axes, truths.items(), strict=True):
        found = runs[name][: max(2, _MOST_POINTS // len(truth))]
        ends = np.array([np.nanmin(truth), np.nanmax(truth)])
        points = axis.scatter(np.broadcast_to(truth, found.shape), found, color=BLUE, **dots(found.size))
        if labels:
            named(points, labels[name] * len(found))
        axis.plot(ends, ends, color=INK, linewidth=0.7)
        if positive[name]:
            axis.plot(ends, np.outer(ends, [1 - band, 1 + band]), color=GREEN, linewidth=0.9, linestyle="--")
            log_axes(axis)
        axis.set(xlabel="truth", ylabel="posterior median")
        axis.set_title(literal(name), fontsize=10)
    return figure
