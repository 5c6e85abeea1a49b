"""The report of ``differential``."""

import numpy as np

from pyvalid.analysis import trust
from pyvalid.analysis.calls.gene_panels import gene_plots
from pyvalid.analysis.calls.methods import of_changes, of_study
from pyvalid.analysis.calls.sections import SHARED_NOISE, list_advice, list_sections, one_headline, tables_of
from pyvalid.analysis.compare.figures import gene_sections, noise_picture
from pyvalid.analysis.compare.page import noise_advice, noise_answer
from pyvalid.analysis.differential.figures import offsets
from pyvalid.analysis.differential.groups import shared_cells
from pyvalid.analysis.differential.result import Differential
from pyvalid.analysis.draws import holds_its_counts
from pyvalid.report.methods import of_fit
from pyvalid.report.page import Answer, Page, Picture, Section
from pyvalid.support.wording import amount

_FEW_GENES = 20
# Under BASiCS's rule nothing tests the change that all genes share, so it is mentioned from this size.
_NOTABLE_NOISE = 1.25
_STRAYS = "Counts that the rest of their gene cannot explain, and the cap at which each was censored."
_OFFSET = (
    "The change in each gene's mean before the offset is removed. The offset should run through the bulk. If the "
    "median gene drifts with mu, no one offset suits all: distrust small changes at either end. Among many genes, the "
    "most extreme are off the scale."
)


def page(result: Differential) -> Page:
    fits, labels, tests = result.fits, result.labels, result.tests
    groups, by_test = [("", result.comparison)] if result.comparison else [], tests.to_dict("index").items()
    real_rate = f"{result.criteria.rule} `pyvalid check-calls FIT` measures the real rate, and how many are missed."
    offset = Picture(
        "offset",
        _OFFSET,
        lambda: offsets(result["mean"], result.offsets, result.criteria.offset, labels),
        "The offset between the two groups' means",
    )
    samples = tables_of(result, "samples", "noise", strays=_STRAYS)
    return Page(
        title=f"{labels[0]} against {labels[1]}",
        verdict=None,
        headline=one_headline(result, _scope(result)),
        advice=" ".join([*_warnings(result), *_advice(result)]),
        answers=[
            _replicates(result),
            noise_answer(groups, "Samples") if groups else trust.convergence_answer(*fits),
            Answer("Are the false calls as few as expected?", None, real_rate),
        ],
        terms=trust.GENE_TERMS,
        facts=[f"{label}: {' '.join(fit.facts())}" for label, fit in zip(labels, fits, strict=True)],
        sections=[
            *list_sections(result, tail_prob="BASiCS's probability, from the fits' draws"),
            *gene_sections(groups),
            *([Section("Samples", [noise_picture(groups), *samples])] if groups else []),
            Section("Offset", [_offset_text(result), offset]),
        ],
        genes=gene_plots(result.study) if result.study else (),
        summary={
            "labels": labels,
            "efdr": result.criteria.efdr,
            "converged": all(fit.converged for fit in fits),
            "change_prior": result.criteria.change_prior,
            "replicated": result.replicated,
            "noise": result.noise,
            "offset": result.offset,
            "offsets": result.offsets,
            "tests": {test: row | {"not_tested": dict(result.outcomes[test].untested)} for test, row in by_test},
        },
    )


def _scope(result: Differential) -> str:
    """What the calls are about, if it is less than the two conditions."""
    if result.comparison is None:
        return "between these two sets of cells by BASiCS's rule"
    return "" if result.replicated else "between these two samples, which may not hold in others"


def _replicates(result: Differential) -> Answer:
    question = "Do the calls allow for differences between subjects?"
    if result.comparison is None:
        return Answer(question, "fail", "BASiCS's rule takes cells as the replicates, and believes every count.")
    if not result.replicated:
        return Answer(
            question,
            "fail",
            "Each fit has one batch, so whatever sets these two samples apart counts as a change. If the cells come "
            "from several subjects, fit with --batch COLUMN, or run `pyvalid compare` on the counts.",
        )
    first, second = (fit.counts.batches for fit in result.fits)
    paired = f", of which {shared:,} are paired by name" if (shared := len(first.intersection(second))) else ""
    sizes = f"{len(first):,} in {result.labels[0]} and {len(second):,} in {result.labels[1]}"
    return Answer(question, "pass", f"The batches are the replicates: {sizes}{paired}.")


def _offset_text(result: Differential) -> str:
    first, second = result.labels
    basics = (
        f"BASiCS's estimate, from {amount(result.offset_genes, 'gene')}, is {result.offsets['basics']:.3g}."
        if result.offset_genes
        else "BASiCS has no estimate, as no gene has a mean of 1."
    )
    meaning = (
        "With spike-ins in both groups, that is a difference in mRNA for each cell, or in the spike-ins added."
        if all("phi" in fit.draws for fit in result.fits)
        else "Without spike-ins in both groups, that reflects sequencing depth as much as biology."
    )
    done = f"Every mu of {first} was divided by {result.offset:.3g}"
    if result.comparison and result.criteria.offset == "ratios":
        done = "The tests remove such a factor from each batch"
    return (
        f"The typical gene's mu is {result.offsets['ratios']:.3g} times as high in {first} as in {second}. {meaning} "
        f"{basics} {done} (--offset {result.criteria.offset})."
    )


def _advice(result: Differential) -> list[str]:
    if result.comparison is not None:
        shared = noise_advice([("", result.comparison)])
    else:
        shared = SHARED_NOISE if max(result.noise, 1 / result.noise) > _NOTABLE_NOISE else ""
    advice = list_advice(result, shared)
    if alone := int(result["mean"]["reason"].str.startswith("not in the fit of").sum()):
        advice.append(
            f"Look too at the {amount(alone, 'gene')} that only one fit knows, at the end of mean.csv. Such a gene may "
            "be switched off in the other group, and `pyvalid compare` tests it from the counts."
        )
    return advice


def _warnings(result: Differential) -> list[str]:
    fits, mean = result.fits, result.outcomes["mean"]
    warnings = [] if result.comparison else trust.convergence_warnings(*fits, labels=result.labels)
    if shared := shared_cells(fits):
        warnings.append(f"Both fits hold {amount(shared, 'cell')} in common, but the tests need separate groups.")
    if not all(map(holds_its_counts, fits)):
        warnings.append(trust.NO_COUNTS)
    elif result.comparison is None:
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


def methods(result: Differential) -> str:
    tests = of_changes(result.criteria, "learned" if result.criteria.change_prior == "learned" else "basics")
    if result.comparison is not None:
        return f"The two fits' batches were taken as the samples. {of_study(result.comparison.study)} {tests}"
    fits = " ".join(f"{label}: {of_fit(fit)}" for label, fit in zip(result.labels, result.fits, strict=True))
    return f"{fits} The means of {result.labels[0]} were divided by an offset of {result.offset:.3g}. {tests}"
