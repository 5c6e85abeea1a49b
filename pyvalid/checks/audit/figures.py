"""The figure of an audit."""

from typing import TYPE_CHECKING

import numpy as np

from pyvalid.checks.audit.result import Audit
from pyvalid.checks.crosscheck.figures import scatter_states
from pyvalid.report.style import INK, legend, panels, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def statistics(check: Audit) -> "Figure":
    """A panel for each block that was scored, with each parameter's width against its location."""
    tables = {name: table for name, table in check.parameters.items() if "location" in table}
    figure, axes = panels(len(tables), size=(3.3, 2.4))
    for axis, (name, table) in zip(axes, tables.items(), strict=True):
        states, margin = np.select([table["off"], table["judged"]], [2, 1]), 2 * check.margin
        scatter_states(axis, table["location"], table["width"], states, ["not judged", "judged", "off beyond doubt"])
        axis.plot(*margin * np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]]), "--", color=INK, linewidth=0.7)
        axis.set_title(short(name), fontsize=10)
    figure.supxlabel("location: above 0 is too high", fontsize=10)
    figure.supylabel("width: above 0 is too wide", fontsize=10)
    legend(figure, axes[0])
    return figure
