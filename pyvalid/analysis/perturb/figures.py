"""Figures of responses to a dose."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.analysis.calls.figures import name_genes
from pyvalid.models.perturbation.model import Perturbation
from pyvalid.posterior.fit import Fit
from pyvalid.report.style import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    engine_colour,
    legend,
    literal,
    log_axes,
    marker_size,
    named,
    panels,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BINS = 12
_MOST_POINTS = 1500
_MOST_WITH_BARS = 300


def curves(shown: Sequence[tuple[str, Sequence[Fit]]], prob: float) -> "Figure":
    """A panel for each gene, with a curve for each of its fits."""
    columns, size = (3, (3.3, 2.3)) if len(shown) > 4 else (2, (4.9, 3.0))
    figure, axes = panels(len(shown), columns=columns, size=size)
    for axis, (gene, fits) in zip(axes, shown, strict=True):
        tops = [_data(axis, fits[0], gene), *(_curve(axis, fit, gene, prob, len(fits) > 1) for fit in fits)]
        axis.set_ylim(-0.03 * max(tops), max(tops))
        axis.set_title(literal(f"{gene}: {_model(fits[0]).response}"), fontsize=10)
    model = _model(shown[0][1][0])
    scale = f"log(1 + {model.dose})" if model.dose_scale == "log" else model.dose
    figure.supxlabel(literal(f"dose p: {scale} over its maximum"), fontsize=10)
    figure.supylabel("count at the average library", fontsize=10)
    if len(shown[0][1]) > 1:
        lines = {line.get_label(): line for axis in axes for line in axis.lines}
        figure.legend(lines.values(), list(lines), loc="outside upper center", ncols=4, frameon=False)
    return figure


def _model(fit: Fit) -> Perturbation:
    return cast(Perturbation, fit.model)


def _data(axis: Any, fit: Fit, gene: str) -> float:
    """Draw the counts, and give the height that shows nearly all of them."""
    p, sizes = np.asarray(_model(fit).p), np.asarray(_model(fit).sizes)
    counts, sizes = fit.counts.matrix[[fit.counts.genes.get_loc(gene)]].toarray()[0], sizes / sizes.mean()
    some = slice(None, None, -(-len(p) // _MOST_POINTS))
    axis.scatter(p[some], (counts / sizes)[some], s=marker_size(len(p)) / 2, color=GREY, alpha=0.5, linewidths=0)
    bins = p if len(np.unique(p)) <= 2 * _BINS else np.minimum(p * _BINS // 1, _BINS - 1)
    sums = pd.DataFrame({"counts": counts, "sizes": sizes, "p": p * sizes}).groupby(bins).sum()
    axis.scatter(sums["p"] / sums["sizes"], averages := sums["counts"] / sums["sizes"], s=14, color=INK, zorder=4)
    return max(np.quantile(counts / sizes, 0.95), 1.3 * averages.max())


def _curve(axis: Any, fit: Fit, gene: str, prob: float, by_engine: bool) -> float:
    at, p = fit.counts.genes.get_loc(gene), np.linspace(0, 1, 150)
    model = _model(fit).select(np.array([at]))
    draws = {name: fit.flat(name)[:, :, at].ravel() for name in model.parameters}
    rates = model.rate(draws, p) * np.mean(np.asarray(model.sizes))
    low, median, high = np.quantile(rates, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=0)
    colour = engine_colour(fit.run.engine) if by_engine else BLUE
    axis.fill_between(p, low, high, color=colour, alpha=0.25, linewidth=0)
    axis.plot(p, median, color=colour, linewidth=1.6, label=fit.run.engine)
    return 1.2 * median.max()


def effects(genes: pd.DataFrame, fits: Mapping[str, Fit]) -> "Figure":
    figure, (axis,) = panels(1, size=(9.8, 3.6))
    counts = fits["nothing"].counts
    mean, size = counts.matrix.sum(axis=1) / len(counts.cells), marker_size(len(genes))
    floor = np.max(_model(fits["nothing"]).priors.get("floor", 1e-6))
    folds = np.log2(np.maximum(1 + genes[["beta_low", "beta", "beta_high"]].fillna(0), floor)).assign(mean=mean)
    for name, colour in zip(fits, (GREY, *PALETTE * len(fits)), strict=False):
        rows = folds[genes["best_model"] == name]
        label = literal(f"{name} ({len(rows):,})")
        points = axis.scatter(rows["mean"], rows["beta"], s=size, color=colour, linewidths=0, label=label)
        named(points, rows.index, None if counts.symbols is None else counts.symbols[rows.index])
        if len(genes) <= _MOST_WITH_BARS:
            axis.vlines(rows["mean"], rows["beta_low"], rows["beta_high"], color=colour, linewidth=0.8)
    axis.set(xlabel="mean count", ylabel="log2 fold change at full effect")
    log_axes(axis, "x")
    name_genes(axis, folds[genes["beta"].notna()].sort_values("beta", key=abs, ascending=False), "mean", "beta")
    legend(figure, axis)
    return figure


def residuals(correlations: NDArray, n_cells: int) -> "Figure":
    figure, (axis,) = panels(1, size=(6.6, 3.0))
    chance = (n_cells - 1) ** -0.5
    reach = max(4 * chance, np.abs(correlations).max(initial=0))
    edges = np.linspace(-reach, reach, 61 if len(correlations) > 1000 else 31)
    axis.stairs(np.histogram(correlations, edges)[0], edges, fill=True, color=BLUE, alpha=0.6, label="found")
    expected = np.diff(special.ndtr(edges / chance)) * len(correlations)
    axis.stairs(expected, edges, color=INK, label="independent genes")
    axis.set(xlabel="correlation of two genes' residuals", ylabel="pairs of genes")
    legend(figure, axis)
    return figure
