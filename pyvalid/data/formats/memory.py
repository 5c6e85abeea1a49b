"""Counts that are already Python objects."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.data.assay import Assay, as_text, named
from pyvalid.data.counts import Counts
from pyvalid.data.formats.layers import choose_layer, refuse_layer
from pyvalid.errors import InputError, some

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
    if is_text[:1].any() and isinstance(frame.index, pd.RangeIndex):
        frame, is_text = frame.iloc[:, 1:].set_axis(frame.iloc[:, 0]), is_text[1:]
    if is_text.any():
        raise InputError(f"Some columns of the DataFrame are not numbers: {some(frame.columns[is_text])}. Drop them.")
    if frame.size and all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in frame.dtypes):
        matrix = frame.sparse.to_coo()
    else:
        matrix = frame.to_numpy(dtype=float, na_value=np.nan)
    return Assay(as_sparse(matrix), named(frame.index), named(frame.columns))


def from_anndata(data: "AnnData", layer: str | None) -> Assay:
    layers = [name for name, _ in data.layers.items() if name is not None]
    available = ["X"] * (data.X is not None) + layers + ["raw"] * (data.raw is not None)
    chosen, others = choose_layer(layer, available, "X")
    if chosen == "raw" and chosen not in layers:
        return cells_by_genes(data.raw.X, data.obs, with_marks(data.raw.var, data.var), chosen, others)
    return cells_by_genes(data.layers[chosen] if chosen in layers else data.X, data.obs, data.var, chosen, others)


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
    if hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    if hasattr(matrix, "compute"):
        matrix = matrix.compute()
    if matrix.dtype.kind not in "iuf":
        raise InputError(f"The matrix holds values of type {matrix.dtype}, not numbers. Give raw integer counts.")
    if sparse.issparse(matrix):
        return sparse.csc_array(matrix) if matrix.format == "csc" else sparse.csr_array(matrix)
    # Block by block, so that a dense matrix on disk is never in memory whole. SciPy has no 16-bit floats.
    step, dtype = max(1, 10**7 // max(1, matrix.shape[1])), np.promote_types(matrix.dtype, np.int16)
    blocks = [sparse.csr_array(np.asarray(matrix[at : at + step], dtype)) for at in range(0, matrix.shape[0], step)]
    return sparse.vstack(blocks, format="csr") if blocks else sparse.csr_array(matrix.shape)
