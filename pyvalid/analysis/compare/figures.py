"""Values sample by sample, so that a reader sees whether the subjects agree."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from pyvalid.analysis.compare.group import GroupComparison
from pyvalid.report.style import GREY, PALETTE, log_axes, marker_size, named, panels, short
from pyvalid.study.design.matrix import Design

_QUANTITIES = {"mu": "mean, mu", "delta": "over-dispersion, delta"}


def by_sample(genes: Sequence[tuple[GroupComparison, str, str]], condition: str = "") -> Figure:
    """Two panels for each gene, which comes with its group and with a note for its title."""
    figure, axes = panels(2 * len(genes), columns=4, size=(2.5, 2.5) if len(genes) > 1 else (3.3, 2.8))
    for (group, gene, note), pair in zip(genes, np.reshape(axes, (-1, 2)), strict=True):
        table, title = group.by_sample(gene), ", ".join(filter(None, [group.symbol(gene), note]))
        for axis, (name, label) in zip(pair, _QUANTITIES.items(), strict=True):
            _samples(axis, group.design, table[[name, f"{name}_low", f"{name}_high"]].to_numpy().T, condition)
            axis.set_ylabel(label, size=9)
            axis.set_title("\n".join(map(short, title.splitlines())), size=9)
    return figure


def noise(groups: Sequence[tuple[str, GroupComparison]], condition: str = "") -> Figure:
    """For each group, with its title, the factor by which each sample's typical over-dispersion is off the average."""
    figure, axes = panels(len(groups), columns=4, size=(2.6, 2.6) if len(groups) > 1 else (3.8, 2.8))
    for axis, (title, group) in zip(axes, groups, strict=True):
        shift, error = group.samples[["shift", "shift_se"]].to_numpy().T
        _samples(axis, group.design, np.exp(shift + 1.96 * error * np.array([[0], [-1], [1]])), condition)
        axis.set_ylabel("delta over the samples' average", size=9)
        axis.set_title(short(title), size=9)
    return figure


def _samples(axis: Any, design: Design, values: NDArray, condition: str) -> None:
    """A point and an interval for each sample, from (3, sample) values. Lines join the samples of one subject."""
    subjects, across, colours = np.unique(design.subjects, return_inverse=True)[1], design.values.copy(), PALETTE[:1]
    if design.per is None:
        for level in range(len(design.levels)):
            own = design.values == level
            across[own] += np.linspace(-0.3, 0.3, own.sum() + 2)[1:-1]
        colours = tuple(PALETTE[int(level) % len(PALETTE)] for level in design.values)  # type: ignore[assignment]
        slanted = {"rotation": 40, "ha": "right"} if sum(map(len, design.levels)) > 22 else {}
        axis.set_xticks(range(len(design.levels)), [short(level, 16) for level in design.levels], **slanted)
        axis.set_xlim(-0.5, len(design.levels) - 0.5)
    order = np.lexsort([across, subjects])
    breaks = np.flatnonzero(np.diff(subjects[order])) + 1
    axis.plot(*(np.insert(each[order], breaks, np.nan) for each in (across, values[0])), color=GREY, linewidth=0.6)
    axis.vlines(across, values[1], values[2], colors=colours, linewidth=0.9, alpha=0.6)
    named(
        axis.scatter(across, values[0], c=colours, s=marker_size(len(across)), zorder=3, linewidths=0), design.samples
    )
    axis.set_xlabel(short(condition), size=9)
    log_axes(axis, "y")
