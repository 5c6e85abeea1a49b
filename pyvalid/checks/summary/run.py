"""``summary``: a fit's estimates, and whether its chains have converged."""

from pyvalid.checks.summary.result import Summary
from pyvalid.posterior import PROB
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.support.files import PathLike
from pyvalid.support.options import public


@public()
def summary(fit: Fit | PathLike, *, prob: float = PROB) -> Summary:
    """Give the median, highest-density interval and diagnostics of every parameter.

    Parameters
    ----------
    fit
        A Fit, or its file.
    prob
        The probability of the intervals.

    Returns
    -------
    Summary
        ``summary["mu"]`` is the table of one block. The verdict is pass if the chains have converged.
    """
    return Summary(load_fit(fit), prob)
