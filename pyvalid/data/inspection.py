"""``inspect``: what was read, before any filter."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.data.filters import filter_counts
from pyvalid.data.opening import MOLECULES_ADVICE
from pyvalid.data.options import ReadOptions
from pyvalid.data.quality import cell_lines, spike_lines
from pyvalid.data.read import read_counts
from pyvalid.support.errors import some
from pyvalid.support.options import public

_MOST_BATCHES = 10


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """Unfiltered counts, and what the reader had to say about them."""

    counts: Counts
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The sizes. ``total_count`` leaves out the spike-ins."""
        counts = self.counts
        return {
            "genes": len(counts.genes),
            "cells": len(counts.cells),
            "spike_ins": len(counts.molecules),
            "batches": len(counts.batches),
            "total_count": int(counts.matrix.sum()),
            "cells_per_batch": dict(zip(counts.batches, np.bincount(counts.batch_codes).tolist(), strict=True)),
            "cell_columns": [*map(str, counts.cell_table.columns)],
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        counts, sizes = self.counts, self.to_dict()
        totals, filtered = counts.matrix.sum(axis=0), filter_counts(counts)
        batches = [f"{name} ({size:,})" for name, size in sizes["cells_per_batch"].items()]
        lines = [
            f"{counts}.",
            f"Genes: {some(counts.genes, 3) or 'none'}.",
            f"Cells: {some(counts.cells, 3)}.",
            f"Gene counts: {sizes['total_count']:,} in all; "
            f"a cell has {totals.min():,} to {totals.max():,}, median {np.median(totals):,.0f}.",
            f"Cell columns: {some(sizes['cell_columns'], 30) or 'none'}.",
            *([f"Cells in each batch: {', '.join(batches)}."] if 1 < len(batches) <= _MOST_BATCHES else []),
            *spike_lines(counts),
            *self.notes,
            *cell_lines(counts),
            f"The default filter would keep {filtered.counts if len(filtered.removed) else 'everything'}.",
        ]
        return "\n".join(lines)


@public()
def inspect(source: Any, **options: Unpack[ReadOptions]) -> Inspection:
    """Read counts and describe them. Spike-ins need no molecules yet.

    Parameters
    ----------
    source
        A path, an AnnData, a DataFrame with a row for each gene, or Counts.

    Returns
    -------
    Inspection
        The unfiltered ``counts`` and the reader's ``notes``. Printing it gives the description.
    """
    notes: list[str] = []
    counts = read_counts(source, need_molecules=False, tell=notes.append, **options)
    if counts.molecules.isna().any():
        notes.append(f"The spike-ins' amounts are unknown. {MOLECULES_ADVICE}")
    return Inspection(counts, notes)
