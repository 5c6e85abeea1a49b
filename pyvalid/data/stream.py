"""Counts whose genes and cells are known, and whose matrix is read a chunk of cells at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data.counts import Counts
from pyvalid.data.rules.values import whole_counts
from pyvalid.data.stored import CHUNK_ENTRIES, require_room
from pyvalid.support.provenance import Recorded
from pyvalid.support.threads import slices


class Chunk(NamedTuple):
    """The counts of some consecutive cells of a CountStream."""

    cells: slice
    """Their positions in the stream."""
    matrix: sparse.csr_array
    """(cell, gene) int32, with sorted indices and no stored zeros."""
    spike_counts: NDArray[np.int64]
    """(spike-in, cell)."""


class OnDisk(Protocol):
    """What a stream needs of a (feature, cell) matrix. StoredMatrix explains the members."""

    @property
    def path(self) -> Path: ...

    @property
    def shape(self) -> tuple[int, int]: ...

    def entries(self) -> NDArray[np.int64]: ...

    def blocks(self, cells: NDArray[np.intp]) -> Iterator[sparse.csr_array]: ...


@dataclass(frozen=True, eq=False)
class Unread:
    """Where a stream's counts are: a matrix in a file, and the ascending positions in it of what was chosen."""

    matrix: OnDisk
    genes: NDArray[np.intp]
    spikes: NDArray[np.intp]
    cells: NDArray[np.intp]
    rounding: bool


@dataclass(frozen=True, eq=False, repr=False)
class CountStream(Recorded):
    """What ``open_counts`` gives. It holds no open file, so it can be pickled and read by another process."""

    known: Counts
    """Everything that is in memory. Its counts are all zero while they are ``unread``."""
    unread: Unread | None = None

    @property
    def genes(self) -> pd.Index:
        return self.known.genes

    @property
    def gene_table(self) -> pd.DataFrame:
        return self.known.gene_table

    @property
    def symbols(self) -> pd.Series | None:
        return self.known.symbols

    @property
    def cells(self) -> pd.Index:
        return self.known.cells

    @property
    def cell_table(self) -> pd.DataFrame:
        return self.known.cell_table

    @property
    def batch(self) -> NDArray[np.str_]:
        return self.known.batch

    @property
    def molecules(self) -> pd.Series:
        return self.known.molecules

    def select(
        self, *, genes: NDArray | None = None, cells: NDArray | None = None, spikes: NDArray | None = None
    ) -> Self:
        """Keep some genes, cells or spike-ins, each given as a mask or as positions. They stay in the file's order."""
        sizes = {"genes": len(self.genes), "cells": len(self.cells), "spikes": len(self.molecules)}
        given = {"genes": genes, "cells": cells, "spikes": spikes}
        chosen = {axis: np.unique(np.arange(sizes[axis])[at]) for axis, at in given.items() if at is not None}
        unread = self.unread and replace(
            self.unread, **{axis: getattr(self.unread, axis)[at] for axis, at in chosen.items()}
        )
        return replace(self, known=self.known.select(**chosen), unread=unread)

    def chunks(self) -> Iterator[Chunk]:
        """Every cell once, in order, a few million counts above zero at a time. The values are checked as they come."""
        known, unread = self.known, self.unread
        if unread is None:
            by_cell = known.matrix.astype(np.int32).T.tocsr()
            for cells in slices(len(self.cells), by_cell.nnz // max(len(self.cells), 1), values=CHUNK_ENTRIES):
                yield Chunk(cells, by_cell[cells], known.spike_counts[:, cells])
            return
        cells = slice(0, 0)
        for block in unread.matrix.blocks(unread.cells):
            cells = slice(cells.stop, cells.stop + block.shape[0])
            genes, spikes = (
                whole_counts(
                    (block if len(at) == block.shape[1] else block[:, at]).T,
                    names,
                    self.cells[cells],
                    place=str(unread.matrix.path),
                    rounding=unread.rounding,
                )
                for at, names in [(unread.genes, self.genes), (unread.spikes, self.molecules.index)]
            )
            genes.sum_duplicates()
            genes.eliminate_zeros()
            yield Chunk(cells, genes.T, spikes.toarray().astype(np.int64))

    def read(self) -> Counts:
        """All the counts at once. A selection that cannot fit in memory is refused."""
        if self.unread is None or not len(self.cells):
            return self.known
        if len(self.genes) > self.unread.matrix.shape[0] / 2:  # The file tells the entries of all its genes only.
            require_room(int(self.unread.matrix.entries()[self.unread.cells].sum()))
        genes, spikes, entries = [], [], 0
        for chunk in self.chunks():
            require_room(entries := entries + chunk.matrix.nnz)  # Not every layout tells its size beforehand.
            genes.append(chunk.matrix)
            spikes.append(chunk.spike_counts)
        matrix = sparse.vstack(genes, format="csr")
        genes.clear()
        matrix = matrix.T.tocsr()
        matrix.data = matrix.data.astype(np.int64)
        return replace(self.known, matrix=matrix, spike_counts=np.hstack(spikes))

    def __str__(self) -> str:
        return str(self.known)

    def __repr__(self) -> str:
        return f"<CountStream: {self}>"
