"""Figures of a posterior under several priors."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyvalid.checks.sensitivity.posteriors import Curves
from pyvalid.posterior.summaries import CURVE_LEVELS
from pyvalid.report.style import INK, PALETTE, dots, legend, literal, log_axes, named, panels, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def posteriors(parameters: Sequence[Curves], columns: int = 3) -> "Figure":
    figure, axes = panels(len(parameters), columns=columns, size=(9.9 / max(2, min(columns, len(parameters))), 2.5))
    for axis, parameter in zip(axes, parameters, strict=True):
        for (prior, quantiles), colour in zip(parameter.quantiles.items(), cycle(PALETTE)):
            axis.plot(quantiles.T, CURVE_LEVELS, color=colour, linewidth=0.9, alpha=max(0.08, len(quantiles) ** -0.5))
            axis.plot([], [], color=colour, label=literal(prior))
        if parameter.truth is not None:
            axis.axvline(parameter.truth, color=INK, linewidth=0.9, linestyle="--", label="truth")
        every = np.concatenate(list(parameter.quantiles.values()))
        if parameter.positive and every.max() > 30 * every.min():
            log_axes(axis, "x")
        axis.set_xlabel(short(parameter.title, 36))
    figure.supylabel("cumulative posterior", fontsize=10)
    legend(figure, axes[0], 4)
    return figure


def shifts(tables: Mapping[tuple[str, str], pd.DataFrame], margin: float) -> "Figure":
    """``tables`` has the shifts of each prior and block."""
    from matplotlib.colors import to_rgba_array

    priors, blocks = (list(dict.fromkeys(names)) for names in zip(*tables, strict=True))
    figure, axes = panels(len(blocks), size=(9.9 / max(2, min(3, len(blocks))), 2.5))
    colours = dict(zip(priors, cycle(PALETTE[1:] + PALETTE[:1])))
    for prior, colour in colours.items():
        axes[0].scatter([], [], color=colour, label=literal(prior))
    for axis, block in zip(axes, blocks, strict=True):
        own = [table.assign(colour=colours[prior]) for (prior, name), table in tables.items() if name == block]
        table = pd.concat(own).sample(frac=1, random_state=0)  # or the last prior would hide the others
        codes, used = pd.factorize(table["colour"])
        style = {"c": to_rgba_array(list(used))[codes], **dots(len(table))}
        named(axis.scatter(table["baseline_median"], table["shift"], **style), table.index)
        if 0 < 30 * table["baseline_median"].min() < table["baseline_median"].max():
            log_axes(axis, "x")
        for height in (-margin, margin):
            axis.axhline(height, color=INK, linewidth=0.7, linestyle="--")
        axis.set_xlabel(literal(f"baseline median of {block}"))
    figure.supylabel("shift (posterior sds)", fontsize=10)
    legend(figure, axes[0], 4)
    return figure
