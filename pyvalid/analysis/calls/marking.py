"""Saying which group and which contrast a table's rows are of, where a study has several."""

import pandas as pd

from pyvalid.study.design.matrix import Change
from pyvalid.study.fit import StudyFit


def has_several_contrasts(study: StudyFit) -> bool:
    return len(study.settings["levels"] or ()) > 2 or bool(study.settings.get("contrast"))


def marked(
    study: StudyFit, table: pd.DataFrame, group: str, change: Change | None = None, *, mixed: bool = False
) -> pd.DataFrame:
    """With the columns ``group``, ``contrast`` and, for an interaction, ``between``, as far as the study needs them.

    In a table that has interactions ``mixed`` with other changes, ``between`` is empty for those.
    """
    table, place = table.copy(), int("symbol" in table)
    if change and (change.is_interaction or (mixed and study.settings.get("interaction"))):
        table.insert(place, "between", " against ".join(change.labels) * change.is_interaction)
    if change and has_several_contrasts(study):
        name, weights = change.comparison
        table.insert(place, "contrast", name if study.settings.get("contrast") else " against ".join(weights))
    if study.settings["by"] is not None:
        table.insert(place, "group", group)
    return table
