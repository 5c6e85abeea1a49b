"""The terms of ``adjust`` in one group of cells, sorted into properties of samples and properties of cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.study.design.formula import Formula, Term
from pyvalid.study.design.variables import Variable
from pyvalid.support.errors import InputError, some
from pyvalid.support.wording import amount

_MOST_LABELS_OF_CELLS = 100


@dataclass(frozen=True, eq=False)
class Adjustment:
    of_samples: pd.DataFrame
    """(sample, column) numbers, with labels as indicators."""
    of_cells: pd.DataFrame
    """(cell, column), likewise: the terms that vary within a sample."""
    phrases: tuple[str, ...]
    """How each term was read, as in 'batch as 3 labels'."""

    @classmethod
    def of(
        cls,
        formula: Formula,
        variables: Mapping[str, Variable],
        sample: NDArray[np.integer],
        names: pd.Index,
        *,
        of_cells: bool,
    ) -> Self:
        """``variables`` and ``sample`` have a row for each cell of the group, and ``names`` for each sample."""
        first = np.unique(sample, return_index=True)[1]
        differs = {name: (codes := each.labels.codes) != codes[first][sample] for name, each in variables.items()}
        per_sample = {name: each[first] for name, each in variables.items()}
        blocks = {False: [pd.DataFrame(index=range(len(first)))], True: [pd.DataFrame(index=range(len(sample)))]}
        phrases = []
        for term in formula.terms:
            varying = [name for name in formula.reads(term) if differs[name].any()]
            if varying and not of_cells:
                own = sample[differs[varying[0]].argmax()]
                raise InputError(
                    f"{varying[0]!r} varies within a sample: the cells of {names[own]!r} have "
                    f"{some(variables[varying[0]].labels[sample == own].unique(), 3)}. Here `adjust` takes properties "
                    "of whole samples, such as sex."
                )
            values = formula.factors(term, variables if varying else per_sample)
            if varying and (most := max(map(_labels, values))) > _MOST_LABELS_OF_CELLS:
                raise InputError(
                    f"{formula.name(term)!r} in `adjust` varies within samples and has {most:,} labels, where the most "
                    f"is {_MOST_LABELS_OF_CELLS}. If it is a quantity, write numeric({varying[0]})."
                )
            block = formula.matrix(term, values)
            if not (finite := np.isfinite(block).all(axis=1).to_numpy()).all():
                bad = names[np.unique(sample[~finite])] if varying else names[~finite]
                raise InputError(f"{formula.name(term)!r} in `adjust` is not a finite number in {some(bad)}.")
            block = block.loc[:, block.max() > block.min()]
            blocks[bool(varying)].append(block)
            where = " (of each cell)" * bool(varying)
            if varying and (averages := _nearly_of_samples(block, sample)).shape[1]:
                blocks[False].append(averages)
                where = " (of each sample, and of each cell where it varies)"
            phrase = _phrase(formula, term, values, variables) if block.shape[1] else f"{formula.name(term)}, constant"
            phrases.append(phrase + where)
        return cls(pd.concat(blocks[False], axis=1), pd.concat(blocks[True], axis=1), tuple(phrases))


def _nearly_of_samples(block: pd.DataFrame, sample: NDArray[np.integer]) -> pd.DataFrame:
    """A term's average in each sample, if it is constant in some samples and differs mostly between them.

    An age is so if one donor came back a year later. Slopes within the few samples where it varies would say nothing of
    the differences between the rest, so the averages are terms too (Mundlak 1978).
    """
    by_sample = block.groupby(sample)
    averages = by_sample.mean()
    is_steady = (by_sample.max() == by_sample.min()).all(axis=1).any()
    between = averages.iloc[sample].var().sum()
    return averages.reset_index(drop=True).iloc[:, : None if is_steady and 2 * between > block.var().sum() else 0]


def _labels(value: Any) -> int:
    """How many labels a factor has, or 0 if it is a quantity."""
    return len(value.unique()) if isinstance(value, pd.Categorical) else 0


def _phrase(formula: Formula, term: Term, values: list[Any], variables: Mapping[str, Variable]) -> str:
    """Where a column was not read as it is stored, the phrase says how to have it the other way."""
    name = formula.name(term)
    if len(term) > 1:
        return name
    count, variable = _labels(values[0]), variables.get(name)
    if variable is not None and len(variable.labels.categories) == 2:  # Then a line and labels are the same.
        return f"{name} as 2 labels"
    phrase = f"{name} as {amount(count, 'label') if count else 'a quantity'}"
    if variable is None or variable.is_text != variable.is_quantity:
        return phrase
    return f"{phrase} (for {'a line, write numeric' if count else 'labels, write factor'}({name}))"
