"""Figures of a cross-check."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyvalid.checks.crosscheck.result import Crosscheck
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import unconstrained
from pyvalid.report.style import BLUE, GREY, INK, crosses, dots, engine_colour, legend, literal, panels, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def axis_name(fit: Fit, name: str) -> str:
    """What ``unconstrained`` gives for this block."""
    return f"log {name}" if fit.model.parameters[name].positive else name


def differences(check: Crosscheck) -> "Figure":
    """Each parameter's difference in posterior mean, against that mean."""
    tables, names, margin = check.parameters, check.names, 2 * check.margin
    figure, axes = panels(len(tables), size=(3.3, 2.2))
    for axis, (name, table) in zip(axes, tables.items(), strict=True):
        points, close = table[["first_mean", "mean_difference"]].to_numpy(), table["compared"] & ~table["differs"]
        axis.scatter(*points[~table["compared"]].T, color=GREY, label="too little ESS to compare", **dots(len(table)))
        axis.scatter(*points[close].T, color=BLUE, label="compared", **dots(len(table)))
        axis.scatter(*points[table["differs"]].T, label="differs beyond doubt", **crosses(len(table)))
        for height in (-margin, margin):
            axis.axhline(height, color=INK, linewidth=0.7, linestyle="--")
        reach = 1.15 * max(margin * 1.3, table["mean_difference"].abs().replace(np.inf, 0).fillna(0).max())
        axis.set(xlabel=f"posterior mean of {axis_name(check.fits[0], name)}", ylim=(-reach, reach))
    figure.supylabel(literal(f"{names[0]} less {names[1]}, in posterior sds"), fontsize=10)
    legend(figure, axes[0])
    return figure


def marginals(errors: Mapping[str, pd.Series], fits: tuple[Fit, Fit], names: tuple[str, str]) -> "Figure":
    """Both posteriors of the parameter with the largest error in each block."""
    figure, axes = panels(len(errors), size=(3.3, 2.2))
    first, second = (fit.run.engine for fit in fits)
    colours = [engine_colour(first), engine_colour(second) if first != second else INK]
    for axis, (name, error) in zip(axes, errors.items(), strict=True):
        furthest = int(error.abs().fillna(-1).argmax())
        draws = [unconstrained(fit, name, slice(furthest, furthest + 1)).ravel() for fit in fits]
        finite = [values[np.isfinite(values)] for values in draws]
        pooled = np.concatenate([*finite, [0.0] * (not any(map(len, finite)))])
        edges = np.histogram_bin_edges(np.quantile(pooled, [0.002, 0.998]), bins=30)
        for values, colour, label, line in zip(finite, colours, names, ["-", (0, (3, 1))], strict=True):
            density = np.histogram(values, edges)[0] / max(len(values), 1) / np.diff(edges)
            axis.stairs(density, edges, color=colour, linewidth=1.5, linestyle=line, label=literal(label))
        axis.set(xlabel=axis_name(fits[0], name))
        axis.set_title(short(fits[0].title(name, furthest)), fontsize=10)
    figure.supylabel("posterior density", fontsize=10)
    legend(figure, axes[0])
    return figure
