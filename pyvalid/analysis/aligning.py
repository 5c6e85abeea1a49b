"""A result's values in the order of a user's AnnData, which may have other genes and cells."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.support.errors import InputError, some
from pyvalid.support.threads import slices


def positions(ours: pd.Index, theirs: pd.Index, kind: str) -> NDArray[np.intp]:
    """Where each of the AnnData's names stands in the result, or -1."""
    at = ours.get_indexer(theirs)
    if (at < 0).all():
        raise InputError(
            f"None of the result's {kind}s ({some(ours, 3)}) is in the AnnData, whose {kind}s are {some(theirs, 3)}. "
            "Give the AnnData that was fitted."
        )
    if (repeated := theirs.duplicated() & (at >= 0)).any():
        raise InputError(f"The AnnData has several {kind}s called {some(theirs[repeated].unique())}. Rename them.")
    return at


def column(values: pd.Series, at: NDArray[np.intp]) -> Any:
    """The values at these positions, with NaN or False at -1, and text as categories."""
    if pd.api.types.is_bool_dtype(values):
        return values.to_numpy()[at] & (at >= 0)
    if pd.api.types.is_numeric_dtype(values):
        return np.where(at >= 0, values.to_numpy(dtype=float)[at], np.nan)
    codes, labels = pd.factorize(values.mask(values == ""), sort=True)
    return pd.Categorical.from_codes(np.where(at >= 0, codes[at], -1), pd.Index(labels, dtype=object))


def layer(matrix: Any, var: NDArray[np.intp], obs: NDArray[np.intp]) -> Any:
    """(cell, gene) in the AnnData's order, as float32.

    Dense values for under half of the AnnData are stored sparse, since a dense layer would be mostly NaN.
    """
    genes, cells = np.flatnonzero((var >= 0) & (var < matrix.shape[0])), np.flatnonzero(obs >= 0)
    shape = len(obs), len(var)
    if sparse.issparse(matrix):
        known = matrix.astype(np.float32)[np.ix_(var[genes], obs[cells])].tocoo()
        return sparse.csr_matrix((known.data, (cells[known.col], genes[known.row])), shape=shape)
    whole = 2 * len(genes) * len(cells) >= len(obs) * len(var)
    dense = np.full(shape if whole else (len(cells), len(genes)), np.nan, dtype=np.float32)
    for part in slices(len(genes), len(cells)):
        place = np.ix_(cells, genes[part]) if whole else (slice(None), part)
        dense[place] = matrix[np.ix_(var[genes[part]], obs[cells])].T
    if whole:
        return dense
    index = sparse.get_index_dtype(maxval=max(dense.size, *shape))
    starts = np.append(0, np.cumsum((obs >= 0) * len(genes))).astype(index)
    return sparse.csr_matrix((dense.ravel(), np.tile(genes.astype(index), len(cells)), starts), shape=shape)
