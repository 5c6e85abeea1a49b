"""The genes that rise and fall with each gene whose variability was called."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.study.fit import StudyFit
from pyvalid.study.group import GroupFit

CAPTION = (
    "For each gene with a call of variability, up to five of the most variable genes whose residuals are most "
    "correlated with its own, over all the samples. They describe and are no test: `pyvalid programs` tests pairs."
)
_MOST, _LEAST_CORRELATION, _CHANCE = 5, 0.1, 0.01


def partners(study: StudyFit, fit: GroupFit, is_called: NDArray[np.bool_]) -> pd.DataFrame:
    """A row for each ``gene`` that ``is_called`` among the study's, and each ``partner`` that it has in this group.

    Independent normal residuals would give 1% of the genes one.
    """
    genes = np.flatnonzero(is_called[fit.fitted])
    first, second, correlation = np.zeros(0, int), np.zeros(0, int), np.zeros(0)
    if len(genes) and fit.subset is not None and len(others := fit.programs.genes):
        own, theirs = fit.cells.net_of_depth(fit.cells.residuals(genes, fit.tally.rough_delta)), fit.programs.residuals
        lengths = np.outer(np.linalg.norm(own, axis=1), np.linalg.norm(theirs, axis=1))
        every = np.where(genes[:, None] == others[None, :], 0, own @ theirs.T / lengths.clip(min=1e-9))
        least = max(_LEAST_CORRELATION, -special.ndtri(_CHANCE / 2 / len(others)) / np.sqrt(own.shape[1]))
        best = np.argsort(-np.abs(every), axis=1, kind="stable")[:, :_MOST]
        row, rank = np.nonzero(np.abs(np.take_along_axis(every, best, axis=1)) > least)
        column = best[row, rank]
        first, second, correlation = fit.fitted[genes[row]], fit.fitted[others[column]], every[row, column]
    table = pd.DataFrame({"partner": study.genes[second], "correlation": correlation}, study.genes[first])
    if study.symbols is not None:
        table.insert(0, "symbol", study.symbols.to_numpy()[first])
        table.insert(2, "partner_symbol", study.symbols.to_numpy()[second])
    return table
