"""The words and the layout of ``sensitivity``'s report."""

from dataclasses import replace
from typing import Any

import pandas as pd

from pyvalid.checks.repeats import failure_parts, too_many_broke
from pyvalid.checks.sensitivity import figures
from pyvalid.checks.sensitivity.questions import Question
from pyvalid.checks.sensitivity.result import Sensitivity
from pyvalid.report.methods import of_engine, of_model
from pyvalid.report.page import Answer, Page, Picture, Section, Table, file_names
from pyvalid.report.verdict import worst
from pyvalid.support.errors import some

_TITLE = "Sensitivity to the priors"
_GENES = (
    "Genes, ranked by how far a prior moves them (shift, in posterior sds). Where pareto_k is above 0.7, reweighting "
    "cannot be trusted for that gene: --refit gives its shift."
)
_CALLS = (
    "Genes whose call by pyvalid variable --rule basics changes under another prior. The default rule works from the "
    "counts, so no prior changes its calls. A gene is left out if runs under one prior already disagree about it."
)


def answer(result: Sensitivity, question: Question) -> Answer:
    """What one question's priors do, in a sentence or three."""
    rows = result.comparisons.xs(question.topic)
    groups = rows.groupby(level="block", sort=False)
    verdicts, distances = groups["verdict"].agg(worst), groups["distance"].max()
    moved, held, unsure = (list(verdicts.index[verdicts == kind]) for kind in ("fail", "pass", "inconclusive"))
    sizes = [f"{name} ({distances[name]:.2f} sd{_range(result, question, name)})" for name in moved]
    changed = 0 if result.calls is None else result.calls.index[result.calls["question"] == question.topic].nunique()
    sentences = [
        f"Tried: {', '.join(rows.index.unique('prior'))}.",
        f"It moves {', '.join(sizes)}." * bool(moved),
        f"It moves {', '.join(held)} by no more than {distances[held].max():.2f} sd on average." * bool(held),
        f"The runs cannot tell for {', '.join(unsure)}." * bool(unsure),
        f"Calls changed: {changed:,}." * (result.calls is not None),
    ]
    verdict = worst(verdicts[verdicts.index.isin(result.main_blocks)])
    return Answer(_asked(question.topic), verdict, " ".join(filter(None, sentences)), _heading(question))


def _range(result: Sensitivity, question: Question, name: str) -> str:
    if question.baseline.parameters[name].dims not in ((), ("batch",)):
        return ""
    medians = result.intervals(question)["median"].groupby(level=["block", "prior"]).median()[name]
    return f"; its median is from {medians.min():.2g} to {medians.max():.2g}"


def headline(result: Sensitivity) -> str:
    main = result.blocks[result.blocks["in_verdict"] & (result.blocks["verdict"] == result.verdict)]
    if result.verdict == "pass":
        finding = f"No prior tried moves {', '.join(main.index)} by over {result.margin:g} posterior sd on average"
        if len(moved := result.genes[result.genes["moved"]].index.unique("name")):
            finding += f", but one or more moves {some(moved, 3)} by more"
        if len(doubtful := result.doubtful.difference(moved)):
            finding += f". Only --refit can tell how far {some(doubtful, 3)} may move"
    elif result.verdict == "inconclusive" and not _all_compared(result, main.index):
        finding = f"some chains have not mixed, diverged or failed, so {', '.join(main.index)} cannot be judged"
    else:
        clauses = [
            f"changing {topic} ({prior}) moves {' and '.join(_movement(result, name) for name in rows.index)}"
            for (topic, prior), rows in main.groupby(["question", "prior"], sort=False)
        ]
        finding = "; ".join(clauses) or "the genes' parameters could not be compared"
    others = result.blocks[~result.blocks["in_verdict"] & (result.blocks["verdict"] == "fail")]
    driven = [f"{topic} drives {', '.join(rows.index)}" for topic, rows in others.groupby("question", sort=False)]
    sentences = [finding, _calls(result), f"Apart from the genes, {'; '.join(driven)}" * bool(driven)]
    return " ".join(f"{each[0].upper()}{each[1:]}." for each in sentences if each)


def _all_compared(result: Sensitivity, blocks: pd.Index) -> bool:
    compared = all(table["compared"].all() for key, table in result.shifts.items() if key[2] in blocks)
    return compared and not (result.diverged or too_many_broke(result.runs))


def _movement(result: Sensitivity, block: str) -> str:
    distance = result.blocks.loc[block, "distance"]
    if result.verdict == "fail":
        factor = result.common_factor(block)
        common = "" if factor is None else f", mostly by a factor of {factor:.2f} that all genes share"
        return f"{block} by {distance:.2f} posterior sd{common}"
    return f"{block} by {distance:.2f} posterior sd, which these runs cannot tell from the margin of {result.margin:g}"


def _calls(result: Sensitivity) -> str:
    if result.calls is None:
        return ""
    if result.calls.empty:
        return f"None of the {len(result.called):,} variable-gene calls from the draws changes"
    changed = result.calls.index.unique()
    lost = changed.isin(result.called).sum()
    return (
        f"Under one prior or another, {lost:,} of {len(result.called):,} variable-gene calls from the draws are lost "
        f"and {len(changed) - lost:,} are gained"
    )


