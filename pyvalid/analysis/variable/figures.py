"""Figures of variable genes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pyvalid.analysis.calls.figures import MEAN, PROBABILITIES, by_call, tags
from pyvalid.analysis.variable.shares import PARTS
from pyvalid.report.charts import Axis, Chart, Line, Panel, Points
from pyvalid.report.style import BLUE, GREEN, GREY, ORANGE, dots

_COLOURS = dict(zip(PARTS, (GREEN, BLUE, ORANGE, GREY), strict=True))
_MEASURES = {"epsilon": "residual over-dispersion, epsilon", "biological_share": "biological share"}


def variability(
    genes: pd.DataFrame, measure: str, cuts: Mapping[str, float], trend: pd.DataFrame | None, title: str
) -> Chart:
    """``cuts`` has the threshold of each call, the high one first."""
    genes, calls = genes.assign(prob=genes[["prob_high", "prob_low"]].max(axis=1)), [*cuts]
    mean, measured = Axis(MEAN, log=True), Axis(_MEASURES[measure], rules=[*cuts.values()])
    line = [] if trend is None else [Line(trend.index, trend["delta"], low=trend["low"], high=trend["high"])]
    top = tags(genes[genes["call"] == calls[0]], "mu", measure)
    probability = Axis("probability beyond a threshold", limits=PROBABILITIES)
    panels = [
        Panel(mean, Axis("over-dispersion, delta", log=True), [*by_call(genes, "mu", "delta", calls), *line]),
        Panel(mean, measured, by_call(genes, "mu", measure, calls), tags=top),
        Panel(measured, probability, by_call(genes, measure, "prob", calls)),
    ]
    return Chart(title, panels, size=(3.3, 3.0))


def decomposition(shares: pd.DataFrame, genes: pd.DataFrame, scopes: Sequence[str], title: str) -> Chart:
    """The average gene in each of the ``scopes`` of ``shares``, and each gene's parts in the first."""
    average = shares.mean().unstack("part", sort=False).loc[list(scopes)].dropna(axis=1, how="all").fillna(0)
    average, genes = average[[part for part in PARTS if part in average]], genes.loc[shares.index]
    ends, rows, height = average.cumsum(axis=1), len(average), max(3.0, 0.6 + 0.2 * len(average))
    thickness = 0.75 * 72 * (height - 0.6) / rows  # in points
    bars = []
    for part in average:
        across = np.column_stack([ends[part] - average[part], ends[part], np.full(rows, np.nan)]).ravel()
        bars.append(Line(across, np.repeat(np.arange(rows), 3), _COLOURS[part], PARTS[part], thickness))
    labels = Axis(limits=(rows - 0.5, -0.5), categories=[*average.index])
    panels, faint = [Panel(Axis("share of the average variance", limits=(0, 1)), labels, bars)], dots(len(shares))
    look = {"area": faint["s"], "opacity": faint["alpha"], "names": genes.index, "symbols": genes.get("symbol")}
    for part in (part for part in ("biological", "between_subjects") if part in average and average[part].any()):
        points = Points(genes["mu"], shares[scopes[0], part], _COLOURS[part], **look)
        panels.append(Panel(Axis(MEAN, log=True), Axis(f"share {PARTS[part]}", limits=(0, 1)), [points]))
    return Chart(title, panels, size=(3.3, height))
