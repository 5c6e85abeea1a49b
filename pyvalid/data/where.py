"""Choosing cells by the values in their table."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.assay import as_text
from pyvalid.data.cells import column, spelt
from pyvalid.data.formats.delimited import is_number, without_zero_decimals
from pyvalid.support.errors import InputError, some


def column_of(key: str, columns: Collection[str]) -> str:
    """The column that a key of ``where`` tests. The key ends in ``!=``, or ``!`` alone, to leave its values out."""
    return key if key in columns else re.sub(r"\s*!=?$", "", str(key))


def matching(table: pd.DataFrame, where: Mapping[str, Any]) -> NDArray[np.bool_]:
    """Which cells meet every condition."""
    kept, said = np.ones(len(table), dtype=bool), []
    for key, wanted in where.items():
        name = column_of(key, table.columns)
        found = _Values(table, name).having(wanted)
        kept &= found if name == key else ~found
        said.append(f"{name}{'=' if name == key else '!='}{wanted}")
    if not kept.any():
        raise InputError(f"No cell has {' and '.join(said)}{' at once' if len(said) > 1 else ''}.")
    return kept


class _Values:
    """The distinct values of one column."""

    def __init__(self, table: pd.DataFrame, name: str) -> None:
        self.name = name
        self.codes, self.text = spelt(table, name).factorize()
        self.stored = np.asarray(column(table, name).iloc[np.unique(self.codes, return_index=True)[1]])

    def having(self, wanted: Any) -> NDArray[np.bool_]:
        """Which cells have a value, one of a list of values, or one of the values in text with commas."""
        values = self._split(wanted) if isinstance(wanted, str) else wanted
        found = np.zeros(len(self.text), dtype=bool)
        for value in as_text(values if pd.api.types.is_list_like(values) else [values]):
            if not (equal := self._equal(value)).any():
                listed = some(self.text, 20)
                raise InputError(f"No cell has {self.name}={value}. The values of {self.name!r} are {listed}.")
            found |= equal
        return found[self.codes]

    def _split(self, text: str) -> list[str]:
        """Cut at the commas, apart from those inside a value that some cell has. The longest such value comes first."""
        pieces, values = text.split(","), []
        while pieces:
            joined = [",".join(pieces[:taken]) for taken in range(len(pieces), 0, -1)]
            spellings = (each for value in joined for each in (value, value.strip()))
            values.append(next((each for each in spellings if each in self.text), pieces[0].strip()))
            pieces = pieces[values[-1].count(",") + 1 :]
        return [value for value in values if value] or values  # A stray comma does not ask for cells with no value.

    def _equal(self, wanted: str) -> NDArray[np.bool_]:
        if wanted in self.text:
            return self.text == wanted
        if wanted.lower() in ("true", "false"):
            return self.text.str.lower() == wanted.lower()
        if self.stored.dtype.kind in "iuf" and is_number(wanted) and "," not in wanted:
            return self.stored == float(wanted)  # In the column's own precision, so 0.1 finds a float32 0.1.
        return self.text.map(without_zero_decimals) == without_zero_decimals(wanted)
