"""From the columns of a cell table to samples and their Design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.cells import column, labels, spelt
from pyvalid.study import MIN_SAMPLE_CELLS
from pyvalid.study.design.adjustment import Adjustment
from pyvalid.study.design.contrasts import parse_contrasts
from pyvalid.study.design.factor import Coding
from pyvalid.study.design.formula import Formula
from pyvalid.study.design.matrix import Design
from pyvalid.study.design.nesting import (
    Nesting,
    crossed,
    determines,
    find_nesting,
    pooled_columns,
    without_found_labels,
)
from pyvalid.study.design.variables import Variable
from pyvalid.support.errors import InputError, some
from pyvalid.support.wording import amount

# Samples that were found, and not asked for, are kept apart only if that leaves this share of the cells in use.
_LEAST_KEPT = 0.8
_MOST_MODERATORS = 30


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
    pooled: dict[str, NDArray[np.int8]]
    """For each other column that divides some sample, a code for each cell that takes part."""


class Samples(NamedTuple):
    of_cell: NDArray[np.intp]
    table: pd.DataFrame
    """Their ``subject``, ``condition``, ``moderator`` and ``part``, sorted by those."""

    @classmethod
    def of(cls, cells: pd.DataFrame) -> Self:
        groups = cells.groupby([*cells])
        return cls(groups.ngroup().to_numpy(), groups.size().index.to_frame(index=False))

    def without_parts(self) -> Self:
        merged = self.of(self.table.assign(part=""))
        return merged._replace(of_cell=merged.of_cell[self.of_cell])

    def sizes(self, cells: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(self.of_cell[cells], minlength=len(self.table))


@dataclass(frozen=True, eq=False)
class Study:
    """Every cell's sample, and what is known about the samples."""

    samples: Samples
    nesting: Nesting
    may_pool: bool
    """Whether the columns that divide subjects into samples were found, and not asked for."""
    condition: Coding
    moderator: Coding | None
    contrasts: dict[str, dict[str, float]]
    formula: Formula
    variables: dict[str, Variable]
    """The columns that the ``formula`` reads."""
    of_cells: bool
    pooled: dict[str, NDArray[np.int8]]

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        *,
        subject: str | None,
        condition: str | None,
        sample: str | None = None,
        reference: object = None,
        per: float | None = None,
        adjust: str | None = None,
        interaction: str | None = None,
        contrast: str | Sequence[str] | None = None,
        of_cells: bool = False,
        search: bool = False,
    ) -> Self:
        """Unless ``of_cells`` is true, a term of ``adjust`` that varies within a sample is refused.

        With ``search`` and no ``sample``, the table's other columns may show donors or samples that were not named.
        """
        formula, tested = Formula.parse(adjust), [name for name in (condition, interaction) if name is not None]
        nesting = Nesting(subject, () if sample is None else (sample,))
        if search and sample is None and subject is not None:
            for name in (subject, *tested, *formula.columns):  # A missing value is told by the subjects as given.
                labels(table, name, subject)
            nesting = find_nesting(table, subject, tested, formula.columns)
            table = without_found_labels(table, nesting, subject, named=formula.columns)
        subject = nesting.subject
        cells = pd.DataFrame({"subject": np.full(len(table), "all") if subject is None else labels(table, subject)})
        coding, cells["condition"] = Coding.of(table, condition, subject, reference, per)
        moderator, cells["moderator"] = Coding.of(table, interaction, subject)
        cells["part"] = _parts(table, nesting.samples) if sample is None else labels(table, sample, subject)
        if len(moderator.levels or ()) > _MOST_MODERATORS:
            raise InputError(
                f"`interaction` has {len(moderator.levels or ()):,} levels, and the most is {_MOST_MODERATORS}. Choose "
                "some with `where`, or swap it with `condition`."
            )
        samples = Samples.of(cells)
        whole = samples.without_parts().of_cell
        return cls(
            samples=samples,
            nesting=nesting,
            may_pool=sample is None and bool(nesting.samples),
            condition=coding.with_step(samples.table["condition"]),
            moderator=None if interaction is None else moderator.with_step(samples.table["moderator"]),
            contrasts=parse_contrasts(contrast, coding.levels),
            formula=formula,
            variables={name: Variable.of(table, name, subject) for name in formula.columns},
            of_cells=of_cells,
            pooled=pooled_columns(table, whole, [*tested, *formula.columns]) if search else {},
        )

    @property
    def name(self) -> str:
        """The condition's."""
        return self.condition.name

    @property
    def levels(self) -> list[str] | None:
        return self.condition.levels

    @cached_property
    def _merged(self) -> Samples:
        return self.samples.without_parts()

    def arrange(
        self, cells: NDArray[np.bool_] | None = None, *, min_cells: int = 1, min_subjects: int = 1
    ) -> Arrangement:
        """Of the chosen ``cells``, keep the samples with enough cells, and then the levels with enough subjects."""
        cells = np.ones(len(self.samples.of_cell), bool) if cells is None else cells
        samples, notes = self._divided(cells, min_cells)
        sizes, table = samples.sizes(cells), samples.table
        if not (kept := sizes >= min_cells).any():
            raise InputError(
                f"No sample has {min_cells} cells: the largest has {sizes.max()}. A sample is the cells of one subject "
                f"with one value of {self.name}, and `min_sample_cells` sets how many it needs."
            )
        if (small := ~kept & (sizes > 0)).any():
            names = [", ".join(filter(None, row)) for row in table[small].astype(str).to_numpy()]
            notes.append(f"Left out {amount(len(names), 'sample')} with fewer than {min_cells} cells: {some(names)}.")
        levels = None
        if self.levels is not None:
            levels = self._usable_levels(table[kept], min_cells, min_subjects, notes)
            kept &= table["condition"].isin(levels).to_numpy()
        elif table["condition"][kept].nunique() < 2:
            raise InputError(f"The samples with {min_cells} cells all have the same {self.name}.")
        rows = table[kept]
        sample = np.where(cells & kept[samples.of_cell], (kept.cumsum() - 1)[samples.of_cell], -1).astype(np.int32)
        used = np.flatnonzero(sample >= 0)
        variables = {name: variable[used] for name, variable in self.variables.items()}
        adjusted = Adjustment.of(
            self.formula, variables, sample[used], pd.Index(rows["subject"]), of_cells=self.of_cells
        )
        design = Design.of(
            rows["subject"],
            rows["condition"],
            levels=levels,
            per=self.condition.per,
            covariates=adjusted.of_samples,
            name=self.name,
            moderator=None if self.moderator is None else self.moderator.among(rows["moderator"]),
            parts=rows["part"].tolist() if rows.drop(columns="part").duplicated().any() else (),
        )
        design = replace(design, contrasts=self.contrasts, adjusted=adjusted.phrases)
        pooled = {name: codes[used] for name, codes in self.pooled.items() if not determines(sample[used], codes[used])}
        return Arrangement(sample, design, (*notes, *design.lacking()), adjusted.of_cells, pooled)

    def _divided(self, cells: NDArray[np.bool_], min_cells: int) -> tuple[Samples, list[str]]:
        """The samples of these cells. Those that were found are pooled again where they are too small to use."""
        if not self.may_pool:
            return self.samples, []
        least = max(min_cells, MIN_SAMPLE_CELLS)
        apart, together = self.samples.sizes(cells), self._merged.sizes(cells)
        kept = cells & (apart >= least)[self.samples.of_cell]
        enough = kept.sum() >= _LEAST_KEPT * together[together >= least].sum()
        if kept.any() and enough and self._merged.sizes(kept)[together >= least].all():
            return self.samples, []
        note = f"Pooled each subject's cells over {some(self.nesting.samples)}, since they are too few to keep apart."
        return self._merged, [note] if np.count_nonzero(apart) > np.count_nonzero(together) else []

    def _usable_levels(self, rows: pd.DataFrame, min_cells: int, min_subjects: int, notes: list[str]) -> list[str]:
        subjects = rows.groupby("condition")["subject"].nunique().reindex(self.levels, fill_value=0)
        levels = subjects.index[subjects >= min_subjects].tolist()
        short = [f"{level} has {count}" for level, count in subjects.drop(levels).items()]
        lacking = ", ".join(short[:10]) + f" and so on for {len(short) - 10:,} more" * (len(short) > 10)
        need = f"level of {self.name} needs {amount(min_subjects, 'subject')} with {amount(min_cells, 'cell')}"
        if short and (len(levels) < 2 or (levels[0] != subjects.index[0] and not self.contrasts)):
            raise InputError(f"Each {need}, but {lacking}.")
        notes += [f"A {need} to be compared, but {lacking}."] * bool(short)
        return levels


def _parts(table: pd.DataFrame, names: Sequence[str]) -> NDArray[np.str_] | str:
    """Each cell's labels in these columns, joined."""
    if not names:
        return ""
    texts = [spelt(table, name) for name in names]
    codes = crossed(*(text.factorize()[0] for text in texts))
    return np.array([", ".join(text[at] for text in texts) for at in np.unique(codes, return_index=True)[1]])[codes]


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
