"""Which groups of a study's cells can be fitted, and why each of the others cannot."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pyvalid.study import LEAST_GROUP
from pyvalid.study.design.samples import Arrangement, Study
from pyvalid.study.fit import ALL_CELLS
from pyvalid.support.errors import InputError
from pyvalid.support.wording import amount

_MOST_GROUPS = 500


def arrange_groups(
    study: Study, groups: NDArray[np.str_] | None, by: str | None, min_cells: int, kept: NDArray[np.bool_]
) -> tuple[dict[str, Arrangement], dict[str, str]]:
    """The groups that can be fitted, and why each of the others cannot."""
    names, group = ([ALL_CELLS], None) if groups is None else np.unique(groups, return_inverse=True)
    if len(names) > _MOST_GROUPS:
        raise InputError(f"`by` makes {len(names):,} groups of {by!r}, and the most is {_MOST_GROUPS}.")
    arranged, skipped, compared = {}, {}, study.levels != [""]
    studies = {str(name): (study, at) for at, name in enumerate(names)}
    if study.moderator is not None and study.moderator.name == by:  # Each group has its lists, and all the interaction.
        studies = {name: (replace(study, moderator=None), at) for name, (_, at) in studies.items()}
        studies[ALL_CELLS] = study, -1
    for name, (own, at) in studies.items():
        try:
            cells = kept if group is None or at < 0 else kept & (group == at)
            if group is not None and cells.sum() < LEAST_GROUP:
                raise InputError(f"It has {amount(cells.sum(), 'cell')}, and a group needs {LEAST_GROUP}.")
            # A group that has lost all but one subject of a level is too far from the study as it was planned.
            arrangement = own.arrange(cells, min_cells=min_cells, min_subjects=2 if compared and by else 1)
            _check_replication(arrangement, study.name)
            arranged[name] = arrangement
        except InputError as error:
            skipped[name] = str(error)
    if not arranged:
        raise nothing_left({name: " ".join([why, *study.nesting.notes]) for name, why in skipped.items()}, by)
    return arranged, skipped


def _check_replication(arrangement: Arrangement, condition: str) -> None:
    design, cells = arrangement.design, int((arrangement.sample >= 0).sum())
    subjects, samples = len(set(design.subjects)), len(design.subjects)
    if cells <= samples:
        raise InputError(
            f"Each of the {amount(cells, 'cell')} is a subject or batch of its own, so nothing shows how cells vary "
            "within one. Name a column that holds each cell's donor, mouse or plate."
        )
    if not design.changes or design.replicated:
        return
    if design.covariates.shape[1] and replace(design, covariates=design.covariates[[]]).replicated:
        raise InputError(
            f"There is no replication left: {condition} and the covariates fit all {subjects} subjects exactly, "
            f"so nothing shows how far they differ. `adjust` has {'; '.join(design.adjusted)}. Leave some out."
        )
    if design.moderator is not None:
        condition = f"{condition} and {design.moderator.name}"
    found = "all the cells are of one subject" if subjects == 1 else f"each level of {condition} has one subject"
    raise InputError(
        f"There is no replication: {found}, so a change with {condition} cannot be told from a difference between "
        "samples. To compare just these samples, with cells as the replicates, fit each and use `differential`. "
        + " ".join(arrangement.notes)
    )


def nothing_left(skipped: dict[str, str], by: str | None) -> InputError:
    name, reason = next(iter(skipped.items()))
    return InputError(reason.strip() if by is None else f"No group of {by!r} can be fitted. In {name}: {reason}")
