"""Figures of variable genes, differential tests and denoising."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.report.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    VERMILION,
    dots,
    legend,
    literal,
    log_axes,
    marker_size,
    panels,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DASHED: dict[str, Any] = {"color": INK, "linewidth": 0.7, "linestyle": "--"}
_MOST_NAMED = 8
_UNCALLED = {"not tested": "#DDDDDD", "no call": "#AAAAAA"}
_MEASURES = {"epsilon": "residual over-dispersion, epsilon", "biological_share": "biological share"}
_GENES_IN_A_BIN = 100
_MEAN = "mean expression, mu"


def call_styles(up: str, down: str) -> dict[str, str]:
    """The colour of each call, in drawing order."""
    return _UNCALLED | {down: BLUE, up: VERMILION}


def variability(
    genes: pd.DataFrame,
    measure: str,
    cuts: Mapping[str, float],
    trend: pd.DataFrame | None,
    styles: Mapping[str, str],
    named: pd.Index,
) -> "Figure":
    figure, (first, second, third) = panels(3, size=(3.3, 3.2))
    genes, name = genes.assign(prob=genes[["prob_high", "prob_low"]].max(axis=1)), _MEASURES[measure]
    _by_call(first, genes, "mu", "delta", styles)
    log_axes(first)
    first.set(xlabel=_MEAN, ylabel="over-dispersion, delta")
    if trend is not None:
        limits = first.get_ylim()
        first.fill_between(trend.index, trend["low"], trend["high"], color=INK, alpha=0.2, linewidth=0)
        first.plot(trend.index, trend["delta"], color=INK, linewidth=1.2)
        first.set_ylim(limits)
    _by_call(second, genes, "mu", measure, styles)
    log_axes(second, "x")
    second.set(xlabel=_MEAN, ylabel=name)
    name_genes(second, genes.loc[named], "mu", measure)
    _by_call(third, genes, measure, "prob", styles)
    third.set(xlabel=name, ylabel="probability beyond a threshold", ylim=(-0.03, 1.03))
    for cut in cuts.values():
        second.axhline(cut, **_DASHED)
        third.axvline(cut, **_DASHED)
    legend(figure, first)
    return figure


def decomposition(shares: pd.DataFrame, mu: pd.Series, scopes: Sequence[str]) -> "Figure":
    """``shares`` has the columns (scope, part)."""
    average = shares.mean().unstack("part", sort=False)
    figure, (bars, *points) = panels(1 + len(scopes), size=(3.3, max(3.0, 0.2 * len(average))))
    left = np.zeros(len(average))
    for part, colour in zip(average, (GREEN, ORANGE, GREY), strict=True):
        bars.barh(range(len(average)), average[part], left=left, color=colour, label=part.replace("_", " "))
        left = left + average[part].to_numpy()
    bars.set_yticks(range(len(average)), map(literal, average.index))
    bars.set(xlabel="share of the average gene's variance", xlim=(0, 1), ylim=(len(average) - 0.5, -0.5))
    for axis, scope in zip(points, scopes, strict=True):
        axis.scatter(mu[shares.index], shares[scope, "biological"], color=GREEN, **dots(len(shares)))
        log_axes(axis, "x")
        axis.set(xlabel=_MEAN, ylabel=f"biological share, {scope}", ylim=(0, 1))
    legend(figure, bars)
    return figure


def changes(table: pd.DataFrame, column: str, label: str, threshold: float, styles: Mapping[str, str]) -> "Figure":
    """MA and volcano plots of a table that has the calls first, and each gene's mean expression as ``level``."""
    figure, (ma, volcano) = panels(2, size=(4.9, 3.3))
    _by_call(ma, table, "level", column, styles)
    log_axes(ma, "x")
    ma.set(xlabel=_MEAN, ylabel=literal(label))
    name_genes(ma, table[~table["call"].isin(list(_UNCALLED))], "level", column)
    _by_call(volcano, table, column, "prob", styles)
    volcano.set(xlabel=literal(label), ylabel="probability of a change", ylim=(-0.03, 1.03))
    for cut in (-threshold, threshold):
        ma.axhline(cut, **_DASHED)
        volcano.axvline(cut, **_DASHED)
    legend(figure, ma)
    return figure


