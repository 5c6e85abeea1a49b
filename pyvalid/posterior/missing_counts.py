"""The counts of a fit that came without them, as a published chain does."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.support.errors import InputError

SUPPLY_COUNTS = "Convert it again with the counts that it was fitted to: pyvalid convert CHAIN OUT.nc --counts COUNTS."


class MissingCounts(Counts):
    """The names of a fit's genes, cells and batches, where some or all of the genes have no counts.

    It stands wherever Counts do, and asking for its ``matrix`` is an error that tells the user what is missing.
    """

    known: Counts
    """The genes that do have counts, which may be none."""

    def __init__(self, genes: Sequence[str] | pd.Index, known: Counts) -> None:
        names = pd.Index(genes, name="gene", dtype=str)
        vars(self).update(vars(known), genes=names, gene_table=known.gene_table.reindex(names), known=known)

    @property
    def matrix(self) -> NoReturn:
        raise InputError(f"This needs the counts, but the fit has {self.shortfall}. {SUPPLY_COUNTS}")

    @property
    def shortfall(self) -> str:
        """What is missing, in words that follow "the fit has"."""
        lacking = len(self.genes) - len(self.known.genes)
        return f"no counts for {lacking:,} of its {len(self.genes):,} genes" if len(self.known.genes) else "no counts"

    def select(  # type: ignore[override]
        self, *, genes: NDArray | None = None, cells: NDArray | None = None, spikes: NDArray | None = None
    ) -> Counts:
        names = self.genes if genes is None else self.genes[genes]
        positions = self.known.genes.get_indexer(names)
        return covering(self.known.select(genes=positions[positions >= 0], cells=cells, spikes=spikes), names)

    def difference(self, other: Counts) -> str | None:
        """Compare the names, and whatever counts both have."""
        if not self.genes.equals(other.genes):
            return f"the genes ({len(self.genes):,} against {len(other.genes):,}, or their names or order)"
        both = self.known.genes.intersection(known_counts(other).genes)
        ours, theirs = (each.select(genes=each.genes.get_indexer(both)) for each in (self.known, known_counts(other)))
        return ours.difference(theirs) if len(both) else ours.without_spikes().difference(theirs.without_spikes())

    def __str__(self) -> str:
        batches = f"{len(self.batches)} batch{'' if len(self.batches) == 1 else 'es'}"
        return f"{len(self.genes):,} genes, {len(self.cells):,} cells, {batches}, with {self.shortfall}"


def names_only(genes: Sequence[str] | pd.Index, cells: Sequence[str] | pd.Index, batch: NDArray) -> MissingCounts:
    """A record with no counts at all. ``batch`` is each cell's batch label."""
    return MissingCounts(genes, Counts.from_arrays(np.zeros((0, len(cells))), cells=cells, batch=batch))


def known_counts(counts: Counts) -> Counts:
    """The genes that have counts: all of them, in an ordinary fit."""
    return counts.known if isinstance(counts, MissingCounts) else counts


def covering(known: Counts, genes: Sequence[str] | pd.Index) -> Counts:
    """The counts of a fit of ``genes``, given those that are known: the inverse of ``known_counts``."""
    return known if len(known.genes) == len(genes) else MissingCounts(genes, known)
