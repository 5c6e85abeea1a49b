"""A column whose changes are tested: levels, or a quantity."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pyvalid.data.assay import as_text
from pyvalid.study.design.variables import Variable
from pyvalid.support.errors import InputError, some

_MOST_LEVELS = 5000


@dataclass(frozen=True, eq=False)
class Factor:
    values: NDArray[np.float64]
    """Each sample's position in ``levels``, or its value of the quantity."""
    levels: tuple[str, ...]
    """The reference first. A quantity has two, its low and its high side."""
    per: float | None
    """For a quantity, how far apart the two ``levels`` are."""
    name: str = "condition"

    @classmethod
    def of(cls, given: ArrayLike, levels: Sequence[str] | None, per: float | None, name: str) -> Self:
        """From one value for each sample. With ``per`` it is a quantity."""
        if per is not None:
            return cls(np.asarray(given, float), (f"low {name}", f"high {name}"), per, name)
        labels = np.asarray(given).astype(str)
        levels = sorted(set(labels.tolist())) if levels is None else levels
        return cls(pd.Index(levels).get_indexer(labels).astype(float), tuple(levels), None, name)

    @property
    def labels(self) -> NDArray:
        """Each sample's level, or its value of the quantity."""
        return np.array(self.levels)[self.values.astype(int)] if self.per is None else self.values

    @property
    def places(self) -> NDArray[np.intp]:
        """Each sample's position in ``levels``. A quantity is cut at its mean."""
        return (self.values if self.per is None else self.values > self.values.mean()).astype(np.intp)

    @property
    def at_levels(self) -> NDArray[np.float64]:
        """The value that stands for each of the ``levels``."""
        if self.per is None:
            return np.arange(len(self.levels), dtype=float)
        return self.values.mean() + self.per * np.array([-0.5, 0.5])

    def columns(self, values: NDArray) -> NDArray[np.float64]:
        """(value, level but the reference). Each rises by 1 from the reference to its level, and is centred."""
        if self.per is None:
            return (values[:, None] == np.arange(1, len(self.levels))) - 1 / len(self.levels)
        return (values[:, None] - self.values.mean()) / self.per

    @property
    def correlation(self) -> NDArray[np.float64]:
        """The prior covariance of the columns' coefficients, in units of their sds.

        Levels are exchangeable, so the choice of reference changes no result, and neither does ``per``.
        """
        scale = 1 if self.per is None else (self.per / (2 * self.values.std())) ** 2
        return scale * (np.eye(len(self.levels) - 1) + 1) / 2


@dataclass(frozen=True)
class Coding:
    """How a column is read in the whole study, so that it means the same in each group of cells."""

    name: str
    levels: list[str] | None
    """The reference first. A quantity has None."""
    per: float | None = None

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        name: str | None,
        subject: str | None,
        reference: object = None,
        per: float | None = None,
    ) -> tuple[Self, NDArray | str]:
        """The coding, and each cell's level or number. Without a column there is one level, which has no name."""
        if name is None:
            return cls("condition", [""]), ""
        variable = Variable.of(table, name, subject)
        if reference is None and _is_quantity(variable, per):
            if not np.isfinite(values := variable.as_numbers()).all():
                raise InputError(f"Column {name!r} holds a number that is not finite.")
            if per is not None and not 0 < per < np.inf:
                raise InputError(f"`per` must be a positive number, not {per}.")
            return cls(name, None, per), values
        levels = _levels(table[name], variable, reference)
        if per is not None:
            raise InputError(f"`per` is for a numeric condition, but {name!r} has the levels {some(levels)}.")
        return cls(name, levels), np.asarray(variable.labels, dtype=str)

    def with_step(self, values: pd.Series) -> Self:
        """The step of a quantity is by default twice the sd of the samples' ``values``."""
        return self if self.levels or self.per else replace(self, per=float(f"{2 * values.std(ddof=0):.2g}"))

    def among(self, values: pd.Series) -> Factor:
        """For samples with these values, which may lack some levels."""
        if values.nunique() < 2:
            raise InputError(f"Every sample has {self.name}={values.iloc[0]}, so there is no `interaction` to test.")
        present = set(values)
        return Factor.of(values, self.levels and [each for each in self.levels if each in present], self.per, self.name)


def _is_quantity(variable: Variable, per: float | None) -> bool:
    """Two values are always levels."""
    if len(variable.labels.categories) <= 2:
        return False
    if per is not None:
        return not np.isnan(variable.numbers).all()
    # A few doses are a quantity to test, though as a covariate they would be safer as labels.
    return variable.is_quantity or not (variable.is_text or variable.is_code)


def _levels(values: pd.Series, variable: Variable, reference: object) -> list[str]:
    """In sorted order, or that of the categories, with the reference first."""
    present = set(variable.labels.categories)
    ordered = isinstance(values.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(values)
    own = as_text(values.drop_duplicates().sort_values()) if ordered else ()
    levels = [*dict.fromkeys([*(level for level in own if level in present), *sorted(present)])]
    if len(levels) < 2:
        raise InputError(f"Every cell has {values.name}={levels[0]}, so there is nothing to compare.")
    if len(levels) > _MOST_LEVELS:
        raise InputError(
            f"Column {values.name!r} has {len(levels):,} levels ({some(levels, 3)}), and the most is {_MOST_LEVELS:,}. "
            "If it is a quantity such as age, store it as numbers and leave out `reference`."
        )
    first = levels[0] if reference is None else as_text([reference])[0]
    if first not in levels:
        raise InputError(f"`reference` is {first!r}, but the levels of {values.name!r} are {some(levels, 20)}.")
    return [first, *(level for level in levels if level != first)]
