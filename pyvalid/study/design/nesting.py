"""What the cell table shows beyond the columns that were named: donors above the subjects, and samples below them.

Lanes taken for subjects are counted as replicates that they are not. Visits pooled into one sample turn a difference
between their means into variability between cells.
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.assay import as_text
from pyvalid.data.cells import is_missing
from pyvalid.data.panels import PANEL
from pyvalid.study.design import names

type Codes = NDArray[np.intp]

_CELLS_A_LABEL = 5
_MOST_POOLED, _MOST_PARTS = 8, 16


class Nesting(NamedTuple):
    subject: str | None
    """The column of the true subjects."""
    samples: tuple[str, ...]
    """The columns that divide a subject's cells in one condition into samples."""
    notes: tuple[str, ...] = ()


def find_nesting(table: pd.DataFrame, subject: str, tested: list[str], adjusted: Collection[str]) -> Nesting:
    """``tested`` names the condition and the column of an interaction, where there are such."""
    columns = dict(label_columns(table, leave_out=[subject, *tested]))
    subjects, conditions = codes(table[subject]), [codes(table[name]) for name in tested]
    coarser = {
        name: each
        for name, each in columns.items()
        if name not in adjusted and 0 < each.max() < subjects.max() and determines(subjects, each)
    }
    donor, notes = _donor_column(table, subject, coarser, conditions[0] if conditions else None)
    samples = [] if donor is None else [subject]
    pieces = crossed(subjects, *conditions)
    owners = subjects if donor is None else columns[donor]
    states = [each for name, each in columns.items() if names.of_cell_states(name) and not determines(pieces, each)]
    for name, each in columns.items():
        if names.of_cell_states(name) or determines(pieces, each):
            continue
        # Labels such as 'donor 1, B cells' lie within a donor too, but are no libraries.
        is_library = bool(names.words(name) & names.PREPARATIONS) or not any(determines(each, one) for one in states)
        is_nested = is_library and owners.max() > 0 and determines(each, owners)
        # A batch that is adjusted for must be a property of whole samples, or it would not be allowed for between them.
        dividing = names.OCCASIONS | names.PREPARATIONS if name in adjusted else names.OCCASIONS
        if is_nested or names.words(name) & dividing or names.of_donors(name):
            samples.append(name)
            pieces = crossed(pieces, each)
    return Nesting(donor or subject, tuple(samples), notes)


def without_found_labels(table: pd.DataFrame, nesting: Nesting, subject: str, named: Collection[str]) -> pd.DataFrame:
    """The table with other labels in the columns that were found and not named, which may hold names or dates.

    A donor goes by its first ``subject``, as "donor of s1", unless that spells it out anyway. The rest are numbered in
    sorted order, as "visit #2".
    """
    own, coded = as_text(table[subject]), {}
    for name in {nesting.subject or subject, *nesting.samples} - {subject, *named}:
        at, labels = as_text(table[name]).factorize(sort=True)
        if name == nesting.subject:
            firsts = pd.Series(own).groupby(at).min()
            is_spelt = all(map(_is_part_of, labels, firsts))
            coded[name] = (labels if is_spelt else pd.Index(f"{name} of " + firsts))[at]
        else:
            coded[name] = pd.Index([f"{name} #{number + 1}" for number in range(len(labels))])[at]
    return table.assign(**coded)


