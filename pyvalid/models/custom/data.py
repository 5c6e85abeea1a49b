"""What a user's NumPyro function is given."""

from collections import UserDict
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.support.errors import InputError, some
from pyvalid.support.options import nearest

type Data = Mapping[str, Any]
type Columns = Mapping[str, pd.Index | None]
"""Columns of the cell table, each with its levels, or with None if it holds numbers."""

_RESERVED = ("counts", "spike_counts", "molecules", "batch", "n_levels")


@jax.tree_util.register_static
class LevelCounts(dict[str, int]):
    """Each column's number of levels. JAX leaves them as Python integers, so they can size a plate."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


class Watched(UserDict[str, Any]):
    """Entries that remember which of them the function has read. ``where`` is how the function spells them."""

    def __init__(self, entries: Data, where: str) -> None:
        super().__init__(entries)
        self.where, self.read = where, set[str]()

    def __getitem__(self, name: str) -> Any:
        if name not in self.data:
            raise InputError(f"The model reads {self.where}[{name!r}], which is not there. {nearest(name, self.data)}")
        self.read.add(name)
        return self.data[name]


def columns_of(counts: Counts) -> Columns:
    """Every column that a function could read. Levels are in a categorical's own order, and otherwise sorted."""
    return {str(name): _levels(column) for name, column in counts.cell_table.items() if name not in _RESERVED}


def data_for(counts: Counts, columns: Columns) -> dict[str, Any]:
    """The counts, and these columns as numbers or as the positions of their levels. A missing level is -1."""
    table = counts.cell_table.rename(columns=str)
    if absent := [name for name in columns if name not in table]:
        raise InputError(f"The model reads the column {some(absent)}, which these cells do not have.")
    sizes = {name: len(levels) for name, levels in columns.items() if levels is not None}
    return {name: _encoded(table[name], levels) for name, levels in columns.items()} | {
        "counts": counts.matrix.toarray(),
        "spike_counts": counts.spike_counts,
        "molecules": counts.molecules.to_numpy(),
        "batch": counts.batch_codes,
        "n_levels": LevelCounts(sizes, batch=len(counts.batches)),
    }


def require_levels(counts: Counts, columns: Columns) -> None:
    """Refuse a cell with no level, since -1 would index the last one."""
    table = counts.cell_table.rename(columns=str)
    for name, levels in columns.items():
        if levels is not None and name in table and (lost := _encoded(table[name], levels) < 0).any():
            raise InputError(
                f"The column {name!r} is missing, or not one of the model's levels ({some(levels)}), for the cells "
                f"{some(counts.cells[lost], 3)}. Fill in the values, or leave those cells out."
            )


def require_one_meaning_of_batch(counts: Counts) -> None:
    """``data["batch"]`` hides a column of that name, which is harmless only if both group the cells alike."""
    if "batch" in counts.cell_table and (pd.factorize(counts.cell_table["batch"])[0] != counts.batch_codes).any():
        raise InputError(
            'The model reads data["batch"], which the option `batch` sets, but the cell table has a column "batch" '
            'that groups the cells in another way. Give `batch="batch"`, or rename the column.'
        )


def _levels(column: pd.Series) -> pd.Index | None:
    if pd.api.types.is_bool_dtype(column) and not isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Index(["False", "True"])
    if pd.api.types.is_numeric_dtype(column):
        return None
    return column.astype("category").cat.categories.map(str).unique()


def _encoded(column: pd.Series, levels: pd.Index | None) -> NDArray:
    if levels is None:
        return column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
    return np.where(column.isna(), -1, levels.get_indexer(pd.Index([*map(str, column)])))
