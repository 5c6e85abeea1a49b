"""AnnData files.

Importing anndata takes several times as long as reading a typical file, and it loads every layer. So files in its
current, documented encoding are read with h5py, and all others are left to anndata.
"""

import warnings
from pathlib import Path
from typing import Any

import h5py
import pandas as pd
from scipy import sparse

from pyvalid.data.assay import Assay
from pyvalid.data.formats.hdf5 import compressed, open_hdf5
from pyvalid.data.formats.layers import choose_place
from pyvalid.data.formats.memory import cells_by_genes, from_anndata, with_marks
from pyvalid.support.errors import InputError


class _OtherEncodingError(Exception):
    """Part of the file is in an encoding that only anndata knows."""


def read(path: Path, layer: str | None) -> Assay:
    with open_hdf5(path, "an AnnData file") as file:
        try:
            return _current(file, layer)
        except _OtherEncodingError:
            return _through_anndata(path, layer)


def _through_anndata(path: Path, layer: str | None) -> Assay:
    import anndata

    with warnings.catch_warnings(action="ignore"):  # They are about the old encoding and duplicate names.
        try:
            data = anndata.read_h5ad(path)
        except (OSError, MemoryError):
            raise
        except Exception as error:  # Its error for an encoding that it does not know has no public class.
            raise InputError(f"anndata cannot read {path} as an AnnData file: {error}") from error
        return from_anndata(data, layer)


def _current(file: h5py.File, layer: str | None) -> Assay:
    obs, var, layers = _frame(file["obs"]), _frame(file.get("var")), file.get("layers")
    places = ["X", *(f"layers/{name}" for name in (layers if isinstance(layers, h5py.Group) else ())), "raw/X"]
    places = [place for place in places if place in file and _encoding(file[place]) != "null 0.1.0"]
    place, chosen, others = choose_place(layer, places)
    if place == "raw/X":
        var = with_marks(_frame(file.get("raw/var")), var)
    return cells_by_genes(_matrix(file[place]), obs, var, chosen, others)


def _encoding(node: h5py.HLObject) -> str:
    return f"{node.attrs.get('encoding-type')} {node.attrs.get('encoding-version')}"


def _matrix(node: h5py.HLObject) -> Any:
    if isinstance(node, h5py.Dataset):
        return node
    match _encoding(node):
        case "csr_matrix 0.1.0":
            return compressed(node, sparse.csr_array, tuple(node.attrs["shape"]))
        case "csc_matrix 0.1.0":
            return compressed(node, sparse.csc_array, tuple(node.attrs["shape"]))
    raise _OtherEncodingError


def _frame(group: h5py.HLObject | None) -> pd.DataFrame:
    if group is None or _encoding(group) != "dataframe 0.2.0":
        raise _OtherEncodingError
    # Writers in other languages may store names as bytes.
    index, *names = (
        name.decode() if isinstance(name, bytes) else name
        for name in [group.attrs["_index"], *group.attrs["column-order"]]
    )
    return pd.DataFrame({name: _column(group[name]) for name in names}, index=pd.Index(_column(group[index])))


def _column(node: h5py.HLObject) -> Any:
    match _encoding(node):
        case "array 0.2.0":
            return node[()]
        case "string-array 0.2.0":
            return pd.array(node.asstr("utf-8")[()], dtype=str)
        case "categorical 0.2.0":
            return pd.Categorical.from_codes(
                node["codes"][()], _column(node["categories"]), bool(node.attrs["ordered"])
            )
        case "nullable-integer 0.1.0" | "nullable-boolean 0.1.0" | "nullable-string-array 0.1.0":
            return pd.Series(pd.array(_column(node["values"]))).mask(node["mask"][()]).array
    raise _OtherEncodingError
