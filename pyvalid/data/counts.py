"""The counts record that every model, engine and check receives."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from pyvalid.support.provenance import Recorded

ONE_BATCH = "all"


@dataclass(frozen=True, eq=False, repr=False)
class Counts(Recorded):
    """Raw counts of genes and spike-ins in the same cells. The readers check them; this record trusts them."""

    matrix: sparse.csr_array
    """(gene, cell) integers, with no stored zeros."""
    genes: pd.Index
    cells: pd.Index
    batch: NDArray[np.str_]
    """Each cell's batch label."""
    spike_counts: NDArray[np.int64]
    """(spike-in, cell); it has no rows when there are no spike-ins."""
    molecules: pd.Series
    """Molecules of each spike-in added to each cell, indexed by the spike-in's name."""
    cell_table: pd.DataFrame
    """Whatever else is known about the cells, indexed like ``cells``."""
    gene_table: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Whatever else is known about the genes, indexed like ``genes``. It has a ``symbol`` if the file had them."""
    filtered_out: "Counts | None" = None
    """The genes that a filter removed, in the same cells. No model sees them, but their means can be compared."""
    used_columns: frozenset[str] = frozenset()
    """The columns of the cell table that an option named. No other is written to a file, unless a model reads it."""

    def __post_init__(self) -> None:
        if not self.gene_table.index.equals(self.genes):
            object.__setattr__(self, "gene_table", self.gene_table.reindex(self.genes))

    @classmethod
    def from_arrays(
        cls,
        matrix: ArrayLike | sparse.sparray,
        *,
        genes: Sequence[str] | pd.Index | None = None,
        cells: Sequence[str] | pd.Index | None = None,
        batch: ArrayLike | None = None,
        spike_counts: ArrayLike | None = None,
        molecules: ArrayLike | pd.Series = (),
        cell_table: pd.DataFrame | None = None,
        gene_table: pd.DataFrame | None = None,
        filtered_out: "Counts | None" = None,
    ) -> Self:
        """Build the record from a (gene, cell) matrix, numbering whatever has no names."""
        stored = _canonical(matrix)
        n_genes, n_cells = stored.shape
        amounts = np.asarray(molecules, dtype=float)
        spikes = _names("spike_in", len(amounts), molecules.index if isinstance(molecules, pd.Series) else None)
        gene_names, cell_names = _names("gene", n_genes, genes), _names("cell", n_cells, cells)
        return cls(
            matrix=stored,
            genes=gene_names,
            cells=cell_names,
            batch=np.full(n_cells, ONE_BATCH) if batch is None else np.array([*map(str, np.asarray(batch))], dtype=str),
            spike_counts=np.zeros((len(amounts), n_cells), np.int64)
            if spike_counts is None
            else np.asarray(spike_counts, dtype=np.int64),
            molecules=pd.Series(amounts, index=spikes, name="molecules"),
            cell_table=pd.DataFrame(index=cell_names) if cell_table is None else cell_table.set_axis(cell_names),
            gene_table=pd.DataFrame(index=gene_names) if gene_table is None else gene_table.set_axis(gene_names),
            filtered_out=filtered_out,
        )

    @property
    def has_spikes(self) -> bool:
        return len(self.molecules) > 0

    @property
    def symbols(self) -> pd.Series | None:
        """Each gene's symbol, unless there are none or the genes' names already say them."""
        if "symbol" not in self.gene_table:
            return None
        symbols = self.gene_table["symbol"]
        pairs = zip(self.genes.tolist(), symbols.fillna("").tolist(), strict=True)
        return None if all(not symbol or f"{gene}_".startswith(f"{symbol}_") for gene, symbol in pairs) else symbols

    @cached_property
    def batches(self) -> pd.Index:
        """Batch labels in order of first appearance, which is BASiCS's order too."""
        return pd.Index(pd.unique(self.batch), name="batch", dtype=str)

    @cached_property
    def batch_codes(self) -> NDArray[np.intp]:
        """Each cell's position in ``batches``."""
        return self.batches.get_indexer(self.batch)

    @property
    def coords(self) -> dict[str, pd.Index]:
        """The labels of the dimensions that parameters run over."""
        return {"gene": self.genes, "cell": self.cells, "batch": self.batches}

    def select(
        self, *, genes: NDArray | None = None, cells: NDArray | None = None, spikes: NDArray | None = None
    ) -> Self:
        """Keep some genes, cells or spike-ins, each given as a mask or as positions."""
        kept = self
        if genes is not None:
            kept = replace(
                kept, matrix=kept.matrix[genes], genes=kept.genes[genes], gene_table=kept.gene_table.iloc[genes]
            )
        if spikes is not None:
            kept = replace(kept, spike_counts=kept.spike_counts[spikes], molecules=kept.molecules.iloc[spikes])
        if cells is not None:
            matrix = kept.matrix[:, cells]
            matrix.sort_indices()
            kept = replace(
                kept,
                matrix=matrix,
                cells=kept.cells[cells],
                batch=kept.batch[cells],
                spike_counts=kept.spike_counts[:, cells],
                cell_table=kept.cell_table.iloc[cells],
                filtered_out=kept.filtered_out and kept.filtered_out.select(cells=cells),
            )
        return kept

    def without_spikes(self) -> Self:
        return self.select(spikes=np.array([], dtype=int))

    def unfiltered(self) -> Self:
        """These genes, followed by those that a filter removed."""
        if (others := self.filtered_out) is None:
            return self
        return replace(
            self,
            matrix=sparse.vstack([self.matrix, others.matrix], format="csr"),
            genes=self.genes.append(others.genes),
            gene_table=pd.concat([self.gene_table, others.gene_table]),
            filtered_out=None,
        )

    def digest(self) -> str:
        """Changes with anything that a model can see."""
        matrix = self.matrix
        digest = hashlib.sha256(repr((list(self.genes), self.cell_table.to_csv())).encode())
        for array in (matrix.data, matrix.indices, matrix.indptr, self.spike_counts, self.batch_codes, self.molecules):
            digest.update(np.ascontiguousarray(array, dtype=float).data)
        return digest.hexdigest()[:16]

    def difference(self, other: "Counts") -> str | None:
        """Name the first thing that a model would see differently in ``other``, or None if there is none."""
        for what, ours, theirs in [
            ("genes", self.genes, other.genes),
            ("cells", self.cells, other.cells),
            ("spike-ins", self.molecules.index, other.molecules.index),
        ]:
            if len(ours) != len(theirs):
                return f"the number of {what} ({len(ours):,} against {len(theirs):,})"
            if not ours.equals(theirs):
                first = int(np.argmax(ours != theirs))
                return f"the names or order of the {what} ({ours[first]!r} against {theirs[first]!r})"
        if not np.array_equal(self.batch, other.batch):
            return "the cells' batches"
        if not np.allclose(self.molecules, other.molecules, rtol=1e-8, atol=0):
            return "the spike-ins' molecules"
        if (self.matrix != other.matrix).nnz or not np.array_equal(self.spike_counts, other.spike_counts):
            return "the counts"
        return None

    def __str__(self) -> str:
        sizes = {"gene": len(self.genes), "cell": len(self.cells), "spike-in": len(self.molecules)}
        parts = [f"{size:,} {what}{'' if size == 1 else 's'}" for what, size in sizes.items()]
        return f"{', '.join(parts)}, {len(self.batches)} batch{'' if len(self.batches) == 1 else 'es'}"

    def __repr__(self) -> str:
        return f"<Counts: {self}>"


def _canonical(matrix: ArrayLike | sparse.sparray) -> sparse.csr_array:
    """One copy, with the narrowest indices that fit."""
    given = sparse.csr_array(matrix, dtype=None if sparse.issparse(matrix) else np.int64)
    index = sparse.get_index_dtype(maxval=max(given.nnz, *given.shape))
    parts = given.data.astype(np.int64), given.indices.astype(index), given.indptr.astype(index)
    stored = sparse.csr_array(parts, shape=given.shape)
    stored.sum_duplicates()
    stored.eliminate_zeros()
    return stored


def _names(kind: str, size: int, given: Sequence[str] | pd.Index | None) -> pd.Index:
    names = [f"{kind}_{number}" for number in range(1, size + 1)] if given is None else given
    return pd.Index(names, name=kind, dtype=str)
