"""The words and the layout of ``ppc``'s report."""

from dataclasses import replace
from typing import Any

from pyvalid.checks.ppc import figures
from pyvalid.checks.ppc.findings import findings, unseen
from pyvalid.checks.ppc.misfit import FALSE_DISCOVERY
from pyvalid.checks.ppc.result import PredictiveCheck
from pyvalid.report.methods import of_fit
from pyvalid.report.page import Page, Picture, Section, Table

_TITLE = "Posterior predictive check"
_CALLS = (
    "The genes that pyvalid variable calls, with the failed statistics in which each is itself a misfit. Differences "
    "between batches do not count, because the calls allow for them."
)


def headline(result: PredictiveCheck) -> str:
    if result.verdict == "pass":
        checked = ["each gene and cell", *["the spike-ins"] * ("spike" in result.units)]
        checked += ["the batches"] * ("gene_batch" in result.blocks.index)
        checked += ["the dependence between genes"] * (result.predictions.dependence is not None)
        return f"The counts are as the model predicts, in all that was checked: {', '.join(checked)}."
    if result.verdict == "inconclusive":
        if limit := unseen(result.blocks):
            return f"No misfit was found, but that says little. {limit}"
        return "Some parameters have not mixed, diverged or have no draws, so the fit cannot be judged."
    faults = f"The model misses part of the data: {'; '.join(each.brief for each in findings(result) if each.brief)}."
    if any(name.startswith("gene") for name in result.with_verdict("fail")) and len(result.misfit_genes):
        faults += f" In all, {len(result.misfit_genes):,} of {len(result.units['gene']):,} genes misfit."
    if result.calls is None or result.calls.empty:
        return faults
    touched, made = result.calls["touched"].sum(), len(result.calls)
    calls = f"These faults could affect {f'{touched:,}' if touched else 'none'} of the {made:,} variable-gene calls."
    cells = any(name.startswith("cell") for name in result.with_verdict("fail"))
    return f"{faults} {calls}" + " Cells that misfit can affect any call." * cells


def advice(result: PredictiveCheck) -> str:
    if result.verdict == "pass":
        return "Nothing here speaks against the model, so go on to use the fit."
    if result.verdict == "inconclusive":
        if unseen(result.blocks):
            return "Longer chains will not settle it. If the cells may be of several kinds, fit each kind by itself."
        return "Fit again with longer chains, or with another engine."
    calls = ""
    if result.calls is not None and result.calls["touched"].any():
        calls = "The table of calls marks the genes whose variability may come from a misfit. "
    return f"Real data nearly always misfit somewhere, so go by the sizes. {calls}{_remedies(result)[0]}"


def _remedies(result: PredictiveCheck) -> list[str]:
    return [each.remedy for each in findings(result) if each.remedy]


def _dependence(result: PredictiveCheck) -> list[Picture]:
    if (found := result.predictions.dependence) is None:
        return []
    column = found.explanation(result.fit.counts)
    groups = None if column is None else result.fit.counts.cell_table.rename(columns=str)[column[0]]
    if groups is not None and groups.name not in result.fit.counts.used_columns:  # Its labels may be patients' names.
        groups = groups.map({label: f"group {number}" for number, label in enumerate(groups.unique(), 1)})
    caption = (
        f"Dependence among {found.genes} genes. Left: the strongest patterns (principal components) in what the model "
        "leaves unexplained, against their range in simulated data. Right: each cell's place along the first."
    )
    return [Picture("dependence", caption, lambda: figures.dependence(found, groups), "Dependence between genes")]


def section(result: PredictiveCheck, title: str) -> Section:
    return Section(title or _TITLE, [part for each in _sections(result) for part in each.parts], result.verdict)


def _sections(result: PredictiveCheck) -> list[Section]:
    method = (
        f"Each statistic against {result.draws:,} data sets simulated from the posterior. too_high and too_low count "
        "the misfits on each side, and fold is the factor by which a typical one is off. A right model fails at most "
        f"{result.false_alarm:.1%} of the time."
    )
    verdicts: list[str | Picture | Table] = [
        result.headline,
        *(f"{each.answer.question} No. {each.answer.text} {each.remedy}" for each in findings(result) if each.remedy),
        Table("blocks", method, result.blocks),
        *([] if result.calls is None else [Table("calls", _CALLS, result.calls)]),
    ]
    misfits: list[Picture | Table] = [
        Picture(
            "statistics",
            "Observed against predicted, for each statistic. A log axis leaves out zeros.",
            lambda: figures.statistics(result.judged, result.units),
            "Observed against predicted",
        ),
        Table("misfits", f"Misfits, worst first. Up to {FALSE_DISCOVERY:.0%} of a list is chance.", result.misfits),
    ]
    counts = [
        Picture(
            "distribution",
            "Left: where each count falls in its own predictions (randomised PIT). The grey band is chance. A U "
            "means counts that vary more than predicted, and a hump less, but with few cells the end bars are low "
            "even for a right model, because the counts also made the fit. Right: a hanging rootogram. A bar that "
            "ends below 0 is a count that occurs more often than predicted.",
            lambda: figures.distribution(result.predictions.pit, result.predictions.frequencies),
            "The counts within their predictions",
        ),
        Picture(
            "entries",
            "Predictions of single counts. The line is the observed count.",
            lambda: figures.entries(result.predictions.entries, result.entries),
            "Predictions of single counts",
        ),
    ]
    sections = [
        Section("Verdicts", verdicts, result.verdict),
        Section("Misfits", misfits),
        Section("Dependence", _dependence(result)),
        Section("Single counts", counts),
    ]
    for unit in result.units:
        name = unit.replace("spike", "spike-in")
        sections.append(Section(f"{name.capitalize()}s", [Table(f"{unit}s", f"Every {name}.", result.table(unit))]))
    if result.comparison is not None:
        caption = "Each gene's expected log predictive density under the two models (WAIC). Higher is better."
        table = Table("comparison", caption, result.comparison.genes)
        sections.append(Section("Two models", [str(result.comparison), table]))
    return [each for each in sections if each.parts]


def page(result: PredictiveCheck) -> Page:
    facts, summary = result.fit.facts(), dict[str, Any](draws=result.draws, misfits=len(result.misfits))
    summary["misfit_genes"] = len(result.misfit_genes)
    if result.comparison is not None:
        facts.append(str(result.comparison))
        total, error = result.comparison.difference
        summary["comparison"] = {"models": result.comparison.names, "elpd_difference": total, "standard_error": error}
    if result.calls is not None:
        summary["calls"] = {"made": len(result.calls), "touched": result.calls["touched"].sum()}
    answers = [each.answer for each in findings(result)]
    whole = result.as_page(_TITLE, facts, answers=[each.summary for each in answers], **summary)
    return replace(whole, answers=answers, sections=_sections(result))


def methods(result: PredictiveCheck) -> str:
    compared = " Two models were compared by WAIC (Watanabe 2010)." * (result.comparison is not None)
    return (
        f"{of_fit(result.fit)} In a posterior predictive check (Gelman and Shalizi 2013; Li et al. 2021), statistics "
        f"of the genes and cells were compared with those of {result.draws:,} data sets simulated from the posterior, "
        f"at a false-alarm rate of {result.false_alarm * 100:g}%. Each statistic's misfits were listed at a false "
        f"discovery rate of {FALSE_DISCOVERY:.0%}.{compared}"
    )
