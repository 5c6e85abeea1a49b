"""Are these raw counts?"""

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.support.errors import InputError

LARGEST_COUNT = 2**31 - 1  # R's largest integer.
ROUND_ADVICE = "If they are estimated counts, as from salmon, alevin or kallisto, give `round=True`."
_LEAST_CELLS = 4
_SAME_TOTALS_CV = 1e-3


class NotCountsError(InputError):
    """The values of a matrix are not raw counts."""


def whole_counts(
    matrix: sparse.sparray, genes: pd.Index, cells: pd.Index, *, place: str, rounding: bool
) -> sparse.sparray:
    """A compressed (gene, cell) matrix as int32, sharing its indices. The first value that is no count is refused."""
    values = np.rint(matrix.data) if rounding and matrix.dtype.kind == "f" else matrix.data
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int32)
    if (whole != values).any() or matrix.data.min(initial=0) < 0:
        raise NotCountsError(f"Cannot use {place}. {_fault(matrix, genes, cells)}")
    return type(matrix)((whole, matrix.indices, matrix.indptr), shape=matrix.shape)


def is_normalised(matrix: sparse.sparray) -> bool:
    """Whether fractional values add up to the same total in every cell, as they are or with a log(1 + x) undone."""
    if not (matrix.data % 1).any():
        return False
    values = matrix.astype(float)
    for scaled in [values, *((values * np.log(base)).expm1() for base in (np.e, 2, 10) if values.max() < 30)]:
        totals = scaled.sum(axis=0)
        totals = totals[totals > 0]
        if len(totals) >= _LEAST_CELLS and totals.std() < _SAME_TOTALS_CV * totals.mean():
            return True
    return False


def _fault(matrix: sparse.sparray, genes: pd.Index, cells: pd.Index) -> str:
    """Describe the first kind of value that is not a raw count, with an example."""
    values = matrix.data
    if (bad := np.isnan(values)).any():
        kind, advice = "missing", "Write 0 where nothing was counted, but remove a gene that some cells never measured."
    elif (bad := values < 0).any():
        kind, advice = "negative", "The data look scaled or corrected; give the raw integer counts."
    elif (bad := np.rint(values) > np.float64(LARGEST_COUNT)).any():
        kind, advice = f"above the limit of {LARGEST_COUNT:,}", "Give raw counts."
    else:
        bad, kind = values % 1 != 0, "not whole numbers"
        advice = f"{ROUND_ADVICE} If they are normalised, give the raw integer counts."
        if is_normalised(matrix):
            advice = "The data look normalised; give the raw integer counts."
    first, entries = int(np.argmax(bad)), matrix.tocoo()
    gene, cell = genes[entries.row[first]], cells[entries.col[first]]
    found = "no count" if np.isnan(values[first]) else f"the value {values[first]!s}"
    return f"Some counts are {kind} ({bad.sum():,} found): gene {gene!r} has {found} in cell {cell!r}. {advice}"
