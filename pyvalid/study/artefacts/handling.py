"""How each sample of a group was handled, as far as its counts show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.study.artefacts.ambient import ambient_of
from pyvalid.study.artefacts.partners import Partner
from pyvalid.study.artefacts.screening import Screened
from pyvalid.study.cells.passes import Tallied
from pyvalid.study.cells.tally import Tally
from pyvalid.support.wording import amount

# Another type shows how high a gene is there if it would have this many counts of it, were it as high as in the group.
_ENOUGH_COUNTS = 30


@dataclass(frozen=True, eq=False)
class Handling:
    """Arrays over genes are of all the study's, unless they say otherwise."""

    depth: NDArray[np.float64]
    """The mean count of a cell in each sample."""
    foreign: pd.DataFrame
    """A row for each foreign ``cell`` (a position among the study's): its ``sample`` (-1 if that was left out), its
    ``partner``, whether it is a ``doublet``, its ``prob`` of being foreign, and whether it was ``left_out``."""
    partners: tuple[str, ...]
    """The kinds of foreign cell that were looked for."""
    markers: NDArray[np.bool_]
    """(partner, gene)."""
    ambient: NDArray[np.float64]
    """Each sample's share of ambient RNA, or NaN if nothing in the file shows it."""
    diluted: NDArray[np.float32]
    """(fitted gene, sample): the part of the tally's ``log_diluted`` that is due to ambient RNA."""
    diluted_if_steady: NDArray[np.float32]
    """What that would be if no gene's own share followed the tissue's."""
    elsewhere: NDArray[np.float64]
    """Each gene's level in the median other type of the same samples, over that in the group. NaN if unknown."""
    allowed_for: bool
    """False under ``keep_artefacts``, when all this was only measured."""

    def select(self, genes: NDArray[np.intp]) -> Self:
        """For the fitted genes at these positions."""
        return replace(self, diluted=self.diluted[genes], diluted_if_steady=self.diluted_if_steady[genes])

    def foreign_shares(self, cells: NDArray) -> NDArray[np.float64]:
        """Of each sample, given how many ``cells`` it kept."""
        sample, left_out = self.foreign["sample"].to_numpy() + 1, self.foreign["left_out"].to_numpy(float)
        found, gone = (np.bincount(sample, each, len(cells) + 1)[1:] for each in (None, left_out))
        return found / (cells + gone)

    @property
    def kept_markers(self) -> NDArray[np.bool_]:
        """The markers of the foreign cells that were kept because the conditions are alike in them."""
        kept = self.foreign.loc[~self.foreign["left_out"] & self.allowed_for, "partner"]
        return self.markers[np.unique(kept)].any(axis=0)

    def notes(self) -> Iterator[str]:
        for left_out, cells in self.foreign.groupby("left_out") if self.allowed_for else ():
            kinds = " or ".join(self.partners[at] for at in cells["partner"].value_counts().index[:2])
            found = f"{amount(len(cells), 'cell')} that seem to be doublets or of another type, mostly like {kinds}"
            yield f"Left out {found}." if left_out else f"Kept {found}, since the conditions are alike in them."


def allow_for(parts: Sequence[Screened], sample: NDArray, tallied: Tallied, *, act: bool) -> tuple[Tally, Handling]:
    """The tally with the terms of ambient RNA, if it is to ``act``, and the record of the samples.

    ``sample`` is the row in the design of each of the study's cells, or -1. No sample is in two of a group's ``parts``.
    """
    tally, totals, sizes = tallied.tally, tallied.totals, np.maximum(tallied.totals.sum(axis=0), 1)
    share, offsets = np.full(len(sizes), np.nan), np.zeros((3, *tally.totals.shape))
    foreign, partners, folds = [], list[Partner](), []
    for found in parts:
        own = sample[found.cells]
        rows = np.unique(own[own >= 0])
        if found.profiles is not None and len(rows):
            profiles = found.profiles @ _spread(found.profile, found.profiles.shape[1], own, tally.cells)
            if (ambient := ambient_of(totals[:, rows], profiles[:, rows], tallied.genes)) is not None:
                share[rows], offsets[:, :, rows] = ambient
        of_library = _spread(found.library, found.other_libraries.shape[1], own, tally.cells)
        expected = (found.other_libraries @ of_library / sizes) @ totals.T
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
        diluted_if_steady=(offsets[2] * act).astype(np.float32),
        elsewhere=np.ma.median(np.ma.masked_invalid(np.vstack(folds)), axis=0).filled(np.nan),
        allowed_for=act,
    )


def _spread(codes: NDArray, size: int, sample: NDArray, cells: NDArray) -> sparse.csr_array:
    """(code, sample): the share of each sample's cells that have each code."""
    kept = sample >= 0
    return sparse.csr_array((1 / cells[sample[kept]], (codes[kept], sample[kept])), shape=(size, len(cells)))
