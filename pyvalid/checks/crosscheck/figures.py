"""Figures of a cross-check."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.checks.crosscheck.agreement import on_log_scale
from pyvalid.checks.crosscheck.result import Crosscheck
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import logged
from pyvalid.report.style import BLUE, GREY, INK, crosses, dots, engine_colour, legend, literal, named, panels, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def axis_name(fits: Sequence[Fit], name: str) -> str:
    """The scale on which these fits' block is shown."""
    return f"log {name}" if on_log_scale(fits, name) else name


def scatter_states(axis: Any, x: pd.Series, y: pd.Series, states: NDArray, labels: Sequence[str]) -> None:
    """Points named by the index of ``x``. Those in state 0 are undecided, those in 1 sound and those in 2 faulty."""
    styles = dots(len(x)) | {"color": GREY, "alpha": 0.85}, dots(len(x)) | {"color": BLUE}, crosses(len(x))
    for state, (label, style) in enumerate(zip(labels, styles, strict=True)):
        rows = states == state
        named(axis.scatter(x[rows], y[rows], label=label, **style), x.index[rows])


def differences(check: Crosscheck) -> "Figure":
    """Each parameter's difference in posterior mean, against that mean."""
    tables, names, margin = check.parameters, check.names, 2 * check.margin
    figure, axes = panels(len(tables), size=(3.3, 2.2))
    for axis, (name, table) in zip(axes, tables.items(), strict=True):
        states = np.select([table["differs"], table["compared"]], [2, 1])
        labels = "too little ESS to compare", "compared", "differs beyond doubt"
        scatter_states(axis, table["first_mean"], table["mean_difference"], states, labels)
        for height in (-margin, margin):
            axis.axhline(height, color=INK, linewidth=0.7, linestyle="--")
        reach = 1.15 * max(margin * 1.3, table["mean_difference"].abs().replace(np.inf, 0).fillna(0).max())
        axis.set(xlabel=f"posterior mean of {axis_name(check.fits, name)}", ylim=(-reach, reach))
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
        draws = [fit.flat(name)[:, :, furthest].astype(float).ravel() for fit in fits]
        draws = [logged(values) for values in draws] if on_log_scale(fits, name) else draws
        finite = [values[np.isfinite(values)] for values in draws]
        pooled = np.concatenate([*finite, [0.0] * (not any(map(len, finite)))])
        edges = np.histogram_bin_edges(np.quantile(pooled, [0.002, 0.998]), bins=30)
        for values, colour, label, line in zip(finite, colours, names, ["-", (0, (3, 1))], strict=True):
            density = np.histogram(values, edges)[0] / max(len(values), 1) / np.diff(edges)
            axis.stairs(density, edges, color=colour, linewidth=1.5, linestyle=line, label=literal(label))
        axis.set(xlabel=axis_name(fits, name))
        axis.set_title(short(fits[0].title(name, furthest)), fontsize=10)
    figure.supylabel("posterior density", fontsize=10)
    legend(figure, axes[0])
    return figure