def advice(result: Sensitivity) -> str:
    others = any(name not in result.main_blocks for name in result.with_verdict("fail"))
    but = ", but for those that the table of genes marks as moved" * bool(result.genes["moved"].any())
    verdicts = {
        "pass": f"The genes' estimates hold under these priors{but}.",
        "fail": "The counts leave room for the prior, so state your priors with any estimate from the top of the table "
        "of genes.",
        "inconclusive": "To settle it, give --refit with longer chains or more --replicates. The table of genes shows "
        "any gene that was not compared.",
    }
    failed = [name for name in result.with_verdict("fail") if name in result.main_blocks]
    if failed and all(map(result.common_factor, failed)):
        verdicts["fail"] = (
            f"Do not read the absolute size of {', '.join(failed)} as a measurement. Ratios of genes hold."
        )
    calls = " The genes in the table of calls are borderline under --rule basics; variable's default uses no prior." * (
        result.calls is not None and len(result.calls) > 0
    )
    return verdicts[result.verdict] + calls + " Do not read a parameter that a prior drives as a measurement." * others


def _parts(result: Sensitivity, number: int, question: Question) -> list[str | Picture | Table]:
    topics = [each.topic.removeprefix("the ").replace("'s", "") for each in result.questions]
    intervals, said = result.intervals(question), answer(result, question)
    shown = intervals.index.droplevel("prior").to_frame(index=False).drop_duplicates("block")
    main = {k[1:]: table for k, table in result.shifts.items() if k[0] == question.topic and k[2] in result.main_blocks}
    return [
        f"{said.question} {said.text}",
        Picture(
            file_names("shifts", topics)[number - 1],
            f"How far {question.topic} moves each gene from {next(iter(question.models))}. Dashes are the margin.",
            lambda: figures.shifts(main, result.margin),
            f"How far {question.topic} moves each gene",
        ),
        Picture(
            file_names("posteriors", topics)[number - 1],
            "The posteriors that move most. The gap between colours is the prior's doing. Where a colour has several "
            "curves, each is one fit, and their spread is Monte Carlo noise.",
            lambda: figures.posteriors([result.curves(question, *row) for row in shown.to_numpy()]),
            f"Posteriors as {question.topic} changes",
        ),
        Table(f"intervals-{number}", "Medians and 89% highest-density intervals under each prior.", intervals),
    ]


def section(result: Sensitivity, title: str) -> Section:
    return Section(title or _TITLE, [part for each in _sections(result) for part in each.parts], result.verdict)


def _heading(question: Question) -> str:
    """Its topic, which keeps its case if it is a bare symbol."""
    return question.topic.removeprefix("the ").capitalize() if question.topic.startswith("the ") else question.topic


def _sections(result: Sensitivity) -> list[Section]:
    method = (
        "distance is the root-mean-square shift of a block's posterior means, in posterior sds, after taking off "
        f"the Monte Carlo noise. moved counts single parameters that are past the margin of {result.margin:g} beyond "
        f"doubt. Priors that stay within it fail at most {result.false_alarm:.1%} of the time."
    )
    parts: list[str | Picture | Table] = [
        result.headline,
        Table("blocks", method, result.blocks),
        *([] if result.calls is None else [Table("calls", _CALLS, result.calls)]),
    ]
    runs = [Table("comparisons", "Every prior against its baseline.", result.comparisons), *failure_parts(result.runs)]
    return [
        Section("Verdicts", parts, result.verdict),
        *(Section(_heading(each), _parts(result, number, each)) for number, each in enumerate(result.questions, 1)),
        Section("Genes", [Table("genes", _GENES, result.genes)]),
        Section("Every prior", runs),
    ]


def page(result: Sensitivity) -> Page:
    reweighted = list(result.methods.values()).count("reweighted")
    facts = [
        f"{result.questions[0].baseline}; {result.counts}.",
        f"Engine {result.engine}. Of {len(result.methods)} other priors, {reweighted} were tried by reweighting one fit"
        + (f", and the rest by fitting again. {result.runs}" if result.runs.records else "."),
    ]
    answers = [answer(result, question) for question in result.questions]
    answers += [Answer(_asked(topic), None, reason) for topic, reason in result.unanswered.items()]
    summary: dict[str, Any] = {
        "engine": result.engine,
        "margin": result.margin,
        "failed_fits": len(result.runs.failures),
    }
    summary["changed_calls"] = None if result.calls is None else result.calls.index.nunique()
    page = result.as_page(_TITLE, facts, result.questions[-1].baseline, answers=[a.summary for a in answers], **summary)
    return replace(page, answers=answers, sections=_sections(result))


def _asked(topic: str) -> str:
    """Put so that "yes" is the good news, as a pass is."""
    return f"Do the estimates hold when {topic} changes?"


def methods(result: Sensitivity) -> str:
    reweighted = list(result.methods.values()).count("reweighted")
    return (
        f"The posterior of {of_model(result.questions[0].baseline)}, by {of_engine(result.engine)}, was compared with "
        f"those under {len(result.methods)} other priors. Of these, {reweighted} were found by importance weights for "
        "each gene, checked by the Pareto k diagnostic (Vehtari et al. 2024), and any others by fitting again. A prior "
        f"was taken to matter if it moved posterior means by over {result.margin:g} posterior sd on average."
    )
