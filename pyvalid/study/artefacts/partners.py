"""What a cell of another type adds to a droplet: its markers, which the group's own cells nearly lack.

Counts are capped at 2 throughout, so that a cell is judged by how many of a type's genes it has. A burst in one gene,
or a rare state that raises a few, cannot pass for a whole second cell.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

MARKER_FOLD = 5
"""A marker's share of the counts is at least this many times as high in one kind of cell as in the other."""
_CAP = 2
# With fewer markers, or fewer counts of them in a cell, two types are too alike to be told apart cell by cell.
_FEWEST_MARKERS, _FEWEST_COUNTS = 4, 3


def capped(counts: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(
        (np.minimum(counts.data, _CAP, dtype=np.float32), counts.indices, counts.indptr), counts.shape
    )


def named_after(markers: pd.Index) -> str:
    """A kind of cell, by the first of its markers."""
    return "cells with " + ", ".join(markers[:3])


class Profile(NamedTuple):
    """Each gene's capped counts, summed over some cells."""

    totals: NDArray[np.float64]
    cells: float

    @property
    def shares(self) -> NDArray[np.float64]:
        return self.totals / max(self.totals.sum(), 1)

    @property
    def size(self) -> float:
        """The average cell's sum."""
        return max(float(self.totals.sum()), 1) / max(self.cells, 1)

    def markers(self, other: Self) -> NDArray[np.bool_]:
        """The genes that are far higher here, by more than a few counts in either profile could explain."""
        expected = (other.totals + 1) * self.totals.sum() / max(other.totals.sum(), 1)
        return self.totals > MARKER_FOLD * expected + 3


@dataclass(frozen=True, eq=False)
class Partner:
    """A kind of cell that may share a droplet with one of the group's cells, or be mistaken for one."""

    name: str
    genes: NDArray[np.bool_]
    """(2, gene): its markers, and the group's own markers against it."""
    shares: NDArray[np.float64]
    """(2,): the shares of its counts that those two sets take."""
    size: float
    """Its sum of counts, over that of one of the group's cells."""
    occurs_alone: bool = True
    """Whether to look for single cells of this kind, as well as for doublets."""

    @classmethod
    def of(cls, name: str | pd.Index, profile: Profile, own: Profile) -> Self | None:
        """A cell type as the partner of a group, or None if the two are too alike.

        In place of a ``name`` it may be given the genes' symbols, and is then called after its markers.
        """
        genes = np.array([profile.markers(own), own.markers(profile)])
        shares = genes @ profile.shares
        if genes[0].sum() < _FEWEST_MARKERS or shares[0] * profile.size < _FEWEST_COUNTS:
            return None
        if not isinstance(name, str):
            name = named_after(name[genes[0]][np.argsort(-profile.totals[genes[0]], kind="stable")])
        return cls(name, genes, shares, profile.size / own.size)
