"""The report of ``compare``."""

import numpy as np

from pyvalid.analysis.calls import causes, partners
from pyvalid.analysis.calls.changes import QUANTITIES
from pyvalid.analysis.calls.efdr import NO_CALL
from pyvalid.analysis.calls.gene_panels import gene_plots
from pyvalid.analysis.calls.methods import of_changes, of_study
from pyvalid.analysis.calls.sections import (
    SHARED_NOISE,
    list_advice,
    list_sections,
    numbers_called,
    one_headline,
    tables_of,
)
from pyvalid.analysis.compare.absence import absence_warnings
from pyvalid.analysis.compare.figures import Named, gene_sections, noise_picture
from pyvalid.analysis.compare.group import GroupComparison
from pyvalid.analysis.compare.handling import handling_answer, handling_section
from pyvalid.analysis.compare.interactions import interaction_headline, interaction_sections
from pyvalid.analysis.compare.result import Comparison
from pyvalid.analysis.handling import offset_warnings
from pyvalid.analysis.sets import page as sets_page
from pyvalid.report.encoding import SCOPES
from pyvalid.report.page import Answer, Page, Section
from pyvalid.report.verdict import Verdict
from pyvalid.support.wording import amount

_MOST_LISTED = 4
_NOISE, _RELABELLED = "Overall noise", "Other labellings"
_TERMS = {
    "sample": "the cells of one subject in one condition",
    "mu": "a gene's mean count in a cell of average size",
    "over-dispersion (delta)": "how much more a gene varies from cell to cell than counting alone explains",
    "residual over-dispersion (epsilon)": "a gene's over-dispersion beyond what is usual at its mean, in its sample",
}
_LABELLINGS = "Calls among the same genes, under each labelling."
_STRAYS = "For each gene, how many counts were capped, the largest of them, and their molecules beyond the caps."


def page(result: Comparison) -> Page:
    groups = [(name if result.by else "", group) for name, group in result.groups.items()]
    shuffling = (
        "Genes rise and fall together, so with few subjects an unlucky split can move many at once. Here the subjects "
        "were given other conditions, as unlike the real ones as can be, and the genes were tested again."
    )
    strays = (
        "Single high counts, from doublets or debris, can pass for variability. So where a gene's most extreme counts, "
        "up to 0.5% of the cells, are beyond what its other counts explain, the model believes only that each is at "
        "least its cap. The mean still uses every molecule. --keep-strays turns this guard off."
    )
    first, called = groups[0][1], result.tests.groupby("test")["called"].sum()
    recorded = ("tests", "reach", "noise", "relabelled", "handling")
    sizes = " ".join(_size(*each) for each in groups)
    capped = tables_of(result, strays=_STRAYS)
    sections = [
        *list_sections(result, tail_prob="under a wide prior, as BASiCS's is"),
        *interaction_sections(result),
        *sets_page.sections(result.tables.get("sets")),
        *gene_sections(groups, result.condition),
        *(Section("Partners", [table]) for table in tables_of(result, partners=partners.CAPTION)),
        handling_section(result),
        Section(_NOISE, [noise_picture(groups, result.condition), *tables_of(result, "noise", "samples"), sizes]),
        *[Section(_RELABELLED, [shuffling, *tables_of(result, relabelled=_LABELLINGS)])]
        * (len(result.relabelled) > len(groups)),
        Section("Stray counts", [strays, *capped] if capped else ["No count was capped."]),
    ]
    findings = _surest(result), _causes(result), sets_page.finding(result.tables.get("sets"))
    return Page(
        title=f"Changes with {result.condition}" if result.several else " against ".join(first.labels()),
        verdict=None,
        headline=_headline(result) + interaction_headline(result) + "".join(f" {each}" for each in findings if each),
        design=result.study.read_back(),
        advice=" ".join([*_warnings(result, groups), *list_advice(result, noise_advice(groups))]),
        answers=[
            handling_answer(result),
            noise_answer(groups, _NOISE),
            *_in_brief([*relabelled_answers(groups, _RELABELLED).values()]),
        ],
        terms=_TERMS,
        facts=[str(first.thresholds.rule)],
        sections=sections,
        genes=gene_plots(result.study),
        grouping=result.by or "group",
        summary={
            **result.settings,
            "called": called.to_dict(),
            **{name: result.tables[name].reset_index().to_dict("records") for name in recorded},
            "skipped": dict(result.skipped),
        },
    )


def _headline(result: Comparison) -> str:
    tests, first = result.tests, next(iter(result.groups.values()))
    if len(tests) > len(QUANTITIES):
        return f"Calls in {len(tests) // len(QUANTITIES):,} comparisons by {result.condition}: {numbers_called(tests)}."
    per = first.design.per
    between = f"over a step of {per:g} in {result.condition}" if per else f"between {' and '.join(first.labels())}"
    return one_headline(result, between)


