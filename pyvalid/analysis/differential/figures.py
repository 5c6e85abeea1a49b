"""The figure of the offset."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pyvalid.analysis.calls.figures import MEAN
from pyvalid.report.style import BLUE, GREY, INK, ORANGE, VERMILION, dots, legend, literal, log_axes, named, panels

_GENES_IN_A_BIN = 100


def offsets(mean: pd.DataFrame, estimates: Mapping[str, float], used: str, labels: Sequence[str]) -> Figure:
    """The most extreme genes are off the scale, so that the offsets can be told apart."""
    figure, (axis,) = panels(1, size=(9.8, 3.3))
    change = mean["log2_fold_change"] + np.log2(estimates[used])
    genes = pd.DataFrame({"level": mean[["first", "second"]].mean(axis=1), "change": change}).dropna()
    points = axis.scatter(genes["level"], genes["change"], color=GREY, **dots(len(genes)))
    named(points, genes.index, mean.loc[genes.index].get("symbol"))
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
    axis.set(xlabel=MEAN, ylabel=literal(f"log2 mu, {labels[0]} / {labels[1]}"))
    legend(figure, axis)
    return figure
