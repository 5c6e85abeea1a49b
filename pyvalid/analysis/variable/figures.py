"""Figures of variable genes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pyvalid.analysis.calls.figures import DASHED, MEAN, by_call, name_genes
from pyvalid.analysis.variable.shares import PARTS
from pyvalid.report.style import BLUE, GREEN, GREY, INK, ORANGE, dots, legend, log_axes, named, panels, short

_COLOURS = dict(zip(PARTS, (GREEN, BLUE, ORANGE, GREY), strict=True))
_MEASURES = {"epsilon": "residual over-dispersion, epsilon", "biological_share": "biological share"}


def variability(genes: pd.DataFrame, measure: str, cuts: Mapping[str, float], trend: pd.DataFrame | None) -> Figure:
    """``cuts`` has the threshold of each call, the high one first."""
    figure, (first, second, third) = panels(3, size=(3.3, 3.2))
    genes, name = genes.assign(prob=genes[["prob_high", "prob_low"]].max(axis=1)), _MEASURES[measure]
    by_call(first, genes, "mu", "delta", [*cuts])
    log_axes(first)
    first.set(xlabel=MEAN, ylabel="over-dispersion, delta")
    if trend is not None:
        limits = first.get_ylim()
        first.fill_between(trend.index, trend["low"], trend["high"], color=INK, alpha=0.2, linewidth=0)
        first.plot(trend.index, trend["delta"], color=INK, linewidth=1.2)
        first.set_ylim(limits)
    by_call(second, genes, "mu", measure, [*cuts])
    log_axes(second, "x")
    second.set(xlabel=MEAN, ylabel=name)
    name_genes(second, genes[genes["call"] == next(iter(cuts))], "mu", measure)
    by_call(third, genes, measure, "prob", [*cuts])
    third.set(xlabel=name, ylabel="probability beyond a threshold", ylim=(-0.03, 1.03))
    for cut in cuts.values():
        second.axhline(cut, **DASHED)
        third.axvline(cut, **DASHED)
    legend(figure, first)
    return figure


def decomposition(shares: pd.DataFrame, genes: pd.DataFrame, scopes: Sequence[str]) -> Figure:
    """The average gene in each of the ``scopes`` of ``shares``, and each gene's parts in the first."""
    average = shares.mean().unstack("part", sort=False).loc[list(scopes)].dropna(axis=1, how="all").fillna(0)
    parts = [part for part in ("biological", "between_subjects") if part in average and average[part].any()]
    figure, (bars, *points) = panels(1 + len(parts), size=(3.3, max(3.0, 0.2 * len(average))))
    left, genes = np.zeros(len(average)), genes.loc[shares.index]
    for part in (part for part in PARTS if part in average):
        bars.barh(range(len(average)), average[part], left=left, color=_COLOURS[part], label=PARTS[part])
        left = left + average[part].to_numpy()
    bars.set_yticks(range(len(average)), map(short, average.index))
    bars.set(xlabel="share of the average gene's variance", xlim=(0, 1), ylim=(len(average) - 0.5, -0.5))
    for axis, part in zip(points, parts, strict=True):
        drawn = axis.scatter(genes["mu"], shares[scopes[0], part], color=_COLOURS[part], **dots(len(shares)))
        named(drawn, genes.index, genes.get("symbol"))
        log_axes(axis, "x")
        axis.set(xlabel=MEAN, ylabel=f"share {PARTS[part]}", ylim=(0, 1))
    legend(figure, bars)
    return figure
