"""The table of what is known about cells: joining it, choosing cells by it, and taking batches from it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.assay import amount, as_text, check_names, positions
from pyvalid.data.counts import ONE_BATCH, Counts
from pyvalid.data.delimited import is_number, typed
from pyvalid.support.errors import InputError, some


def names_column(table: pd.DataFrame, cells: pd.Index) -> tuple[int, int]:
    """The position of the column that names the most of these cells, and how many it names."""
    matches = [int(cells.isin(as_text(column)).sum()) for _, column in table.items()] or [0]
    return int(np.argmax(matches)), max(matches)


def join(known: pd.DataFrame, table: pd.DataFrame, *, from_text: bool) -> pd.DataFrame:
    """Add the columns of a cell table, matching rows by name. They replace known columns of the same name."""
    if table.empty:
        raise InputError("The cell table is empty. It needs a header, then a row for each cell.")
    key, _ = names_column(table, known.index)
    names = as_text(table.iloc[:, key])
    table = table.iloc[names.isin(known.index) | (~names.duplicated() & (names != ""))]
    names = as_text(table.iloc[:, key])
    check_names(names, "cell", "the cell table")
    columns = [at for at, name in enumerate(table.columns) if name and at != key]
    check_names(table.columns[columns], "column", "the cell table")
    added = table.iloc[positions(known.index, names, "the cell table"), columns].set_axis(known.index)
    added = pd.DataFrame({name: typed(added[name]) for name in added}, index=known.index) if from_text else added
    return pd.concat([known.drop(columns=added.columns, errors="ignore"), added], axis=1)


def columns_of(counts: Counts) -> pd.DataFrame:
    """The cell table, with the batches as ``batch`` if they are set and no column has that name."""
    table = counts.cell_table
    return table if "batch" in table or (counts.batch == ONE_BATCH).all() else table.assign(batch=counts.batch)


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """One column, or a message that lists those there are."""
    if name not in table.columns:
        raise InputError(
            f"The cells have no column {name!r}. "
            + (f"Their columns are {some(table.columns, 30)}." if table.shape[1] else "Give one with `cell_table`.")
        )
    return table[name]


def labels(table: pd.DataFrame, name: str) -> NDArray[np.str_]:
    """A column as text, for grouping cells. Every cell needs a value."""
    text = as_text(column(table, name))
    if (text == "").any():
        missing = table.index[text == ""]
        raise InputError(
            f"Column {name!r} has no value for {amount(len(missing), 'cell')}: {some(missing)}. "
            "Fill in the values, or leave those cells out."
        )
    return text.to_numpy(dtype=str)


def near_duplicates(table: pd.DataFrame, name: str) -> list[str]:
    """The labels in a column that differ from another only in case, outer spaces, a full stop or accent coding."""
    spellings = as_text(column(table, name).unique())
    folded = spellings.str.normalize("NFKC").str.casefold().str.strip().str.rstrip(".")
    return spellings[folded.duplicated(keep=False)].tolist()


def matching(table: pd.DataFrame, where: Mapping[str, Any]) -> NDArray[np.bool_]:
    """Which cells have, in every named column, the given value or one of a list of them."""
    kept = np.ones(len(table), dtype=bool)
    for name, wanted in where.items():
        values = column(table, name)
        text, found = as_text(values), np.zeros(len(table), dtype=bool)
        for value in as_text(wanted if pd.api.types.is_list_like(wanted) else [wanted]):
            equal = _equal(values, text, value)
            if not equal.any():
                raise InputError(f"No cell has {name}={value}. The values of {name!r} are {some(text.unique(), 20)}.")
            found |= equal
        kept &= found
    if not kept.any():
        raise InputError(f"No cell has {' and '.join(f'{name}={value}' for name, value in where.items())} at once.")
    return kept


def _equal(values: pd.Series, text: pd.Index, wanted: str) -> NDArray[np.bool_]:
    if (text == wanted).any():
        return text == wanted
    if wanted.lower() in ("true", "false"):
        return text.str.lower() == wanted.lower()
    plain = np.asarray(values)
    if plain.dtype.kind in "iuf" and is_number(wanted) and "," not in wanted:
        return plain == float(wanted)  # In the column's own precision, so 0.1 finds a float32 0.1.
    return np.zeros(len(text), dtype=bool)
