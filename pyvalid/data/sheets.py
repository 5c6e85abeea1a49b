"""Joining a table that has a row for each donor or sample, by the columns that it shares with the cells."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.assay import Tell, as_text
from pyvalid.data.formats.delimited import is_number, without_zero_decimals
from pyvalid.support.errors import InputError, some

type Link = tuple[int, str]
"""The position of a column of the sheet, and the name of the cells' column that holds the same labels."""


def sheet_rows(known: pd.DataFrame, sheet: pd.DataFrame, tell: Tell) -> tuple[NDArray[np.intp], list[int]] | None:
    """Each cell's row in the sheet, or -1, and the positions of its key columns. None if it is no such sheet."""
    # A table that lists some of the cells is an incomplete table of cells. Numbers may be donors' as well as cells'.
    text = pd.DataFrame({at: as_text(column) for at, (_, column) in enumerate(sheet.items())})
    for _, column in text.items():
        named = known.index[known.index.isin(column)]
        if len(named) == len(known) or not all(map(is_number, named)):
            return None
    distinct = np.flatnonzero(~text.duplicated())
    ours = {at: _text(column.iloc[distinct]) for at, column in text.items()}
    theirs = {name: _text(column) for name, column in known.items() if 2 * column.nunique() <= len(known)}
    headed = [
        (at, name)
        for at in ours
        for name in theirs
        if str(name).casefold() == sheet.columns[at].casefold() and ours[at].isin(theirs[name]).any()
    ]
    # Numbers match by chance, as rows' do clusters', so under another heading only words are taken to be the same.
    alike = [
        (at, name)
        for at in ours
        if ours[at].is_unique and not all(map(is_number, ours[at]))
        for name in theirs
        if theirs[name].unique().isin(ours[at]).mean() > 0.5
    ]

    def listed(links: list[Link]) -> pd.Index:
        return pd.MultiIndex.from_arrays([ours[at] for at, _ in links])

    def rows(links: list[Link]) -> NDArray[np.intp]:
        return listed(links).get_indexer(pd.MultiIndex.from_arrays([theirs[name] for _, name in links]))

    choices = [[link] for link in headed if ours[link[0]].is_unique]
    choices = choices or ([headed] if headed and listed(headed).is_unique else [[link] for link in alike])
    if not choices:
        if not headed or len(distinct) >= len(known):
            return None
        raise InputError(
            f"The cell table names no cells, and has several rows for {_heading(headed)} "
            f"{some(map(', '.join, listed(headed)[listed(headed).duplicated()].unique()), 3)}, so those cells cannot "
            "be given one. It needs a row for each cell, or for each value of a column that the cells have too."
        )
    found = sorted(((rows(links), links) for links in choices), key=lambda each: (each[0] < 0).sum())
    row, links = found[0]
    for other, rival in found[1:]:
        if (other < 0).sum() == (row < 0).sum() and not np.array_equal(other, row):
            raise InputError(
                f"The cell table could be joined on {_heading(links)} or on {_heading(rival)}, and they disagree. "
                "Correct it, or leave one of them out of it."
            )
    tell(f"Joined the cell table on {_heading(links)}.")
    if (row < 0).any():
        absent = pd.MultiIndex.from_arrays([theirs[name][row < 0] for _, name in links]).unique()
        tell(f"Warning: The cell table has no row for {_heading(links)} {some(map(', '.join, absent))}.")
    return np.append(distinct, -1)[row], [at for at, name in links if sheet.columns[at] in (name, "")]


def _text(column: pd.Series) -> pd.Index:
    """As text in which 1 and 1.0 are the same."""
    codes, distinct = as_text(column).factorize()
    return distinct.str.strip().map(without_zero_decimals)[codes]


def _heading(links: list[Link]) -> str:
    return " and ".join(repr(name) for _, name in links)
