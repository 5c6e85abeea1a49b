"""Counts that are already Python objects."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.data.assay import Assay, as_text, named
from pyvalid.data.counts import Counts
from pyvalid.data.formats.layers import choose_place, refuse_layer
from pyvalid.support.errors import InputError, some

if TYPE_CHECKING:
    from anndata import AnnData


def from_counts(counts: Counts, layer: str | None) -> Assay:
    refuse_layer(layer, "a Counts")
    spikes = Assay(sparse.csr_array(counts.spike_counts), counts.molecules.to_frame(), counts.cell_table)
    return Assay(counts.matrix, named(counts.genes), counts.cell_table).with_spikes(spikes)


def from_frame(frame: pd.DataFrame, layer: str | None) -> Assay:
    """Rows are genes. The names are the index, or a first column of text if the index only numbers the rows."""
    refuse_layer(layer, "a DataFrame")
    is_text = ~np.array([pd.api.types.is_numeric_dtype(dtype) for dtype in frame.infer_objects().dtypes], dtype=bool)
    if is_text[:1].any() and pd.api.types.is_integer_dtype(frame.index):
        frame, is_text = frame.iloc[:, 1:].set_axis(frame.iloc[:, 0]), is_text[1:]
    if is_text.any():
        raise InputError(f"Some columns of the DataFrame are not numbers: {some(frame.columns[is_text])}. Drop them.")
    if frame.size and all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in frame.dtypes):
        matrix = frame.sparse.to_coo()
    else:
        matrix = frame.to_numpy(dtype=float, na_value=np.nan)
    return Assay(as_sparse(matrix), named(frame.index), named(frame.columns))


def from_anndata(data: "AnnData", layer: str | None) -> Assay:
    layers = {f"layers/{name}": matrix for name, matrix in data.layers.items() if name is not None}
    matrices = {"X": data.X, **layers, "raw/X": None if data.raw is None else data.raw.X}
    place, chosen, others = choose_place(layer, [place for place, matrix in matrices.items() if matrix is not None])
    obs, var = _in_memory(data.obs), _in_memory(data.var)
    if place == "raw/X":
        var = with_marks(_in_memory(data.raw.var), var)
    return cells_by_genes(matrices[place], obs, var, chosen, others)


def with_marks(raw_var: pd.DataFrame, var: pd.DataFrame) -> pd.DataFrame:
    """Spike-ins that were marked after ``.raw`` was set are spike-ins in ``.raw`` too."""
    marks = var.loc[~var.index.duplicated(), var.columns.intersection(["molecules", "is_spike"])]
    return raw_var.assign(**marks.drop(columns=raw_var.columns, errors="ignore").reindex(raw_var.index))


def cells_by_genes(matrix: Any, obs: pd.DataFrame, var: pd.DataFrame, layer: str, others: tuple[str, ...]) -> Assay:
    """The parts of an AnnData as an Assay."""
    features, cells = (table.set_axis(as_text(table.index)) for table in (var, obs))
    return Assay(as_sparse(matrix).T, features, cells, layer, others)


def as_sparse(matrix: Any) -> sparse.sparray:
    """Any numeric matrix, in memory or not, as a sparse array."""
    matrix = _in_memory(matrix)
    if matrix.ndim != 2:
        raise InputError(f"The counts have {matrix.ndim} dimensions, not 2. Give a matrix of genes and cells.")
    if matrix.dtype.kind not in "iuf":
        raise InputError(f"The matrix holds values of type {matrix.dtype}, not numbers. Give raw integer counts.")
    if sparse.issparse(matrix):
        return sparse.csc_array(matrix) if matrix.format == "csc" else sparse.csr_array(matrix)
    # Block by block, so that a dense matrix on disk is never in memory whole. SciPy has no 16-bit floats.
    step, dtype = max(1, 10**7 // max(1, matrix.shape[1])), np.promote_types(matrix.dtype, np.int16)
    blocks = [sparse.csr_array(np.asarray(matrix[at : at + step], dtype)) for at in range(0, matrix.shape[0], step)]
    return sparse.vstack(blocks, format="csr") if blocks else sparse.csr_array(matrix.shape)


def _in_memory(part: Any) -> Any:
    """A table or sparse matrix of a backed or lazy AnnData, read."""
    part = part.to_memory() if hasattr(type(part), "to_memory") else part
    return part.compute() if hasattr(type(part), "compute") else part
