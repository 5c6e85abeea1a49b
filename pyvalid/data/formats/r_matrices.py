"""R's matrices and the tables that go with them."""

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.data.assay import named
from pyvalid.data.formats.memory import as_sparse
from pyvalid.data.formats.r_values import RValue
from pyvalid.support.errors import InputError

SAVE_ADVICE = 'Save the object with its counts in memory, as in as(counts, "dgCMatrix"), with saveRDS().'


def read_matrix(value: RValue) -> tuple[sparse.sparray, list, list]:
    """A dense or sparse R matrix, and the names on its two axes."""
    dense, kind = value.numbers(), (value.classes or ["list or vector"])[0]
    x, i, j, p, shape = (value.at(slot).numbers() for slot in ("x", "i", "j", "p", "Dim"))
    if dense is not None and dense.ndim == 2:
        matrix = as_sparse(dense)
    elif x is not None and shape is not None and kind in ("dgCMatrix", "dgRMatrix", "dgTMatrix", "dgeMatrix"):
        matrix = {
            "C": lambda: sparse.csc_array((x, i, p), shape=tuple(shape)),
            "R": lambda: sparse.csr_array((x, j, p), shape=tuple(shape)),
            "T": lambda: sparse.coo_array((x, (i, j)), shape=tuple(shape)).tocsr(),
            "e": lambda: as_sparse(x.reshape(shape, order="F")),
        }[kind[2]]()
    elif kind in ("SVT_SparseMatrix", "COO_SparseMatrix"):
        matrix = _sparse_array(value)
    else:
        raise InputError(f"Cannot read counts from an R object of class {kind}. {SAVE_ADVICE}")
    return matrix, *dimnames(value)


def _sparse_array(value: RValue) -> sparse.sparray:
    """A matrix of Bioconductor's SparseArray. An SVT has a leaf for each column that is not all zero.

    A leaf is (values, rows), with no values if all are 1. Before the format had a version it was (rows, values).
    """
    shape = tuple(np.asarray(value.at("dim").numbers()))
    if (places := value.at("nzcoo").numbers()) is not None:
        return sparse.coo_array((value.at("nzdata").numbers(), tuple(places.T - 1)), shape=shape).tocsr()
    order = 1 if np.any(value.at(".svt_version").numbers()) else -1
    empty = np.empty(0, np.int32)
    values, rows, starts = [empty], [empty], np.zeros(shape[1] + 1, np.int64)
    for column, (_, leaf) in enumerate(value.at("SVT").items(), 1):
        if leaf:
            found, at = [part.numbers() for _, part in leaf.items()][::order]
            rows.append(np.asarray(at))
            values.append(np.ones_like(rows[-1]) if found is None else found)
            starts[column] = len(rows[-1])
    return sparse.csc_array((np.concatenate(values), np.concatenate(rows), starts.cumsum()), shape=shape)


def dimnames(value: RValue) -> tuple[list, list]:
    """The names of a matrix's rows and columns. Either may be empty."""
    rows, columns = [names.text() for _, names in (value.at("dimnames") or value.at("Dimnames")).items()] or [[], []]
    return rows, columns


def named_or_numbered(names: list, kind: str, size: int) -> pd.DataFrame:
    return named(names or [f"{kind}_{number}" for number in range(1, size + 1)])


def with_columns(table: pd.DataFrame, columns: RValue) -> pd.DataFrame:
    """Add the plain columns of a list. Of those that share a name the first counts, as in R."""
    plain = {}
    for name, value in columns.items():
        if name not in plain and (column := value.column()) is not None and len(column) == len(table):
            plain[name] = column
    return pd.DataFrame(plain, index=table.index)
