"""The report of ``check_calls``."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pyvalid.analysis.calls.changes import QUANTITIES
from pyvalid.analysis.calls.methods import of_changes
from pyvalid.analysis.handling import bars_a_pass
from pyvalid.checks.calls import figures
from pyvalid.checks.calls.planning_page import planning_sections, size_answers
from pyvalid.checks.calls.result import SPLIT_CALLS, SPLIT_UNTESTED, CheckedCalls
from pyvalid.checks.calls.scores import MARGIN, SPLIT_ALLOWANCE
from pyvalid.checks.repeats import failure_parts
from pyvalid.report.page import Answer, Page, Picture, Section, Table
from pyvalid.report.verdict import worst
from pyvalid.support.wording import amount

_UNSEEN = (
    "These trials compare groups that are alike by design. They cannot see false calls from anything that differs "
    "between your real conditions, such as doublets, ambient RNA, depth, or the day or site of the work."
)
_TOGETHER = "Programs, pairs and causes"
_PLANTED = (
    "In further trials, one group was given a program of many genes, some pairs of genes that vary together, and "
    "changes in single genes' own over-dispersion. This does not enter the verdict on the lists of genes."
)
_TOGETHER_TABLE = (
    "The calls of each kind, with limits on the share that is wrong. A cause is wrong if a gene of the "
    "planted program was not put down to a program, or one that changed alone was not put down to its own noise."
)


def headline(result: CheckedCalls) -> str:
    found = "; ".join(filter(None, [result.readings("fail"), result.readings("pass"), result.readings("inconclusive")]))
    return f"At an expected false discovery rate (EFDR) of {result.efdr * 100:g}%, there were {found}."


def advice(result: CheckedCalls) -> str:
    advice = []
    if passed := result.with_verdict("pass"):
        unlike = bars_a_pass(result.handling)
        start = "Had the conditions been handled alike, you could use" if unlike else "Use"
        advice.append(f"{start} the calls for {', '.join(passed)}, but a gene with no call may still have changed.")
    for test, row in result.blocks.query("verdict == 'fail' and reading != @SPLIT_CALLS").iterrows():
        advice.append(
            f"No --efdr kept the {test} test's false calls to {result.efdr * 100:g}%: treat them as candidates."
            if np.isnan(row["safe_efdr"])
            else f"For the {test} test, --efdr {row['safe_efdr']:g} kept false calls to {result.efdr * 100:g}%."
        )
    remedies = {
        SPLIT_CALLS: "Expect about that many false calls on top of the EFDR. "
        + (
            "BASiCS's rule takes differences between subjects for changes, and the default rule does not."
            if result.trials.test.criteria.change_prior == "basics"
            else "Remove doublets and stray cell types, and look for a subject that is unlike the others."
        ),
        SPLIT_UNTESTED: "Give more --draws, or --splits 0 if the cells are too few to split.",
        "too few calls to tell": "More --sims give a sharper answer, and plan.csv shows what a larger study finds.",
        "too few effective draws": "Give more --draws.",
        "too many failed fits": "See the table of failed fits.",
    }
    advice += [remedy for reading, remedy in remedies.items() if (result.blocks["reading"] == reading).any()]
    return " ".join([*advice, _UNSEEN])


def section(result: CheckedCalls, title: str = "") -> Section:
    curves, power, efdr = result.curves, result.power, result.efdr
    above = "Points above the diagonal are more false calls than promised. The bar spans the limits at your EFDR."
    parts: list[str | Picture | Table] = [
        "A call is false unless the gene changed by more than the threshold, in the direction called. "
        f"A test fails if its rate is surely above the nominal one, and passes if it is surely below {MARGIN} "
        "times that. The rate depends on how many genes change and by how much, so set --changed and --fold to "
        "what you expect.",
        Picture(
            "false-calls",
            above,
            lambda: figures.false_calls(curves, result.blocks, efdr),
            "False calls against the nominal rate",
        ),
        Picture(
            "power",
            "The share of planted changes that were found.",
            lambda: figures.power(power),
            "Power by mean count",
        ),
        Table(
            "tests",
            "All trials together. efdr is what the calls' own probabilities promise, and fdr what they gave. "
            "safe_efdr is the highest --efdr that kept fdr to the nominal rate here.",
            result.blocks,
        ),
        Table("nominal", "What other values of --efdr would give.", curves),
        Table("power", "Power by the size of the change and the gene's mean count.", power),
        *failure_parts(result.planted),
    ]
    return Section(title or "Planted changes", parts, result.verdict)


def page(result: CheckedCalls) -> Page:
    trials, sections = result.trials, [result.section()]
    folds, cells = ", ".join(f"{fold:g}" for fold in trials.changes.folds), len(trials.counts.cells)
    facts = [
        f"{len(result.planted.records):,} trials on {len(trials.counts.genes):,} genes in {cells:,} real cells. "
        f"{trials.changes.share * 100:g}% of the genes were changed in mean, and as many in over-dispersion "
        f"({folds}-fold).",
        _groups(result),
        *(str(runs) for runs in (result.planted, result.halved, result.planned) if runs and runs.failures),
        *result.source,
    ]
    if result.halved is not None:
        why = (
            "The groups were made in the same way, and nothing was planted, so every call is false. A test passes with "
            f"calls in at most {SPLIT_ALLOWANCE:.2%} of the genes, and fails with surely more."
        )
        table = Table("splits", "Calls between groups that differ only by chance.", result.splits)
        sections.append(Section("Nothing planted", [why, table, *failure_parts(result.halved, "split-failures")]))
    answers = [*filter(None, [result.handling]), *(_answer(result, test) for test in result.scores)]
    if result.shared is not None and result.together is not None:
        table = Table("together", _TOGETHER_TABLE, result.together)
        sections.append(Section(_TOGETHER, [_PLANTED, table, *failure_parts(result.shared, "together-failures")]))
        answers.append(_together_answer(result.together))
    sections += planning_sections(result)
    size = result.study_size.to_dict("index")
    page = result.as_page(
        "Checked calls", facts, efdr=result.efdr, cells=cells // 2, plan=result.plan.to_dict("records"), study_size=size
    )
    return replace(page, answers=[*answers, *size_answers(result)], sections=sections)


def _groups(result: CheckedCalls) -> str:
    """How the trials' groups were made."""
    subjects = result.trials.subjects
    samples = amount(len(subjects.subject), "sample")
    if not subjects.relabelled:
        return (
            f"With only {samples}, the cells of each were halved at random. So this does not check what differences "
            "between subjects do to the calls."
        )
    within = ", evenly within each real condition, which was adjusted for" if subjects.levels > 1 else ""
    return f"In each trial the {samples} were put in two groups at random{within}."


