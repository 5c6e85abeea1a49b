"""The cells that were handled together with the analysed ones: their types, and what each sample holds in all."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data.stream import CountStream
from pyvalid.study.artefacts.partners import Profile, capped

# Names of columns of cell types: those that can mean little else, and those that do when they choose or split cells.
_SURELY = re.compile(r"cell.?(type|class|label|ident|ontology.?class)|^ct$", re.IGNORECASE)
_LIKELY = re.compile(
    r"annot|^anno$|cluster|leiden|louvain|lineage|^ident(s|ity)?$|population|(major|main|broad|minor|fine).?type",
    re.IGNORECASE,
)
_POSSIBLY = re.compile(r"(?<![a-z])(sub)?(type|class)|label|subset|compartment|predicted|kind|^cells?$", re.IGNORECASE)
_NOT_TYPES = re.compile(r"sample|tissue|donor|subject|patient|score|prob|conf|doublet|drop|hto|hash", re.IGNORECASE)
_MOST_TYPES, _FEW_CODES = 200, 24
# A profile is summed over at most this many cells of a type, a group or a sample.
_MOST_CELLS = 3000
# The cells that are held for the search of a group's own structure: at most so many, with so many counts above zero.
_MOST_HELD, _MOST_ENTRIES = 6000, 6_000_000


def names_types(column: str) -> bool:
    """Whether a column that chooses or splits the cells may be, by its name, one of cell types."""
    return not _NOT_TYPES.search(column) and any(each.search(column) for each in (_SURELY, _LIKELY, _POSSIBLY))


def surely_types(column: str) -> bool:
    """Whether it could hardly be anything else."""
    return names_types(column) and bool(_SURELY.search(column) or _LIKELY.search(column))


def type_column(table: pd.DataFrame, choosing: Iterable[str | None], design: Iterable[str | None]) -> str | None:
    """The column of cell types, going by its name. The ``choosing`` columns are preferred, the ``design``'s barred."""
    others = [name for name in table.columns if isinstance(name, str) and not _NOT_TYPES.search(name)]
    chosen = [name for name in choosing if name is not None and names_types(name)]
    named = [*filter(surely_types, chosen), *filter(_SURELY.search, others)]
    # A column such as "label" that has two values is as likely to hold a treatment.
    named += [*(name for name in chosen if table[name].nunique() > 2), *filter(_LIKELY.search, others)]
    taken = set(design)
    usable = (name for name in named if name not in taken and table[name].dtype.kind != "b")
    return next((name for name in usable if table[name].nunique() <= _MOST_TYPES), None)


@dataclass(frozen=True, eq=False)
class Survey:
    """Sums over the tissue's cells, or over an even selection of them where they are many."""

    types: list[Profile]
    groups: list[Profile]
    type_totals: NDArray[np.float64]
    """(type, gene) counts, not capped."""
    type_samples: NDArray[np.float64]
    """(type, sample): how those counts divide among the samples."""
    sample_totals: NDArray[np.float64]
    """(sample, gene) counts of all types."""
    held: dict[int, tuple[sparse.csr_array, NDArray[np.integer]]]
    """For each group that was to be held, some cells' capped counts and their samples."""

    @classmethod
    def of(cls, tissue: CountStream, kind: NDArray, group: NDArray, sample: NDArray, hold: Sequence[int]) -> Self:
        """One pass over the tissue. Each of its cells has a ``kind``, a ``group`` and a ``sample``, or -1 for none."""
        kind, own, whole = (_evenly(codes, _MOST_CELLS) for codes in (np.where(sample < 0, -1, kind), group, sample))
        wanted = _evenly(np.where(np.isin(group, hold), group, -1), _MOST_HELD)
        read = np.flatnonzero(np.max([kind, own, whole, wanted], axis=0) >= 0)
        of_type, of_group, of_sample = (_indicators(codes[read], int(codes.max()) + 1) for codes in (kind, own, whole))
        profiles, totals = sparse.vstack([of_type, of_group], format="csc"), sparse.vstack([of_type, of_sample], "csc")
        low, high = (np.zeros((each.shape[0], len(tissue.genes))) for each in (profiles, totals))
        sizes, parts = np.zeros(len(read)), {at: list[tuple[sparse.csr_array, NDArray]]() for at in hold}
        for chunk in (tissue if len(read) == len(sample) else tissue.select(cells=read)).chunks():
            counts, cells = capped(chunk.matrix), read[chunk.cells]
            _add(low, profiles[:, chunk.cells], counts)
            _add(high, totals[:, chunk.cells], chunk.matrix)
            sizes[chunk.cells] = chunk.matrix.sum(axis=1, dtype=float)
            for at, part in parts.items():
                # Deep cells are thinned further, in every chunk alike, so that no sample is passed over.
                step = int(counts.nnz / len(cells) * np.count_nonzero(wanted == at) * len(hold) ** 0.5 / _MOST_ENTRIES)
                rows = np.flatnonzero(wanted[cells] == at)[:: step + 1]
                part.append((counts[rows], sample[cells[rows]]))
        found, types = [Profile(*each) for each in zip(low, profiles.sum(axis=1), strict=True)], of_type.shape[0]
        return cls(
            types=found[:types],
            groups=found[types:],
            type_totals=high[:types],
            type_samples=((of_type * sizes) @ _indicators(sample[read], of_sample.shape[0]).T).toarray(),
            sample_totals=high[types:],
            held={
                at: (sparse.vstack([rows for rows, _ in part], format="csr"), np.concatenate([own for _, own in part]))
                for at, part in parts.items()
            },
        )


def _evenly(codes: NDArray, most: int) -> NDArray[np.intp]:
    """The codes, with -1 in place of all but an even selection of at most ``most`` cells of each."""
    rank, size = pd.Series(codes).groupby(codes).cumcount().to_numpy(), np.bincount(codes + 1)[codes + 1]
    return np.where((rank + 1) * most // size > rank * most // size, codes, -1)


def _indicators(codes: NDArray, size: int) -> sparse.csc_array:
    """(code, cell)."""
    cells = np.flatnonzero(codes >= 0)
    return sparse.csc_array((np.ones(len(cells)), (codes[cells], cells)), shape=(size, len(codes)))


def _add(sums: NDArray, indicators: sparse.csc_array, counts: sparse.csr_array) -> None:
    """To the (code, gene) sums of the codes that these cells have."""
    present = np.unique(indicators.indices)
    rows = indicators.tocsr()[present]
    # A product with dense indicators is the quicker while they are few.
    sums[present] += (counts.T @ rows.T.toarray()).T if len(present) <= _FEW_CODES else (rows @ counts).toarray()
