"""From the columns of a cell table to samples and their Design."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.assay import as_text
from pyvalid.data.cells import column, labels
from pyvalid.study.design.matrix import Design, find_samples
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
    covariates: pd.DataFrame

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
    ) -> Self:
        """A condition is numeric if it holds more than two numbers, is not categorical and has no ``reference``."""
        subjects = np.full(len(table), "all") if subject is None else labels(table, subject)
        values = np.full(len(table), "")
        levels: list[str] | None = [""]
        if condition is not None:
            values, given = labels(table, condition), column(table, condition)
            levels = None if reference is None and _is_numeric(given) else _levels(given, reference)
            values = values if levels else given.to_numpy(float)
        sample, samples = find_samples(subjects, values)
        if levels is None:
            if not np.isfinite(values).all():
                raise InputError(f"Column {condition!r} holds a number that is not finite.")
            per = float(f"{2 * samples['condition'].std(ddof=0):.2g}") if per is None else per
            if not 0 < per < np.inf:
                raise InputError(f"`per` must be a positive number, not {per}.")
        elif per is not None:
            raise InputError(f"`per` is for a numeric condition, but {condition!r} has the levels {some(levels)}.")
        covariates = pd.DataFrame(index=samples.index) if not adjust else _covariates(table, adjust, sample, samples)
        return cls(sample, samples, condition or "condition", levels, per, covariates)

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
        design = Design.of(
            rows["subject"],
            rows["condition"],
            levels=levels,
            per=self.per,
            covariates=self.covariates[kept],
            name=self.name,
        )
        renumbered = np.append(np.where(kept, kept.cumsum() - 1, -1), -1).astype(np.int32)
        return Arrangement(renumbered[sample], design, tuple(notes))


def _is_numeric(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and values.nunique() > 2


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
    if not adjust:
        return []
    from formulaic import Formula, SimpleFormula  # It takes a third of a second to import.
    from formulaic.errors import FormulaicError
    from formulaic.utils.variables import Variable, get_required_variables

    try:
        formula = Formula(adjust)
        if isinstance(formula, SimpleFormula):
            # Its own `required_variables` would cut "orig.ident" at the dot, and take "center" for a function.
            factors = [(factor.eval_method.value, factor.expr) for term in formula for factor in term.factors]
            used = [name for kind, code in factors if kind == "python" for name in get_required_variables(code)]
            inside = {str(name) for name in used if Variable.Role.VALUE in name.roles}
            return sorted(inside | {name for kind, name in factors if kind == "lookup"})
        problem = "it has more than one part"
    except (FormulaicError, SyntaxError) as error:
        problem = str(error).splitlines()[0].rstrip(".")
    raise InputError(f"`adjust` must be a formula such as 'sex + age', but {adjust!r} is not: {problem}.")


def _covariates(table: pd.DataFrame, adjust: str, sample: NDArray[np.intp], samples: pd.DataFrame) -> pd.DataFrame:
    """(sample, column) numbers, with text and categories as indicators."""
    from formulaic import model_matrix
    from formulaic.errors import FormulaicError

    first, known = np.unique(sample, return_index=True)[1], pd.DataFrame(index=samples.index)
    for name in formula_columns(adjust):
        text = labels(table, name)
        if (differs := text != text[first][sample]).any():
            own = sample[differs.argmax()]
            raise InputError(
                f"{name!r} varies within a sample: the cells of subject {samples['subject'][own]} have "
                f"{some(pd.unique(text[sample == own]), 3)}. `adjust` takes properties of whole samples, such as sex. "
                "Give a property of cells to `by`, or keep one of its values with `where`."
            )
        numeric = pd.api.types.is_numeric_dtype(table[name])
        known[name] = table[name].to_numpy(float)[first] if numeric else pd.Categorical(text[first])
    try:
        with np.errstate(all="ignore"):
            columns = pd.DataFrame(model_matrix(adjust, known, context={}, na_action="ignore"), dtype=float)
    except FormulaicError as error:
        raise InputError(f"The formula {adjust!r} cannot be worked out: {error}") from None
    if not np.isfinite(columns).all(axis=None):
        raise InputError(f"The formula {adjust!r} gives a value that is not a finite number.")
    return columns


def size_factor_column(table: pd.DataFrame, name: str) -> NDArray[np.float64]:
    """The user's own size factors."""
    values = pd.to_numeric(column(table, name).astype(object), errors="coerce").to_numpy(float)
    if (bad := ~((values > 1e-12) & (values < 1e12))).any():
        raise InputError(
            f"Size factors must be positive numbers, but {name!r} is {table[name].iloc[bad.argmax()]} for "
            f"{some(table.index[bad], 3)}. Give the factors themselves, not their logs."
        )
    return values
