"""The usual elements of an AnnData file in HDF5, decoded without anndata, which takes longer to import than JAX does.

Any other element, any other version of these, and all of Zarr are left to anndata.
"""

from collections.abc import Callable
from typing import Any

import h5py
import numpy as np
import pandas as pd


def decode(node: Any) -> Any:
    """What ``anndata.io.read_elem`` gives."""
    if isinstance(node, h5py.Group | h5py.Dataset) and (known := _DECODERS.get(_encoding(node))):
        return known(node)
    from anndata.io import read_elem

    return read_elem(node)


def sparse_form(node: Any) -> tuple[tuple[int, int], bool]:
    """The shape of a sparse matrix, and whether it is stored by rows."""
    if (kind := _encoding(node)[0]) in ("csr_matrix", "csc_matrix") and "shape" in node.attrs:
        rows, columns = map(int, node.attrs["shape"])
        return (rows, columns), kind == "csr_matrix"
    from anndata.io import sparse_dataset

    matrix = sparse_dataset(node)
    return matrix.shape, matrix.format == "csr"


def _encoding(node: Any) -> tuple[str, str]:
    return _text(node.attrs.get("encoding-type", "")), _text(node.attrs.get("encoding-version", ""))


def _text(value: Any) -> str:
    """R writes attributes as bytes, or as arrays of one value."""
    value = value.item() if isinstance(value, np.ndarray) else value
    return value.decode() if isinstance(value, bytes) else str(value)


def _table(node: h5py.Group) -> pd.DataFrame:
    names, key = [_text(name) for name in np.ravel(node.attrs["column-order"])], _text(node.attrs["_index"])
    index = pd.Index(decode(node[key]), name=None if key == "_index" else key)
    return pd.DataFrame({name: decode(node[name]) for name in names}, index, names or None)


def _categories(node: h5py.Group) -> pd.Categorical:
    return pd.Categorical.from_codes(decode(node["codes"]), decode(node["categories"]), bool(node.attrs["ordered"]))


def _text_with_gaps(node: h5py.Group) -> Any:
    missing = np.nan if _text(node.attrs.get("na-value", "NA")) == "NaN" else pd.NA
    values = np.where(decode(node["mask"]), None, decode(node["values"]))
    return pd.array(values, pd.StringDtype(na_value=missing))


_DECODERS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("dataframe", "0.2.0"): _table,
    ("array", "0.2.0"): lambda node: node[()],
    ("string-array", "0.2.0"): lambda node: node.asstr()[()],
    ("categorical", "0.2.0"): _categories,
    ("nullable-string-array", "0.1.0"): _text_with_gaps,
}
