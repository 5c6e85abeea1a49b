"""The report of ``differential``."""

import numpy as np

from pyvalid.analysis import trust
from pyvalid.analysis.calls.changes import QUANTITIES
from pyvalid.analysis.calls.figures import changes
from pyvalid.analysis.differential.figures import offsets
from pyvalid.analysis.differential.groups import shared_cells
from pyvalid.analysis.differential.result import Differential
from pyvalid.data.assay import amount
from pyvalid.report.page import Answer, Page, Picture, Section, Table

_FEW_GENES = 20
_CAPTIONS = {
    "tests": "The calls, and their expected false discovery (efdr) and negative (efnr) rates.",
    "not-tested": "Why genes were not tested.",
}
_EXPLANATIONS = {
    "mean": "Has the gene's expression changed, beyond the offset that all genes share?",
    "dispersion": "Has its variation from cell to cell changed? Over-dispersion falls as the mean rises, so only genes "
    "with no call for the mean are tested.",
    "residual": "Has its variation changed, compared with genes of the same mean in its own group? This holds whether "
    "or not the mean has changed.",
}


def page(result: Differential) -> Page:
    fits, efdr, tests = result.fits, result.criteria.rule.efdr, result.tests
    *first, last = (f"{tests.loc[test, 'called']:,} in {QUANTITIES[test].title}" for test in result.outcomes)
    overview = [Table(name, _CAPTIONS[name], table) for name, table in result.tables.items() if name in _CAPTIONS]
    by_test = tests.to_dict("index").items()
    rows = {test: row | {"not_tested": dict(result.outcomes[test].untested)} for test, row in by_test}
    real_rate = f"{result.criteria.rule} `pyvalid check-calls FIT` measures the real rate, and how many are missed."
    offset = Picture(
        "offset",
        "The change in each gene's mean before the offset is removed. The offset should run through the bulk. "
        "If the median gene drifts with mu, no one offset suits all: distrust small changes at either end. "
        "Among many genes, the most extreme are off the scale.",
        lambda: offsets(result["mean"], result.offsets, result.criteria.offset, result.labels),
    )
    return Page(
        title=f"{result.labels[0]} against {result.labels[1]}",
        verdict=None,
        headline=f"Genes that differ, of {tests.loc['mean', 'tested']:,} tested: {', '.join(first)} and {last}.",
        advice=" ".join([*_warnings(result), _advice(result)]),
        answers=[trust.convergence_answer(*fits), Answer("Are the false calls as few as expected?", None, real_rate)],
        terms=trust.gene_terms(fits[0]),
        facts=[f"{label}: {' '.join(fit.facts())}" for label, fit in zip(result.labels, fits, strict=True)],
        sections=[
            Section("Overview", overview),
            *(_section(result, test) for test in result.outcomes),
            Section("Offset", [_offset_text(result), offset]),
        ],
        summary={
            "labels": result.labels,
            "efdr": efdr,
            "converged": all(fit.converged for fit in fits),
            "change_prior": result.criteria.change_prior,
            "offset": result.offset,
            "offsets": result.offsets,
            "tests": rows,
        },
    )


def _section(result: Differential, test: str) -> Section:
    outcome, quantity, (first, second) = result.outcomes[test], QUANTITIES[test], result.labels
    level = result["mean"][["first", "second"]].mean(axis=1)
    label = f"log2 {quantity.block}, {first} / {second}" if quantity.is_ratio else f"epsilon, {first} less {second}"
    figure = f"MA and volcano plots of the {quantity.title}. Dashes mark a {outcome.fold:g}-fold change."
    caption = (
        f"Posterior medians of {quantity.block} in {first} (first) and {second} (second). Calls come first. They "
        "are made by prob; tail_prob is BASiCS's probability."
    )
    picture = Picture(test, figure, lambda: changes(outcome, level, label, result.labels))
    return Section(quantity.title.capitalize(), [_EXPLANATIONS[test], picture, Table(test, caption, outcome.ranked)])


def _offset_text(result: Differential) -> str:
    first, second = result.labels
    basics = (
        f"BASiCS's estimate, from {amount(result.offset_genes, 'gene')}, is {result.offsets['basics']:.3g}."
        if result.offset_genes
        else "BASiCS has no estimate, as no gene has a mean of 1."
    )
    meaning = (
        "With spike-ins in both groups, that is a difference in mRNA for each cell, or in the spike-ins added."
        if all(fit.counts.has_spikes for fit in result.fits)
        else "Without spike-ins in both groups, that reflects sequencing depth as much as biology."
    )
    return (
        f"The typical gene's mu is {result.offsets['ratios']:.3g} times as high in {first} as in {second}. {meaning} "
        f"{basics} Every mu of {first} was divided by {result.offset:.3g} (--offset {result.criteria.offset})."
    )


def _advice(result: Differential) -> str:
    advice = (
        f"Take changes in expression from mean.csv, and in variability from {[*result.outcomes][-1]}.csv. "
        "The tests compare these two sets of cells, so a batch effect between them counts as a change."
    )
    first, second = (fit.counts.genes for fit in result.fits)
    if alone := len(first.symmetric_difference(second)):
        advice += (
            f" Look too at the {amount(alone, 'gene')} in only one fit, at the end of mean.csv: a gene that is "
            "switched off in one group is not tested."
        )
    return advice


def _warnings(result: Differential) -> list[str]:
    fits, mean = result.fits, result.outcomes["mean"]
    warnings = trust.convergence_warnings(*fits, labels=result.labels)
    if shared := shared_cells(fits):
        warnings.append(f"Both fits hold {amount(shared, 'cell')} in common, but the tests need separate groups.")
    if result.criteria.change_prior == "basics":
        warnings.append(
            "BASiCS's probabilities presume that most genes change, so more calls are false than the EFDR says. "
            "`pyvalid check-calls --change-prior basics` measures how many."
        )
    gap = np.exp(abs(np.log(result.offset / result.offsets["ratios"])))
    if result.criteria.offset != "none" and gap > 1.1:
        warnings.append(f"This offset leaves the typical gene changed {gap:.2f}-fold. Try --offset ratios.")
    if result.criteria.offset != "none" and (genes := mean.table["tail_prob"].count()) < _FEW_GENES:
        warnings.append(f"The offset rests on only {amount(genes, 'gene')}. Fit more, even if you test few.")
    if result.criteria.offset != "none" and mean.fold > 1 and mean.calls.called.sum() > mean.calls.tested / 2:
        warnings.append("Most means differ, so no offset is clearly right. Read changes as relative to each other.")
    return warnings
