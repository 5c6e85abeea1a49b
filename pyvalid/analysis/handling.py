"""Were the conditions handled alike? Each sample's depth, cells, foreign cells and ambient RNA, side against side."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.report.page import Answer
from pyvalid.study.artefacts.leaving import sample_weights
from pyvalid.study.cells.sizes import mode_between
from pyvalid.study.design.matrix import Change
from pyvalid.study.fit import StudyFit
from pyvalid.study.group import GroupFit

QUESTION = "Were the conditions handled alike?"
# Sides differ if the gap is this large, as a fold or as a difference of shares, and this many standard errors.
_FOLDS, _GAPS, _ERRORS = {"depth": 1.5, "cells": 3.0}, {"foreign": 0.015, "ambient": 0.025}, 2.5
_WORDS = {"depth": "counts a cell", "cells": "cells a sample", "foreign": "foreign cells", "ambient": "ambient RNA"}
_MOST_LISTED = 3
# With fewer cells in the samples of one side, chance in real cells' states outweighs what the model expects.
_FEW_CELLS = 50


class Gap(NamedTuple):
    """One measure in the average sample of a change's positive side, and in that of its negative side."""

    first: float
    second: float
    differs: bool


def sample_table(group: GroupFit) -> pd.DataFrame:
    """Each sample's ``cells``, its ``depth`` in counts a cell, and its shares of ``foreign`` cells and ``ambient`` RNA.

    A share is NaN if nothing in the file could show it.
    """
    return pd.DataFrame(_measures(group), group.design.samples)


def _measures(group: GroupFit) -> dict[str, NDArray]:
    found, cells = group.handling, group.tally.cells
    if found is None:
        unknown = np.full(len(cells), np.nan)
        return {"cells": cells, "depth": group.tally.totals.sum(axis=0) / cells, "foreign": unknown, "ambient": unknown}
    return {"cells": cells, "depth": found.depth, "foreign": found.foreign_shares(cells), "ambient": found.ambient}


def gaps(group: GroupFit, change: Change) -> dict[str, Gap]:
    """For each measure of the ``sample_table`` that is known."""
    weights, found = sample_weights(change), {}
    for name, values in _measures(group).items():
        values = np.log(values.clip(1e-3)) if name in _FOLDS else values
        sides = values[weights > 0], values[weights < 0]
        first, second = (side.mean() for side in sides)
        error = np.sqrt(sum(side.var() / max(len(side) - 1, 1) for side in sides))
        if np.isfinite(error):
            least = np.log(_FOLDS[name]) if name in _FOLDS else _GAPS[name]
            ends = np.exp([first, second]) if name in _FOLDS else (first, second)
            found[name] = Gap(ends[0], ends[1], bool(abs(first - second) >= max(least, _ERRORS * error)))
    return found


def _comparisons(study: StudyFit) -> Iterator[tuple[str, GroupFit, Change]]:
    """Each with the words that say which group it is of."""
    for name, group in study.groups.items():
        for change in group.design.changes.values():
            yield f" in {name}" * (study.settings["by"] is not None), group, change


def handled_alike(study: StudyFit, section: str = "", then: str = "") -> Answer:
    """It is a finding and not a check, so a "no" is no failure. ``then`` follows the differences, if there are any."""
    unlike, unseen, few = [], False, False
    for where, group, change in _comparisons(study):
        found = gaps(group, change)
        unseen |= "ambient" not in found
        few |= (cells := found["cells"]).differs and bool(min(cells.first, cells.second) < _FEW_CELLS)
        if parts := [_in_words(name, gap) for name, gap in found.items() if gap.differs]:
            unlike.append(f"{' against '.join(change.labels)}{where} has {', '.join(parts)}")
    types = "give the other cell types too" + ", with --cell-type" * (study.settings.get("cell_type") is None)
    unknown = f" Ambient RNA could not be measured: {types}, or give --ambient." * unseen
    if unlike:
        then += " With so few cells on one side, more calls of variability may be false than the EFDR says." * few
        rest = f" So too in {len(unlike) - _MOST_LISTED} more." * (len(unlike) > _MOST_LISTED)
        return Answer(
            QUESTION,
            "fail",
            f"They differ: {'; '.join(unlike[:_MOST_LISTED])}.{rest} {then}".strip() + unknown,
            section,
        )
    measures = "Depth, cells and doublets" if unseen else "Depth, cells, doublets and ambient RNA"
    return Answer(
        QUESTION, "inconclusive" if unseen else "pass", f"{measures} show no clear difference.{unknown}", section
    )


def bars_a_pass(handling: Answer | None) -> bool:
    """Whether the conditions were seen to differ, or could not be compared at all. A check then cannot pass a study."""
    return handling is not None and handling.verdict in ("fail", None)


def _in_words(name: str, gap: Gap) -> str:
    form = ",.0f" if name in _FOLDS else ".1%"
    return f"{gap.first:{form}} against {gap.second:{form}} {_WORDS[name]}"


def offset_warnings(study: StudyFit) -> list[str]:
    """A sentence for each comparison in which it is not clear which genes are the unchanged ones."""
    if study.settings["size_factors"] is not None and study.settings.get("offset") != "ratios":
        return []
    warnings = []
    for where, group, change in _comparisons(study):
        weights = sample_weights(change)
        mode = mode_between(group.tally.totals, group.tally.exposure, weights > 0, weights < 0)
        if mode.in_doubt:
            warnings.append(
                f"It is not clear which genes are unchanged between {' and '.join(change.labels)}{where}, because "
                "no group of genes that move alike is much the largest."
            )
    advice = ["Read changes in mean as relative to other genes, or give your own --size-factors."]
    return warnings[:_MOST_LISTED] + advice * bool(warnings)


def foreign_cells(study: StudyFit, groups: Iterable[GroupFit] | None = None) -> pd.DataFrame:
    """A row for each foreign cell: the ``kind`` that it seems to be, its ``prob``, and whether it was ``left_out``."""
    tables = [
        pd.DataFrame({"kind": pd.Series(dtype=str), "prob": pd.Series(dtype=float), "left_out": pd.Series(dtype=bool)})
    ]
    for group in groups or study.groups.values():
        if group.handling is not None and len(found := group.handling.foreign):
            names = np.array(group.handling.partners, dtype=object)[found["partner"]]
            kinds = np.where(found["doublet"], "doublet with ", "one of the ") + names
            tables.append(found.assign(kind=kinds)[tables[0].columns].set_axis(study.cells[found["cell"]]))
    table = pd.concat(tables[1:] or tables).rename_axis("cell")
    return table[~table.index.duplicated()]


def cell_marks(study: StudyFit | None, command: str, groups: Iterable[GroupFit] | None = None) -> pd.DataFrame | None:
    """The columns that mark foreign cells in a user's AnnData, or None if there are no such cells."""
    if study is None or (found := foreign_cells(study, groups)).empty:
        return None
    kinds = found["kind"].reindex(study.cells, fill_value="")
    return pd.DataFrame({f"{command}_foreign": kinds != "", f"{command}_foreign_kind": kinds})
