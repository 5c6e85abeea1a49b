"""Are these raw counts?"""

import numpy as np

from pyvalid.data.assay import Assay

LARGEST_COUNT = 2**31 - 1  # R's largest integer.


def fault_in_values(assay: Assay) -> str | None:
    """Describe the first kind of value that is not a raw count, with an example; None if all are."""
    values = assay.matrix.data
    for is_bad, kind, advice in [
        (lambda x: np.isnan(x), "missing", "Write 0 where nothing was counted, or remove the gene or the cell."),
        (lambda x: x < 0, "negative", "The data look scaled or corrected; give the raw integer counts."),
        (lambda x: x > np.float64(LARGEST_COUNT), f"above the limit of {LARGEST_COUNT:,}", "Give raw counts."),
        (lambda x: x != np.round(x), "not whole numbers", "The data look normalised; give the raw integer counts."),
    ]:
        bad = is_bad(values)
        if bad.any():
            first, entries = int(np.argmax(bad)), assay.matrix.tocoo()
            gene, cell = assay.features.index[entries.row[first]], assay.cells.index[entries.col[first]]
            found = "no count" if np.isnan(values[first]) else f"the value {values[first]!s}"
            return (
                f"Some counts are {kind} ({bad.sum():,} in all): gene {gene!r} has {found} in cell {cell!r}. {advice}"
            )
    return None
