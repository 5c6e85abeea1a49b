"""What ``variable`` found, with the variance decomposition and the trend."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyvalid.analysis.annotation import Analysis, Annotation, distinct_labels
from pyvalid.analysis.calls.efdr import Calls, Rule
from pyvalid.analysis.calls.partners import partners
from pyvalid.analysis.calls.symbols import with_symbols
from pyvalid.analysis.handling import cell_marks, foreign_cells, sample_table
from pyvalid.analysis.variable.from_study import FromStudy
from pyvalid.analysis.variable.lists import HIGH, LOW, Evidence
from pyvalid.analysis.variable.shares import OVERALL
from pyvalid.study.fit import StudyFit

if TYPE_CHECKING:
    from pyvalid.posterior.fit import Fit

__all__ = ["HIGH", "LOW", "Variable", "VariableByGroup"]


@dataclass(frozen=True, eq=False, repr=False)
class Variable(Analysis):
    """``genes`` has a row for each gene, the most variable first. Its ``reason`` says why one was not tested."""

    genes: pd.DataFrame
    cuts: Mapping[str, float]
    """What a highly variable gene must exceed, and a lowly variable one stay under."""
    calls: Mapping[str, Calls]
    by: str
    rule: Rule
    evidence: Evidence
    fit: "Fit | None" = None

    @property
    def highly_variable(self) -> pd.Index:
        return self.genes.index[self.genes["call"] == HIGH]

    @property
    def lowly_variable(self) -> pd.Index:
        """The least variable first."""
        return self.genes.index[self.genes["call"] == LOW][::-1]

    @property
    def from_counts(self) -> FromStudy | None:
        """The evidence of the default rule, or None if the calls are by BASiCS's."""
        return self.evidence if isinstance(self.evidence, FromStudy) else None

    @property
    def study(self) -> StudyFit | None:
        """What the default rule reads."""
        return None if self.from_counts is None else self.from_counts.study

    @property
    def samples(self) -> int:
        """How many samples, or batches, each gene has a mean in."""
        return len(self.from_counts.group.design.subjects) if self.from_counts else 1

    @cached_property
    def shares(self) -> pd.DataFrame:
        """The variance decomposition, in columns (scope, part): ``shares["overall"]``, and in a fit ``["batch 1"]``."""
        if self.fit is None:
            return self.evidence.shares[[OVERALL]]
        from pyvalid.analysis.variable.basics_shares import FROM_NU, Decomposition

        own = self.evidence.shares
        return own if FROM_NU in own else own.join(Decomposition(self.fit).table(FROM_NU))

    @cached_property
    def trend(self) -> pd.DataFrame | None:
        """The fitted delta along mu, with its 95% interval. Under BASiCS's rule it needs the regression."""
        grid = pd.Index(np.geomspace(self.genes["mu"].min(), self.genes["mu"].max(), 200), name="mu")
        bands = self.evidence.trend(grid.to_numpy())
        return None if bands is None else pd.DataFrame(np.exp(bands.T), grid, ["delta", "low", "high"])

    @property
    def lists(self) -> pd.DataFrame:
        """One row for each of the two lists."""
        table = {name: {"threshold": self.cuts[name], **found.facts()} for name, found in self.calls.items()}
        return pd.DataFrame.from_dict(table, orient="index").rename_axis("list")

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        shares, symbols = self.shares.set_axis(self.shares.columns.map(": ".join), axis=1), self.genes.get("symbol")
        tables = {"genes": self.genes, "lists": self.lists, "shares": with_symbols(shares, symbols)}
        if self.trend is not None:
            tables["trend"] = self.trend
        if self.from_counts is not None:
            tables["strays"] = with_symbols(self.from_counts.set_aside, symbols)
            study, group = self.from_counts.study, self.from_counts.group
            if group.subset is not None:
                tables["partners"] = partners(study, group, study.genes.isin(self.highly_variable))
            if group.handling is not None:
                tables |= {"handling": sample_table(group), "foreign": foreign_cells(study, [group])}
        return tables

    def annotation(self) -> Annotation:
        flags = {"highly_variable": self.genes["call"] == HIGH, "lowly_variable": self.genes["call"] == LOW}
        var = self.genes.drop(columns=["symbol", "call", "reason"], errors="ignore").assign(**flags)
        settings = {"by": self.by, "high": self.cuts[HIGH], "low": self.cuts[LOW], "efdr": self.rule.efdr}
        settings["rule"] = "counts" if self.from_counts else "basics"
        obs = self.from_counts and cell_marks(self.from_counts.study, "variable", [self.from_counts.group])
        return Annotation(var=var, obs=obs, uns={"variable": settings})


@dataclass(frozen=True, eq=False, repr=False)
class VariableByGroup(Analysis):
    """``result["B cells"]`` is one group's ``Variable``. The tables have all the groups, in the column ``group``."""

    column: str
    groups: Mapping[str, Variable]
    skipped: Mapping[str, str]
    """Why each of the other groups has no result."""

    def __getitem__(self, group: str) -> Variable:
        return self.groups[group]

    @property
    def study(self) -> StudyFit | None:
        return next(iter(self.groups.values())).study

    @property
    def genes(self) -> pd.DataFrame:
        return self.tables["genes"]

    @property
    def lists(self) -> pd.DataFrame:
        return self.tables["lists"]

    @property
    def highly_variable(self) -> pd.Index:
        """The genes that are highly variable in any group."""
        return self.genes.index[self.genes["call"] == HIGH].unique()

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {}
        for name in next(iter(self.groups.values())).tables:
            parts = {group: result.tables[name] for group, result in self.groups.items() if name in result.tables}
            tables[name] = pd.concat(parts, names=["group"]).reset_index("group")
        # Every group's calls come first, and the groups take turns, so that each keeps its own order.
        genes = tables["genes"]
        tables["genes"] = genes.iloc[np.lexsort([genes.groupby("group").cumcount(), genes["call"] != HIGH])]
        if self.skipped:
            tables["skipped"] = pd.Series(self.skipped, name="reason").rename_axis("group").to_frame()
        return tables

    def annotation(self) -> Annotation:
        """Each group's columns start with its name. ``highly_variable`` is that in any group."""
        labels, genes = distinct_labels([*self.groups], "_"), self.genes.index.unique()
        own = {label: result.annotation() for label, result in zip(labels, self.groups.values(), strict=True)}
        settings = {
            label: {"group": name, **own[label].uns["variable"]} for label, name in zip(own, self.groups, strict=True)
        }
        return Annotation(
            var=pd.DataFrame({"highly_variable": genes.isin(self.highly_variable)}, genes),
            parts={label: each.var for label, each in own.items()},
            part_column="{part}_{column}",
            obs=cell_marks(self.study, "variable"),
            uns={"variable": {"by": self.column, "groups": settings}},
        )