def _surest(result: Comparison) -> str:
    """The first call in mean and in residual over-dispersion, by name."""
    named = []
    for test in ("mean", "residual"):
        if len(calls := result.called(test)):
            top = calls.iloc[calls["prob"].argmax()]
            where = "".join(f", {top[name]}" for name in SCOPES if name in calls)
            symbol = top.get("symbol")
            named.append(
                f"{symbol if isinstance(symbol, str) and symbol else top.name} ({QUANTITIES[test].title}{where})"
            )
    return f"The surest {'is' if len(named) == 1 else 'are'} {' and '.join(named)}." * bool(named)


def _causes(result: Comparison) -> str:
    found = (
        causes.summary(result.tables[test], f"calls in {QUANTITIES[test].title}") for test in ("residual", "dispersion")
    )
    return next(filter(None, found), "")


def _noise_sentences(groups: Named, *, called: bool) -> list[str]:
    return [
        f"{f'In {name}, the' if name else 'The'} typical gene's over-dispersion in {group.labels(level)[0]} is "
        f"{row.fold:.2f} times that in {group.labels(level)[1]} (95% interval {row.low:.2f} to {row.high:.2f})."
        for name, group in groups
        for level, row in group.noise.iterrows()
        if (row.call != NO_CALL) == called
    ]


def noise_answer(groups: Named, section: str = "") -> Answer:
    """It is a finding and not a check, so a "no" is no failure."""
    changed, others = _noise_sentences(groups, called=True), _noise_sentences(groups, called=False)
    question = "Is noise the same overall?"
    if changed:
        rest = f" So too in {len(changed) - _MOST_LISTED} more: see noise.csv." * (len(changed) > _MOST_LISTED)
        return Answer(question, "fail", " ".join(changed[:_MOST_LISTED]) + rest, section)
    narrow = all(((group.noise["low"] > 2 / 3) & (group.noise["high"] < 1.5)).all() for _, group in groups)
    text = others[0] if len(others) == 1 else f"None of the {len(others)} comparisons shows a change: see noise.csv."
    return Answer(question, "pass" if narrow else "inconclusive", text, section)


def noise_advice(groups: Named) -> str:
    """What to do when noise changes for all genes at once, or nothing."""
    return SHARED_NOISE if _noise_sentences(groups, called=True) else ""


def relabelled_answers(groups: Named, section: str = "") -> dict[str, Answer]:
    """An answer for each list that has calls, by its test. The calls of one say nothing for another."""
    tables, answers = [group.relabelled for _, group in groups], {}
    for at, (test, quantity) in enumerate(QUANTITIES.items()):
        if not any(group.called_among(group.fit.fitted)[at] for _, group in groups):
            continue
        question = f"Do other labellings of the subjects give far fewer calls in {quantity.title}?"
        if not (counts := [table[test] for table in tables if len(table) > 1]):
            answers[test] = Answer(question, None, "No other labelling was tried.")
            continue
        real, most = sum(each.iloc[0] for each in counts), sum(each.iloc[1:].max() for each in counts)
        text = f"Among the genes tried, the real one gives {amount(real, 'call')}, and no other more than {most:,}."
        if not real and most <= 1:
            text = "They were tried on a sample of the genes, which holds none of this list's few calls."
        # One call under some other labelling is no more than the EFDR allows for.
        verdict: Verdict = "pass" if 4 * most < real else "inconclusive" if most <= 1 else "fail"
        answers[test] = Answer(question, verdict, text + " Treat that list with doubt." * (verdict == "fail"), section)
    return answers


def _in_brief(answers: list[Answer]) -> list[Answer]:
    """One answer about other labellings in place of several, if all of them pass."""
    if len(answers) < 2 or any(answer.verdict != "pass" for answer in answers):
        return answers
    question = "Do other labellings of the subjects give far fewer calls?"
    return [Answer(question, "pass", "In each list they give under a quarter as many.", _RELABELLED)]


def _warnings(result: Comparison, groups: Named) -> list[str]:
    warnings = []
    if result.skipped:
        warnings.append(f"Skipped {amount(len(result.skipped), 'group')}: see skipped.csv for why.")
    for _, group in groups:
        levels = [level for _, level in {*zip(group.design.subjects, group.design.condition.places, strict=True)}]
        if group.design.per is None and (np.bincount(levels) == 1).any():
            warnings.append("A level has only one subject, which is taken to vary as much as the others do.")
    if result.settings["change_prior"] == "basics":
        warnings.append("The wide prior presumes that most genes change, so more calls are false than the EFDR says.")
    return warnings + offset_warnings(result.study) + absence_warnings(result)


def _size(name: str, group: GroupComparison) -> str:
    cells, subjects = amount(len(group.fit.members), "cell"), group.design.subjects
    samples = f"{amount(len(subjects), 'sample')} of {amount(len(set(subjects)), 'subject')}"
    return f"{name}: " * bool(name) + f"{cells} in {samples}."


def methods(result: Comparison) -> str:
    testing = next(iter(result.groups.values())).testing
    sentences = [
        of_study(result.study),
        of_changes(testing.thresholds, testing.change_prior),
        "Calls that an artefact or a pooled column could explain were withheld." * ("withheld" in result.tables),
        sets_page.METHODS * ("sets" in result.tables),
    ]
    return " ".join(filter(None, sentences))
