"""Figures of a posterior predictive check."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.report.style import BLUE, INK, SKY, VERMILION, literal, marker_size, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def statistics(tables: Mapping[str, pd.DataFrame], listed: Mapping[tuple[str, str], NDArray]) -> "Figure":
    figure, axes = panels(len(listed), columns=len(listed) // len(tables), size=(2.5, 2.4))
    for axis, ((unit, name), misfits) in zip(axes, listed.items(), strict=True):
        points, size = tables[unit][[f"{name}_predicted", name]].to_numpy(), marker_size(len(misfits))
        axis.scatter(*points[~misfits].T, s=size, color=BLUE, alpha=0.6, linewidths=0)
        axis.scatter(*points[misfits].T, s=size + 8, color=VERMILION, marker="x", linewidths=0.8)
        ends = points.min(), points.max()
        axis.plot(ends, ends, color=INK, linewidth=0.7)
        if name != "zeros" and (seen := points[points > 0]).size and seen.max() > 20 * seen.min():
            axis.set_xscale("log", nonpositive="mask")
            axis.set_yscale("log", nonpositive="mask")
        axis.set_title(f"{unit} {'share of zeros' if name == 'zeros' else name}", fontsize=10)
    figure.supxlabel("median prediction", fontsize=10)
    figure.supylabel("observed", fontsize=10)
    return figure


def distribution(pit: NDArray, frequencies: NDArray) -> "Figure":
    figure, (left, right) = panels(2, size=(4.9, 2.7))
    left.stairs(pit, np.linspace(0, 1, len(pit) + 1), fill=True, color=SKY)
    left.axhline(1, color=INK, linewidth=0.7, linestyle="--")
    left.set(xlabel="randomised PIT", ylabel="density")
    counts, observed = np.arange(frequencies.shape[1]), np.sqrt(frequencies[0])
    expected = np.sqrt(frequencies[1:].mean(axis=0))
    right.bar(counts, observed, bottom=expected - observed, color=SKY, label="observed")
    right.plot(counts, expected, ".-", color=BLUE, linewidth=1, label="predicted")
    right.axhline(0, color=INK, linewidth=0.7)
    right.use_sticky_edges = False
    right.set(xlabel=f"count (the last bar is {counts[-1]} or more)", ylabel="square root of frequency")
    right.legend(frameon=False, fontsize=9)
    return figure


def entries(counts: NDArray, names: Sequence[tuple[str, str]]) -> "Figure":
    """``counts`` is (data set, entry), with the observed data set first."""
    figure, axes = panels(len(names), columns=4, size=(2.5, 2.2))
    for axis, values, (gene, cell) in zip(axes, counts.T, names, strict=True):
        step = max(1, int(np.ceil(values.max() / 30)))
        edges = np.arange(0, max(values.max(), 3) + step + 1, step) - 0.5
        axis.stairs(np.histogram(values[1:], edges)[0], edges, fill=True, color=SKY)
        axis.axvline(values[0], color=VERMILION, linewidth=1.5)
        axis.locator_params(integer=True)
        axis.set_title(literal(f"{gene:.24}\n{cell:.24}"), fontsize=9)
    figure.supxlabel("count", fontsize=10)
    figure.supylabel("predictions", fontsize=10)
    return figure
