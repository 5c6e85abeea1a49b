"""How each sample of a group was handled, as far as its counts show."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.study.artefacts.ambient import ambient_of
from pyvalid.study.artefacts.screening import Screened
from pyvalid.study.cells.tally import Tally

# Another type shows how high a gene is there if it would have this many counts of it, were it as high as in the group.
_ENOUGH_COUNTS = 30


@dataclass(frozen=True, eq=False)
class Handling:
    """Arrays over genes are of all the study's."""

    depth: NDArray[np.float64]
    """The mean count of a cell in each sample."""
    foreign: pd.DataFrame
    """A row for each foreign ``cell`` (a position among the study's): its ``sample`` (-1 if that was left out), its
    ``partner``, whether it is a ``doublet``, and its ``prob`` of being foreign."""
    partners: tuple[str, ...]
    """The kinds of foreign cell that were looked for."""
    markers: NDArray[np.bool_]
    """(partner, gene)."""
    ambient: NDArray[np.float64] | None
    """Each sample's share of ambient RNA, or None if nothing in the file shows it."""
    elsewhere: NDArray[np.float64]
    """Each gene's level in the median other type of the same samples, over that in the group. NaN if unknown."""
    allowed_for: bool
    """Whether the foreign cells were left out and the ambient RNA is in the model."""

    def foreign_cells(self) -> NDArray[np.intp]:
        """(partner, sample) numbers of cells."""
        found = self.foreign[self.foreign["sample"] >= 0]
        counts = np.zeros((len(self.partners), len(self.depth)), np.intp)
        np.add.at(counts, (found["partner"].to_numpy(), found["sample"].to_numpy()), 1)
        return counts


def allow_for(found: Screened, sample: NDArray, tally: Tally, *, act: bool) -> tuple[Tally, Handling]:
    """The tally of all the genes with the terms of ambient RNA, if it is to ``act``, and the record of the samples.

    ``sample`` is the row in the design of each of the study's cells, or -1.
    """
    own, totals, cells = sample[found.cells], tally.totals, tally.cells
    kept, sizes = np.flatnonzero(own >= 0), np.maximum(totals.sum(axis=0), 1)

    def spread_over(codes: NDArray, size: int) -> sparse.csr_array:
        """(code, sample): the shares of each sample's cells."""
        return sparse.csr_array((1 / cells[own[kept]], (codes[kept], own[kept])), shape=(size, len(cells)))

    ambient = None
    if found.profiles is not None:
        ambient = ambient_of(totals, found.profiles @ spread_over(found.profile, found.profiles.shape[1]))
    if act and ambient is not None:
        tally = replace(tally, log_kept=tally.log_kept + ambient.offsets[0], log_diluted=ambient.offsets[1])
    row = np.full(found.other_libraries.shape[1], -1)
    row[found.library[kept]] = own[kept]
    expected = (found.other_libraries @ spread_over(found.library, len(row))) @ (totals / sizes).T
    folds = np.where(expected >= _ENOUGH_COUNTS, found.other_totals / np.maximum(expected, 1), np.nan)
    return tally, Handling(
        depth=sizes / cells,
        foreign=found.foreign.assign(sample=row[found.library[found.cells.searchsorted(found.foreign["cell"])]]),
        partners=tuple(each.name for each in found.partners),
        markers=np.array([each.genes[0] for each in found.partners], bool).reshape(-1, len(totals)),
        ambient=None if ambient is None else ambient.share,
        elsewhere=pd.DataFrame(folds).median().to_numpy(float),
        allowed_for=act,
    )
