"""The part of the report on interactions: does the response differ between the levels of another column?"""

from pyvalid.analysis.calls.changes import QUANTITIES
from pyvalid.analysis.calls.sections import numbers_called
from pyvalid.analysis.compare.result import INTERACTION, Comparison
from pyvalid.report.page import Section, Table

_EXPLANATION = (
    "The response is the change with {condition}. Here it is compared between the levels of {column}: first and second "
    "are the response in each, on the scale of the change, which is their difference. A call of 'higher in' a level "
    "means that the gene rises more there, or falls less. Two lists of calls, one for each level, cannot show this: a "
    "gene can be in one and not the other by chance."
)


def interaction_sections(result: Comparison) -> list[Section]:
    if (column := result.settings["interaction"]) is None:
        return []
    tables = result.tables
    parts: list[str | Table] = [_EXPLANATION.format(condition=result.condition, column=column)]
    parts.append(Table(name := f"{INTERACTION}tests", "The calls of each list.", tables[name]))
    for test, quantity in QUANTITIES.items():
        parts.append(Table(name := INTERACTION + test, f"Interactions in {quantity.title}, calls first.", tables[name]))
    return [Section(f"Interaction with {column}", parts)]


def interaction_headline(result: Comparison) -> str:
    """A sentence to follow the headline, or nothing."""
    if (column := result.settings["interaction"]) is None:
        return ""
    called = numbers_called(result.tables[f"{INTERACTION}tests"])
    return f" Responses that differ with {column}: {called}. See {INTERACTION}mean.csv and its like."