def _donor_column(
    table: pd.DataFrame, subject: str, coarser: dict[str, Codes], condition: Codes | None
) -> tuple[str | None, tuple[str, ...]]:
    """The column, among those that group the subjects, whose groups are individuals; and what to tell the user."""
    first = ~table[subject].duplicated().to_numpy()
    own, found, doubtful = as_text(table[subject][first]), [], []
    for name, groups in coarser.items():
        if is_missing(text := as_text(table[name][first])).any() or names.words(name) & names.QUANTITIES:
            continue
        # Unlike sex or batch, individuals each lie in one condition, and there are several in each.
        within = condition is not None and determines(groups, condition)
        like_donors = within and pd.Series(groups).groupby(condition).nunique().min() > 1
        if names.of_donors(name) or (like_donors and _names_individuals(name, text, subject, own)):
            found.append(name)
        elif like_donors and 2 * (groups.max() + 1) <= len(own):
            doubtful.append(name)
    if found:
        donor = min(found, key=lambda name: (not names.of_donors(name), coarser[name].max()))
        return donor, (
            f"The {len(own):,} values of {subject!r} come from {coarser[donor].max() + 1:,} of {donor!r}, so those are "
            f'taken for the subjects. If they are independent all the same, add `sample="{subject}"`.',
        )
    return None, tuple(
        f"{name!r} groups the subjects within each condition. If those in a group are not independent, as a donor's "
        f'libraries or a cage\'s mice are not, give `subject="{name}"` and `sample="{subject}"`.'
        for name in doubtful[:1]
    )


def _names_individuals(name: str, labels: pd.Index, subject: str, own: pd.Index) -> bool:
    """Whether the subjects' ``own`` labels spell out these, or these are codes such as 'P12' of no known other kind."""
    if all(map(_is_part_of, labels, own)):
        return True
    if names.of_donors(subject) or (said := names.words(name)) & names.GROUPINGS:
        return False
    return "id" in said or all(re.search(r"[^\W\d_].*\d", label) for label in labels)


def _is_part_of(label: str, whole: str) -> bool:
    """As 'd1' is of 'd1_lane2', and not of 'd12_lane2'."""
    return not label.isdigit() and bool(re.search(rf"(?<![^\W_]){re.escape(label)}(?![^\W_])", whole))


def pooled_columns(
    table: pd.DataFrame, sample: Codes, leave_out: Collection[str | None]
) -> dict[str, NDArray[np.int8]]:
    """Columns that cut some samples into a few parts, with each cell's part, numbered within its sample.

    Clusters, phases and the like are worked out from the counts, and so would explain any variability. Cell types are
    too, but a change in their mix is no change within a type.
    """
    found = {}
    for name, each in label_columns(table, leave_out):
        said = names.words(name)
        if said & (names.CELL_STATES - names.CELL_TYPES) or said & names.QUANTITIES or determines(sample, each):
            continue
        piece = crossed(sample, each)
        owner = pd.Series(sample[np.unique(piece, return_index=True)[1]])
        if (part := owner.groupby(owner).cumcount().to_numpy()).max() < _MOST_PARTS:
            found[name] = part.astype(np.int8)[piece]
    known = names.OCCASIONS | names.PREPARATIONS | names.CELL_TYPES
    return {name: found[name] for name in sorted(found, key=lambda name: not names.words(name) & known)[:_MOST_POOLED]}


def label_columns(table: pd.DataFrame, leave_out: Collection[str | None]) -> Iterator[tuple[str, Codes]]:
    """The columns that sort the cells into groups of some size, with each cell's group."""
    for name, column in table.items():
        if isinstance(name, str) and name not in (*leave_out, PANEL):
            is_fraction = column.dtype.kind == "f" and (column.iloc[:1000] % 1 > 0).any()
            if is_fraction and not (names.words(name) & names.OCCASIONS and column.nunique() <= _MOST_PARTS):
                continue
            if 0 < (each := codes(column)).max() < len(table) / _CELLS_A_LABEL:
                yield name, each


def codes(column: pd.Series) -> Codes:
    return pd.factorize(column.astype(str) if column.dtype == object else column, use_na_sentinel=False)[0]


def crossed(first: Codes, *others: Codes) -> Codes:
    """A code for each combination that occurs."""
    for other in others:
        first = pd.factorize(first.astype(np.int64) * (int(other.max()) + 1) + other)[0]
    return first


def determines(finer: Codes, coarser: Codes) -> bool:
    """Whether the cells of each group of ``finer`` all lie in one group of ``coarser``."""
    last = np.zeros(finer.max() + 1, coarser.dtype)
    last[finer] = coarser
    return np.array_equal(last[finer], coarser)
