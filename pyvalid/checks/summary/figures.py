"""The traces of a fit."""

from typing import TYPE_CHECKING

import numpy as np

from pyvalid.checks.crosscheck.figures import axis_name
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import unconstrained
from pyvalid.report.style import panels, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_TRACED = 400


def traces(fit: Fit) -> "Figure":
    """The draws of the parameter with the least ESS in each block."""
    figure, axes = panels(len(fit.model.parameters), size=(3.3, 1.7))
    for axis, name in zip(axes, fit.model.parameters, strict=True):
        slowest = int(np.nan_to_num(fit.convergence.ess[name], nan=np.inf).argmin())
        draws = unconstrained(fit, name, slice(slowest, slowest + 1))[:, :, 0]
        shown = np.arange(0, draws.shape[1], -(-draws.shape[1] // _MOST_TRACED))
        axis.plot(shown, draws[:, shown].T, linewidth=0.5, alpha=0.75)
        axis.set_ylabel(axis_name([fit], name))
        axis.set_title(short(fit.title(name, slowest)), fontsize=10)
    figure.supxlabel("draw", fontsize=10)
    return figure
