"""The figures of Bitsakis et al. that no check draws."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyvalid.checks.vi.figures import identity_line, moments
from pyvalid.posterior.fit import Fit
from pyvalid.report.style import BLUE, ORANGE, engine_colour, legend, literal, marker_size, named, panels
from pyvalid.reproductions.vi_vs_mcmc.experiments import ARRIVED


def paths(by_init: Mapping[str, pd.DataFrame], outcomes: pd.DataFrame, stop: int) -> Figure:
    """Each table has a row for each number of steps and a column for each gene.

    ``outcomes`` says what became of each gene (rows) from each start (columns) at ``stop`` steps.
    """

    def draw(axis: Axes, gene: str) -> None:
        axis.axvline(stop, color="grey", linewidth=0.8)
        for (init, table), colour in zip(by_init.items(), (BLUE, ORANGE), strict=True):
            axis.plot(table[gene], color=colour, label=f"init_to_{init}")
            if (outcome := outcomes.loc[gene, init]) != ARRIVED:
                height = 0.55 if colour == BLUE else 0.4
                axis.text(0.97, height, outcome, color=colour, fontsize=8, ha="right", transform=axis.transAxes)

    return _for_each_gene(next(iter(by_init.values())).columns, draw, "steps", "mean of beta")


def against(tables: Mapping[str, pd.DataFrame], what: str) -> Figure:
    """VI's ``mean`` or ``variance`` against NUTS's, by the kind of gene."""
    figure, axes = panels(len(tables), size=(3.6 + 1.6 / len(tables), 3.3))
    for axis, (title, table) in zip(axes, tables.items(), strict=True):
        for kind, rows in table.groupby("kind", sort=False):
            style: dict[str, Any] = {"s": marker_size(len(table)), "alpha": 0.8, "linewidths": 0, "label": kind}
            named(axis.scatter(*moments(rows, what).T, **style), rows.index)
        identity_line(axis, moments(table, what), log=what == "variance")
        axis.set(xlabel=f"{what} by NUTS", ylabel=f"{what} by VI")
        axis.set_title(title, fontsize=10)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def marginals(fits: Sequence[Fit], name: str, genes: Sequence[str]) -> Figure:
    """Each fit's histogram of one parameter."""

    def draw(axis: Axes, gene: str) -> None:
        draws = [fit.draws[name].sel(gene=gene).values.ravel() for fit in fits]
        edges = np.histogram_bin_edges(np.quantile(np.concatenate(draws), [0.002, 0.998]), bins=30)
        for engine, values in zip((fit.run.engine for fit in fits), draws, strict=True):
            axis.hist(values, edges, density=True, histtype="step", color=engine_colour(engine), label=engine)

    return _for_each_gene(genes, draw, name, "density")


def _for_each_gene(genes: Sequence[str], draw: Callable[[Axes, str], None], x_label: str, y_label: str) -> Figure:
    figure, axes = panels(len(genes), columns=5, size=(2.0, 1.8))
    for axis, gene in zip(axes, genes, strict=True):
        draw(axis, gene)
        axis.set_title(literal(gene), fontsize=9)
        axis.locator_params(axis="x", nbins=2)
    figure.supxlabel(x_label, fontsize=10)
    figure.supylabel(y_label, fontsize=10)
    legend(figure, axes[0])
    return figure
