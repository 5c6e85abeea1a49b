"""The words and the layout of ``sensitivity``'s report."""

from dataclasses import replace

import numpy as np

from pyvalid.checks.repeats import failure_parts
from pyvalid.checks.sensitivity import figures
from pyvalid.checks.sensitivity.questions import Question, distinct_models
from pyvalid.checks.sensitivity.result import Sensitivity
from pyvalid.report.page import Answer, Page, Picture, Section, Table
from pyvalid.report.verdict import worst
from pyvalid.support.errors import some

_TITLE = "Sensitivity to the priors"


def answer(result: Sensitivity, question: Question) -> Answer:
    """What one question's priors do, in a sentence or three."""
    groups = result.comparisons.xs(question.topic).groupby(level="block", sort=False)
    verdicts, distances = groups["verdict"].agg(worst), groups["distance"].max()
    moved, held, unsure = (list(verdicts.index[verdicts == kind]) for kind in ("fail", "pass", "inconclusive"))
    main = [name for name in verdicts.index if name in result.main_blocks]
    sizes = [f"{name} ({distances[name]:.1f} sd{_range(result, question, name)})" for name in moved]
    sentences = [
        f"It moves {', '.join(sizes)}." * bool(moved),
        f"It does not move {', '.join(held)}." * bool(held),
        f"The runs cannot tell for {', '.join(unsure)}." * bool(unsure),
        "This is about the model without regression, so it is no part of the verdict." * question.aside,
    ]
    return Answer(_asked(question.topic), worst(verdicts[main]), " ".join(filter(None, sentences)))


def _range(result: Sensitivity, question: Question, name: str) -> str:
    if question.baseline.parameters[name].dims not in ((), ("batch",)):
        return ""
    medians = [np.median(result.pooled(m, name).interval[0]) for m in question.models.values() if name in m.parameters]
    return f"; its median is from {min(medians):.2g} to {max(medians):.2g}"


def headline(result: Sensitivity) -> str:
    topics = " and ".join(question.topic for question in result.questions if not question.aside)
    main = result.blocks[result.blocks["in_verdict"]]
    named = ", ".join(main.index[main["verdict"] == result.verdict])
    others = ", ".join(name for name in result.with_verdict("fail") if name not in main.index)
    finding = {
        "pass": f"Changing {topics} leaves {named} within {result.margin:g} posterior sd on average.",
        "fail": f"Changing {topics} moves {named} by more than {result.margin:g} posterior sd.",
        "inconclusive": f"These runs cannot tell whether changing {topics} moves {named}.",
    }[result.verdict]
    if result.verdict != "fail" and len(result.exceptions):
        finding += f" Beyond doubt, it moves {some(result.exceptions, 3)} by more than {result.margin:g} sd."
    return finding + f" The prior does drive {others}." * bool(others)


def advice(result: Sensitivity) -> str:
    others = any(name not in result.main_blocks for name in result.with_verdict("fail"))
    but = ", but for those that the table of genes marks as moved" * (len(result.exceptions) > 0)
    return {
        "pass": f"Conclusions about the genes hold under these priors{but}.",
        "fail": "State your priors, and check any conclusion about the genes at the top of the table under both.",
        "inconclusive": "Run more --replicates, or longer chains. The table of genes shows any not compared.",
    }[result.verdict] + " Do not read a parameter that the prior drives as a measurement." * others


def _parts(result: Sensitivity, number: int, question: Question) -> list[str | Picture | Table]:
    intervals, said = result.intervals(question), answer(result, question)
    shown = intervals.index.droplevel("prior").to_frame(index=False).drop_duplicates("block")
    main = {k[1:]: table for k, table in result.shifts.items() if k[0] == question.topic and k[2] in result.main_blocks}
    return [
        f"{said.question} {said.text}",
        Picture(
            f"shifts-{number}",
            f"How far {question.topic} moves each gene from {next(iter(question.models))}. Dashes are the margin.",
            lambda: figures.shifts(main, result.margin),
        ),
        Picture(
            f"posteriors-{number}",
            "The gene that moves most, and the lone parameters. Each curve is one run: the width of a bundle is "
            "Monte Carlo noise, and the gap between bundles is the prior's doing.",
            lambda: figures.posteriors([result.curves(question, *row) for row in shown.to_numpy()]),
        ),
        Table(f"intervals-{number}", "Medians and 89% highest-density intervals under each prior.", intervals),
    ]


def section(result: Sensitivity, title: str) -> Section:
    method = (
        "distance is the root-mean-square shift of a block's posterior means, in posterior sds, after taking off "
        f"the Monte Carlo noise. moved counts single parameters that are past the margin of {result.margin:g} beyond "
        f"doubt. Priors that stay within it fail at most {result.false_alarm:.1%} of the time."
    )
    parts: list[str | Picture | Table] = [
        result.headline,
        Table("blocks", method, result.blocks),
        *(part for number, question in enumerate(result.questions, 1) for part in _parts(result, number, question)),
        Table("genes", "Genes, ranked by how far a prior moves them (shift, in posterior sds).", result.genes),
        Table("comparisons", "Every prior against its baseline.", result.comparisons),
        *failure_parts(result.runs),
    ]
    return Section(title or _TITLE, parts, result.verdict)


def page(result: Sensitivity) -> Page:
    baselines = [f"Baseline for {each.topic}: {each.baseline}." for each in result.questions]
    facts = [
        f"{result.counts}.",
        *baselines,
        f"Engine {result.engine}, {len(distinct_models(result.questions))} priors. {result.runs}",
    ]
    answers = [answer(result, question) for question in result.questions]
    answers += [Answer(_asked(topic), None, reason) for topic, reason in result.unanswered.items()]
    summary = {"engine": result.engine, "margin": result.margin, "failed_fits": len(result.runs.failures)}
    page = result.as_page(_TITLE, facts, result.questions[-1].baseline, answers=[a.summary for a in answers], **summary)
    return replace(page, answers=answers)


def _asked(topic: str) -> str:
    """Put so that "yes" is the good news, as a pass is."""
    return f"Do the estimates hold when {topic} changes?"
