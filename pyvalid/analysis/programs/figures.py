"""The figures of ``programs``."""

import numpy as np
from matplotlib.figure import Figure

from pyvalid.analysis.programs.group import GENES_LISTED, GroupPrograms
from pyvalid.report.style import BLUE, GREY, PALETTE, dots, literal, log_axes, named, panels, short

MOST_PANELS = 12
_MOST_LABELS = 8


def weights(group: GroupPrograms) -> Figure:
    found = group.fit.programs
    figure, axes = panels(min(len(found), MOST_PANELS), columns=4, size=(2.5, 2.3))
    for at, axis in enumerate(axes):
        genes = found.leading(at, GENES_LISTED)[::-1]
        technical = group.programs["technical"].iloc[at]
        axis.barh(range(len(genes)), group.weights.to_numpy()[genes, at], color=GREY if technical else BLUE)
        axis.set_yticks(range(len(genes)), [short(name, 16) for name in group.gene_names[genes]])
        axis.set_title(f"program {at + 1}" + f"\n{short(technical)}" * bool(technical), fontsize=9.5)
        axis.set_xlim(0, 1.05 * found.loadings.max())
    figure.supxlabel("correlation of the gene with the program", fontsize=10)
    return figure


def variances(group: GroupPrograms, condition: str) -> Figure:
    design, values = group.fit.design, np.exp(group.log_variances)
    figure, axes = panels(min(len(values), MOST_PANELS), columns=4, size=(2.5, 2.1))
    colours = np.array(PALETTE)[design.strata % len(PALETTE)]
    for at, axis in enumerate(axes):
        named(axis.scatter(design.values, values[at], color=colours, **dots(len(colours))), design.samples)
        log_axes(axis, "y")
        axis.set_title(short(group.names[at], 32), fontsize=8.5)
        axis.set_ylim(values.min() / 1.3, values.max() * 1.3)
        if design.per is None and len(design.levels) <= _MOST_LABELS:
            axis.set_xticks(
                range(len(design.levels)), [short(level, 24 // len(design.levels)) for level in design.levels]
            )
            axis.set_xlim(-0.6, len(design.levels) - 0.4)
    figure.supxlabel(literal(condition), fontsize=10)
    figure.supylabel("variance between cells", fontsize=10)
    return figure


def split(group: GroupPrograms) -> Figure:
    figure, (axis,) = panels(1, size=(5.2, 3.4))
    genes = group.genes
    points = axis.scatter(genes["mu"], genes["shared_share"], color=BLUE, **dots(len(genes)))
    named(points, genes.index, genes.get("symbol"))
    log_axes(axis, "x")
    axis.set(xlabel="mean count (mu)", ylabel="share of delta that programs explain", ylim=(-0.02, 1))
    return figure
