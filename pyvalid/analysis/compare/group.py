"""The comparison within one group of cells, as tables."""

import math
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.calls.causes import explained
from pyvalid.analysis.calls.changes import QUANTITIES, Outcome, Thresholds, higher_in, overview
from pyvalid.analysis.calls.efdr import NO_CALL
from pyvalid.analysis.calls.partners import partners
from pyvalid.analysis.calls.symbols import with_symbols
from pyvalid.analysis.compare import RELABELLINGS
from pyvalid.analysis.compare.decision import Testing, outcomes
from pyvalid.study.design.matrix import Change, Design
from pyvalid.study.fit import StudyFit
from pyvalid.study.group import FEW_COUNTS, GroupFit
from pyvalid.study.model.priors import Priors
from pyvalid.support.errors import InputError, some

LEAST_NOISE = 1.1
"""The least change in overall noise that counts, as a fold."""
_Z = 1.96
# Other labellings are tried on this many genes: fewer where the samples are many.
_RELABELLED_GENES, _RELABELLED_SITES = (100, 500), 4000


@dataclass(frozen=True, eq=False, repr=False)
class GroupComparison:
    """Every level against the reference. Changes are of the level (``first``) over the reference (``second``)."""

    study: StudyFit
    fit: GroupFit
    testing: Testing
    relabellings: int | None = 0
    seed: int = 0

    @property
    def design(self) -> Design:
        return self.fit.design

    @property
    def priors(self) -> Priors:
        """What was learned from all the genes."""
        return self.fit.priors

    @property
    def thresholds(self) -> Thresholds:
        return self.testing.thresholds

    @property
    def genes(self) -> pd.Index:
        return self.study.genes

    @property
    def symbols(self) -> pd.Series | None:
        return self.study.symbols

    def labels(self, level: str | None = None) -> tuple[str, str]:
        """The two sides of a contrast, by default of the first: a level, and the reference."""
        return self.design.changes[level or next(iter(self.design.changes))].labels

    @cached_property
    def contrasts(self) -> dict[str, dict[str, Outcome]]:
        """The outcome of each test, for each level but the reference."""
        return self._tested(self.design.changes)

    @cached_property
    def interactions(self) -> dict[str, dict[str, Outcome]]:
        """The same for each difference between two responses."""
        return self._tested(self.design.interactions)

    def _tested(self, changes: dict[str, Change]) -> dict[str, dict[str, Outcome]]:
        genes = self._named(pd.DataFrame(index=self.genes))
        return {name: outcomes(self.fit, name, change, genes, self.testing) for name, change in changes.items()}

    @cached_property
    def explained(self) -> dict[str, dict[str, Outcome]]:
        """Both of those, with the cause of each call of variability. Only this step looks at single cells."""
        return explained(
            self.fit, self.design.every_change, self.contrasts | self.interactions, self.genes, self.symbols
        )

    @property
    def outcomes(self) -> dict[str, Outcome]:
        """Those of the first contrast, which with two levels is the only one."""
        return next(iter(self.contrasts.values()))

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        return with_symbols(table, self.symbols)

    def tests(self, level: str | None = None) -> pd.DataFrame:
        """One row for each test of a level."""
        return overview(self.contrasts[level] if level else self.outcomes, self.labels(level))

    @cached_property
    def noise(self) -> pd.DataFrame:
        """For each level, the typical gene's over-dispersion as a multiple of the reference's, with its interval."""
        changes = self.design.changes
        folds = np.exp(np.clip([self.fit.noise(change) for change in changes.values()], -50, 50))
        table = pd.DataFrame(folds, pd.Index(changes, name="level"), ["fold", "low", "high"])
        ways = [[higher_in(change.labels[side]) for change in changes.values()] for side in (0, 1)]
        return table.assign(
            call=np.select([table["low"] > LEAST_NOISE, table["high"] < 1 / LEAST_NOISE], ways, NO_CALL)
        )

    @property
    def samples(self) -> pd.DataFrame:
        """Each sample's size, its mean size factor, and its shift of log delta with the standard error of that."""
        tally = self.fit.tally
        columns = {"subject": self.design.subjects, "condition": self.design.conditions, "cells": tally.cells}
        columns |= {"size_factor": tally.exposure / tally.cells, "shift": self.priors.shifts[0]}
        return pd.DataFrame(columns | {"shift_se": self.fit.shift_errors}, self.design.samples)

    @property
    def parameters(self) -> pd.DataFrame:
        """Each gene's typical log mu and log delta, the sds of its random effects on both, and its diagnostic."""
        fit, found, average = self.fit, self.fit.estimates, np.eye(self.design.matrix.shape[1])[:1]
        scales = [f"{layer}_{effect}_sd" for layer in ("mean", "dispersion") for effect in self.design.effects]
        values = [fit.log_mu_at(average), fit.log_delta_at(average), found.mean.scales, found.dispersion.scales]
        values = fit.spread(np.column_stack([*values, found.doubt]))
        return self._named(pd.DataFrame(values, self.genes, ["log_mu", "log_delta", *scales, "doubt"]))

    @property
    def set_aside(self) -> pd.DataFrame:
        """The stray counts, and the ``cap`` at which each was censored."""
        return self._named(self.study.set_aside(self.fit))

    @property
    def strays(self) -> pd.DataFrame:
        """For each gene that has stray counts: how many were capped, the largest, and their sum beyond the caps."""
        gene, _, count, cap = self.fit.set_aside.to_numpy(np.int64).T
        genes = pd.DataFrame({"count": count, "removed": count - cap}).groupby(gene)
        table = genes.agg(capped=("count", "size"), largest=("count", "max"), removed=("removed", "sum"))
        return self._named(
            table.set_axis(self.genes[table.index]).sort_values("removed", ascending=False, kind="stable")
        )

    def called_among(self, genes: NDArray[np.intp]) -> list[int]:
        """For each test, its calls among the genes at these positions, over all the contrasts."""
        found = self.contrasts.values()
        return [int(sum(each[test].calls.called[genes].sum() for each in found)) for test in QUANTITIES]

    @property
    def partners(self) -> pd.DataFrame:
        """The genes that rise and fall with each gene whose variability was called."""
        is_called = np.zeros(len(self.genes), bool)
        for found in self.explained.values():
            is_called |= found["dispersion"].calls.called | found["residual"].calls.called
        return partners(self.study, self.fit, is_called)

    @cached_property
    def relabelled(self) -> pd.DataFrame:
        """The numbers of calls among some ``genes``, under the real labelling of the subjects and under others."""
        fitted, count = self.fit.fitted, self.relabellings
        most = np.clip(_RELABELLED_SITES // len(self.design.subjects), *_RELABELLED_GENES)
        few = np.linspace(0, len(fitted) - 1, min(len(fitted), most)).round().astype(int)
        if count is None:  # Each contrast of a labelling is a trial of its own.
            count = math.ceil(RELABELLINGS / len(self.contrasts)) * any(self.called_among(fitted))
        designs = self.design.relabellings(count, np.random.default_rng(self.seed)) if count else []
        others = (replace(self, fit=self.fit.refitted(few, design)) for design in designs)
        calls = [self.called_among(fitted[few]), *(other.called_among(fitted) for other in others)]
        names = pd.Index(["real", *(f"shuffled {number}" for number in range(1, len(calls)))], name="labelling")
        table = pd.DataFrame(calls, names, list(QUANTITIES))
        table.insert(0, "genes", len(few))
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

    def fitted_position(self, gene: str) -> int:
        """Among the genes that were fitted, of one that is given by its name or its symbol."""
        if not len(found := np.flatnonzero(self.fit.fitted == self._position(gene))):
            raise InputError(f"{gene} has {FEW_COUNTS}, so nothing was estimated for it.")
        return int(found[0])

    def by_sample(self, gene: str) -> pd.DataFrame:
        """A gene's mu and delta in each sample, from that sample's cells alone, with 95% intervals.

        A sample that has no count of the gene has no delta.
        """
        table, place = self.samples[["subject", "condition", "cells"]], self.fitted_position(gene)
        for name, layer in {"mu": self.fit.estimates.mean, "delta": self.fit.estimates.dispersion}.items():
            logs = layer.own[place] + _Z * layer.own_sd[place] * np.array([[0.0], [-1], [1]])
            table[[name, f"{name}_low", f"{name}_high"]] = np.exp(logs).T
        return table
