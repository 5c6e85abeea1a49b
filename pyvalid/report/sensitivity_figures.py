"""Figures of a posterior under several priors."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.posterior.summaries import CURVE_LEVELS
from pyvalid.report.style import INK, PALETTE, literal, marker_size, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Curves(NamedTuple):
    title: str
    quantiles: Mapping[str, NDArray]
    """For each prior, (replicate, level)."""
    positive: bool
    truth: float | None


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
            axis.set_xscale("log")
        axis.set_xlabel(literal(parameter.title))
    figure.supylabel("cumulative posterior", fontsize=10)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def shifts(tables: Mapping[tuple[str, str], pd.DataFrame], margin: float) -> "Figure":
    """``tables`` has the shifts of each prior and block."""
    priors, blocks = (list(dict.fromkeys(names)) for names in zip(*tables, strict=True))
    figure, axes = panels(len(blocks), size=(9.9 / max(2, min(3, len(blocks))), 2.5))
    for (prior, block), table in tables.items():
        axis, colour = axes[blocks.index(block)], PALETTE[(priors.index(prior) + 1) % len(PALETTE)]
        style = {"s": marker_size(len(table)), "color": colour, "alpha": 0.7, "linewidths": 0}
        axis.scatter(table["baseline_median"], table["shift"], label=literal(prior), **style)
        if 0 < 30 * table["baseline_median"].min() < table["baseline_median"].max():
            axis.set_xscale("log")
    for axis, block in zip(axes, blocks, strict=True):
        for height in (-margin, margin):
            axis.axhline(height, color=INK, linewidth=0.7, linestyle="--")
        axis.set_xlabel(literal(f"baseline median of {block}"))
    figure.supylabel("shift (posterior sds)", fontsize=10)
    legend = figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    for handle in legend.legend_handles:
        handle.set(sizes=[25])  # type: ignore[union-attr]
    return figure
