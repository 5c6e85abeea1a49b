"""Saying which group and which contrast a table's rows are of, where a study has several."""

from collections.abc import Mapping

import pandas as pd

from pyvalid.study.design.matrix import Change
from pyvalid.study.fit import StudyFit


def has_several_contrasts(study: StudyFit) -> bool:
    return len(study.settings["levels"] or ()) > 2 or bool(study.settings.get("contrast"))


def scope(study: StudyFit, group: str, change: Change | None = None) -> dict[str, str]:
    """The ``group`` and the ``contrast``, each only if the study has several."""
    found = {} if study.settings["by"] is None else {"group": group}
    if change and has_several_contrasts(study):
        name, weights = change.comparison
        found["contrast"] = name if study.settings.get("contrast") else " against ".join(weights)
    return found


def marked(
    study: StudyFit, table: pd.DataFrame, group: str, change: Change | None = None, *, mixed: bool = False
) -> pd.DataFrame:
    """With the columns ``group``, ``contrast`` and, for an interaction, ``between``, as far as the study needs them.

    In a table that has interactions ``mixed`` with other changes, ``between`` is empty for those.
    """
    columns = scope(study, group, change)
    if change and (change.is_interaction or (mixed and study.settings.get("interaction"))):
        columns["between"] = " against ".join(change.labels) * change.is_interaction
    return with_scope(table, columns)


def with_scope(table: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """A copy that starts with these constant columns, after any ``symbol``."""
    table, place = table.copy(), int("symbol" in table)
    for column, value in reversed([*columns.items()]):
        table.insert(place, column, value)
    return table
