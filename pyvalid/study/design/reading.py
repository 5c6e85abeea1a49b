"""The design read back in words, so that a user sees at once whether it is the study that they meant."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from pyvalid.study.design.factor import Factor
from pyvalid.study.design.matrix import Design
from pyvalid.support.wording import amount

_MOST_LISTED = 6


def read_back(designs: Sequence[Design], settings: Mapping[str, Any], used: int, cells: int) -> list[str]:
    """Of the groups' designs together. ``used`` is how many of the study's ``cells`` they hold."""
    first, lines = designs[0], []
    samples = pd.concat(pd.DataFrame({"subject": each.subjects, "level": each.conditions}) for each in designs)
    subjects = samples.drop_duplicates()
    if settings["condition"] is not None:
        lines.append(f"Condition: {settings['condition']}, {_condition(first, subjects, settings['levels'])}.")
    if moderator := next((each.moderator for each in designs if each.moderator), None):
        lines.append(f"Interaction: {_moderator(moderator)}. The other lists average the response over it.")
    if (subject := settings.get("replicates") or settings["subject"]) is not None:
        pairing = "" if settings["condition"] is None else f", {_pairing(subjects)}"
        lines.append(f"Subjects: {subjects['subject'].nunique():,} of {subject}{pairing}.")
    if any(each.parts for each in designs):
        apart = " and ".join(settings["divided_by"])
        lines.append(f"Samples: a subject has several, told apart by {apart}. They do not count as more subjects.")
    if terms := [*dict.fromkeys(phrase for each in designs for phrase in each.adjusted)]:
        lines.append(f"Adjusted for: {'; '.join(terms)}.")
    groups = f" of {amount(len(designs), 'group')} by {settings['by']}" * (settings["by"] is not None)
    return [*lines, f"Used: {used:,} of {amount(cells, 'cell')}, in {amount(len(samples), 'sample')}{groups}."]


def _condition(design: Design, subjects: pd.DataFrame, levels: Sequence[str] | None) -> str:
    if levels is None:
        low, high = subjects["level"].agg(["min", "max"])
        return f"as a quantity from {low:g} to {high:g}. Changes are for a step of {design.per:g}"
    sizes = subjects["level"].value_counts()
    reference, *others = (f"{level} ({amount(sizes[level], 'subject')})" for level in levels if level in sizes)
    if design.contrasts:
        return f"with the levels {_listed([reference, *others])}. Tested: {_listed([*design.contrasts], '; ')}"
    return f"{_listed(others)} against the reference {reference}"


def _moderator(moderator: Factor) -> str:
    if moderator.per is not None:
        return f"how the response changes over a step of {moderator.per:g} in {moderator.name}, a quantity"
    return f"by {moderator.name}, the response in {_listed(moderator.levels[1:])} less that in {moderator.levels[0]}"


def _pairing(subjects: pd.DataFrame) -> str:
    paired = subjects["subject"].value_counts() > 1
    if not paired.any():
        return "unpaired: each is in one condition"
    if paired.all():
        return "paired: each is compared with itself"
    return f"partly paired: {paired.sum():,} {'is' if paired.sum() == 1 else 'are'} in several conditions"


def _listed(items: Sequence[str], separator: str = ", ") -> str:
    return separator.join(items[:_MOST_LISTED]) + f" and {len(items) - _MOST_LISTED:,} more" * (
        len(items) > _MOST_LISTED
    )
