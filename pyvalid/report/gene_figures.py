"""Figures of variable genes, differential tests and denoising."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.report.style import BLUE, GREEN, GREY, INK, ORANGE, VERMILION, literal, marker_size, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DASHED: dict[str, Any] = {"color": INK, "linewidth": 0.7, "linestyle": "--"}
_MOST_NAMED = 6
_MOST_BATCHES = 8
_MEAN = "mean expression, mu"


def call_styles(up: str, down: str) -> dict[str, str]:
    """The colour of each call, in drawing order."""
    return {"not tested": "#DDDDDD", "no call": GREY, down: BLUE, up: VERMILION}


def variability(
    genes: pd.DataFrame,
    measure: str,
    cuts: Mapping[str, float],
    trend: pd.DataFrame | None,
    styles: Mapping[str, str],
    named: pd.Index,
) -> "Figure":
    figure, (first, second, third) = panels(3, size=(3.3, 3.2))
    genes, name = genes.assign(prob=genes[["prob_high", "prob_low"]].max(axis=1)), measure.replace("_", " ")
    _by_call(first, genes, "mu", "delta", styles)
    first.set(xscale="log", yscale="log", xlabel=_MEAN, ylabel="over-dispersion, delta")
    if trend is not None:
        limits = first.get_ylim()
        first.fill_between(trend.index, trend["low"], trend["high"], color=INK, alpha=0.2, linewidth=0)
        first.plot(trend.index, trend["delta"], color=INK, linewidth=1.2)
        first.set_ylim(limits)
    _by_call(second, genes, "mu", measure, styles)
    second.set(xscale="log", xlabel=_MEAN, ylabel=name)
    _name(second, genes.loc[named], "mu", measure)
    _by_call(third, genes, measure, "prob", styles)
    third.set(xlabel=name, ylabel="probability beyond a threshold", ylim=(-0.03, 1.03))
    for cut in cuts.values():
        second.axhline(cut, **_DASHED)
        third.axvline(cut, **_DASHED)
    return _with_legend(figure, first, len(genes))


def decomposition(shares: pd.DataFrame, mu: pd.Series, scopes: Sequence[str]) -> "Figure":
    """``shares`` has the columns (scope, part)."""
    average = shares.mean().unstack("part", sort=False)
    figure, (bars, points) = panels(2, size=(4.9, max(3.0, 0.2 * len(average))))
    left = np.zeros(len(average))
    for part, colour in zip(average, (GREEN, ORANGE, GREY), strict=True):
        bars.barh(range(len(average)), average[part], left=left, color=colour, label=part.replace("_", " "))
        left = left + average[part].to_numpy()
    bars.set_yticks(range(len(average)), map(literal, average.index))
    bars.set(xlabel="share of the variance", xlim=(0, 1), ylim=(len(average) - 0.5, -0.5))
    bars.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize=9)
    size = marker_size(len(shares))
    for scope, colour in zip(scopes, (GREEN, BLUE), strict=True):
        values = shares[scope, "biological"]
        points.scatter(mu[shares.index], values, s=size, color=colour, linewidths=0, alpha=0.6, label=scope)
    points.set(xscale="log", xlabel=_MEAN, ylabel="biological share", ylim=(0, 1))
    scale = (22 / size) ** 0.5
    points.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize=9, markerscale=scale)
    return figure


def changes(table: pd.DataFrame, column: str, label: str, threshold: float, styles: Mapping[str, str]) -> "Figure":
    """MA and volcano plots of a table that has the calls first, and each gene's mean expression as ``level``."""
    figure, (ma, volcano) = panels(2, size=(4.9, 3.3))
    _by_call(ma, table, "level", column, styles)
    ma.set(xscale="log", xlabel=_MEAN, ylabel=literal(label))
    _name(ma, table[table["call"].isin(list(styles)[2:])], "level", column)
    _by_call(volcano, table, column, "prob", styles)
    volcano.set(xlabel=literal(label), ylabel="probability of a change", ylim=(-0.03, 1.03))
    for cut in (-threshold, threshold):
        ma.axhline(cut, **_DASHED)
        volcano.axvline(cut, **_DASHED)
    return _with_legend(figure, ma, len(table))


def offsets(mean: pd.DataFrame, estimates: Mapping[str, float], used: str, labels: Sequence[str]) -> "Figure":
    figure, (axis,) = panels(1, size=(6.6, 3.2))
    change = mean["log2_fold_change"] + np.log2(estimates[used])
    axis.scatter(mean[["first", "second"]].mean(axis=1), change, s=marker_size(len(mean)), color=GREY, linewidths=0)
    for (method, value), colour in zip(estimates.items(), (BLUE, ORANGE, INK), strict=True):
        if np.isfinite(value):
            label = f"{method}: {value:.3g}" + " (used)" * (method == used)
            axis.axhline(np.log2(value), color=colour, linewidth=1.3, ls="-" if method == used else "--", label=label)
    axis.set(xscale="log", xlabel=_MEAN, ylabel=literal(f"log2 ({labels[0]} / {labels[1]})"))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def size_factors(totals: NDArray, factors: NDArray, batch: NDArray) -> "Figure":
    figure, axes = panels(2, size=(4.9, 3.2))
    labels = pd.unique(batch)
    groups = {f"batch {label}": batch == label for label in labels} if 1 < len(labels) <= _MOST_BATCHES else {}
    for axis, values, name in zip(axes, (factors, totals / factors), ("size factor", "denoised total"), strict=True):
        for label, cells in (groups or {"cells": np.ones(len(batch), dtype=bool)}).items():
            axis.scatter(totals[cells], values[cells], s=marker_size(len(batch)), linewidths=0, label=literal(label))
        axis.set(xlabel="total count of the cell's genes", ylabel=name, xlim=(0, None), ylim=(0, 1.05 * values.max()))
    return _with_legend(figure, axes[0], len(batch)) if groups else figure


def _by_call(axis: Any, table: pd.DataFrame, x: str, y: str, styles: Mapping[str, str]) -> None:
    for call, colour in styles.items():
        if len(rows := table[table["call"] == call]):
            label = literal(f"{call} ({len(rows):,})")
            axis.scatter(rows[x], rows[y], s=marker_size(len(table)), color=colour, linewidths=0, label=label)


def _name(axis: Any, table: pd.DataFrame, x: str, y: str) -> None:
    """Name the first few genes, leaving out any whose name would cover another's."""
    axis.autoscale_view()
    placed: list[NDArray] = []
    for gene, row in table.head(2 * _MOST_NAMED).iterrows():
        at = (axis.transScale + axis.transLimits).transform((row[x], row[y]))
        if len(placed) < _MOST_NAMED and not any((np.abs(at - other) < (0.45, 0.06)).all() for other in placed):
            placed.append(at)
            side = {"xytext": (3, 0), "ha": "left"} if at[0] < 0.7 else {"xytext": (-3, 0), "ha": "right"}
            text = axis.annotate(literal(gene[:20]), (row[x], row[y]), textcoords="offset points", size=7.5, **side)
            text.set_in_layout(False)


def _with_legend(figure: "Figure", axis: Any, points: int) -> "Figure":
    handles, labels = axis.get_legend_handles_labels()
    scale = (30 / marker_size(points)) ** 0.5
    figure.legend(handles, labels, loc="outside upper center", ncols=4, frameon=False, markerscale=scale, fontsize=9)
    return figure
