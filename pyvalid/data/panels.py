"""Genes that some cells never measured, as when samples with different lists of genes are put together.

The matrix holds zeros for them. A panel is one such list: each cell has the number of its own, and each gene the
numbers of those that lack it. Both are columns of the tables, so they follow any choice of genes and cells.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.assay import as_text

PANEL, LACKING = "gene_panel", "not_in_panels"


def with_panels(
    genes: pd.DataFrame, cells: pd.DataFrame, measured: NDArray[np.bool_], panel: NDArray[np.integer]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables of genes and cells, marked. ``measured`` is (gene, panel), and ``panel`` is each cell's."""
    if measured.all():
        return genes, cells
    distinct, same = np.unique(measured, axis=1, return_inverse=True)
    lacking = [" ".join(map(str, np.flatnonzero(~row))) for row in distinct]
    return genes.assign(**{LACKING: lacking}), cells.assign(**{PANEL: same.ravel()[panel]})


def unmeasured(genes: pd.DataFrame, cells: pd.DataFrame) -> NDArray[np.bool_]:
    """Which genes some of these cells never measured."""
    if LACKING not in genes or PANEL not in cells:
        return np.zeros(len(genes), dtype=bool)
    present, (codes, lists) = set(as_text(cells[PANEL].unique())), as_text(genes[LACKING]).factorize()
    return np.array([not present.isdisjoint(each.split()) for each in lists], dtype=bool)[codes]
