"""Figures of simulation-based calibration."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pyvalid.checks.sbc.contraction import Contraction
from pyvalid.posterior.ranks import Ranks, ecdf_difference, histograms, levels
from pyvalid.report.style import BLUE, INK, SKY, dots, literal, named, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BAND = 0.95
_MOST_POINTS = 1_500
RANK = "rank of the truth among the draws (0 to 1)"


def pooled(blocks: Mapping[str, Ranks]) -> "Figure":
    return _ecdfs({name: ranks.pooled_ecdf(BAND) for name, ranks in blocks.items()}, whole=False)


def first(blocks: Mapping[str, Ranks], *, whole: bool = False, columns: int = 3) -> "Figure":
    curves = {name: ecdf_difference(ranks.first, ranks.draws, BAND) for name, ranks in blocks.items()}
    return _ecdfs(curves, whole, columns)


def histogram(blocks: Mapping[str, Ranks]) -> "Figure":
    figure, axes = panels(len(blocks), size=(3.3, 2.1))
    for axis, (name, ranks) in zip(axes, blocks.items(), strict=True):
        counts = histograms(ranks.values.reshape(1, -1), ranks.draws)[0]
        edges = np.unique(np.linspace(0, len(counts), 1 + int(np.clip(counts.sum() // 20, 5, 25))).round().astype(int))
        heights = np.add.reduceat(counts, edges[:-1]) / np.diff(edges) / counts.mean()
        axis.stairs(heights, edges / len(counts), fill=True, color=SKY)
        axis.axhline(1, color=INK, linewidth=0.7, linestyle="--")
        axis.set_title(literal(name), fontsize=10)
    figure.supxlabel(RANK, fontsize=10)
    figure.supylabel("frequency over expected", fontsize=10)
    return figure


def contraction(blocks: Mapping[str, Contraction]) -> "Figure":
    """The z-score against the contraction, for a random sample of each block's simulations and parameters."""
    figure, axes = panels(len(blocks), size=(3.3, 2.4))
    for axis, (name, block) in zip(axes, blocks.items(), strict=True):
        x, y = block.contraction.clip(lower=-1).to_numpy(), block.z_score.to_numpy()
        shown = np.random.default_rng(0).permutation(np.argwhere(np.isfinite(x + y)))[:_MOST_POINTS]
        rows, columns = shown.T
        points = axis.scatter(x[rows, columns], y[rows, columns], color=BLUE, **dots(len(shown)))
        named(points, block.z_score.columns[columns])
        for limit in (-2, 2):
            axis.axhline(limit, color=INK, linewidth=0.7, linestyle="--")
        axis.update_datalim([(0, -3), (1, 3)])
        axis.set_title(literal(name), fontsize=10)
    figure.supxlabel("contraction: 1 - posterior variance / variance of the truths", fontsize=10)
    figure.supylabel("z-score: (mean - truth) / sd", fontsize=10)
    return figure


def _ecdfs(curves: Mapping[str, tuple[NDArray, NDArray, NDArray]], whole: bool, columns: int = 3) -> "Figure":
    """Each ECDF less the uniform one and its band, or with ``whole`` the ECDF itself."""
    figure, axes = panels(len(curves), columns=columns, size=(9.9 / columns, 2.1))
    for axis, (name, each) in zip(axes, curves.items(), strict=True):
        x = np.r_[0, levels(len(each[0])), 1]
        curve, low, high = (np.pad(values, 1) + whole * x for values in each)
        axis.fill_between(x, low, high, color=SKY, alpha=0.35, linewidth=0)
        axis.plot(x, curve, color=BLUE, linewidth=1.5)
        axis.set_title(literal(name), fontsize=10)
    figure.supxlabel(RANK, fontsize=10)
    figure.supylabel("ECDF" if whole else "ECDF less uniform", fontsize=10)
    return figure
