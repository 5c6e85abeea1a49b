"""Figures of responses to a dose."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.analysis.calls.figures import tags
from pyvalid.models.perturbation.model import Perturbation
from pyvalid.posterior.fit import Fit
from pyvalid.report.charts import Axis, Chart, Line, Panel, Points
from pyvalid.report.style import BLUE, GREY, INK, PALETTE, cut, engine_colour, legend, marker_size, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BINS = 12
_MOST_POINTS = 1000
_MOST_DRAWS = 1000
_MOST_WITH_BARS = 300
_DOSES = np.linspace(0, 1, 101)
_COUNT = "count at the average library"


def curves(shown: Sequence[tuple[str, Sequence[Fit]]], prob: float) -> Chart:
    """A panel for each gene, with a curve for each of its fits."""
    drawn = []
    for gene, fits in shown:
        at = np.array(fits[0].counts.genes.get_loc(gene))
        (cells, averages), lines = _data(fits[0], at), [_curve(fit, at, prob, len(fits) > 1) for fit in fits]
        top = float(max(_top(cells, averages, line) for line in lines)) or 1.0
        counts, title = Axis(_COUNT, limits=(-0.03 * top, top)), f"{cut(gene)}: {_model(fits[0]).response}"
        drawn.append(Panel(_dose(fits[0]), counts, [cells, *lines, averages], title))
    columns, size = (3, (3.3, 2.6)) if len(shown) > 4 else (2, (4.9, 3.0))
    return Chart(f"Responses to {_model(shown[0][1][0]).dose}", drawn, columns, size)


def gene_panels(fit: Fit, positions: NDArray[np.intp], prob: float, genes: slice) -> list[Panel]:
    """The same panel for the report's gene page, for a slice of the genes at these positions."""
    (cells, averages), line = _data(fit, positions[genes]), _curve(fit, positions[genes], prob)
    in_view = np.where(np.asarray(cells.y) <= _top(cells, averages, line)[:, None], cells.y, np.nan)
    return [Panel(_dose(fit), Axis(_COUNT), [replace(cells, y=in_view), line, averages])]


def _model(fit: Fit) -> Perturbation:
    return cast(Perturbation, fit.model)


def _dose(fit: Fit) -> Axis:
    model = _model(fit)
    scale = f"log(1 + {model.dose})" if model.dose_scale == "log" else model.dose
    return Axis(f"{scale} over its maximum", limits=(-0.04, 1.04))


def _data(fit: Fit, at: NDArray[np.intp]) -> tuple[Points, Points]:
    """Some cells' counts, and the averages of all by dose, for one position of a gene or for several."""
    p, sizes = np.asarray(_model(fit).p), np.asarray(_model(fit).sizes)
    counts, sizes = fit.counts.matrix[at.ravel()], sizes / sizes.mean()
    some = slice(None, None, -(-len(p) // _MOST_POINTS))
    bins = p if len(np.unique(p)) <= 2 * _BINS else np.minimum(p * _BINS // 1, _BINS - 1)
    in_bin = bins[:, None] == np.unique(bins)
    shown = counts[:, some].toarray().reshape(*at.shape, -1) / sizes[some]
    averages = (counts @ in_bin.astype(float)).reshape(*at.shape, -1) / (sizes @ in_bin)
    cells = Points(p[some], shown, GREY, area=marker_size(len(p)) / 2, opacity=0.5)
    return cells, Points((p * sizes) @ in_bin / (sizes @ in_bin), averages, INK, area=14)


def _curve(fit: Fit, at: NDArray[np.intp], prob: float, by_engine: bool = False) -> Line:
    model, bands = _model(fit), []
    blocks = {name: np.asarray(fit.flat(name)) for name in model.parameters}
    for gene in at.ravel():
        draws = {name: block[:, :, gene].ravel() for name, block in blocks.items()}
        draws = {name: values[:: -(-len(values) // _MOST_DRAWS)] for name, values in draws.items()}
        rates = model.select(np.array([gene])).rate(draws, _DOSES) * np.mean(np.asarray(model.sizes))
        bands.append(np.quantile(rates, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=0))
    low, median, high = np.stack(bands, axis=1).reshape(3, *at.shape, -1)
    colour, label = (engine_colour(fit.run.engine), fit.run.engine) if by_engine else (BLUE, "")
    return Line(_DOSES, median, colour, label, 1.6, low, high)


def _top(cells: Points, averages: Points, curve: Line) -> NDArray[np.float64]:
    """The height that shows nearly all the counts."""
    highest = [np.quantile(np.asarray(cells.y), 0.95, axis=-1), 1.3 * np.max(averages.y, axis=-1)]
    return np.max([*highest, 1.2 * np.max(curve.y, axis=-1)], axis=0)


def effects(genes: pd.DataFrame, fits: Mapping[str, Fit]) -> Chart:
    counts, layers = fits["nothing"].counts, list[Points | Line]()
    mean, size = counts.matrix.sum(axis=1) / len(counts.cells), marker_size(len(genes))
    floor = np.max(_model(fits["nothing"]).priors.get("floor", 1e-6))
    folds = np.log2(np.maximum(1 + genes[["beta_low", "beta", "beta_high"]].fillna(0), floor)).assign(mean=mean)
    folds["symbol"] = genes.get("symbol", "")
    for name, colour in zip(fits, (GREY, *PALETTE * len(fits)), strict=False):
        rows = folds[genes["best_model"] == name]
        if len(genes) <= _MOST_WITH_BARS:
            ends = np.column_stack([rows["beta_low"], rows["beta_high"], np.full(len(rows), np.nan)]).ravel()
            layers.append(Line(np.repeat(rows["mean"].to_numpy(), 3), ends, colour, width=0.8))
        label = f"{name} ({len(rows):,})"
        layers.append(Points(rows["mean"], rows["beta"], colour, label, size, names=rows.index, symbols=rows["symbol"]))
    largest = tags(folds[genes["beta"].notna()].sort_values("beta", key=abs, ascending=False), "mean", "beta")
    reach = folds[["beta_low", "beta_high"]] if len(genes) <= _MOST_WITH_BARS else folds[["beta"]]
    change = Axis("log2 fold change at full effect", limits=(reach.min(axis=None) - 0.2, reach.max(axis=None) + 0.2))
    return Chart(
        "Effects of the dose", [Panel(Axis("mean count", log=True), change, layers, tags=largest)], size=(9.8, 3.4)
    )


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
