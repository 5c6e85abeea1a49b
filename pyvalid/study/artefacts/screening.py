"""The passes that come before the tally: a survey of the tissue, and then a score for each analysed cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data.cells import columns_of
from pyvalid.data.stream import CountStream
from pyvalid.study.artefacts.discovery import discover
from pyvalid.study.artefacts.foreign import foreign_probabilities, scoring_matrix
from pyvalid.study.artefacts.partners import Partner, capped
from pyvalid.study.artefacts.supplied import read_profiles
from pyvalid.study.artefacts.tissue import Survey

# A type is a partner if it has so many cells, and only the commonest types are.
_FEWEST_CELLS, _MOST_PARTNERS = 10, 12
# A group of which more than this share seems foreign is a mixture in itself, and keeps all its cells.
_MOST_FOREIGN = 0.35


@dataclass(frozen=True, eq=False)
class Screened:
    """What the passes found about one group. A library is the cells of all types that were handled together."""

    cells: NDArray[np.intp]
    """The positions of the group's cells among the study's, the foreign ones included."""
    library: NDArray[np.intp]
    """Of each of those cells."""
    partners: Sequence[Partner]
    foreign: pd.DataFrame
    """A row for each foreign ``cell``: its ``partner``, whether it is a ``doublet``, and its ``prob``."""
    profiles: NDArray[np.float64] | None
    """(gene, profile): the ambient RNA's, in counts or shares."""
    profile: NDArray[np.intp]
    """Which of those is each cell's."""
    other_totals: NDArray[np.float64]
    """(type, gene) counts of the file's other types."""
    other_libraries: NDArray[np.float64]
    """(type, library): how those divide among the libraries."""


def screen(
    tissue: CountStream,
    stream: CountStream,
    group: NDArray[np.integer],
    *,
    cell_type: str | None,
    libraries: Sequence[str],
    show_labels: bool = True,
    ambient: Any = None,
) -> list[Screened]:
    """Screen each ``group`` of the ``stream``'s cells, which are some or all of those of the ``tissue``.

    ``cell_type`` is the column of types, and the ``libraries`` are the columns that together name a library. A partner
    is called by its label if that may be shown, and otherwise by its markers. A cell of no group has -1.
    """
    supplied = None if ambient is None else read_profiles(ambient, stream)
    table, at = columns_of(tissue), np.arange(len(group))
    if len(tissue.cells) > len(stream.cells):
        at = tissue.cells.get_indexer(stream.cells)
    library = _libraries(table, libraries, at)
    kind, names = (np.full(len(table), -1), []) if cell_type is None else table[cell_type].factorize()
    in_tissue = np.full(len(table), -1)
    in_tissue[at] = group
    members = [np.flatnonzero(group == each) for each in range(group.max() + 1)]
    present = np.flatnonzero(np.bincount(kind[library >= 0] + 1, minlength=len(names) + 1)[1:] >= _FEWEST_CELLS)
    own = [np.unique(kind[at[cells]]) for cells in members]
    others = [np.setdiff1d(present, each) for each in own]
    survey = Survey.of(tissue, kind, in_tissue, library, hold=[g for g, types in enumerate(others) if not len(types)])
    symbols = pd.Index(stream.genes if stream.symbols is None else stream.symbols.fillna(stream.genes.to_series()), str)

    def partners_of(g: int) -> list[Partner]:
        if g in survey.held:
            return discover(*survey.held[g], symbols, len(own[g]) == 1 and own[g][0] >= 0)
        commonest = sorted(others[g], key=lambda t: -survey.types[t].cells)
        labels = (str(names[t]) if show_labels else symbols for t in commonest)
        found = (
            Partner.of(label, survey.types[t], survey.groups[g]) for t, label in zip(commonest, labels, strict=True)
        )
        return [each for each in found if each][:_MOST_PARTNERS]

    partners = [partners_of(g) if len(cells) >= 2 * _FEWEST_CELLS else [] for g, cells in enumerate(members)]
    scores, screened = _scores(stream, group, partners), []
    profiles, profile = supplied or (survey.sample_totals.T, library[at])
    for g, cells in enumerate(members):
        screened.append(
            Screened(
                cells=cells,
                library=library[at[cells]],
                partners=partners[g],
                foreign=_foreign(scores.pop(g, None), cells, library[at[cells]], partners[g]),
                profiles=profiles if supplied or len(others[g]) else None,
                profile=profile[cells],
                other_totals=survey.type_totals[others[g]],
                other_libraries=survey.type_samples[others[g]],
            )
        )
    return screened


def _libraries(table: pd.DataFrame, columns: Sequence[str], analysed: NDArray[np.intp]) -> NDArray[np.intp]:
    """Each cell's library, or -1 if none of the analysed cells is of it."""
    codes = np.zeros(len(table), np.intp)
    for name in columns:
        values, distinct = table[name].factorize(use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + values)[0]
    return pd.Index(pd.unique(codes[analysed])).get_indexer(pd.Index(codes))


def _scores(stream: CountStream, group: NDArray, partners: Sequence[Sequence[Partner]]) -> dict[int, NDArray]:
    """One pass, over the cells of the groups that have partners."""
    matrices = {g: scoring_matrix(each) for g, each in enumerate(partners) if each}
    if not matrices:
        return {}
    wanted, parts = np.flatnonzero(np.isin(group, [*matrices])), {g: list[NDArray]() for g in matrices}
    for chunk in (stream if len(wanted) == len(group) else stream.select(cells=wanted)).chunks():
        counts: sparse.csr_array = capped(chunk.matrix)
        for g, matrix in matrices.items():
            own = group[wanted[chunk.cells]] == g
            parts[g].append((counts if own.all() else counts[own]) @ matrix)
    return {g: np.vstack(parts.pop(g)) for g in matrices}


def _foreign(scores: NDArray | None, cells: NDArray, library: NDArray, partners: Sequence[Partner]) -> pd.DataFrame:
    """The cells that are more likely foreign than not, each with its likeliest explanation."""
    chances = np.zeros((2, len(cells), 1))
    if scores is not None:
        chances = foreign_probabilities(scores, np.unique(library, return_inverse=True)[1], partners)
    prob = chances.sum(axis=(0, 2))
    found = np.flatnonzero((prob > 0.5) & (prob.mean() <= _MOST_FOREIGN))
    alone, partner = np.divmod(np.hstack([*chances[:, found]]).argmax(axis=1), chances.shape[2])
    return pd.DataFrame({"cell": cells[found], "partner": partner, "doublet": alone == 0, "prob": prob[found]})
