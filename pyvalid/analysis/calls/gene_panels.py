"""A gene in one group of a study: its values sample by sample, so that a reader sees whether the subjects agree, and
its counts in each condition.

``genes`` is a position among the group's fitted genes, for a figure, or a slice of them, for the report's gene page.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from pyvalid.report.charts import Axis, Panel, Points
from pyvalid.report.gene_plots import GenePlots
from pyvalid.report.style import BLUE, PALETTE, marker_size
from pyvalid.study.design.matrix import Design
from pyvalid.study.fit import StudyFit
from pyvalid.study.group import GroupFit
from pyvalid.study.shelf import release

Z = 1.96
_CAPTION = (
    "The first two plots have a point and a 95% interval for each sample, from its own cells alone, and lines join the "
    "samples of one subject. The counts are raw, so deeper sequencing moves them to the right."
)
# The counts are binned as 0, 1, 2 to 3, 4 to 7 and so on, and the last bin has no end.
_BINS = 16


def sample_panel(design: Design, condition: str, label: str, logs: NDArray, errors: NDArray, title: str = "") -> Panel:
    """A point and an interval for each sample, from natural logs and their standard errors."""
    across, colours, categories = design.values.copy(), [BLUE] * len(design.values), ()
    if design.per is None:
        for level in range(len(design.levels)):
            own = design.values == level
            across[own] += np.linspace(-0.3, 0.3, own.sum() + 2)[1:-1]
        colours, categories = [PALETTE[level % len(PALETTE)] for level in design.strata], design.levels  # type: ignore[assignment]
    subjects, size = np.unique(design.subjects, return_inverse=True)[1], marker_size(len(across))
    values = np.exp(np.clip(logs.astype(float), -50, 50))
    points = Points(across, values, colours, area=size, margin=Z * errors, joined=subjects, names=[*design.samples])
    return Panel(Axis(condition, categories=categories), Axis(label, log=True), [points], title)


def by_sample(group: GroupFit, genes: int | slice, condition: str, title: str = "") -> list[Panel]:
    layers = {"mean, mu": group.estimates.mean, "over-dispersion, delta": group.estimates.dispersion}
    return [
        sample_panel(group.design, condition, label, layer.own[genes], layer.own_sd[genes], title)
        for label, layer in layers.items()
    ]


def binned_counts(group: GroupFit, genes: slice) -> NDArray[np.float64]:
    """(gene, level, bin) numbers of cells. A stray count is in its own bin, and not in that of its cap."""
    tally, places, samples = group.tally, group.design.condition.places, len(group.design.subjects)
    start, stop, _ = genes.indices(len(group.fitted))
    shape = stop - start, len(group.design.levels), _BINS

    def binned(gene: NDArray, sample: NDArray, count: NDArray, cells: NDArray | None = None) -> NDArray:
        at = np.ravel_multi_index((gene, places[sample], np.frexp(count)[1].clip(max=_BINS - 1)), shape)
        return np.bincount(at, cells, np.prod(shape)).reshape(shape).astype(float)

    # The histogram starts at 2, so the cells with 1 and with 0 follow from the total count and from the total of cells.
    entries, in_level = tally.histogram[start * samples : stop * samples].tocoo(), np.eye(shape[1])[places]
    gene, sample = np.divmod(entries.row, samples)
    cells = binned(gene, sample, entries.col, entries.data)
    molecules = binned(gene, sample, entries.col, entries.data * entries.col).sum(axis=2)
    cells[..., 1] = np.rint(tally.totals[genes] @ in_level - molecules)
    cells[..., 0] = np.bincount(places[group.sample], minlength=shape[1]) - cells.sum(axis=2)

    strays = group.set_aside[group.set_aside["gene"].isin(group.fitted[genes])]
    gene, cell, count, cap = strays[["gene", "cell", "count", "cap"]].to_numpy(np.int64).T
    where = np.searchsorted(group.fitted, gene) - start, group.sample[np.searchsorted(group.members, cell)]
    return cells + binned(*where, count) - binned(*where, cap)


def counts(group: GroupFit, genes: slice) -> list[Panel]:
    """The share of each level's cells in each bin. Each panel has the reference, and levels while the colours last."""
    cells, levels = binned_counts(group, genes), group.design.levels
    shares, most = 100 * cells / cells.sum(axis=2, keepdims=True).clip(min=1), len(PALETTE) - 1
    bins = ["0", "1", *(f"{2**at}\N{EN DASH}{2 ** (at + 1) - 1}" for at in range(1, _BINS - 2)), f"{2 ** (_BINS - 2)}+"]
    axes, joined = (Axis("count in a cell", categories=bins), Axis("% of cells", log=True)), np.zeros(_BINS)
    return [
        Panel(
            *axes,
            [
                Points(range(_BINS), shares[:, at], colour, levels[at], area=14, joined=joined, names=bins)
                for at, colour in zip([0, *range(first, len(levels))], PALETTE, strict=False)
            ],
        )
        for first in range(1, max(2, len(levels)), most)
    ]


def gene_plots(study: StudyFit) -> list[GenePlots]:
    """For the page of each gene, in every group."""

    def panels(group: GroupFit, genes: slice) -> list[Panel]:
        release()
        return [*by_sample(group, genes, study.settings.get("condition") or "samples"), *counts(group, genes)]

    is_grouped = study.settings.get("by") is not None
    return [
        GenePlots(name * is_grouped, _CAPTION, study.genes[group.fitted].tolist(), partial(panels, group))
        for name, group in study.groups.items()
    ]
