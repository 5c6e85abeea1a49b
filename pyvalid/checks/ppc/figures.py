"""Figures of a posterior predictive check."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.checks.ppc.dependence import Dependence
from pyvalid.checks.ppc.misfit import Misfit
from pyvalid.report.style import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    SKY,
    VERMILION,
    crosses,
    dots,
    legend,
    log_axes,
    named,
    panels,
    short,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TITLES = {"zeros": "share of zeros", "batch": "sd between batches"}


def statistics(judged: Mapping[tuple[str, str], Misfit], names: Mapping[str, pd.Index]) -> "Figure":
    figure, axes = panels(len(judged), columns=4, size=(2.5, 2.4))
    for axis, ((unit, name), misfit) in zip(axes, judged.items(), strict=True):
        points = np.c_[misfit.predicted, misfit.observed]
        ordinary = {"color": BLUE, "label": "as predicted", **dots(len(points))}
        for which, style in [(~misfit.listed, ordinary), (misfit.listed, {"label": "misfit", **crosses(len(points))})]:
            named(axis.scatter(*points[which].T, **style), names[unit][which])
        ends = points.min(), points.max()
        if name not in ("zeros", "batch") and (seen := points[points > 0]).size and seen.max() > 20 * seen.min():
            log_axes(axis)
            ends = seen.min(), seen.max()
        axis.plot(ends, ends, color=INK, linewidth=0.7)
        axis.set_title(f"{unit} {_TITLES.get(name, name)}", fontsize=10)
    figure.supxlabel("median prediction", fontsize=10)
    figure.supylabel("observed", fontsize=10)
    legend(figure, axes[0])
    return figure


def dependence(found: Dependence, groups: pd.Series | None) -> "Figure":
    """``groups`` is a column of the cell table, by which to sort and colour the cells."""
    figure, (left, right) = panels(2, size=(4.9, 2.7))
    order, percent = 1 + np.arange(found.shares.shape[1]), 100 * found.shares
    left.fill_between(order, percent[1:].min(axis=0), percent[1:].max(axis=0), color=SKY, label="predicted")
    left.plot(order, percent[0], "o", color=VERMILION, markersize=4, label="observed")
    left.set(xlabel="pattern", ylabel="share of the variance (%)", ylim=(0, None))
    left.locator_params(axis="x", integer=True)
    left.legend(frameon=False, fontsize=9)
    labels = pd.Series("", found.scores.index) if groups is None else groups[found.scores.index].map(str)
    start = 0
    for (label, scores), colour in zip(found.scores.groupby(labels), cycle(PALETTE)):
        at, start = start + np.arange(len(scores)), start + len(scores)
        named(right.scatter(at, scores, color=colour, label=short(label, 18), **dots(len(labels))), scores.index)
    right.set(xlabel="cell" if groups is None else f"cell, by {short(groups.name)}", ylabel="place along pattern 1")
    if 1 < labels.nunique() <= len(PALETTE):
        legend(figure, right, 4)
    return figure


def distribution(pit: NDArray, frequencies: NDArray) -> "Figure":
    figure, (left, right) = panels(2, size=(4.9, 2.7))
    left.stairs(pit, np.linspace(0, 1, len(pit) + 1), baseline=1, fill=True, color=SKY)
    left.axhline(1, color=INK, linewidth=0.7, linestyle="--")
    chance = 2 * np.sqrt((len(pit) - 1) / frequencies[0].sum())
    left.axhspan(1 - chance, 1 + chance, color=GREY, alpha=0.25, linewidth=0, zorder=0)
    reach = 1.2 * max(0.05, chance, np.abs(pit - 1).max())
    left.set(
        xlabel="place of a count among its predictions",
        ylabel="frequency over expected",
        ylim=(max(0, 1 - reach), 1 + reach),
    )
    counts, observed = np.arange(frequencies.shape[1]), np.sqrt(frequencies[0])
    expected = np.sqrt(frequencies[1:].mean(axis=0))
    right.bar(counts, observed, bottom=expected - observed, color=SKY, label="observed")
    right.plot(counts, expected, ".-", color=BLUE, linewidth=1, label="predicted")
    right.axhline(0, color=INK, linewidth=0.7)
    right.use_sticky_edges = False
    right.set(xlabel=f"count (the last bar is {counts[-1]} or more)", ylabel="square root of frequency")
    right.legend(frameon=False, fontsize=9)
    return figure


def entries(counts: NDArray, names: Sequence[tuple[str, str]]) -> "Figure":
    """``counts`` is (data set, entry), with the observed data set first."""
    figure, axes = panels(len(names), columns=4, size=(2.5, 2.2))
    for axis, values, (gene, cell) in zip(axes, counts.T, names, strict=True):
        step = max(1, int(np.ceil(values.max() / 30)))
        edges = np.arange(0, max(values.max(), 3) + step + 1, step) - 0.5
        axis.stairs(np.histogram(values[1:], edges)[0], edges, fill=True, color=SKY)
        axis.axvline(values[0], color=VERMILION, linewidth=1.5)
        axis.locator_params(integer=True)
        axis.set_title(f"{short(gene, 24)}\n{short(cell, 24)}", fontsize=9)
    figure.supxlabel("count", fontsize=10)
    figure.supylabel("simulated data sets", fontsize=10)
    return figure
