"""What the models take as known about each cell: its dose and its library size."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data import cells
from pyvalid.data.counts import Counts
from pyvalid.support.errors import InputError, some
from pyvalid.support.wording import amount

_LEAST_STEADY_GENES = 5
_STEADY_WITHIN = 3.0
# A gene with fewer counts than this has no usable trend.
_LEAST_COUNTS = 50
# The steady genes need this share of the counts, or else this many counts in the average cell.
_LEAST_STEADY_SHARE, _AMPLE_DEPTH = 0.05, 20
# So few genes were probably chosen for responding, so a trend that they share cannot be put down to depth.
_PANEL, _SHARED_TREND_WITHIN = 50, 5.0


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


def steady_totals(matrix: sparse.csr_array, p: NDArray) -> NDArray[np.floating]:
    """Each cell's total over the genes whose trend with the dose cannot be told from the median gene's.

    A total over all genes rises with the genes that respond, and then every other gene seems to fall. So where the
    steady genes give no library, the data are refused.
    """
    totals = matrix.sum(axis=1)
    usable = totals >= _LEAST_COUNTS
    among = f"{amount(int(usable.sum()), 'gene')} with {_LEAST_COUNTS} counts or more"
    if usable.sum() < _LEAST_STEADY_GENES:
        raise _no_library(f"they hold {among}, and it takes {_LEAST_STEADY_GENES}")
    library = observed_totals(matrix)
    for _ in range(4):
        slope, error = _trends(matrix, p, library)
        steady = np.abs(slope - np.median(slope[usable])) <= _STEADY_WITHIN * error
        library = observed_totals(matrix[steady])
    if (found := (steady & usable).sum()) < _LEAST_STEADY_GENES:
        raise _no_library(f"of the {among}, {found} are steady over the doses, and it takes {_LEAST_STEADY_GENES}")
    if totals[steady].sum() < min(_LEAST_STEADY_SHARE * totals.sum(), _AMPLE_DEPTH * len(p)):
        raise _no_library(f"the genes that are steady over the doses have only {library.mean():.2g} counts in a cell")
    (trend,), (doubt,) = _trends(sparse.csr_array(library[None, :]), p, np.ones(len(p)))
    if usable.sum() < _PANEL and abs(trend) > _SHARED_TREND_WITHIN * doubt:
        way = "rises" if trend > 0 else "falls"
        raise _no_library(f"of the {among}, the typical one {way} with the dose, which could be depth or a response")
    return library


def _no_library(reason: str) -> InputError:
    return InputError(
        f"The cells' library sizes cannot be estimated from these counts: {reason}. Give `library`, a column of each "
        "cell's total over the whole transcriptome or over genes known not to respond, or give counts of more genes."
    )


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
