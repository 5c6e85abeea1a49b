"""Which axis of another program's variable is which of our dims, and in what order."""

from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from pyvalid.support.errors import InputError, some

SAMPLE_DIMS = ("chain", "draw")


def is_numbered(index: pd.Index) -> bool:
    """Whether the labels only count along the axis, from 0 or from 1."""
    return index.dtype.kind in "iu" and any(np.array_equal(index, np.arange(len(index)) + first) for first in (0, 1))


def aligned(
    variable: xr.DataArray, labels: Mapping[str, pd.Index | None], indexes: Sequence[pd.Index]
) -> NDArray[np.floating]:
    """A variable's values with an axis for each of our dims. ``indexes`` are the labelled axes of all its variables."""
    if not set(SAMPLE_DIMS) <= set(variable.dims):
        raise InputError(f"The variable {variable.name!r} has the axes {some(variable.dims)}, so it is not draws.")
    variable = variable.transpose(*SAMPLE_DIMS, *(dim for dim in labels if dim in variable.dims), ...)
    own = [variable.get_index(dim).rename(dim) for dim in variable.dims[2:] if variable.sizes[dim] > 1]
    if not own:  # One number a draw, which a formula may combine with others.
        return variable.values.reshape(*variable.shape[:2], *[1] * len(labels)).astype(float)
    wanted = {dim: names for dim, names in labels.items() if names is None or len(names) > 1}
    if len(own) != len(wanted):
        shape = " and ".join(f"{len(index):,} along {index.name}" for index in own)
        raise InputError(f"{variable.name!r} has {shape}, but it should run over {' and '.join(labels) or 'nothing'}.")
    axes = next((order for order in permutations(own) if all(map(_suits, order, wanted.values()))), own)
    for index, (dim, names) in zip(axes, wanted.items(), strict=True):
        if names is None:
            continue
        if not _suits(index, names):
            raise InputError(
                f"{variable.name!r} has {len(index):,} values along {index.name} ({some(index, 3)}), but the {dim} "
                f"labels are {len(names):,} ({some(names, 3)}). Give the counts and batches that the sampler saw."
            )
        variable = variable.isel({index.name: _order(index, names, indexes).get_indexer(names.astype(str))})
    variable = variable.transpose(*SAMPLE_DIMS, *(index.name for index in axes), ...)
    sizes = iter(map(len, axes))
    return variable.values.reshape(*variable.shape[:2], *(next(sizes) if dim in wanted else 1 for dim in labels))


def _suits(index: pd.Index, names: pd.Index | None) -> bool:
    return names is None or _has_names(index, names) or (len(index) == len(names) and is_numbered(index))


def _has_names(index: pd.Index, names: pd.Index) -> bool:
    return len(index) == len(names) and set(index.astype(str)) == set(names.astype(str))


def _order(index: pd.Index, names: pd.Index, indexes: Sequence[pd.Index]) -> pd.Index:
    """Our names in the order of their axis.

    A sampler holds its genes in one order, so an axis without labels follows one that has them, if there is any.
    The numbers on an axis that ArviZ named itself are never names, even if the cells are called 0, 1, 2 and so on.
    """
    unlabelled = is_numbered(index) and "_dim_" in str(index.name)
    candidates = [*([] if unlabelled else [index]), *indexes]
    return next((each for each in candidates if _has_names(each, names)), names).astype(str)
