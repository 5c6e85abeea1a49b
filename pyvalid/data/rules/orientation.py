"""Which axis holds the cells?"""

import re

import pandas as pd

from pyvalid.data.assay import Assay, Tell
from pyvalid.data.joins import CELL_HEADING, cells_named
from pyvalid.data.rules.names import BARCODE, is_ercc
from pyvalid.support.errors import InputError

_GENE = r"(?i)ENS[A-Z]*G\d{11}.*|FBgn\d{7}|WBGene\d{8}|AT[1-5]G\d{5}|actb|gapdh|malat1|mt-(?:co|nd)\d|rp[ls]\d{1,2}"
_NUMBERED_CELL = r"(?i)^(?:cell[-_. ]?|[SED]R[RX]|GSM)\d"
# Corners that may head a column of cells, but often stand over genes too.
_WEAK_HEADING = re.compile(r"(?i)(?:sample|well|obs|CB)s?[ _.-]?(?:id|name)?s?")
# More names than there are genes. The first so many tell as much as a million cells' would.
_MOST_NAMES = 100_000


def needs_turning(
    assay: Assay, *, transpose: bool | None, cell_table: pd.DataFrame | None, spike_names: pd.Index | None, tell: Tell
) -> bool:
    """Whether the cells are in the rows. ``transpose=None`` goes by the names, and failing that says no."""
    rows, columns = assay.features.index[:_MOST_NAMES], assay.cells.index[:_MOST_NAMES]
    if transpose is None:
        reason = _sign_of_cells_in_rows(rows, columns, assay.corner, cell_table, spike_names)
        transpose = bool(reason)
        if reason:
            tell(f"Read with genes and cells swapped, because {reason}. To prevent that, give `transpose=False`.")
    features, cells = (columns, rows) if transpose else (rows, columns)
    if not is_ercc(features).any() and is_ercc(cells).any():
        advice = "Leave out `transpose=True`." if transpose else "Give `transpose=True`."
        raise InputError(f"Read this way round, ERCC spike-ins would be taken for cells. {advice}")
    return transpose


def _sign_of_cells_in_rows(
    rows: pd.Index, columns: pd.Index, corner: str, cell_table: pd.DataFrame | None, spike_names: pd.Index | None
) -> str | None:
    """The strongest sign that tells the axes apart decides. Each is a test that is true of the features' names."""

    def not_in_cell_table(names: pd.Index) -> float:
        return 0 if cell_table is None else -max(cells_named(cell_table, names), default=0) / max(len(names), 1)

    def mostly(pattern: str, names: pd.Index) -> bool:
        return names[:100].str.contains(pattern).sum() > len(names[:100]) / 2

    for evidence, reason in [
        (lambda names: is_ercc(names).any(), "the ERCC spike-ins were where cells should be"),
        (
            lambda names: spike_names is not None and names.isin(spike_names).any(),
            "the spike-ins were where cells should be",
        ),
        (not_in_cell_table, "the cell table's cells were where genes should be"),
        (lambda names: not mostly(BARCODE, names), "cell barcodes were where genes should be"),
        (lambda names: names.str.fullmatch(_GENE).sum() >= 3, "gene names were where cells should be"),
        (lambda names: not mostly(_NUMBERED_CELL, names), "numbered cells were where genes should be"),
        (lambda names: mostly(r"(?i)^gene[-_. ]?\d", names), "numbered genes were where cells should be"),
    ]:
        for_rows, for_columns = evidence(rows), evidence(columns)
        if for_rows != for_columns:
            return reason if for_columns > for_rows else None
    return _sign_in_corner(rows, columns, corner)


def _sign_in_corner(rows: pd.Index, columns: pd.Index, corner: str) -> str | None:
    """A corner such as ``cell`` heads the first column in some files, and the first row in others."""
    is_strong = CELL_HEADING.fullmatch(corner)
    if not (is_strong or _WEAK_HEADING.fullmatch(corner)):
        return None
    of_rows, of_columns = _sameness(rows), _sameness(columns)
    if of_rows < of_columns or not (is_strong or (of_rows and not of_columns)):
        return None
    # Where the columns are numbered too, bare numbers may be genes' Entrez IDs.
    if is_strong and of_rows > of_columns and (not of_columns or corner.lower().endswith("index")):
        return f"the rows are numbered under the heading {corner!r}"
    raise InputError(
        f"The table starts with {corner!r}, and its names do not show which way round it is. "
        "Give `transpose=True` if each row is a cell, or `transpose=False` if each row is a gene."
    )


def _sameness(names: pd.Index) -> int:
    """2 for bare numbers, 1 for names built alike round a number, as cells' are, and 0 for varied names."""
    stems = names.str.replace(r"[A-P]?\d+", "0", regex=True)
    usual = stems.value_counts(normalize=True)
    return 0 if usual.iloc[0] < 0.8 else 2 if names.str.isdigit().mean() >= 0.8 else 1
