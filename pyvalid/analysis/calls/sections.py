"""What the reports of changes between groups share."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from pyvalid.analysis.calls import causes
from pyvalid.analysis.calls.changes import LEVELS, QUANTITIES, Outcome
from pyvalid.analysis.calls.figures import changes
from pyvalid.analysis.calls.lists import GeneLists
from pyvalid.report.page import Picture, Section, Table, file_names

EXPLANATIONS = {
    "mean": "Has the gene's expression changed, beyond the offset that all genes share?",
    "dispersion": "Has its variation from cell to cell changed? This includes any change that all genes share. "
    "Over-dispersion follows the mean, so only genes with no call for the mean are tested.",
    "residual": "Has its variation changed, beyond what its change in mean brings and beyond what all genes share?",
}
SHARED_NOISE = (
    "Noise changes for all genes at once. That shared change is in dispersion.csv but not in residual.csv, which has "
    "only the genes that change more or less than the rest, and may be empty. Before you call it biology, check that "
    "the conditions were handled and sequenced alike. Take changes in expression from mean.csv."
)
_CAPTIONS = {
    "tests": "The calls, and their expected false discovery (efdr) and negative (efnr) rates.",
    "reach": "Among the genes with no call: the largest fold change that the interval of the median gene allows, and "
    "that of the gene at the 90th centile. Then the genes nearest to a call, with their probabilities.",
    "skipped": "The groups, and the levels within groups, that could not be compared.",
    "not-tested": "Why genes were not tested.",
    "noise": "The typical gene's over-dispersion as a multiple of the reference's, with a 95% interval.",
    "samples": "Each sample's cells, its mean size factor, and the shift of its genes' log delta.",
}
_MOST_FIGURES = 40


def tables_of(result: GeneLists, *names: str, **captions: str) -> list[Table]:
    """Those of these tables that the result has. One that only it has comes with its caption."""
    captions = {name: _CAPTIONS[name] for name in names} | captions
    return [Table(name, caption, result.tables[name]) for name, caption in captions.items() if name in result.tables]


def numbers_called(tests: pd.DataFrame) -> str:
    """From a table of tests, as in "3 in mean, 0 in over-dispersion and 1 in residual over-dispersion"."""
    called = tests.groupby("test", sort=False)["called"].sum()
    *some, last = (f"{count:,} in {QUANTITIES[str(test)].title}" for test, count in called.items())
    return f"{', '.join(some)} and {last}"


def one_headline(result: GeneLists, between: str) -> str:
    """Where there is one contrast, which is ``between`` something."""
    tested = result.tests.loc["mean", "tested"]
    return f"Genes that differ{f' {between}' * bool(between)}, of {tested:,} tested: {numbers_called(result.tests)}."


def list_sections(result: GeneLists, tail_prob: str) -> list[Section]:
    """The overview, and each test's figures and list. ``tail_prob`` says what that column is."""
    return [
        Section("Overview", tables_of(result, "tests", "skipped")),
        *(_test_section(result, test, tail_prob) for test in result.test_names),
        Section("Genes with no call", tables_of(result, "reach", "not-tested")),
    ]


def _test_section(result: GeneLists, test: str, tail_prob: str) -> Section:
    quantity, table, lists = QUANTITIES[test], result.tables[test], list(result.lists())
    parts: list[str | Picture | Table] = [EXPLANATIONS[test]]
    if len(lists) > _MOST_FIGURES:
        parts.append(f"The figures are of the {_MOST_FIGURES} comparisons with the most calls. The table has all.")
    drawn = sorted(lists, key=lambda each: each.outcomes[test].calls.called.sum(), reverse=True)[:_MOST_FIGURES]
    for file, each in zip(file_names(test, (" ".join(each.scope.values()) for each in drawn)), drawn, strict=True):
        parts.append(change_picture(file, each.outcomes, test, each.labels, each.scope))
    (level, reference), several = lists[0].labels, "contrast" in lists[0].scope
    level, interval = "the level" if several else level, " with its 95% interval" * ("low" in table)
    caption = (
        f"Estimates of {quantity.block} in {level} and in {reference}, and the change{interval}. "
        f"Calls come first, and are made by prob. tail_prob is {tail_prob}."
    ) + f" {causes.CAPTION}" * ("cause" in table)
    headers = {"first": f"in {level}", "second": f"in {reference}"} | dict.fromkeys(LEVELS * (not several))
    return Section(quantity.title.capitalize(), [*parts, Table(test, caption, table, headers)])


def list_advice(result: GeneLists, first: str = "") -> list[str]:
    """Which lists to read, unless other advice comes ``first``, and what the empty ones leave open."""
    called = result.tests.groupby("test")["called"].sum()
    usual = "No gene is called, which does not show that none changes. More subjects would show smaller changes."
    if called.any():
        residual = "residual" in called and (called["residual"] or not called["dispersion"])
        usual = "Take changes in expression from mean.csv, and in variability from "
        usual += "residual.csv." if residual else "dispersion.csv."
    return [first or usual, *_left_open(result)]


def _left_open(result: GeneLists) -> list[str]:
    """What the lists of the mean and of the residual over-dispersion leave open, if they have no call at all."""
    called, sentences = result.tests.groupby("test")["called"].sum(), []
    for test in ("mean", "residual") if "reach" in result.tables else ():
        rows = result.tables["reach"].loc[[test]].dropna(subset="missed_fold")
        if called[test] or rows.empty:
            continue
        low, high = (f"{fold:.1f}" for fold in rows["missed_fold"].agg(["min", "max"]))
        best = rows.iloc[rows["nearest_prob"].argmax()]
        where = ", ".join(best[name] for name in ("group", "contrast") if name in rows)
        sentences.append(
            f"In {QUANTITIES[test].title}, a change of {low if low == high else f'{low} to {high}'}-fold could have "
            f"been missed in the typical gene. Nearest to a call{f' in {where}' * bool(where)}, with their "
            f"probabilities: {best['nearest']}."
        )
    return sentences


def change_picture(
    name: str, outcomes: Mapping[str, Outcome], test: str, labels: Sequence[str], scope: Mapping[str, str] | None = None
) -> Picture:
    """``labels`` name the groups of the columns first and second; ``scope`` is the Picture's."""
    outcome, (first, second) = outcomes[test], labels
    quantity, means = outcome.quantity, outcomes["mean"].table
    level = (means["first"] + means["second"]) / 2
    label = f"log2 {quantity.block}, {first} / {second}" if quantity.is_ratio else f"epsilon, {first} less {second}"
    group = f"{scope['group']}: " if scope and "group" in scope else ""
    title = f"{group}{quantity.title if group else quantity.title.capitalize()}, {first} against {second}"
    caption = f"{title}, as MA and volcano plots. Dashes mark a {outcome.fold:g}-fold change."
    return Picture(name, caption, partial(changes, outcome, level, label, labels, title), scope=scope or {})
