"""What the models take as known about each cell: its dose and its library size."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data import cells
from pyvalid.data.assay import amount
from pyvalid.data.counts import Counts
from pyvalid.errors import InputError, some

DOSE_SCALES = ("log", "linear")
_LEAST_STEADY_GENES = 5
_STEADY_WITHIN = 3.0
_LEAST_STEADY_SHARE = 0.05


def scaled_doses(counts: Counts, column: str, scale: str) -> NDArray[np.floating]:
    """p, from 0 to 1: the dose, or log(1 + dose), over its maximum."""
    dose = _numbers(counts, column, "dose")
    if (dose < 0).any():
        raise InputError(
            f"The dose {column!r} is negative for {amount(int((dose < 0).sum()), 'cell')} "
            f"({some(counts.cells[dose < 0], 3)}). Give the doses themselves, with 0 for untreated cells, not logs."
        )
    if np.ptp(dose) == 0:
        raise InputError(
            f"The dose {column!r} is {dose[0]:g} in every cell, so no response to it can be estimated. "
            "Choose a column that varies, or keep more cells."
        )
    p = np.log1p(dose) if scale == "log" else dose
    return p / p.max()


def given_libraries(counts: Counts, column: str) -> NDArray[np.floating]:
    library = _numbers(counts, column, "library")
    if (library <= 0).any():
        raise InputError(
            f"The library {column!r} is not above 0 for {amount(int((library <= 0).sum()), 'cell')} "
            f"({some(counts.cells[library <= 0], 3)}). It must hold each cell's total count or size factor."
        )
    return library


def observed_totals(matrix: sparse.csr_array) -> NDArray[np.floating]:
    """Each cell's total. An empty cell gets half a count, which keeps its mean above zero."""
    return np.maximum(matrix.sum(axis=0), 0.5)


def steady_genes(matrix: sparse.csr_array, p: NDArray) -> NDArray[np.bool_]:
    """The genes whose trend with the dose cannot be told from the median gene's; all, if too few are like that.

    A total over all genes rises with the genes that respond, and then every other gene seems to fall.
    """
    every = np.ones(matrix.shape[0], dtype=bool)
    if len(every) < _LEAST_STEADY_GENES:
        raise InputError(
            f"The cells' library sizes cannot be estimated from {amount(len(every), 'gene')}. Give them with --library."
        )
    steady, totals = every, matrix.sum(axis=1)
    for _ in range(4):
        slope, error = _trends(matrix, p, observed_totals(matrix[steady]))
        # Genes with a handful of counts have no usable trend.
        typical = np.median(slope[totals >= min(np.median(totals), 50)])
        steady = np.abs(slope - typical) <= _STEADY_WITHIN * error
        if steady.sum() < _LEAST_STEADY_GENES or totals[steady].sum() < _LEAST_STEADY_SHARE * totals.sum():
            return every
    return steady


def _trends(matrix: sparse.csr_array, p: NDArray, library: NDArray) -> tuple[NDArray, NDArray]:
    """Each gene's relative slope of count / library on p, with its standard error."""
    centred = p - np.average(p, weights=library)
    totals, spread = np.maximum(matrix.sum(axis=1), 0.5), np.average(centred**2, weights=library)
    share = totals / library.sum()
    squares = matrix.astype(float).power(2) @ centred**2 - 2 * share * (matrix @ (library * centred**2))
    variance = np.maximum(squares + share**2 * (library**2 @ centred**2), totals * spread)
    return matrix @ centred / (totals * spread), np.sqrt(variance) / (totals * spread)


def _numbers(counts: Counts, column: str, what: str) -> NDArray[np.floating]:
    values = cells.column(cells.columns_of(counts), column).astype(object)
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    blank = (values.isna() | (values == "")).to_numpy()
    if (text := ~np.isfinite(numbers) & ~blank).any():
        raise InputError(
            f"The {what} {column!r} must be a number, but it holds {some(values[text].unique(), 3)}. "
            "Give plain numbers, without units."
        )
    if blank.any():
        raise InputError(
            f"The {what} {column!r} is missing for {amount(int(blank.sum()), 'cell')} "
            f"({some(counts.cells[blank], 3)}). Fill in the values, or leave those cells out."
        )
    return numbers