def _together_answer(table: pd.DataFrame) -> Answer:
    """A few trials call too few programs to pass, so those count only if they fail."""
    program, pairs, causes = table.loc["programs"], table.loc["pairs"], table.iloc[2:][["found", "wrong"]].sum()
    text = (
        f"The planted program was called in {program['found']} of {amount(program['planted'], 'trial')}, with "
        f"{amount(program['wrong'], 'false call')}, and {pairs['found']} of {amount(pairs['planted'], 'pair')}, "
        f"with {pairs['wrong']} false among all {pairs['calls']:,} pairs that were called. "
        f"{causes['found']} of {amount(causes.sum(), 'cause')} were right."
    )
    verdict = "fail" if program["verdict"] == "fail" else worst(table["verdict"].iloc[1:])
    return Answer("Can programs, pairs and causes be trusted?", verdict, text, _TOGETHER)


def _answer(result: CheckedCalls, test: str) -> Answer:
    row = result.blocks.loc[test]
    text = "No gene was called."
    if row["calls"]:
        limits = f"{row['fdr_low']:.1%} to {row['fdr_high']:.1%}"
        text = f"{row['fdr']:.1%} of {row['calls']:,} calls were false ({limits})."
    if not np.isnan(row["power"]):
        text += f" {row['power']:.0%} of the planted changes were found."
    if not np.isnan(row["split_calls"]):
        text += f" With nothing planted there were {row['split_calls']:,.1f} calls on average."
    return Answer(f"Can calls for {QUANTITIES[test].title} be trusted?", row["verdict"], text)


def methods(result: CheckedCalls) -> str:
    changes, criteria = result.trials.changes, result.trials.test.criteria
    sized = (
        " Power at other sizes came from simulated studies, through a logistic curve in the numbers of subjects and "
        "cells, with intervals from resampling the changed genes."
    )
    return (
        f"The tests were run {len(result.planted.records):,} times on real counts, with the cells in two groups made "
        f"at random and known changes planted in {changes.share * 100:g}% of the genes for each test. "
        f"{of_changes(criteria, criteria.change_prior or 'learned')} The share of false calls has Clopper and "
        f"Pearson's limits, widened where the trials disagreed.{sized * bool(result.power_curves)}"
    )
