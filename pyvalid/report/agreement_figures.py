"""Figures of a cross-check."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import unconstrained
from pyvalid.report.style import BLUE, GREY, INK, VERMILION, engine_colour, literal, marker_size, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def axis_name(fit: Fit, name: str) -> str:
    """What ``unconstrained`` gives for this block."""
    return f"log {name}" if fit.model.parameters[name].positive else name


def differences(tables: Mapping[str, pd.DataFrame], fit: Fit, names: tuple[str, str], margin: float) -> "Figure":
    figure, axes = panels(len(tables), size=(3.3, 2.2))
    for axis, (name, table) in zip(axes, tables.items(), strict=True):
        kinds = [(~table["compared"], GREY, "."), (table["compared"], BLUE, "o"), (table["differs"], VERMILION, "x")]
        for rows, colour, marker in kinds:
            points = table.loc[rows, ["first_mean", "mean_difference"]].to_numpy().T
            size = marker_size(len(table)) * (2.5 if marker == "x" else 1)
            axis.scatter(*points, s=size, color=colour, marker=marker, linewidths=1 if marker == "x" else 0, alpha=0.8)
        for height in (-margin, margin):
            axis.axhline(height, color=INK, linewidth=0.7, linestyle="--")
        reach = 1.15 * max(margin * 1.3, table["mean_difference"].abs().replace(np.inf, 0).fillna(0).max())
        axis.set(xlabel=f"posterior mean of {axis_name(fit, name)}", ylim=(-reach, reach))
    figure.supylabel(literal(f"{names[0]} less {names[1]} (posterior sds)"), fontsize=10)
    return figure


def marginals(
    tables: Mapping[str, pd.DataFrame], fits: tuple[Fit, Fit], names: tuple[str, str], engines: tuple[str, str]
) -> "Figure":
    figure, axes = panels(len(tables), size=(3.3, 2.2))
    colours = [engine_colour(engines[0]), engine_colour(engines[1]) if engines[0] != engines[1] else INK]
    for axis, (name, table) in zip(axes, tables.items(), strict=True):
        furthest = int(table["mean_difference"].abs().fillna(-1).argmax())
        draws = [unconstrained(fit, name, slice(furthest, furthest + 1)).ravel() for fit in fits]
        finite = [values[np.isfinite(values)] for values in draws]
        pooled = np.concatenate([*finite, [0.0] * (not any(map(len, finite)))])
        edges = np.histogram_bin_edges(np.quantile(pooled, [0.002, 0.998]), bins=30)
        for values, colour, label in zip(finite, colours, names, strict=True):
            density = np.histogram(values, edges)[0] / max(len(values), 1) / np.diff(edges)
            axis.stairs(density, edges, color=colour, linewidth=1.5, label=literal(label))
        axis.set(xlabel=axis_name(fits[0], name), ylabel="density")
        axis.set_title(literal(fits[0].title(name, furthest)), fontsize=10)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return figure
