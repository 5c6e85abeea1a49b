"""From the columns of a cell table to samples and their Design."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.assay import as_text
from pyvalid.data.cells import column, labels
from pyvalid.study.design.adjustment import Adjustment
from pyvalid.study.design.formula import Formula
from pyvalid.study.design.matrix import Design, find_samples
from pyvalid.study.design.variables import Variable
from pyvalid.support.errors import InputError, some
from pyvalid.support.wording import amount

_MOST_LEVELS = 50


@dataclass(frozen=True, eq=False)
class Arrangement:
    """The samples of one group of cells."""

    sample: NDArray[np.int32]
    """Every cell's row in the design, or -1 if it takes no part."""
    design: Design
    notes: tuple[str, ...]
    """What was left out, in sentences."""
    cell_covariates: pd.DataFrame
    """(cell that takes part, column): the terms of ``adjust`` that vary within a sample, with labels as indicators."""
    adjusted: tuple[str, ...]
    """How each term of ``adjust`` was read, in words."""


@dataclass(frozen=True, eq=False)
class Study:
    """Every cell's sample, and what is known about the samples."""

    sample: NDArray[np.intp]
    samples: pd.DataFrame
    """Their ``subject`` and ``condition``."""
    name: str
    """The condition's."""
    levels: list[str] | None
    per: float | None
    formula: Formula
    variables: dict[str, Variable]
    """The columns that the ``formula`` reads."""
    of_cells: bool

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        *,
        subject: str | None,
        condition: str | None,
        reference: object = None,
        per: float | None = None,
        adjust: str | None = None,
        of_cells: bool = False,
    ) -> Self:
        """Unless ``of_cells`` is true, a term of ``adjust`` that varies within a sample is refused."""
        subjects = np.full(len(table), "all") if subject is None else labels(table, subject)
        values: NDArray = np.full(len(table), "")
        levels: list[str] | None = [""]
        if condition is not None:
            tested = Variable.of(table, condition, subject)
            if reference is None and _is_quantity(tested, per):
                levels, values = None, tested.as_numbers()
            else:
                levels, values = _levels(table[condition], reference), np.asarray(tested.labels, dtype=str)
        sample, samples = find_samples(subjects, values)
        if levels is None:
            if not np.isfinite(values).all():
                raise InputError(f"Column {condition!r} holds a number that is not finite.")
            per = float(f"{2 * samples['condition'].std(ddof=0):.2g}") if per is None else per
            if not 0 < per < np.inf:
                raise InputError(f"`per` must be a positive number, not {per}.")
        elif per is not None:
            raise InputError(f"`per` is for a numeric condition, but {condition!r} has the levels {some(levels)}.")
        formula = Formula.parse(adjust)
        variables = {name: Variable.of(table, name, subject) for name in formula.columns}
        return cls(sample, samples, condition or "condition", levels, per, formula, variables, of_cells)

    def arrange(
        self, cells: NDArray[np.bool_] | None = None, *, min_cells: int = 1, min_subjects: int = 1
    ) -> Arrangement:
        """Of the chosen ``cells``, keep the samples with enough cells, and then the levels with enough subjects."""
        sample = self.sample if cells is None else np.where(cells, self.sample, -1)
        sizes = np.bincount(sample[sample >= 0], minlength=len(self.samples))
        kept, notes, levels = sizes >= min_cells, [], self.levels
        if not kept.any():
            raise InputError(
                f"No sample has {min_cells} cells: the largest has {sizes.max()}. A sample is the cells of one subject "
                f"with one value of {self.name}, and `min_sample_cells` sets how many it needs."
            )
        if (small := ~kept & (sizes > 0)).any():
            names = self.samples[small].astype(str).agg(", ".join, axis=1)
            notes.append(f"Left out {amount(len(names), 'sample')} with fewer than {min_cells} cells: {some(names)}.")
        conditions = self.samples["condition"]
        if levels is None:
            if conditions[kept].nunique() < 2:
                raise InputError(f"The samples with {min_cells} cells all have the same {self.name}.")
        else:
            subjects = conditions[kept].value_counts().reindex(levels, fill_value=0)
            levels = subjects.index[subjects >= min_subjects].tolist()
            lacking = ", ".join(f"{level} has {count}" for level, count in subjects.drop(levels).items())
            need = f"level of {self.name} needs {amount(min_subjects, 'subject')} with {amount(min_cells, 'cell')}"
            if lacking and (len(levels) < 2 or levels[0] != subjects.index[0]):
                raise InputError(f"Each {need}, but {lacking}.")
            notes += [f"A {need} to be compared, but {lacking}."] * bool(lacking)
            kept &= conditions.isin(levels).to_numpy()
        rows = self.samples[kept]
        sample = np.append(np.where(kept, kept.cumsum() - 1, -1), -1).astype(np.int32)[sample]
        used, names = np.flatnonzero(sample >= 0), pd.Index(rows["subject"])
        variables = {name: variable[used] for name, variable in self.variables.items()}
        adjustment = Adjustment.of(self.formula, variables, sample[used], names, of_cells=self.of_cells)
        design = Design.of(
            rows["subject"],
            rows["condition"],
            levels=levels,
            per=self.per,
            covariates=adjustment.of_samples,
            name=self.name,
        )
        return Arrangement(sample, design, tuple(notes), adjustment.of_cells, adjustment.phrases)


def _is_quantity(condition: Variable, per: float | None) -> bool:
    """Whether a condition with no ``reference`` is numeric. Two values are always levels."""
    if len(condition.labels.categories) <= 2:
        return False
    if per is not None:
        return not np.isnan(condition.numbers).all()
    # A few doses are a quantity to test, though as a covariate they would be safer as labels.
    return condition.is_quantity or not (condition.is_text or condition.is_code)


def _levels(values: pd.Series, reference: object) -> list[str]:
    """In sorted order, or that of the categories, with the reference first."""
    distinct = values.drop_duplicates()
    ordered = isinstance(values.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(values)
    levels = as_text(distinct.sort_values()).tolist() if ordered else sorted(set(as_text(distinct)))
    if len(levels) < 2:
        raise InputError(f"Every cell has {values.name}={levels[0]}, so there is nothing to compare.")
    if len(levels) > _MOST_LEVELS:
        raise InputError(
            f"Column {values.name!r} has {len(levels):,} levels ({some(levels, 3)}), and the most is {_MOST_LEVELS}. "
            "If it is a quantity such as age, store it as numbers and leave out `reference`."
        )
    first = levels[0] if reference is None else as_text([reference])[0]
    if first not in levels:
        raise InputError(f"`reference` is {first!r}, but the levels of {values.name!r} are {some(levels, 20)}.")
    return [first, *(level for level in levels if level != first)]


def formula_columns(adjust: str | None) -> list[str]:
    """The columns that a formula such as "sex + age" reads."""
    return sorted(Formula.parse(adjust).columns)


def size_factor_column(table: pd.DataFrame, name: str) -> NDArray[np.float64]:
    """The user's own size factors."""
    values = pd.to_numeric(column(table, name).astype(object), errors="coerce").to_numpy(float)
    if (bad := ~((values > 1e-12) & (values < 1e12))).any():
        raise InputError(
            f"Size factors must be positive numbers, but {name!r} is {table[name].iloc[bad.argmax()]} for "
            f"{some(table.index[bad], 3)}. Give the factors themselves, not their logs."
        )
    return values
