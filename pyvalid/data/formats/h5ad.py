"""AnnData files.

Importing anndata takes several times as long as reading a typical file, and it loads every layer. So files in its
current, documented encoding are read with h5py, and older ones are left to anndata.
"""

import warnings
from pathlib import Path
from typing import Any

import h5py
import pandas as pd
from scipy import sparse

from pyvalid.data.assay import Assay
from pyvalid.data.formats.hdf5 import compressed, open_hdf5
from pyvalid.data.formats.layers import choose_layer
from pyvalid.data.formats.memory import cells_by_genes, from_anndata, with_marks

_SPARSE = {"csr_matrix": sparse.csr_array, "csc_matrix": sparse.csc_array}


class _OtherEncodingError(Exception):
    """Part of the file is in an encoding that only anndata knows."""


def read(path: Path, layer: str | None) -> Assay:
    with open_hdf5(path, "an AnnData file") as file:
        try:
            return _current(file, layer)
        except _OtherEncodingError:
            import anndata

            with warnings.catch_warnings(action="ignore"):  # They are about the old encoding and duplicate names.
                return from_anndata(anndata.read_h5ad(path), layer)


def _current(file: h5py.File, layer: str | None) -> Assay:
    obs = _frame(file["obs"])
    places = {"X": "X", "raw": "raw/X"} | {name: f"layers/{name}" for name in file.get("layers", ())}
    available = [name for name, place in places.items() if place in file and _encoding(file[place]) != "null"]
    chosen, others = choose_layer(layer, available, "X")
    var = _frame(file["var"])
    if places[chosen] == "raw/X":
        var = with_marks(_frame(file["raw/var"]), var)
    return cells_by_genes(_matrix(file[places[chosen]]), obs, var, chosen, others)


def _encoding(node: h5py.HLObject) -> str | None:
    return node.attrs.get("encoding-type")


def _matrix(node: h5py.HLObject) -> Any:
    if isinstance(node, h5py.Dataset):
        return node
    if _encoding(node) not in _SPARSE:
        raise _OtherEncodingError
    return compressed(node, _SPARSE[node.attrs["encoding-type"]], tuple(node.attrs["shape"]))


def _frame(group: h5py.HLObject) -> pd.DataFrame:
    if (_encoding(group), group.attrs.get("encoding-version")) != ("dataframe", "0.2.0"):
        raise _OtherEncodingError
    columns = {name: _column(group[name]) for name in group.attrs["column-order"]}
    return pd.DataFrame(columns, index=pd.Index(_column(group[group.attrs["_index"]])))


def _column(node: h5py.HLObject) -> Any:
    match _encoding(node):
        case "array":
            return node[()]
        case "string-array":
            return pd.array(node.asstr()[()], dtype=str)
        case "categorical":
            return pd.Categorical.from_codes(
                node["codes"][()], _column(node["categories"]), bool(node.attrs["ordered"])
            )
        case "nullable-integer" | "nullable-boolean" | "nullable-string-array":
            return pd.Series(pd.array(_column(node["values"]))).mask(node["mask"][()]).array
    raise _OtherEncodingError
