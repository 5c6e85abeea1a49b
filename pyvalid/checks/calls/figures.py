"""Figures of checked calls."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pyvalid.checks.calls.sizing import PowerCurve
from pyvalid.report.style import BLUE, INK, VERDICT_COLOURS, legend, log_axes, panels
from pyvalid.support.wording import amount


def false_calls(curves: pd.DataFrame, tests: pd.DataFrame, efdr: float) -> Figure:
    figure, axes = panels(len(tests))
    for axis, (test, row) in zip(axes, tests.iterrows(), strict=True):
        curve = 100 * curves.loc[test, "fdr"]
        axis.axline((0, 0), slope=1, color=INK, linewidth=0.7, linestyle="--", label="promised")
        axis.plot(100 * curve.index, curve, color=BLUE, marker="o", markersize=3, clip_on=False, label="found")
        if row["calls"]:
            limits = [100 * row["fdr_low"], 100 * row["fdr_high"]]
            axis.vlines(100 * efdr, *limits, color=VERDICT_COLOURS[row["verdict"]], linewidth=4, alpha=0.7)
        reach = 105 * curve.index.max()
        axis.set(xlabel="nominal EFDR (%)", ylabel="false calls (%)", xlim=(0, reach))
        axis.set(title=f"{test}: {row['calls']:,} called at {100 * efdr:g}%", ylim=(0, max(reach, axis.get_ylim()[1])))
    legend(figure, axes[0])
    return figure


def power(table: pd.DataFrame) -> Figure:
    tests = table.index.unique()
    figure, axes = panels(max(len(tests), 1))
    for axis, test in zip(axes, tests, strict=False):
        for fold, rows in table.loc[[test]].groupby("fold"):
            axis.plot(rows["mean_count"], 100 * rows["power"], marker="o", markersize=3, label=f"{fold:g}-fold")
        log_axes(axis, "x")
        axis.set(xlabel="mean count in a cell", ylabel="changes found (%)", title=test, ylim=(-3, 103))
    if len(tests):
        legend(figure, axes[0])
    else:
        axes[0].set(title="no changes were planted", xticks=[], yticks=[])
    return figure


def plan(table: pd.DataFrame, curves: Mapping[str, PowerCurve], wanted: float) -> Figure:
    tests = table.columns.drop(["subjects", "cells"])
    figure, axes = panels(len(tests))
    for axis, test in zip(axes, tests, strict=True):
        for subjects, rows in table.sort_values("cells").groupby("subjects"):
            look = {"marker": "o", "markersize": 3, "linestyle": "" if test in curves else "-"}
            (points,) = axis.plot(rows["cells"], 100 * rows[test], label=amount(subjects, "subject"), **look)
            if test in curves:
                cells = np.geomspace(rows["cells"].min() / 1.4, rows["cells"].max() * 1.4, 20)
                fitted = [100 * curves[test].power(subjects, each)[0] for each in cells]
                axis.plot(cells, fitted, color=points.get_color(), linewidth=1)
        if test in curves and (real := curves[test].anchor) is not None:
            axis.plot(real.cells, 100 * real.found.sum() / real.planted.sum(), "D", color=INK, label="real counts")
        axis.axhline(100 * wanted, color=INK, linewidth=0.7, linestyle="--")
        log_axes(axis, "x")
        axis.set(xlabel="cells in each group", ylabel="changes found (%)", title=test, ylim=(-3, 103))
    legend(figure, axes[0])
    return figure
