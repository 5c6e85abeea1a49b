"""The report of ``check_calls``."""

from dataclasses import replace

import numpy as np

from pyvalid.analysis.calls.changes import QUANTITIES
from pyvalid.checks.calls import figures
from pyvalid.checks.calls.result import SPLIT_CALLS, SPLIT_UNTESTED, CheckedCalls
from pyvalid.checks.calls.scores import MARGIN, SPLIT_ALLOWANCE
from pyvalid.checks.repeats import failure_parts
from pyvalid.report.page import Answer, Page, Picture, Section, Table


def headline(result: CheckedCalls) -> str:
    found = "; ".join(filter(None, [result.readings("fail"), result.readings("pass"), result.readings("inconclusive")]))
    return f"At an expected false discovery rate (EFDR) of {result.rule.efdr * 100:g}%, there were {found}."


def advice(result: CheckedCalls) -> str:
    advice = list(result.warnings)
    if passed := result.with_verdict("pass"):
        advice.append(f"Use the calls for {', '.join(passed)}, but a gene with no call may still have changed.")
    for test, row in result.blocks.query("verdict == 'fail' and reading != @SPLIT_CALLS").iterrows():
        advice.append(
            f"No --efdr kept the {test} test's false calls to {result.rule.efdr * 100:g}%: treat them as candidates."
            if np.isnan(row["safe_efdr"])
            else f"For the {test} test, --efdr {row['safe_efdr']:g} kept false calls to {result.rule.efdr * 100:g}%."
        )
    remedies = {
        SPLIT_CALLS: "The real counts vary in ways that the model lacks, so expect about that many false calls on "
        "top of the EFDR. Remove doublets and stray cell types; `pyvalid ppc` shows which cells misfit.",
        SPLIT_UNTESTED: "Give more --draws, or --splits 0 if the cells are too few to split.",
        "too few calls to tell": "More --sims give a sharper answer, and --cells shows what more cells would find.",
        "too few effective draws": "Give more --draws.",
        "too many failed fits": "See the table of failed fits.",
    }
    advice += [remedy for reading, remedy in remedies.items() if (result.blocks["reading"] == reading).any()]
    return " ".join(advice)


def section(result: CheckedCalls, title: str = "") -> Section:
    curves, power, efdr = result.curves, result.power, result.rule.efdr
    above = "Points above the diagonal are more false calls than promised. The bar spans the limits at your EFDR."
    parts: list[str | Picture | Table] = [
        "A call is false unless the gene changed by more than the threshold, in the direction called. "
        f"A test fails if its rate is surely above the nominal one, and passes if it is surely below {MARGIN} "
        "times that. The rate depends on how many genes change and by how much, so set --changed and --fold to "
        "what you expect.",
        Picture("false-calls", above, lambda: figures.false_calls(curves, result.blocks, efdr)),
        Picture("power", "The share of planted changes that were found.", lambda: figures.power(power)),
        Table(
            "tests",
            "All simulations together. efdr is what the calls' own probabilities promise, and fdr what they gave. "
            "safe_efdr is the highest --efdr that kept fdr to the nominal rate here.",
            result.blocks,
        ),
        Table("nominal", "What other values of --efdr would give.", curves),
        Table("power", "Power by the size of the change and the gene's mean count.", power),
        *failure_parts(result.simulated),
    ]
    return Section(title or "Simulated groups", parts, result.verdict)


def page(result: CheckedCalls) -> Page:
    trials, sections = result.trials, [result.section()]
    folds = ", ".join(f"{fold:g}" for fold in trials.changes.folds)
    facts = [
        f"{len(result.simulated.records):,} simulations of two groups of {trials.cells:,} cells and "
        f"{len(trials.counts.genes):,} genes. {trials.changes.share * 100:g}% of the genes changed in mean, and as "
        f"many in over-dispersion ({folds}-fold).",
        *(str(runs) for runs in (result.simulated, result.halved) if runs and runs.failures),
        *result.source,
    ]
    if result.halved is not None:
        why = (
            "The real cells were split at random, so every call between the halves is false. Unlike a simulation, "
            "this does not assume that the model is right. A test passes with "
            f"calls in at most {SPLIT_ALLOWANCE:.2%} of the genes, and fails with surely more."
        )
        table = Table("splits", "Calls between random halves of the real cells.", result.splits)
        failures = failure_parts(result.halved, "split-failures")
        sections.append(Section("Real cells, split at random", [why, table, *failures]))
    page = result.as_page("Checked calls", facts, efdr=result.rule.efdr, cells=trials.cells)
    return replace(page, answers=[_answer(result, test) for test in result.scores], sections=sections)


def _answer(result: CheckedCalls, test: str) -> Answer:
    row = result.blocks.loc[test]
    text = "No gene was called."
    if row["calls"]:
        limits = f"{row['fdr_low']:.1%} to {row['fdr_high']:.1%}"
        text = f"{row['fdr']:.1%} of {row['calls']:,} calls were false ({limits})."
    if not np.isnan(row["power"]):
        text += f" {row['power']:.0%} of the planted changes were found."
    if not np.isnan(row["split_calls"]):
        text += f" Random halves of the real cells gave {row['split_calls']:,.1f} calls on average."
    return Answer(f"Can calls for {QUANTITIES[test].title} be trusted?", row["verdict"], text)
