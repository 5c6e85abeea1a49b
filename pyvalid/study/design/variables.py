"""Is a column a quantity, or labels? Its type in the file does not say: batches are numbered, and ages come as text."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.cells import column, labels
from pyvalid.study.design.names import IDENTIFIERS, QUANTITIES, words
from pyvalid.support.errors import InputError, some

# A number, perhaps with a bound as in '90+' or '>89', or with a unit as in '61 years' or '61-year-old stage'.
_NUMBER = re.compile(r"\s*[<>≤≥]?=?\s*([-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\+?\s*([^\d]*)")
_DATE = re.compile(r"(?:19|20)?\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")
_CODES_OF_MISSING = (-99, -999, -9999)
_FEW_CODES, _MOST_CODES, _FEW_QUANTITIES = 12, 100, 5


@dataclass(frozen=True, eq=False)
class Variable:
    """A column of the cell table, read both ways."""

    name: str
    labels: pd.Categorical
    numbers: NDArray[np.float64]
    """NaN where a label is no number."""
    is_quantity: bool
    """Which of the two it is taken for, unless a formula says."""
    is_text: bool
    """Whether the file has it as text or categories."""

    @classmethod
    def of(cls, table: pd.DataFrame, name: str, subject: str | None = None) -> Self:
        """Every cell needs a value."""
        codes, distinct = pd.factorize(labels(table, name, subject), sort=True)
        given = column(table, name)
        is_text = given.dtype.kind not in "iuf"
        first = np.unique(codes, return_index=True)[1]
        numbers = _parsed(distinct) if is_text else given.iloc[first].to_numpy(float)
        owners = np.arange(len(codes)) if subject is None else pd.factorize(column(table, subject))[0]
        shared = 2 * len(distinct) <= len(np.unique(owners.astype(np.int64) * len(distinct) + codes))
        is_quantity = _is_quantity(name, distinct, numbers, is_text=is_text, shared=shared)
        if not np.isnan(numbers).any():  # Then 2 comes before 10.
            order = np.argsort(numbers, kind="stable")
            codes, distinct, numbers = order.argsort()[codes], distinct[order], numbers[order]
        return cls(name, pd.Categorical.from_codes(codes, distinct), numbers[codes], is_quantity, is_text)

    @property
    def is_code(self) -> bool:
        """Whether its name or the form of its values shows that its numbers only stand for batches, groups or days."""
        return _is_code(self.name, self.labels.categories)

    def __getitem__(self, rows: NDArray) -> Self:
        return replace(self, labels=self.labels[rows], numbers=self.numbers[rows])

    def as_numbers(self) -> NDArray[np.float64]:
        if len(odd := self.labels[np.isnan(self.numbers)].unique()):
            raise InputError(
                f"Column {self.name!r} is used as a quantity, but holds {some(odd)}. Put numbers in their place, or "
                f'leave those cells out with `where={{"{self.name}!=": "{",".join(odd[:20])}"}}`.'
            )
        if self.numbers.min() in _CODES_OF_MISSING and self.numbers[self.numbers < 0].max() == self.numbers.min():
            raise InputError(
                f"Column {self.name!r} holds {self.numbers.min():g} and no other negative number, which looks like a "
                "code for a missing value. Put the true values in its place, or leave those cells out with "
                f'`where={{"{self.name}!=": "{self.labels[self.numbers.argmin()]}"}}`.'
            )
        return self.numbers


def _parsed(texts: NDArray[np.str_]) -> NDArray[np.float64]:
    """The numbers in texts that have no unit, or the commonest one. NaN for the others."""
    matches = [_NUMBER.fullmatch(text) for text in texts]
    units = pd.Series([match[2].lower().rstrip("s ") if match else "" for match in matches])
    usual = units[units != ""].mode().tolist()[:1]
    return np.array(
        [
            float(match[1].replace(",", ".")) if match and unit in ("", *usual) else np.nan
            for match, unit in zip(matches, units, strict=True)
        ]
    )


def _is_code(name: str, texts: Collection[str]) -> bool:
    said = words(name)
    if said & QUANTITIES:
        return False
    padded = any(re.match(r"0\d", text) for text in texts)
    return bool(said & IDENTIFIERS) or padded or all(_DATE.fullmatch(text) for text in texts)


def _is_quantity(name: str, texts: NDArray[np.str_], numbers: NDArray, *, is_text: bool, shared: bool) -> bool:
    """``texts`` and ``numbers`` are the distinct values. They are ``shared`` if two subjects have each, on average.

    In doubt, values that are shared are labels. That costs a few degrees of freedom, whereas a line through codes
    leaves their effects in the data.
    """
    known, said = numbers[~np.isnan(numbers)], words(name)
    if len(known) < 3 or len(known) <= len(numbers) / 2:
        return not is_text
    if said & QUANTITIES:
        return not (is_text and shared and len(known) <= _FEW_QUANTITIES)
    if (known % 1 != 0).any():
        return not (is_text and _is_code(name, texts))
    if _is_code(name, texts):
        return False
    numbered = known.min() in (0, 1) and np.ptp(known) < min(len(known) + 1, _MOST_CODES)
    return not (shared and (is_text or numbered or len(known) <= _FEW_CODES))
