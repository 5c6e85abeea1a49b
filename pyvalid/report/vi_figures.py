"""Figures of VI against MCMC. Every pair of fits is (MCMC, VI)."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from pyvalid.posterior.fit import Fit
from pyvalid.posterior.importance import K_HAT_LIMIT
from pyvalid.report import agreement_figures
from pyvalid.report.agreement_figures import axis_name
from pyvalid.report.style import BLUE, GREY, INK, VERMILION, engine_colour, literal, marker_size, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STATES = {"safe": (BLUE, "o"), "unclear": (GREY, "o"), "unsafe": (VERMILION, "x")}


def moments(table: pd.DataFrame, what: str) -> NDArray:
    """(parameter, fit): each posterior ``mean`` or ``variance``."""
    return (table[["mcmc_mean", "vi_mean"]] if what == "mean" else table[["mcmc_sd", "vi_sd"]] ** 2).to_numpy()


def identity_line(axis: Any, values: NDArray, *, log: bool) -> None:
    """Equal axes that hold all the values, and the line on which VI equals MCMC."""
    if log:
        axis.set(xscale="log", yscale="log")
        axis.tick_params(which="minor", labelbottom=False, labelleft=False)
    if (kept := np.isfinite(values) & ((values > 0) | (not log))).any():
        low, high = values[kept].min(), values[kept].max()
        # A log axis needs a power of ten in view, or it has no labels.
        ends = [10 ** np.floor(np.log10(low)), max(high * 1.2, 10 ** np.ceil(np.log10(low)))] if log else [low, high]
        axis.plot(ends, ends, color=INK, linewidth=0.7, zorder=0)


def _by_state(axis: Any, x: NDArray | pd.Series, y: NDArray | pd.Series, states: pd.Series) -> None:
    for state, (colour, marker) in _STATES.items():
        rows, cross = (states == state).to_numpy(), marker == "x"
        size = marker_size(len(x)) * (1 + cross)
        axis.scatter(x[rows], y[rows], s=size, color=colour, marker=marker, linewidths=cross * 1.0, label=state)


def identity(tables: Mapping[str, pd.DataFrame], fits: tuple[Fit, Fit], what: str) -> "Figure":
    """Each parameter's posterior ``mean`` or ``variance``."""
    figure, axes = panels(len(tables), size=(3.3, 2.6))
    for axis, (name, table) in zip(axes, tables.items(), strict=True):
        pair = moments(table, what)
        _by_state(axis, pair[:, 0], pair[:, 1], table["estimate" if what == "mean" else "uncertainty"])
        identity_line(axis, pair, log=what == "variance")
        axis.set(xlabel=fits[0].run.engine, ylabel="VI")
        axis.set_title(f"{what} of {axis_name(fits[0], name)}", fontsize=10)
    return figure


def marginals(tables: Mapping[str, pd.DataFrame], fits: tuple[Fit, Fit]) -> "Figure":
    errors = {
        name: np.hypot(table["shift"], np.log(table["sd_ratio"])).to_frame("mean_difference")
        for name, table in tables.items()
    }
    engines = fits[0].run.engine, fits[1].run.engine
    return agreement_figures.marginals(errors, fits, engines, engines)


def joints(
    fits: tuple[Fit, Fit], sides: Sequence[tuple[str, str, str]], draws: Sequence[Sequence[Sequence[NDArray]]]
) -> "Figure":
    """``sides`` are two blocks and a title for each panel, and ``draws`` are by panel, fit and block."""
    figure, axes = panels(len(sides), size=(3.3, 2.9))
    for axis, (first, second, name), pairs in zip(axes, sides, draws, strict=True):
        limits = np.quantile(np.hstack([np.reshape(pair, (2, -1)) for pair in pairs]), [0.002, 0.998], axis=1).T
        limits += np.outer(np.ptp(limits, axis=1), [-0.1, 0.1])
        for fit, (x, y) in zip(fits, pairs, strict=True):
            colour = engine_colour(fit.run.engine)
            axis.plot(x.ravel()[:800], y.ravel()[:800], ".", color=colour, markersize=1.5, alpha=0.3)
            _contours(axis, x.ravel(), y.ravel(), colour)
            axis.plot([], [], color=colour, label=fit.run.engine)
        axis.set(xlabel=axis_name(fits[0], first), ylabel=axis_name(fits[0], second), xlim=limits[0], ylim=limits[1])
        axis.set_title(literal(name), fontsize=10)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return figure


def _contours(axis: Any, x: NDArray, y: NDArray, colour: str) -> None:
    limits = [(values.mean() - 4 * values.std(), values.mean() + 4 * values.std()) for values in (x, y)]
    heights, *edges = np.histogram2d(x, y, bins=60, range=limits)
    heights = ndimage.gaussian_filter(heights, 1.6)
    ordered = np.sort(heights.ravel())
    levels = np.unique(ordered[np.searchsorted(ordered.cumsum(), ordered.sum() * np.array([0.1, 0.5]))])
    axis.contour(*((each[1:] + each[:-1]) / 2 for each in edges), heights.T, levels, colors=colour, linewidths=1.2)


def k_hat(genes: pd.DataFrame) -> "Figure":
    figure, (axis,) = panels(1, size=(6, 2.8))
    errors = pd.concat([genes.filter(like="_shift"), np.log(genes.filter(like="_sd_ratio"))], axis=1).abs()
    _by_state(axis, genes["k_hat"], errors.max(axis=1), genes["vi"])
    axis.axvline(K_HAT_LIMIT, color=INK, linewidth=0.7, linestyle="--")
    axis.set(xlabel="Pareto k-hat", ylabel="largest shift or |log sd ratio|")
    figure.legend(loc="outside right upper", frameon=False, markerscale=(20 / marker_size(len(genes))) ** 0.5)
    return figure
