"""The figure of the size factors."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from pyvalid.report.style import BLUE, PALETTE, dots, legend, literal, named, panels


def size_factors(totals: NDArray, factors: NDArray, batch: NDArray, cells: pd.Index) -> Figure:
    figure, axes = panels(2, size=(4.9, 3.2))
    (codes, labels), relative = pd.factorize(batch), totals / factors / max(np.mean(totals / factors), 1e-300)
    by_batch = 1 < len(labels) <= len(PALETTE)
    order = np.random.default_rng(0).permutation(len(batch))  # or the last batch would cover the others
    colours = np.array(PALETTE)[codes[order]] if by_batch else BLUE
    shown = {"size factor": factors, "denoised total, over its average": relative}
    for axis, (name, values) in zip(axes, shown.items(), strict=True):
        named(axis.scatter(totals[order], values[order], color=colours, **dots(len(batch))), cells[order])
        axis.set(xlabel="total count of the cell's genes", ylabel=name, xlim=(0, None), ylim=(0, 1.05 * values.max()))
        axis.xaxis.set_major_formatter("{x:,.10g}")
    if by_batch:
        for label, colour in zip(labels, PALETTE, strict=False):
            axes[0].scatter([], [], color=colour, label=literal(f"batch {label}"))
        legend(figure, axes[0])
    return figure
