"""``audit``: do these very draws come from the stated posterior?"""

from numbers import Integral

from pyvalid.checks import FALSE_ALARM
from pyvalid.checks.audit import DRAWS
from pyvalid.checks.audit.result import Audit
from pyvalid.checks.audit.scores import Scores
from pyvalid.checks.crosscheck import MARGIN
from pyvalid.checks.verdicts import check_false_alarm, check_margin
from pyvalid.posterior.excerpts import require_whole
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike
from pyvalid.support.options import public


@public()
def audit(
    fit: Fit | PathLike,
    *,
    genes: int | None = None,
    cells: int | None = None,
    draws: int = DRAWS,
    margin: float = MARGIN,
    false_alarm: float = FALSE_ALARM,
    jobs: int | None = None,
) -> Audit:
    """Test a fit's draws against the gradient of its model's log posterior, with no second sampler.

    The gradient comes from the model's plain NumPyro program. The audit sees only where the chains have been, so it
    cannot tell that they missed a mode.

    Parameters
    ----------
    fit
        A Fit by any engine, or its file.
    genes, cells
        How many to score, each gene with all its cells and each cell with all its genes. 0 means all. By default it
        is from 24 to 300, and the larger the data, the fewer.
    draws
        The most draws to score, spread evenly over the chains. 0 means all.
    margin
        The largest error that counts as none, in posterior sds given the other parameters.
    false_alarm
        How often draws that are within the margin may fail, over all the tests.
    jobs
        The most threads to use: by default, one on every core.

    Returns
    -------
    Audit
        A verdict for each block, for the blocks' averages and for the log-likelihood.
    """
    check_false_alarm(false_alarm)
    check_margin(margin)
    for name, size in {"genes": genes or 0, "cells": cells or 0, "draws": draws}.items():
        if not (isinstance(size, Integral) and (size == 0 or size >= 2)):
            raise InputError(f"`{name}` must be a whole number of at least 2, or 0 for all, not {size!r}.")
    require_whole(fit := load_fit(fit), "audit")
    return Audit.of(fit, Scores.of(fit, genes=genes, cells=cells, draws=draws), margin, false_alarm)
