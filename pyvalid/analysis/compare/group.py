"""The comparison within one group of cells, as tables."""

import json
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.calls.changes import QUANTITIES, Outcome, Thresholds, higher_in, overview
from pyvalid.analysis.calls.efdr import NO_CALL
from pyvalid.analysis.calls.symbols import with_symbols
from pyvalid.analysis.compare.measure import COLUMNS, FEW_COUNTS, Measures, Testing, measure
from pyvalid.data.counts import Counts
from pyvalid.study.cells.passes import tally_counts
from pyvalid.study.design.matrix import Design
from pyvalid.study.design.samples import Study
from pyvalid.study.model.priors import Priors
from pyvalid.support.errors import InputError, some

_Z = 1.96


@dataclass(frozen=True, eq=False, repr=False)
class GroupComparison:
    """Every level against the reference. Changes are of the level (``first``) over the reference (``second``)."""

    measures: Measures
    design: Design
    thresholds: Thresholds
    genes: pd.Index
    cells: pd.Index
    """Of the whole study."""
    symbols: pd.Series | None = None
    notes: tuple[str, ...] = ()
    """Which samples and levels were left out."""

    def labels(self, level: str | None = None) -> tuple[str, str]:
        """A level, by default the first after the reference, and the reference."""
        return level or self.design.levels[1], self.design.levels[0]

    @cached_property
    def contrasts(self) -> dict[str, dict[str, Outcome]]:
        """The outcome of each test, for each level but the reference."""
        levels = enumerate(self.design.levels[1:])
        return {level: {test: self._outcome(at, test) for test in QUANTITIES} for at, level in levels}

    @property
    def outcomes(self) -> dict[str, Outcome]:
        """Those of the first contrast, which with two levels is the only one."""
        return self.contrasts[self.design.levels[1]]

    def _outcome(self, contrast: int, test: str) -> Outcome:
        quantity, at = QUANTITIES[test], (contrast, list(QUANTITIES).index(test))
        table = pd.DataFrame(self.measures.values[at].T, self.genes, list(COLUMNS))
        table[["change", "low", "high"]] /= np.log(2) if quantity.is_ratio else 1
        table = table.rename(columns={"change": quantity.change})
        table["reason"] = self.measures.reasons.astype(object)[self.measures.reason[at]]
        labels = self.labels(self.design.levels[contrast + 1])
        return Outcome.of(self._named(table), quantity, self.thresholds.folds[test], self.thresholds.rule, labels)

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        return with_symbols(table, self.symbols)

    def tests(self, level: str | None = None) -> pd.DataFrame:
        """One row for each test of a level."""
        return overview(self.contrasts[self.labels(level)[0]], self.labels(level))

    def untested(self, level: str | None = None) -> pd.DataFrame:
        """How many genes each test of a level left out, for each reason."""
        outcomes = self.contrasts[self.labels(level)[0]]
        rows = [(test, *row) for test, outcome in outcomes.items() for row in outcome.untested.items()]
        return pd.DataFrame(rows, columns=["test", "reason", "genes"]).set_index("test")

    @property
    def noise(self) -> pd.DataFrame:
        """For each level, the typical gene's over-dispersion as a multiple of the reference's, with its interval."""
        levels = pd.Index(self.design.levels[1:], name="level")
        table = pd.DataFrame(np.exp(self.measures.noise.clip(-50, 50)), levels, ["fold", "low", "high"])
        ways = [[higher_in(level) for level in levels], higher_in(self.design.levels[0])]
        return table.assign(call=np.select([table["low"] > 1, table["high"] < 1], ways, NO_CALL))

    @cached_property
    def priors(self) -> Priors:
        """What was learned from all the genes."""
        return Priors.from_description(json.loads(str(self.measures.priors)))

    @property
    def samples(self) -> pd.DataFrame:
        """Each sample's size, its mean size factor, and its shift of log delta with the standard error of that."""
        found = self.measures
        columns = {"subject": self.design.subjects, "condition": self.design.conditions, "cells": found.cells}
        columns |= {"size_factor": found.exposure / found.cells, "shift": self.priors.shifts[0]}
        return pd.DataFrame(columns | {"shift_se": found.shift_errors}, self.design.samples)

    @property
    def parameters(self) -> pd.DataFrame:
        """Each gene's typical log mu and log delta, the sds of its random effects on both, and its diagnostic.

        ``ess`` is the effective sample size of a gene that was rerun exactly, and NaN for the others.
        """
        scales = [f"{layer}_{effect}_sd" for layer in ("mean", "dispersion") for effect in self.design.effects]
        table = pd.DataFrame(self.measures.genes.T, self.genes, ["log_mu", "log_delta", *scales, "doubt", "ess"])
        return self._named(table.replace({"ess": np.inf}, np.nan))

    @property
    def set_aside(self) -> pd.DataFrame:
        """The stray counts, and the ``cap`` that each was lowered to."""
        gene, cell, count, cap = self.measures.set_aside.T
        return self._named(pd.DataFrame({"cell": self.cells[cell], "count": count, "cap": cap}, self.genes[gene]))

    @property
    def strays(self) -> pd.DataFrame:
        """For each gene that has stray counts: how many were capped, the largest, and the sum that was removed."""
        gene, _, count, cap = self.measures.set_aside.T
        genes = pd.DataFrame({"count": count, "removed": count.astype(np.int64) - cap}).groupby(gene)
        table = genes.agg(capped=("count", "size"), largest=("count", "max"), removed=("removed", "sum"))
        return self._named(
            table.set_axis(self.genes[table.index]).sort_values("removed", ascending=False, kind="stable")
        )

    @property
    def relabelled(self) -> pd.DataFrame:
        """The numbers of calls among some ``genes``, under the real labelling of the subjects and under others."""
        calls = self.measures.relabelled
        names = pd.Index(["real", *(f"shuffled {number}" for number in range(1, len(calls)))], name="labelling")
        table = pd.DataFrame(calls, names, list(QUANTITIES))
        table.insert(0, "genes", len(self.measures.relabelled_genes))
        return table

    def _position(self, gene: str) -> int:
        """Of a gene that is given by its name or its symbol."""
        symbols = self.genes if self.symbols is None else pd.Index(self.symbols)
        found = np.flatnonzero(self.genes == gene if gene in self.genes else symbols == gene)
        if len(found) > 1:
            raise InputError(f"Several genes have the symbol {gene!r}. Give one of {some(self.genes[found])}.")
        if not len(found):
            close = get_close_matches(str(gene).upper(), [*self.genes, *symbols.dropna()], n=1)
            raise InputError(f"There is no gene {gene!r}." + (f" Did you mean {close[0]}?" if close else ""))
        return int(found[0])

    def symbol(self, gene: str) -> str:
        """A gene's symbol, or its name if it has none."""
        symbol = None if self.symbols is None else self.symbols.iloc[self._position(gene)]
        return symbol if isinstance(symbol, str) and symbol else gene

    def by_sample(self, gene: str) -> pd.DataFrame:
        """A gene's mu and delta in each sample, from that sample's cells alone, with 95% intervals."""
        table, own = self.samples[["subject", "condition", "cells"]], self.measures.own[:, self._position(gene)]
        if np.isnan(own).all():
            raise InputError(f"{gene} has {FEW_COUNTS}, so nothing was estimated for it.")
        for name, (centre, sd) in zip(("mu", "delta"), own.reshape(2, 2, -1).astype(float), strict=True):
            table[[name, f"{name}_low", f"{name}_high"]] = np.exp(centre + _Z * sd * np.array([[0], [-1], [1]])).T
        return table


def compare_counts(
    counts: Counts,
    *,
    condition: str,
    subject: str,
    reference: object = None,
    adjust: str | None = None,
    size_factors: NDArray | None = None,
    rescale: bool | None = None,
    min_sample_cells: int = 1,
    testing: Testing | None = None,
) -> GroupComparison:
    """The work of ``compare`` for counts in memory, as one group. Unlike ``compare``, it takes one sample a side.

    ``condition`` and ``subject`` are columns of the cell table. ``size_factors`` and ``rescale`` are those of
    ``tally_groups``.
    """
    study = Study.of(counts.cell_table, subject=subject, condition=condition, reference=reference, adjust=adjust)
    arranged, testing = study.arrange(min_cells=min_sample_cells), testing or Testing()
    tallied = tally_counts(counts.matrix, arranged.sample, size_factors=size_factors, rescale=rescale)
    found = measure(tallied, arranged.design, testing)
    return GroupComparison(
        found, arranged.design, testing.thresholds, counts.genes, counts.cells, counts.symbols, arranged.notes
    )
