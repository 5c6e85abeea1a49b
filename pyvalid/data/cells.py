"""The columns of the cell table, as labels that group the cells."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.assay import as_text
from pyvalid.data.counts import ONE_BATCH, Counts
from pyvalid.data.formats.delimited import MISSING, is_number, without_zero_decimals
from pyvalid.data.stream import CountStream
from pyvalid.support.errors import InputError, some
from pyvalid.support.wording import amount

# 'None' is a usual name for no treatment, and 'Na' is sodium.
_NO_LABEL = (MISSING - {"None"}) | {"na", "NAN", "Null", "N.A.", "n.a.", "NaT", "#NA", "#VALUE!", "#REF!", "#DIV/0!"}
_MOST_NAMED = 10


def columns_of(counts: Counts | CountStream) -> pd.DataFrame:
    """The cell table, with the batches as ``batch`` if they are set and no column has that name."""
    table = counts.cell_table
    return table if "batch" in table or (counts.batch == ONE_BATCH).all() else table.assign(batch=counts.batch)


def require_column(name: str, known: Collection[str]) -> None:
    """Refuse a column that is not there, with a list of those that are."""
    if name not in known:
        raise InputError(
            f"The cells have no column {name!r}. "
            + (f"Their columns are {some(known, 30)}." if len(known) else "Give one with `cell_table`.")
        )


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """One column, which must be there."""
    require_column(name, table.columns)
    return table[name]


def spelt(table: pd.DataFrame, name: str) -> pd.Index:
    """A column as text, in which 1 and 1.0 are one label."""
    codes, spellings = as_text(column(table, name)).factorize()
    plain = spellings.map(without_zero_decimals)
    spellings = spellings.where(~plain.duplicated(keep=False), plain)
    distinct = {*spellings}
    for label in distinct:
        # Subclusters are numbered 1.1 to 1.9 and then 1.10, but doses of 0.5 and 0.50 are the same.
        padded = re.fullmatch(r"(-?\d+\.)(\d*[1-9])0+", label)
        if (
            padded
            and padded[1] + padded[2] in distinct
            and f"{padded[1]}{int(label.split('.')[1]) - 1}" not in distinct
        ):
            raise InputError(
                f"Column {name!r} has both {padded[1] + padded[2]!r} and {label!r}, which may be one number or two "
                "labels. Spell them alike if they are one, or rename either."
            )
    return spellings[codes]


def is_missing(text: pd.Index) -> NDArray[np.bool_]:
    """Which labels stand for no value."""
    codes, distinct = text.factorize()
    return distinct.str.strip().isin(_NO_LABEL)[codes]


def labels(table: pd.DataFrame, name: str, subject: str | None = None) -> NDArray[np.str_]:
    """A column as text, for grouping cells. Every cell needs a value, and NA is none.

    Given the column of subjects, a refusal names those, not the cells.
    """
    text = spelt(table, name)
    if not (lacking := is_missing(text)).any():
        return text.to_numpy(dtype=str)
    written = text[lacking].unique()
    who, key, values = f"{amount(lacking.sum(), 'cell')}: {some(table.index[lacking])}", name, written
    if subject is not None and subject != name:
        subjects = spelt(table, subject)
        named = subjects[lacking].unique()
        whole = np.array_equal(subjects.isin(named), lacking)
        who = f"{'' if whole else amount(lacking.sum(), 'cell') + ' of '}{subject} {some(named)}"
        key, values = (subject, named) if whole and len(named) <= _MOST_NAMED else (name, written)
    odd = written.drop("", errors="ignore")
    raise InputError(
        f"Column {name!r} has no value for {who}. Fill in the values, or leave those cells out with "
        f'`where={{"{key}!=": "{",".join(values)}"}}`.'
        + (f" {odd[0]!r} is taken for a missing value; if it is a label, rename it." if len(odd) else "")
    )


def doubts(table: pd.DataFrame, name: str) -> list[str]:
    """Warnings about a column that is in use.

    Labels may differ only in case, outer spaces, leading zeros, a full stop or accent coding. And an odd entry among
    numbers may be a slip.
    """
    spellings, found = spelt(table, name).unique(), []
    folded = spellings.str.normalize("NFKC").str.casefold().str.strip().str.rstrip(".")
    folded = folded.str.replace(r"(?<![\d.,])0+(?=\d)", "", regex=True)
    if len(alike := spellings[folded.duplicated(keep=False)]):
        found.append(f"Warning: Column {name!r} has labels that look alike but count as different: {some(alike)}.")
    present = spellings[~spellings.isin(MISSING)]
    odd = [text for text in present if not (is_number(text) and text.isascii())]
    if table[name].dtype.kind not in "iuf" and 0 < len(odd) < len(present) / 2:
        found.append(f"Warning: Column {name!r} holds numbers, but also {some(odd)}.")
    return found
