"""``differential``: genes whose mean or variability differs between two groups of cells."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pyvalid.analysis import calls
from pyvalid.analysis.annotation import Analysis, Annotation
from pyvalid.analysis.calls import Rule
from pyvalid.analysis.changes import CHANGE_PRIORS, QUANTITIES, UNCHOSEN, Comparison, Outcome, higher_in
from pyvalid.analysis.draws import load_basics
from pyvalid.analysis.offset import METHODS, Pair, median_of_ratios, ratio_of_medians
from pyvalid.data.assay import amount, as_text
from pyvalid.data.delimited import existing, open_text
from pyvalid.errors import InputError, some
from pyvalid.files import PathLike
from pyvalid.posterior.fit import Fit
from pyvalid.report import gene_figures
from pyvalid.report.page import Page, Picture, Section, Table

EFDR, FOLD = 0.05, 1.5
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
        counts = [
            f"{tests.loc[test, 'called']:,} of {tests.loc[test, 'tested']:,} tested in {QUANTITIES[test].title}"
            for test in self.outcomes
        ]
        untested = {test: self[test]["reason"].value_counts().drop("", errors="ignore") for test in self.outcomes}
        overview: list[str | Picture | Table] = [
            Table("tests", "The calls, and their expected false discovery (efdr) and negative (efnr) rates.", tests)
        ]
        if left_out := [(test, *row) for test, reasons in untested.items() for row in reasons.items()]:
            table = pd.DataFrame(left_out, columns=["test", "reason", "genes"])
            overview.append(Table("not-tested", "Why genes were not tested.", table))
        offset = Picture(
            "offset",
            "The change in each gene's mean before the offset is removed. The offset should run through the bulk.",
            lambda: gene_figures.offsets(self["mean"], self.offsets, self.method, self.labels),
        )
        return Page(
            title=f"{self.labels[0]} against {self.labels[1]}",
            verdict=None,
            headline=f"Genes that differ: {', '.join(counts)}. {self.comparison.rule}",
            advice=" ".join(self._warnings())
            or "Run `pyvalid check-calls` on either fit to see what share is really false in data like yours. The "
            "tests compare these two sets of cells, so a batch effect between them counts as a change.",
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
        size = table[QUANTITIES[test].change].abs()
        return table.iloc[np.lexsort([-size.to_numpy(), -table["prob"].to_numpy(), table["reason"] != ""])]

    def _section(self, test: str) -> Section:
        quantity, (first, second) = QUANTITIES[test], self.labels
        draw = partial(
            gene_figures.changes,
            self._ranked(test).assign(level=self["mean"][["first", "second"]].mean(axis=1)),
            quantity.change,
            f"log2 ({first} / {second})" if quantity.is_ratio else f"epsilon, {first} less {second}",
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

    def _warnings(self) -> list[str]:
        fits, mean = self.comparison.fits, self.outcomes["mean"]
        warnings = [
            text
            for fit, label in zip(fits, self.labels, strict=True)
            for text in calls.convergence_warnings(fit, f"The fit of {label}")
        ]
        if shared := _shared_cells(fits):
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


def differential(
    first: Fit | PathLike,
    second: Fit | PathLike,
    *,
    labels: Sequence[str] | None = None,
    offset: str = "ratios",
    change_prior: str = "learned",
    mean_fold: float = FOLD,
    dispersion_fold: float = FOLD,
    residual_fold: float = FOLD,
    efdr: float = EFDR,
    min_prob: float = calls.MIN_PROB,
    min_ess: float = calls.MIN_ESS,
    genes: Iterable[str] | PathLike | None = None,
) -> Differential:
    """Test each gene for a change between the fits of two groups, which may differ in genes, chains and draws.

    Parameters
    ----------
    labels
        The groups' names. By default they come from the cell table, or else from the files' names.
    offset
        How to remove the factor that all means share: ``"ratios"`` (the median of the genes' ratios), ``"basics"``
        (BASiCS's ratio of medians) or ``"none"``, which needs spike-ins in both groups.
    change_prior
        ``"learned"`` fits the distribution of changes to all the genes. ``"basics"`` calls by the tail probabilities
        of the two separate posteriors, which gives more calls, and more false ones than the EFDR says.
    mean_fold, dispersion_fold, residual_fold
        The least change that counts in mu, delta and exp(epsilon). 1 tests only the direction.
    efdr
        The most that the expected false discovery rate of each test may be.
    min_prob, min_ess
        A call needs a probability above ``min_prob``, and a test needs an effective sample size of ``min_ess``.
    genes
        Test only these: their names, or a file with a name on each line. The offset still comes from all.
    """
    rule = Rule(efdr, min_prob, min_ess)
    folds = {"mean": mean_fold, "dispersion": dispersion_fold, "residual": residual_fold}
    fits = load_basics(first), load_basics(second)
    check_tests(fits, offset, change_prior, folds)
    ours, theirs = (fit.counts.genes for fit in fits)
    if not ours.isin(theirs).any():
        raise InputError(
            f"The fits have no gene in common: the first has {some(ours, 3)}, and the second {some(theirs, 3)}. "
            "Name the genes in the same way in both."
        )
    known = ours.union(theirs, sort=False)
    chosen, names = _chosen(known, genes), _labels(labels, fits, (first, second))
    comparison = Comparison(fits, names, rule, known.union(chosen, sort=False), chosen, change_prior)

    mu = comparison.estimates("mu")
    shared = np.isfinite(mu[0] + mu[1])
    scales = fits, comparison.genes[shared], (mu[0][shared], mu[1][shared])
    basics, offset_genes = ratio_of_medians(*scales)
    offsets = {"ratios": median_of_ratios(*scales), "basics": basics, "none": 1.0}
    if np.isnan(offsets[offset]):
        raise InputError(
            "BASiCS's offset needs genes with a mean of 1 or more, and there are none. Leave out --offset."
        )

    seen = [comparison.aligned(side, calls.cells_seen(fit), 0) for side, fit in enumerate(fits)]
    empty, rare = ("no counts in either group", seen[0] + seen[1] == 0), calls.too_rare(np.minimum(*seen))
    mean = comparison.test(QUANTITIES["mean"], mu, mean_fold, [empty], offsets[offset])
    untested = ~mean.table["reason"].isin(["", UNCHOSEN]).to_numpy()
    obstacles = {"dispersion": [rare, ("its mean differs", mean.calls.called), ("its mean was not tested", untested)]}
    obstacles |= {"residual": [rare]} if "epsilon" in fits[0].draws else {}
    outcomes = {"mean": mean}
    for test in obstacles:
        quantity = QUANTITIES[test]
        outcomes[test] = comparison.test(quantity, comparison.estimates(quantity.block), folds[test], obstacles[test])
    return Differential(comparison, outcomes, folds, offset, offsets, offset_genes)


def check_tests(fits: Sequence[Fit], offset: str, change_prior: str, folds: Mapping[str, float]) -> None:
    """Refuse options that make no sense, or that these fits do not allow."""
    for option, value, known in [("offset", offset, METHODS), ("change-prior", change_prior, CHANGE_PRIORS)]:
        if value not in known:
            raise InputError(f"--{option} is one of {', '.join(known)}, not {value!r}.")
    for test, fold in folds.items():
        if not 1 <= fold <= 1000:
            raise InputError(f"--{test}-fold is a fold change from 1 to 1,000, such as 1.5, and not a log ({fold}).")
    if offset == "none" and not all("phi" in fit.draws for fit in fits):
        raise InputError("Without spike-ins the scale of mu is arbitrary, so an offset is needed. Leave out --offset.")
    if len({"epsilon" in fit.draws for fit in fits}) > 1:
        raise InputError(
            "Only one of the fits has the regression, so their over-dispersions cannot be compared. "
            "Fit both groups with it, or both with --no-regression."
        )


def _chosen(known: pd.Index, genes: Iterable[str] | PathLike | None) -> pd.Index:
    if genes is None:
        return known
    if isinstance(genes, str | os.PathLike):
        with open_text(existing(genes)) as lines:
            genes = [line.strip() for line in lines if line.strip()]
    names = as_text(list(genes)).unique().rename("gene")
    if not names.isin(known).any():
        raise InputError(f"None of the chosen genes ({some(names, 3)}) is in a fit. They have {some(known, 3)}.")
    return names


def _labels(given: Sequence[str] | None, fits: Pair[Fit], sources: Pair[Fit | PathLike]) -> Pair[str]:
    if given is not None:
        if isinstance(given, str) or len(given) != 2 or str(given[0]) == str(given[1]):
            raise InputError(f"--labels takes two different names, one for each group, not {given!r}.")
        return str(given[0]), str(given[1])
    tables = [fit.counts.cell_table for fit in fits]
    values = [[as_text(table[name]).unique() for table in tables] for name in tables[0] if name in tables[1]]
    columns = [(a[0], b[0]) for a, b in values if len(a) == len(b) == 1 and "" != a[0] != b[0] != ""]
    first, second = ("" if isinstance(source, Fit) else Path(source).stem for source in sources)
    files = [(first, second)] if "" != first != second != "" else []
    # Where several columns tell the groups apart, the files' names are the better guess at what the user means.
    return next(iter([*(columns + files if len(columns) == 1 else files + columns), ("first", "second")]))


def _shared_cells(fits: Pair[Fit]) -> int:
    """Cells with the same name and counts. Names alone recur, as barcodes and wells do."""
    first, second = (fit.counts for fit in fits)
    genes, cells = first.genes.intersection(second.genes), first.cells.intersection(second.cells)
    if cells.empty:
        return 0
    ours, theirs = (
        each.matrix[each.genes.get_indexer(genes)][:, each.cells.get_indexer(cells)] for each in (first, second)
    )
    return int((((ours != theirs).sum(axis=0) == 0) & (ours.sum(axis=0) > 0)).sum())
