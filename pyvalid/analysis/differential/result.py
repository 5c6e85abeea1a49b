"""What ``differential`` found, and its report."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from pyvalid.analysis import gene_figures, trust
from pyvalid.analysis.annotation import Analysis, Annotation
from pyvalid.analysis.differential.changes import QUANTITIES, Comparison, Outcome, higher_in
from pyvalid.analysis.differential.groups import shared_cells
from pyvalid.analysis.differential.offset import Pair
from pyvalid.data.assay import amount
from pyvalid.report.page import Answer, Page, Picture, Section, Table

_FEW_GENES = 20
_EXPLANATIONS = {
    "mean": "Has the gene's expression changed, beyond the offset that all genes share?",
    "dispersion": "Has its variation from cell to cell changed? Over-dispersion falls as the mean rises, so only genes "
    "with no call for the mean are tested.",
    "residual": "Has its variation changed, compared with genes of the same mean in its own group? This holds whether "
    "or not the mean has changed.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Differential(Analysis):
    """``result["mean"]``, ``["dispersion"]`` and ``["residual"]`` each have a row for every gene of either fit.

    Changes are of the first group over the second.
    """

    comparison: Comparison
    outcomes: Mapping[str, Outcome]
    folds: Mapping[str, float]
    method: str
    offsets: Mapping[str, float]
    """The first fit's scale of mu over the second's, by each method."""
    offset_genes: int
    """How many genes BASiCS's offset rests on."""

    def __getitem__(self, test: str) -> pd.DataFrame:
        return self.outcomes[test].table

    @property
    def labels(self) -> Pair[str]:
        return self.comparison.labels

    @property
    def offset(self) -> float:
        return self.offsets[self.method]

    def called(self, test: str) -> pd.DataFrame:
        """The rows of one test's calls, the surest and largest first."""
        return self._ranked(test).iloc[: self.outcomes[test].calls.called.sum()]

    @property
    def tests(self) -> pd.DataFrame:
        """One row for each test."""
        table = {
            test: {"fold": self.folds[test], **outcome.calls.facts()}
            | {call: int((outcome.table["call"] == call).sum()) for call in map(higher_in, self.labels)}
            for test, outcome in self.outcomes.items()
        }
        return pd.DataFrame.from_dict(table, orient="index").rename_axis("test")

    @property
    def genes(self) -> pd.DataFrame:
        """Every test's change, probability, call and reason, side by side."""
        parts = [self[test].drop(columns=["first", "second"]).add_prefix(f"{test}_") for test in self.outcomes]
        return pd.concat(parts, axis=1)

    def annotation(self) -> Annotation:
        uns = {
            "first": self.labels[0],
            "second": self.labels[1],
            "offset": self.offset,
            "efdr": self.comparison.rule.efdr,
            "change_prior": self.comparison.change_prior,
            **{f"{test}_fold": self.folds[test] for test in self.outcomes},
        }
        return Annotation(var=self.genes, uns={"differential": uns})

    def page(self) -> Page:
        fits, efdr, tests = self.comparison.fits, self.comparison.rule.efdr, self.tests
        *first, last = (f"{tests.loc[test, 'called']:,} in {QUANTITIES[test].title}" for test in self.outcomes)
        untested = {test: self[test]["reason"].value_counts().drop("", errors="ignore") for test in self.outcomes}
        overview: list[str | Picture | Table] = [
            Table("tests", "The calls, and their expected false discovery (efdr) and negative (efnr) rates.", tests)
        ]
        if left_out := [(test, *row) for test, reasons in untested.items() for row in reasons.items()]:
            table = pd.DataFrame(left_out, columns=["test", "reason", "genes"])
            overview.append(Table("not-tested", "Why genes were not tested.", table))
        offset = Picture(
            "offset",
            "The change in each gene's mean before the offset is removed. The offset should run through the bulk. "
            "If the median gene drifts with mu, no one offset suits all: distrust small changes at either end. "
            "Among many genes, the most extreme are off the scale.",
            lambda: gene_figures.offsets(self["mean"], self.offsets, self.method, self.labels),
        )
        return Page(
            title=f"{self.labels[0]} against {self.labels[1]}",
            verdict=None,
            headline=f"Genes that differ, of {tests.loc['mean', 'tested']:,} tested: {', '.join(first)} and {last}.",
            advice=" ".join([*self._warnings(), self._advice()]),
            answers=[
                trust.convergence_answer(*fits),
                Answer(
                    "Are the false calls as few as expected?",
                    None,
                    f"{self.comparison.rule} `pyvalid check-calls FIT` measures the real rate, and how many changes "
                    "are missed.",
                ),
            ],
            terms=trust.gene_terms(fits[0]),
            facts=[f"{label}: {' '.join(fit.facts())}" for label, fit in zip(self.labels, fits, strict=True)],
            sections=[
                Section("Overview", overview),
                *map(self._section, self.outcomes),
                Section("Offset", [self._offset_text(), offset]),
            ],
            summary={
                "labels": self.labels,
                "efdr": efdr,
                "converged": all(fit.converged for fit in fits),
                "change_prior": self.comparison.change_prior,
                "offset": self.offset,
                "offsets": self.offsets,
                "tests": {
                    test: {**row, "not_tested": untested[test].to_dict()}
                    for test, row in tests.to_dict("index").items()
                },
            },
        )

    def _ranked(self, test: str) -> pd.DataFrame:
        table = self[test]
        size, called = table[QUANTITIES[test].change].abs().to_numpy(), self.outcomes[test].calls.called
        # Without rounding, the many genes that are certain would be ordered by rounding error.
        return table.iloc[np.lexsort([-size, -table["prob"].round(6).to_numpy(), ~called, table["reason"] != ""])]

    def _section(self, test: str) -> Section:
        quantity, (first, second) = QUANTITIES[test], self.labels
        draw = partial(
            gene_figures.changes,
            self._ranked(test).assign(level=self["mean"][["first", "second"]].mean(axis=1)),
            quantity.change,
            f"log2 {quantity.block}, {first} / {second}" if quantity.is_ratio else f"epsilon, {first} less {second}",
            self.outcomes[test].threshold,
            gene_figures.call_styles(*map(higher_in, self.labels)),
        )
        figure = f"MA and volcano plots of the {quantity.title}. Dashes mark a {self.folds[test]:g}-fold change."
        caption = (
            f"Posterior medians of {quantity.block} in {first} (first) and {second} (second). Calls come first. They "
            "are made by prob; tail_prob is BASiCS's probability."
        )
        parts: list[Picture | Table] = [Picture(test, figure, draw), Table(test, caption, self._ranked(test))]
        return Section(quantity.title.capitalize(), [_EXPLANATIONS[test], *parts])

    def _offset_text(self) -> str:
        first, second = self.labels
        basics = (
            f"BASiCS's estimate, from {amount(self.offset_genes, 'gene')}, is {self.offsets['basics']:.3g}."
            if self.offset_genes
            else "BASiCS has no estimate, as no gene has a mean of 1."
        )
        meaning = (
            "With spike-ins in both groups, that is a difference in mRNA for each cell, or in the spike-ins added."
            if all(fit.counts.has_spikes for fit in self.comparison.fits)
            else "Without spike-ins in both groups, that reflects sequencing depth as much as biology."
        )
        return (
            f"The typical gene's mu is {self.offsets['ratios']:.3g} times as high in {first} as in {second}. {meaning} "
            f"{basics} Every mu of {first} was divided by {self.offset:.3g} (--offset {self.method})."
        )

    def _advice(self) -> str:
        advice = (
            f"Take changes in expression from mean.csv, and in variability from {[*self.outcomes][-1]}.csv. "
            "The tests compare these two sets of cells, so a batch effect between them counts as a change."
        )
        first, second = (fit.counts.genes for fit in self.comparison.fits)
        if alone := len(first.symmetric_difference(second)):
            advice += (
                f" Look too at the {amount(alone, 'gene')} in only one fit, at the end of mean.csv: a gene that is "
                "switched off in one group is not tested."
            )
        return advice

    def _warnings(self) -> list[str]:
        fits, mean = self.comparison.fits, self.outcomes["mean"]
        warnings = [
            text
            for fit, label in zip(fits, self.labels, strict=True)
            for text in trust.convergence_warnings(fit, f"The fit of {label}")
        ]
        if shared := shared_cells(fits):
            warnings.append(f"Both fits hold {amount(shared, 'cell')} in common, but the tests need separate groups.")
        if self.comparison.change_prior == "basics":
            warnings.append(
                "BASiCS's probabilities presume that most genes change, so more calls are false than the EFDR says. "
                "`pyvalid check-calls --change-prior basics` measures how many."
            )
        gap = np.exp(abs(np.log(self.offset / self.offsets["ratios"])))
        if self.method != "none" and gap > 1.1:
            warnings.append(f"This offset leaves the typical gene changed {gap:.2f}-fold. Try --offset ratios.")
        if self.method != "none" and (genes := mean.table["tail_prob"].count()) < _FEW_GENES:
            warnings.append(f"The offset rests on only {amount(genes, 'gene')}. Fit more, even if you test few.")
        if self.method != "none" and mean.threshold and mean.calls.called.sum() > mean.calls.tested / 2:
            warnings.append("Most means differ, so no offset is clearly right. Read changes as relative to each other.")
        return warnings
