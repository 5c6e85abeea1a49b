"""Counts that are already Python objects."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.data.assay import Assay, as_text, named
from pyvalid.data.counts import Counts
from pyvalid.data.formats.delimited import looks_numeric
from pyvalid.data.formats.layers import Layers, choose_layer, refuse_layer
from pyvalid.data.formats.tables import not_numbers, require_header
from pyvalid.data.rules.names import describes_genes, is_heading
from pyvalid.data.stored import CHUNK_ENTRIES, StoredMatrix, require_numbers, scipy_type
from pyvalid.support.errors import InputError
from pyvalid.support.threads import slices

if TYPE_CHECKING:
    from anndata import AnnData


def from_counts(counts: Counts, layer: str | None) -> Assay:
    refuse_layer(layer, "a Counts")
    spikes = Assay(sparse.csr_array(counts.spike_counts), counts.molecules.to_frame(), counts.cell_table)
    return Assay(counts.matrix, counts.gene_table, counts.cell_table, batch=counts.batch).with_spikes(spikes)


def from_frame(frame: pd.DataFrame, layer: str | None) -> Assay:
    """Rows are genes. The names are the index, or a column of names if the index only numbers the rows."""
    refuse_layer(layer, "a DataFrame")
    has_text_header = not pd.api.types.is_numeric_dtype(frame.columns)
    frame = frame.infer_objects().set_axis(as_text(frame.columns), axis=1)
    is_text = np.array([dtype.kind not in "iuf" for dtype in frame.dtypes], dtype=bool)
    if frame.size and pd.api.types.is_integer_dtype(frame.index):
        numbers = np.sort(frame.index)  # Sorting a table takes its row numbers along.
        is_numbering = frame.index.name is None and (np.diff(numbers) == 1).all() and numbers[0] <= 1
        first = str(frame.columns[0])
        has_ids = is_heading(first) and first not in ("X", "V1") and (frame.dtypes.iloc[0].kind in "iu")
        if is_text[0] or (is_numbering and (is_text.any() or has_ids)):
            at = int(np.argmax(is_text))
            others = np.arange(len(is_text)) != at
            frame, is_text = frame.loc[:, others].set_axis(frame.iloc[:, at]), is_text[others]
    corner, text, frame = str(frame.index.name or ""), frame.loc[:, is_text], frame.loc[:, ~is_text]
    for name, column in text.loc[:, ~describes_genes(text.columns)].items():
        is_number = as_text(column).map(looks_numeric).to_numpy(bool)
        if is_number.sum() > len(column) / 2:
            at = int(np.argmin(is_number))
            raise InputError(
                f"Column {name!r} of the DataFrame holds text among its numbers, such as {column.iloc[at]!r} for "
                f"{frame.index[at]!r}. Convert it to numbers, or drop it."
            )
    if has_text_header and frame.size:
        require_header(corner, [*frame.columns], "The DataFrame")
    if frame.size and all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in frame.dtypes):
        matrix = frame.sparse.to_coo()
    else:
        matrix = frame.to_numpy(dtype=float, na_value=np.nan)
    features = text.loc[:, ~text.columns.duplicated()].set_axis(as_text(frame.index))
    notes = not_numbers("columns", [*text.columns])
    return Assay(as_sparse(matrix), features, named(frame.columns), corner=corner, notes=notes)


def from_anndata(data: "AnnData", layer: str | None) -> Assay:
    layers = {f"layers/{name}": matrix for name, matrix in data.layers.items() if name is not None}
    matrices = {"X": data.X, **layers, "raw/X": None if data.raw is None else data.raw.X}
    obs, var = _in_memory(data.obs), _in_memory(data.var)

    def read(place: str) -> Assay:
        genes = with_marks(_in_memory(data.raw.var), var) if place == "raw/X" else var
        return cells_by_genes(as_sparse(matrices[place]).T, obs, genes)

    places = {place: partial(read, place) for place, matrix in matrices.items() if matrix is not None}
    return choose_layer(layer, by_short_name(places), "X")


def by_short_name(places: Layers) -> Layers:
    """Name an AnnData's ``X``, ``layers/NAME`` and ``raw/X``. One whose short name is taken goes by its place."""
    layers: dict[str, Any] = {}
    for place, read in places.items():
        short = "raw" if place == "raw/X" else place.removeprefix("layers/")
        layers[place if short in layers else short] = read
    return layers


def with_marks(raw_var: pd.DataFrame, var: pd.DataFrame) -> pd.DataFrame:
    """Spike-ins that were marked after ``.raw`` was set are spike-ins in ``.raw`` too."""
    marks = var.loc[~var.index.duplicated(), var.columns.intersection(["molecules", "is_spike"])]
    return raw_var.assign(**marks.drop(columns=raw_var.columns, errors="ignore").reindex(raw_var.index))


def cells_by_genes(matrix: sparse.sparray | StoredMatrix, obs: pd.DataFrame, var: pd.DataFrame) -> Assay:
    """An AnnData's tables and its transposed matrix, as an Assay."""
    features, cells = (table.set_axis(as_text(table.index)) for table in (var, obs))
    return Assay(matrix, features, cells)


def as_sparse(matrix: Any) -> sparse.sparray:
    """Any numeric matrix, in memory or not, as a sparse array."""
    matrix = _in_memory(matrix)
    require_numbers(matrix)
    if sparse.issparse(matrix):
        return sparse.csc_array(matrix) if matrix.format == "csc" else sparse.csr_array(matrix)
    # Block by block, so that a dense matrix on disk is never in memory whole.
    parts = slices(*matrix.shape, values=CHUNK_ENTRIES)
    blocks = [sparse.csr_array(scipy_type(matrix[part])) for part in parts]
    return sparse.vstack(blocks, format="csr") if blocks else sparse.csr_array(matrix.shape)


def _in_memory(part: Any) -> Any:
    """A table or sparse matrix of a backed or lazy AnnData, read."""
    part = part.to_memory() if hasattr(type(part), "to_memory") else part
    return part.compute() if hasattr(type(part), "compute") else part
