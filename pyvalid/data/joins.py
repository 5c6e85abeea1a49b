"""Joining a table to the cells, by their names or by a column that they share."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.assay import Tell, as_text, check_names, positions
from pyvalid.data.formats.delimited import typed
from pyvalid.data.sheets import sheet_rows
from pyvalid.support.errors import InputError, some

CELL_HEADING = re.compile(r"(?i)(cell|barcode)s?[ _.-]?(id|name|label|barcode|index)?s?")


def cells_named(table: pd.DataFrame, cells: pd.Index) -> list[int]:
    """How many of these cells each column names."""
    distinct = cells.unique()
    return [int(distinct.isin(as_text(column)).sum()) for _, column in table.items()]


def join(known: pd.DataFrame, table: pd.DataFrame, *, from_text: bool, tell: Tell) -> pd.DataFrame:
    """Add the columns of a table of cells, samples or donors. They replace known columns of the same name."""
    if table.empty:
        raise InputError("The cell table is empty. It needs a header, then a row for each cell, sample or donor.")
    rows, keys = sheet_rows(known, table, tell) or _cell_rows(table, known)
    columns = [at for at, name in enumerate(table.columns) if name and at not in keys]
    check_names(table.columns[columns], "column", "the cell table")
    added = table.iloc[np.unique(rows[rows >= 0]), columns]
    added = pd.DataFrame({name: typed(added[name]) for name in added}, index=added.index) if from_text else added
    added = added.reindex(rows).set_axis(known.index)
    return pd.concat([known.drop(columns=added.columns, errors="ignore"), added], axis=1)


def _cell_rows(table: pd.DataFrame, known: pd.DataFrame) -> tuple[NDArray[np.intp], list[int]]:
    """Each cell's row, and the position of the column that names it."""
    key = _names_column(table, cells := known.index)
    names = as_text(table.iloc[:, key])
    rows = np.flatnonzero(names.isin(cells) | (~names.duplicated() & (names != "")))
    check_names(names[rows], "cell", "the cell table")
    try:
        return rows[positions(cells, names[rows], "the cell table")], [key]
    except InputError as error:
        if known.columns.empty or 2 * len(table) > len(known):
            raise
        raise InputError(
            f"{error} If it has a row for each donor or sample, a column must have the heading and the labels "
            f"of one of the cells' own: {some(known.columns, 20)}."
        ) from None


def _names_column(table: pd.DataFrame, cells: pd.Index) -> int:
    """The position of the column that holds the cells' names.

    Where cells are numbered, row numbers match them too. Those give way to a column headed ``cell`` or ``barcode``.
    """
    matches = cells_named(table, cells)
    best = [at for at, found in enumerate(matches) if found == max(matches)]
    headed = [at for at, name in enumerate(table.columns) if matches[at] and CELL_HEADING.fullmatch(name)]
    if len(headed) == 1:
        ahead = [at for at in best if at < headed[0] or matches[at] > matches[headed[0]]]
        if all(_is_row_numbers(table.iloc[:, at]) for at in ahead):
            return headed[0]
    if max(matches) == len(cells):
        first, *others = (as_text(table.iloc[:, at]) for at in best)
        for at, other in zip(best[1:], others, strict=True):
            if not first.where(first.isin(cells), "").equals(other.where(other.isin(cells), "")):
                both = " and ".join(repr(table.columns[each] or f"number {each + 1}") for each in (best[0], at))
                raise InputError(
                    f"The columns {both} of the cell table could both name the cells, and they disagree. "
                    "Put the names first, under the heading 'cell', and give no other column a heading like it."
                )
    return best[0]


def _is_row_numbers(column: pd.Series) -> bool:
    text = as_text(column)
    return any(text.equals(as_text(np.arange(first, first + len(text)))) for first in (0, 1))
