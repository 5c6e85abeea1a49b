"""Which axis holds the cells?"""

import pandas as pd

from pyvalid.data.assay import Assay, Tell
from pyvalid.data.cells import names_column
from pyvalid.data.molecules import is_ercc
from pyvalid.support.errors import InputError

_BARCODE = r"(?:^|[^A-Z])[ACGT]{12,}(?:$|[^A-Z])"
_GENE = r"(?i)ENS[A-Z]*G\d{11}.*|actb|gapdh|malat1|mt-(?:co|nd)\d|rp[ls]\d{1,2}"


def orient(
    assay: Assay, *, transpose: bool | None, cell_table: pd.DataFrame | None, spike_names: pd.Index | None, tell: Tell
) -> Assay:
    """Put the cells in the columns. ``transpose=None`` goes by the names, and failing that changes nothing."""
    rows, columns = assay.features.index, assay.cells.index
    if transpose is None:
        reason = _sign_of_cells_in_rows(rows, columns, cell_table, spike_names)
        transpose = bool(reason)
        if reason:
            tell(f"Read with genes and cells swapped, because {reason}. To prevent that, give `transpose=False`.")
    assay = assay.transposed() if transpose else assay
    if is_ercc(assay.cells.index).any() and not is_ercc(assay.features.index).any():
        advice = "Leave out `transpose=True`." if transpose else "Give `transpose=True`."
        raise InputError(f"Read this way round, ERCC spike-ins would be taken for cells. {advice}")
    return assay


def _sign_of_cells_in_rows(
    rows: pd.Index, columns: pd.Index, cell_table: pd.DataFrame | None, spike_names: pd.Index | None
) -> str | None:
    """The strongest sign that tells the axes apart decides. Each is a test that is true of the features' names."""

    def not_in_cell_table(names: pd.Index) -> float:
        return 0 if cell_table is None else -names_column(cell_table, names)[1] / max(len(names), 1)

    for evidence, reason in [
        (lambda names: is_ercc(names).any(), "the ERCC spike-ins were where cells should be"),
        (
            lambda names: spike_names is not None and names.isin(spike_names).any(),
            "the spike-ins were where cells should be",
        ),
        (not_in_cell_table, "the cell table's cells were where genes should be"),
        (lambda names: not names[:100].str.contains(_BARCODE).all(), "cell barcodes were where genes should be"),
        (lambda names: names.str.fullmatch(_GENE).sum() >= 3, "gene names were where cells should be"),
    ]:
        for_rows, for_columns = evidence(rows), evidence(columns)
        if for_rows != for_columns:
            return reason if for_columns > for_rows else None
    return None
