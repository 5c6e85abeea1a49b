"""The words and the figure of ``audit``."""

from pyvalid.checks.audit.figures import statistics
from pyvalid.checks.audit.result import DIVERGED, Audit
from pyvalid.checks.repeats import DIVERGENCE_ADVICE
from pyvalid.checks.verdicts import SMALL_BLOCK
from pyvalid.report.methods import of_fit
from pyvalid.report.page import Page, Picture, Section, Table
from pyvalid.support.errors import some

_UNSEEN = (
    "The audit sees only where the chains have been. It cannot see a mode that they never visited, a fault in a gene "
    "or cell outside its sample, a wrong shape with the right location and width, or a model that misfits the data."
)
_STATISTICS = (
    "The gradient of the log posterior should average 0 over the draws, and vary with each parameter in a known way. "
    "location is how far the draws are off, in posterior sds given the other parameters; width is about the log of "
    "their sd over the true one; dependence is about half of a wrong correlation. gap is how far they break a "
    "constraint or an equation of the model, in posterior sds, and is measured for every parameter."
)


def headline(check: Audit) -> str:
    if check.verdict == "pass":
        return f"The draws agree with the stated posterior in every block. {_extent(check)}"
    if check.verdict == "fail":
        return f"The draws do not come from the stated posterior. They are {check.readings('fail')}."
    return f"No fault was found, but not every block could be judged. The draws are {check.readings('inconclusive')}."


def advice(check: Audit) -> str:
    if check.verdict == "pass":
        text = "The sampler did its job, unless it missed a mode. To see whether the model suits the counts, run ppc."
    elif check.verdict == "inconclusive" and (check.blocks["reading"] == DIVERGED).any():
        text = DIVERGENCE_ADVICE
    elif check.verdict == "inconclusive":
        text = "Fit again with more --draws."
        if check.sizes["draws"] < check.fit.draws.sizes["chain"] * check.fit.draws.sizes["draw"]:
            text = "Audit every draw, with --draws 0. If that does not settle it, fit again with more --draws."
    else:
        text = (
            "Do not rely on these draws. Either the sampler is wrong, or it ran with other priors or counts than the "
            "fit states. A fault in one block also shows in those that depend on it, so start from the largest."
        )
    if "guide" in check.fit.run.details:
        text += " VI is approximate, and is fitted to pass much of this audit. vi-check says where it can be used."
    return " ".join([text, *check.known_causes])


def section(check: Audit, title: str) -> Section:
    method = (
        "Each statistic is the root mean square over a block, after taking off Monte Carlo error, and gap is the "
        f"largest. The margin is {check.margin:g}, and twice that for single parameters and for blocks of under "
        f"{SMALL_BLOCK}. Draws within it fail at most {check.false_alarm:.1%} of the time."
    )
    off = {name: table.index[table["off"]] for name, table in check.parameters.items()}
    tables = check.tables
    parts: list[str | Picture | Table] = [
        check.headline,
        *(f"{name}: {len(labels):,} off beyond doubt ({some(labels)})." for name, labels in off.items() if len(labels)),
        *check.known_causes,
        _STATISTICS,
        Table("blocks", method, tables["blocks"]),
        Picture(
            "statistics",
            "Each parameter's location and width, which should be 0. Dashes are a single parameter's widest margin.",
            lambda: statistics(check),
        ),
        Table("parameters", "Every audited parameter, the furthest off first.", tables["parameters"]),
        _UNSEEN,
    ]
    return Section(title or "Audit of the draws", parts, check.verdict)


def page(check: Audit) -> Page:
    summary = {"known_causes": check.known_causes, "margin": check.margin, "audited": check.sizes}
    return check.as_page("Audit of a fit's draws", [*check.fit.facts(), _extent(check)], check.fit.model, **summary)


def _extent(check: Audit) -> str:
    totals = {"genes": len(check.fit.counts.genes), "cells": len(check.fit.counts.cells)}
    genes, cells = (
        f"all {total:,} {what}" if check.sizes[what] == total else f"{check.sizes[what]:,} of {total:,} {what}"
        for what, total in totals.items()
    )
    return f"The audit took {check.sizes['draws']:,} draws of {genes} and {cells}."


def methods(result: Audit) -> str:
    return (
        f"{of_fit(result.fit)} The draws were tested against the stated posterior by Stein's identities (Gorham and "
        f"Mackey 2015), with a margin of {result.margin:g} posterior sd and a false-alarm rate of "
        f"{result.false_alarm * 100:g}%."
    )
