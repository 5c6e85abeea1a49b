"""How each sample of a group was handled, as far as its counts show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.study.artefacts.ambient import ambient_of
from pyvalid.study.artefacts.partners import Partner
from pyvalid.study.artefacts.screening import Screened
from pyvalid.study.cells.tally import Tally
from pyvalid.support.wording import amount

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
    ambient: NDArray[np.float64]
    """Each sample's share of ambient RNA, or NaN if nothing in the file shows it."""
    diluted: NDArray[np.float32]
    """(gene, sample): the part of the tally's ``log_diluted`` that is due to ambient RNA."""
    elsewhere: NDArray[np.float64]
    """Each gene's level in the median other type of the same samples, over that in the group. NaN if unknown."""
    allowed_for: bool
    """Whether the foreign cells were left out and the ambient RNA is in the model."""

    def foreign_cells(self) -> NDArray[np.intp]:
        """How many each sample has."""
        sample = self.foreign["sample"].to_numpy()
        return np.bincount(sample[sample >= 0], minlength=len(self.depth))

    def notes(self) -> list[str]:
        if not (self.allowed_for and len(self.foreign)):
            return []
        commonest = self.foreign["partner"].value_counts().index[:2]
        return [
            f"Left out {amount(len(self.foreign), 'cell')} as doublets or of another type, most of them like "
            f"{' or '.join(self.partners[at] for at in commonest)}. `keep_artefacts=True` keeps them."
        ]


def allow_for(parts: Sequence[Screened], sample: NDArray, tally: Tally, *, act: bool) -> tuple[Tally, Handling]:
    """The tally of all the genes with the terms of ambient RNA, if it is to ``act``, and the record of the samples.

    ``sample`` is the row in the design of each of the study's cells, or -1. No sample is in two of a group's ``parts``.
    """
    totals, sizes = tally.totals, np.maximum(tally.totals.sum(axis=0), 1)
    share, offsets = np.full(len(sizes), np.nan), np.zeros((2, *totals.shape))
    foreign, partners, folds = [], list[Partner](), []
    for found in parts:
        own = sample[found.cells]
        rows = np.unique(own[own >= 0])
        if found.profiles is not None and len(rows):
            profiles = found.profiles @ _spread(found.profile, found.profiles.shape[1], own, tally.cells)
            if (ambient := ambient_of(totals[:, rows], profiles[:, rows])) is not None:
                share[rows], offsets[:, :, rows] = ambient
        of_library = _spread(found.library, found.other_libraries.shape[1], own, tally.cells)
        expected = (found.other_libraries @ of_library) @ (totals / sizes).T
        folds.append(np.where(expected >= _ENOUGH_COUNTS, found.other_totals / np.maximum(expected, 1), np.nan))
        row = np.full(of_library.shape[0], -1)
        row[found.library[own >= 0]] = own[own >= 0]
        libraries = found.library[found.cells.searchsorted(found.foreign["cell"])]
        foreign.append(found.foreign.assign(partner=found.foreign["partner"] + len(partners), sample=row[libraries]))
        partners += found.partners
    if act:
        tally = replace(tally, log_kept=tally.log_kept + offsets[0], log_diluted=offsets[1])
    return tally, Handling(
        depth=sizes / tally.cells,
        foreign=pd.concat(foreign, ignore_index=True),
        partners=tuple(each.name for each in partners),
        markers=np.array([each.genes[0] for each in partners], bool).reshape(-1, len(totals)),
        ambient=share,
        diluted=(offsets[1] * act).astype(np.float32),
        elsewhere=pd.DataFrame(np.vstack(folds)).median().to_numpy(float),
        allowed_for=act,
    )


def _spread(codes: NDArray, size: int, sample: NDArray, cells: NDArray) -> sparse.csr_array:
    """(code, sample): the share of each sample's cells that have each code."""
    kept = sample >= 0
    return sparse.csr_array((1 / cells[sample[kept]], (codes[kept], sample[kept])), shape=(size, len(cells)))