def offsets(mean: pd.DataFrame, estimates: Mapping[str, float], used: str, labels: Sequence[str]) -> "Figure":
    """The most extreme genes are off the scale, so that the offsets can be told apart."""
    figure, (axis,) = panels(1, size=(9.8, 3.3))
    change = mean["log2_fold_change"] + np.log2(estimates[used])
    genes = pd.DataFrame({"level": mean[["first", "second"]].mean(axis=1), "change": change}).dropna()
    axis.scatter(genes["level"], genes["change"], color=GREY, **dots(len(genes)))
    lines = {method: np.log2(value) for method, value in estimates.items() if np.isfinite(value)}
    for method, colour in zip(estimates, (BLUE, ORANGE, INK), strict=True):
        if method in lines:
            label = f"--offset {method}: {estimates[method]:.3g}" + " (used)" * (method == used)
            axis.axhline(lines[method], color=colour, linewidth=1.3, ls="-" if method == used else "--", label=label)
    if (bins := min(len(genes) // _GENES_IN_A_BIN, 20)) > 2:
        typical = genes.groupby(pd.qcut(genes["level"].rank(method="first"), bins, labels=False)).median()
        axis.scatter(typical["level"], typical["change"], s=20, color=VERMILION, zorder=3, label="median gene")
        shown = [*genes["change"].quantile([0.02, 0.98]), *lines.values()]
        axis.set_ylim(min(shown) - 0.1, max(shown) + 0.1)
    log_axes(axis, "x")
    axis.set(xlabel=_MEAN, ylabel=literal(f"log2 mu, {labels[0]} / {labels[1]}"))
    legend(figure, axis)
    return figure


def size_factors(totals: NDArray, factors: NDArray, batch: NDArray) -> "Figure":
    figure, axes = panels(2, size=(4.9, 3.2))
    (codes, labels), relative = pd.factorize(batch), totals / factors / max(np.mean(totals / factors), 1e-300)
    by_batch = 1 < len(labels) <= len(PALETTE)
    order = np.random.default_rng(0).permutation(len(batch))  # or the last batch would cover the others
    colours = np.array(PALETTE)[codes[order]] if by_batch else BLUE
    shown = {"size factor": factors, "denoised total, over its average": relative}
    for axis, (name, values) in zip(axes, shown.items(), strict=True):
        axis.scatter(totals[order], values[order], color=colours, **dots(len(batch)))
        axis.set(xlabel="total count of the cell's genes", ylabel=name, xlim=(0, None), ylim=(0, 1.05 * values.max()))
        axis.xaxis.set_major_formatter("{x:,.10g}")
    if by_batch:
        for label, colour in zip(labels, PALETTE, strict=False):
            axes[0].scatter([], [], color=colour, label=literal(f"batch {label}"))
        legend(figure, axes[0])
    return figure


def _by_call(axis: Any, table: pd.DataFrame, x: str, y: str, styles: Mapping[str, str]) -> None:
    """Calls are sized by their own number, so that a few stand out among thousands of genes."""
    called = int((~table["call"].isin(list(_UNCALLED))).sum())
    for call, colour in styles.items():
        if len(rows := table[table["call"] == call]):
            style = dots(len(table)) if call in _UNCALLED else {"s": marker_size(4 * called), "linewidths": 0}
            axis.scatter(rows[x], rows[y], color=colour, label=literal(f"{call} ({len(rows):,})"), **style)


def name_genes(axis: Any, table: pd.DataFrame, x: str, y: str) -> None:
    """Ring and name the first few genes, leaving out any whose name would cover another's."""
    from matplotlib.transforms import Bbox

    axis.autoscale_view()
    # Rough sizes, as shares of the axes, whose own size is settled only when the figure is drawn.
    letter = 0.07 / (axis.figure.get_figwidth() / len(axis.figure.axes) - 0.7)
    placed: dict[str, Bbox] = {}
    for gene, row in table.head(3 * _MOST_NAMED).iterrows():
        across, up = (axis.transScale + axis.transLimits).transform((row[x], row[y]))
        width = letter * (len(gene[:20]) + 2)
        side = 1 if across + width < 1 else -1
        box = Bbox([[across - side * letter, up - 0.03], [across + side * width, up + 0.03]])
        if len(placed) < _MOST_NAMED and not box.count_overlaps(list(placed.values())):
            placed[gene] = box
            place = {"xytext": (5 * side, 0), "ha": "left" if side > 0 else "right", "va": "center"}
            text = axis.annotate(literal(gene[:20]), (row[x], row[y]), textcoords="offset points", size=7.5, **place)
            text.set(in_layout=False, bbox={"color": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5})
    named = table.loc[list(placed)]
    axis.scatter(named[x], named[y], s=28, facecolors="none", edgecolors=INK, linewidths=0.7)
