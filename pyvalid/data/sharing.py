"""What of the user's tables may be written to a file.

Fits and reports are sent to other people, and a cell table can hold anything, such as patients' names.
"""

from collections.abc import Iterable
from dataclasses import replace

from pyvalid.data.counts import Counts
from pyvalid.data.rules.features import name_columns


def shareable(counts: Counts, also: Iterable[str] = ()) -> Counts:
    """The counts with only the cells' columns that were used or are named here, and the genes' symbols and IDs."""
    used, table = counts.used_columns.union(also), counts.cell_table
    kept = table.loc[:, [str(name) in used for name in table.columns]]
    return replace(counts, cell_table=kept, gene_table=name_columns(counts.gene_table), used_columns=used)
