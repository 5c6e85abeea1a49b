"""R objects, read without R: a SingleCellExperiment, or a bare matrix or data frame."""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import rdata
import xarray as xr
from scipy import sparse

from pyvalid.data.assay import Assay, as_text, named
from pyvalid.data.formats.layers import choose_layer, refuse_layer
from pyvalid.data.formats.memory import as_sparse, from_frame
from pyvalid.errors import InputError, some

_NULL = "\x01NULL\x01"  # How R stores NULL in a slot.
_SPIKES = re.compile("spike|ercc|sirv", re.IGNORECASE)
_ADVICE = "Save a SingleCellExperiment with its counts in memory, or the count matrix alone, with saveRDS()."


def read(path: Path, layer: str | None) -> Assay:
    try:
        with warnings.catch_warnings(action="ignore"):  # One for each R class that stays a plain record.
            found = rdata.read_rds(path)
    except Exception as error:  # rdata has no error type of its own, and fails in many ways on a damaged file.
        raise InputError(f"Cannot read {path} as an R data file ({error!r}). {_ADVICE}") from error
    if isinstance(found, dict):  # The objects of an .rda file, or a list.
        usable = {name: value for name, value in found.items() if _is_experiment(value)} or found
        if len(usable) != 1:
            raise InputError(f"{path} holds {len(usable)} objects ({some(usable)}). Save one alone, with saveRDS().")
        (found,) = usable.values()
    if isinstance(found, pd.DataFrame):
        return from_frame(found, layer)
    if _is_experiment(found):
        return _with_alternatives(found, layer)
    refuse_layer(layer, "an R matrix")
    matrix, (genes, cells) = _matrix(found)
    return Assay(matrix, _table(None, genes, "gene", matrix.shape[0]), _table(None, cells, "cell", matrix.shape[1]))


def _is_experiment(value: Any) -> bool:
    return hasattr(value, "assays") and hasattr(value, "colData")


def _slot(value: Any, *names: str) -> Any:
    """Follow slots and list items; None if one is absent or NULL."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return None if isinstance(value, str) and value == _NULL else value


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def _with_alternatives(experiment: SimpleNamespace, layer: str | None) -> Assay:
    """The main experiment, with the spike-ins of its alternative experiments as further rows."""
    assay = _experiment(experiment, layer)
    for name, holder in (_slot(experiment, "int_colData", "listData", "altExps", "listData") or {}).items():
        if _SPIKES.search(name):
            spikes = _experiment(holder.se, None)
            known = spikes.features
            listed = _slot(experiment, "metadata", "SpikeInput")
            if isinstance(listed, pd.DataFrame) and known.columns.empty:  # Where BASiCS 2.0 kept them.
                known = listed.set_axis(as_text(listed.iloc[:, 0])).reindex(known.index)
            features = _with_molecules(known)
            assay = assay.with_spikes(replace(spikes, features=features, cells=assay.cells))
    return assay


def _with_molecules(known: pd.DataFrame) -> pd.DataFrame:
    columns = [name for name in known if str(name).lower() == "molecules"]
    # BASiCS takes a table of names and molecules, whatever its two columns are called.
    if not columns and known.shape[1] == 2 and as_text(known.iloc[:, 0]).equals(known.index):
        columns = [known.columns[1]]
    return named(known.index).assign(molecules=known[columns[0]].to_numpy() if columns else np.nan)


def _experiment(experiment: SimpleNamespace, layer: str | None) -> Assay:
    assays = _slot(experiment, "assays", "data", "listData")
    if isinstance(assays, list):
        assays = {str(number): matrix for number, matrix in enumerate(assays, 1)}
    if not assays:
        raise InputError(f"The experiment holds no assay, or is from before Bioconductor 3.10. {_ADVICE}")
    names = [*map(str, assays)]
    chosen, others = choose_layer(layer, names, "counts" if "counts" in names else names[0])
    matrix, (genes, cells) = _matrix(assays[chosen])
    ranges = _slot(experiment, "rowRanges")
    genes = _first(
        _slot(experiment, "NAMES"), _slot(ranges, "partitioning", "NAMES"), _slot(ranges, "ranges", "NAMES"), genes
    )
    cells = _first(_slot(experiment, "colData", "rownames"), cells)
    features = _table(_slot(_first(ranges, experiment), "elementMetadata"), genes, "gene", matrix.shape[0])
    return Assay(matrix, features, _table(experiment.colData, cells, "cell", matrix.shape[1]), chosen, others)


def _matrix(value: Any) -> tuple[sparse.sparray, list[Any]]:
    """A dense or sparse R matrix, and the names on its two axes."""
    if isinstance(value, xr.DataArray | np.ndarray) and value.ndim == 2:
        names = [value.indexes.get(dim) for dim in value.dims] if isinstance(value, xr.DataArray) else [None, None]
        values = value.data if isinstance(value, xr.DataArray) else value
        return as_sparse(values.astype(float).filled(np.nan) if np.ma.isMaskedArray(values) else values), names
    kind = str(_first(_slot(value, "class"), [type(value).__name__])[0])
    if kind == "dgCMatrix":
        matrix = sparse.csc_array((value.x, value.i, value.p), shape=tuple(value.Dim))
    elif kind == "dgRMatrix":
        matrix = sparse.csr_array((value.x, value.j, value.p), shape=tuple(value.Dim))
    elif kind == "dgTMatrix":
        matrix = sparse.coo_array((value.x, (value.i, value.j)), shape=tuple(value.Dim)).tocsr()
    elif kind == "dgeMatrix":
        matrix = as_sparse(value.x.reshape(value.Dim, order="F"))
    else:
        raise InputError(f"Cannot read counts from an R object of class {kind}. {_ADVICE}")
    return matrix, list(value.Dimnames.values() if isinstance(value.Dimnames, dict) else value.Dimnames)


def _table(frame: Any, names: Any, kind: str, size: int) -> pd.DataFrame:
    """The plain columns of an S4 DataFrame."""
    table = named(_first(names, [f"{kind}_{number}" for number in range(1, size + 1)]))
    for name, column in (_slot(frame, "listData") or {}).items():
        if getattr(column, "shape", None) == (size,):
            table[str(name)] = pd.Series(column.data if isinstance(column, xr.DataArray) else column).array
    return table
