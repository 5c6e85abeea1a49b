"""Figures of VI against MCMC. Every pair of fits is (MCMC, VI)."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from pyvalid.checks.crosscheck.figures import axis_name, scatter_states
from pyvalid.checks.vi.correlations import pair_draws
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.importance import K_HAT_LIMIT
from pyvalid.report.style import INK, engine_colour, legend, literal, log_axes, panels, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def moments(table: pd.DataFrame, what: str) -> NDArray:
    """(parameter, fit): each posterior ``mean`` or ``variance``."""
    return (table[["mcmc_mean", "vi_mean"]] if what == "mean" else table[["mcmc_sd", "vi_sd"]] ** 2).to_numpy()


def identity_line(axis: Any, values: NDArray, *, log: bool) -> None:
    """Equal axes that hold all the values, and the line on which VI equals MCMC."""
    if log:
        log_axes(axis)
    if (kept := np.isfinite(values) & ((values > 0) | (not log))).any():
        ends = np.array([values[kept].min(), values[kept].max()]) * ([1 / 1.5, 1.5] if log else 1)
        axis.plot(ends, ends, color=INK, linewidth=0.7, zorder=0)


def _by_state(axis: Any, x: pd.Series, y: pd.Series, states: pd.Series) -> None:
    order = "unclear", "safe", "unsafe"
    scatter_states(axis, x, y, states.map(order.index).to_numpy(), order)


def identity(tables: Mapping[str, pd.DataFrame], fits: tuple[Fit, Fit], what: str) -> "Figure":
    """Each parameter's posterior ``mean`` or ``variance``."""
    figure, axes = panels(len(tables), size=(3.3, 2.4))
    for axis, (name, table) in zip(axes, tables.items(), strict=True):
        pair = moments(table, what)
        x, y = (pd.Series(values, table.index) for values in pair.T)
        _by_state(axis, x, y, table["estimate" if what == "mean" else "uncertainty"])
        if what == "mean":  # with a posterior sd either side in view, a gap that does not matter looks small
            pair = np.hstack([pair, pair[:, :1] + np.outer(table["mcmc_sd"], [-1, 1])])
        identity_line(axis, pair, log=what == "variance")
        axis.set_title(f"{what} of {axis_name(fits, name)}", fontsize=10)
    figure.supxlabel(literal(f"under {fits[0].run.engine}"), fontsize=10)
    figure.supylabel("under VI", fontsize=10)
    legend(figure, axes[0])
    return figure


def joints(fits: tuple[Fit, Fit], sides: Sequence[tuple[str, str, str]]) -> "Figure":
    """A panel for each of ``sides``: two blocks, and the gene, cell or average at which they are drawn."""
    figure, axes = panels(len(sides), size=(3.3, 2.9))
    for axis, (first, second, name) in zip(axes, sides, strict=True):
        pairs = [[pair_draws(fit, block, name) for block in (first, second)] for fit in fits]
        limits = np.quantile(np.hstack([np.reshape(pair, (2, -1)) for pair in pairs]), [0.002, 0.998], axis=1).T
        limits += np.outer(np.ptp(limits, axis=1), [-0.1, 0.1])
        for fit, (x, y) in zip(fits, pairs, strict=True):
            colour = engine_colour(fit.run.engine)
            axis.plot(x.ravel()[:800], y.ravel()[:800], ".", color=colour, markersize=1.5, alpha=0.3)
            _contours(axis, x.ravel(), y.ravel(), colour)
            axis.plot([], [], color=colour, label=fit.run.engine)
        axis.set(xlabel=axis_name(fits, first), ylabel=axis_name(fits, second), xlim=limits[0], ylim=limits[1])
        axis.set_title(short(name), fontsize=10)
    legend(figure, axes[0])
    return figure


def _contours(axis: Any, x: NDArray, y: NDArray, colour: str) -> None:
    limits = [(values.mean() - 4 * values.std(), values.mean() + 4 * values.std()) for values in (x, y)]
    heights, *edges = np.histogram2d(x, y, bins=60, range=limits)
    heights = ndimage.gaussian_filter(heights, 1.6)
    ordered = np.sort(heights.ravel())
    levels = np.unique(ordered[np.searchsorted(ordered.cumsum(), ordered.sum() * np.array([0.1, 0.5]))])
    axis.contour(*((each[1:] + each[:-1]) / 2 for each in edges), heights.T, levels, colors=colour, linewidths=1.2)


def k_hat(genes: pd.DataFrame) -> "Figure":
    figure, (axis,) = panels(1, size=(6, 3.2))
    errors = pd.concat([genes.filter(like="_shift"), np.log(genes.filter(like="_sd_ratio"))], axis=1).abs()
    _by_state(axis, genes["k_hat"], errors.max(axis=1), genes["vi"])
    axis.axvline(K_HAT_LIMIT, color=INK, linewidth=0.7, linestyle="--")
    axis.set(xlabel="Pareto k-hat", ylabel="largest shift or |log sd ratio|")
    legend(figure, axis)
    return figure
