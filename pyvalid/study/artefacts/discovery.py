"""Partners that the file has no label for, found in the structure of a group's own cells.

A foreign cell brings a set of genes that are silent in the rest, so it stands in the tail of a principal axis of the
rarely seen genes. So does a real rare state. What tells them apart is the rest of the cell:

- a cell of another type lacks some of the group's own genes;
- a doublet has a second cell's counts on top, so it has more of most genes and less of none;
- a state has neither sign, or its markers are those of cell division, which also makes a cell larger. It is kept.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special

from pyvalid.study.artefacts.foreign import OVERLAP
from pyvalid.study.artefacts.partners import MARKER_FOLD, Partner, named_after

_FEWEST_CELLS, _FEWEST_MARKERS = 8, 5
_RARE = 0.25
_SEARCHES, _AXES, _POWER_STEPS, _REFINEMENTS = 2, 10, 3, 3
# How unlikely by chance a marker's counts in a set of cells must be, and a member's counts of the markers.
_MARKER_CHANCE, _MEMBER_CHANCE = 1e-5, 1e-3
# Half of a doublet is the group's own cell, which about halves a marker's fold.
_FOLD = 3
# Cells are of another type if the genes that they lack have this share of a singlet's counts.
_LACKING = 0.015
# Of the genes with this mean, a doublet's median has so many times a singlet's counts, and nine in ten are not lowered.
_COMMON, _LARGER, _NOT_LOWERED = 0.3, 1.12, 0.85
# The same for doublets within what seemed a state, which need more evidence.
_PLAINLY_LARGER = 1.4
# Genes of the S, G2 and M phases, of which three among a set's markers show that its cells are dividing.
_DIVISION = frozenset(
    "ANLN ASPM AURKA AURKB BIRC5 BUB1 CCNA2 CCNB1 CCNB2 CCNE2 CDC20 CDC45 CDC6 CDCA3 CDCA8 CDK1 CDKN3 CENPA CENPE "
    "CENPF CKAP2L CLSPN DLGAP5 DTL FAM111B GINS2 GTSE1 HMMR KIAA0101 KIF11 KIF23 KIF2C MCM2 MCM4 MKI67 NDC80 NEK2 NUF2 "
    "NUSAP1 PBK PCLAF PCNA PLK1 PRC1 RRM2 STMN1 TK1 TOP2A TPX2 TYMS UBE2C UHRF1 ZWINT".split()
)


def discover(counts: sparse.csr_array, sample: NDArray[np.integer], symbols: pd.Index, one_type: bool) -> list[Partner]:
    """The partners among some (cell, gene) capped counts, each named by its top markers.

    Cells of another type are foreign only if the group is meant to be of ``one_type``.
    """
    partners: list[Partner] = []
    # The first kinds that are found take most of the axes, so the search goes on without them.
    for _ in range(_SEARCHES):
        cells, taken = _Cells(counts, sample), np.zeros(len(sample), bool)
        for seeds in cells.tails():
            members, markers = cells.refined(seeds & ~taken)
            if not members.any() or taken[members].mean() >= 0.5:
                continue
            if not (found := _partner(cells, members, markers, symbols, _LARGER)):
                # Doublets can be lost in a commoner state that shares their weaker markers.
                core, sharpest = cells.refined(seeds & ~taken, weighted=True)
                within = _partner(cells, core, sharpest, symbols, _PLAINLY_LARGER) if core.any() else None
                if within and not within.occurs_alone:
                    members, found = core, within
            taken |= members
            partners += [found] if found and (one_type or not found.occurs_alone) else []
        if not taken.any():
            break
        counts, sample = counts[~taken], sample[~taken]
    return partners


def _partner(cells: "_Cells", members: NDArray, markers: NDArray, symbols: pd.Index, larger: float) -> Partner | None:
    """What some cells with markers of their own are, or None if they are a state of the group's own type."""
    observed, size = cells.totals(members), cells.size[members].sum() / cells.typical[members].sum()
    singlets = cells.expected(members) / size
    top = symbols[markers][np.argsort((singlets * size - observed)[markers], kind="stable")]
    if len(_DIVISION.intersection(top.str.upper())) >= 3:
        return None
    name = named_after(top)
    lacking = observed + 2 * np.sqrt(observed + 1) < singlets * min(size, 1) / MARKER_FOLD
    if singlets[lacking].sum() >= _LACKING * singlets.sum():
        genes = np.array([markers, lacking])
        return Partner(name, genes, genes @ observed / observed.sum(), size)
    common = ~markers & (singlets > _COMMON * members.sum())
    folds = observed[common] / singlets[common]
    lowered = observed + 3 * np.sqrt(singlets) < _NOT_LOWERED * singlets
    none_lowered = len(folds) and np.quantile(folds, 0.1) >= _NOT_LOWERED and lowered.sum() < 3
    if none_lowered and np.median(folds) >= larger:
        added = size / OVERLAP - 1
        share = (observed - singlets)[markers].sum() / observed.sum() * (1 + added) / added
        return Partner(
            name, np.array([markers, np.zeros_like(markers)]), np.array([share, 0]), added, occurs_alone=False
        )
    return None


class _Cells:
    """Capped counts, and what each cell would have if it were like the rest of its sample."""

    def __init__(self, counts: sparse.csr_array, sample: NDArray[np.integer]) -> None:
        self.counts, self.sample = counts, np.unique(sample, return_inverse=True)[1]
        self.size = np.maximum(counts.sum(axis=1), 1).astype(float)
        self.typical = pd.Series(self.size).groupby(self.sample).transform("mean").to_numpy()
        self.by_sample = sparse.csr_array((np.ones(len(sample), np.float32), (self.sample, np.arange(len(sample)))))
        self.sample_totals, self.sample_sizes = (self.by_sample @ counts).toarray(), self.by_sample @ self.size
        seen = np.bincount(counts.indices, minlength=counts.shape[1])
        self.rare = np.flatnonzero((seen >= _FEWEST_CELLS / 2) & (seen <= _RARE * len(sample)))

    def totals(self, cells: NDArray[np.bool_]) -> NDArray[np.float64]:
        return self.counts[cells].sum(axis=0).astype(float)

    def _others(self, cells: NDArray[np.bool_]) -> NDArray[np.float64]:
        """(sample, gene) shares of the counts among all but some cells."""
        left = self.sample_totals - (self.by_sample[:, cells] @ self.counts[cells]).toarray()
        left += (left.sum(axis=0) + 1) / (left.sum() + 1) * self.size.mean()  # one average cell, in case none is left
        return left / left.sum(axis=1, keepdims=True)

    def expected(self, cells: NDArray[np.bool_]) -> NDArray[np.float64]:
        """The totals of some cells, if they had their sizes but were like the other cells of their samples."""
        return (self.by_sample @ (self.size * cells)) @ self._others(cells)

    def tails(self) -> Iterator[NDArray[np.bool_]]:
        """The cells in the longer tail of each principal axis of the rare genes' Pearson residuals."""
        if min(len(self.rare), len(self.size) // _FEWEST_CELLS) < _AXES:
            return
        totals = self.sample_totals[:, self.rare]
        genes, cells = totals.sum(axis=0)[:, None] ** -0.5, (self.size[:, None] ** -0.5).astype(np.float32)
        rare, rates = self.counts[:, self.rare], (totals / self.sample_sizes[:, None]).astype(np.float32)

        def scores(axes: NDArray) -> NDArray:
            return cells * (rare @ (genes * axes)) - (rates @ (genes * axes))[self.sample] / cells

        # Subspace iteration, which never forms the dense residuals. Its start need only be generic.
        axes = np.random.default_rng(0).standard_normal((len(self.rare), _AXES + 4), np.float32)
        for _ in range(_POWER_STEPS):
            along = scores(axes)
            axes = np.linalg.qr(genes * (rare.T @ (cells * along) - rates.T @ (self.by_sample @ (along / cells)))).Q
        for along in np.linalg.svd(scores(axes), full_matrices=False).U.T[:_AXES]:
            along = along * np.sign((along**3).sum())
            yield along >= np.sort(along)[-max(2 * _FEWEST_CELLS, len(along) // 200)]

    def refined(self, members: NDArray[np.bool_], *, weighted: bool = False) -> tuple[NDArray, NDArray]:
        """From some cells to their markers and back, a few times. No cell is left if they have too few markers.

        If ``weighted``, each marker counts by its log fold beyond the least, so that the sharpest ones lead.
        """
        for _ in range(_REFINEMENTS):
            observed, rates = self.totals(members), self._others(members)
            expected = (self.by_sample @ (self.size * members)) @ rates
            markers = observed > _FOLD * expected
            markers[markers] = _chance(observed[markers], expected[markers]) < _MARKER_CHANCE
            if markers.sum() < _FEWEST_MARKERS:
                return np.zeros_like(members), markers
            weights = np.column_stack([markers] * (1 + weighted)).astype(np.float32)
            if weighted:
                weights[markers, 1] = np.log(observed[markers] / expected[markers] / _FOLD)
            marked, base = (self.counts @ weights).T, self.size * (rates @ weights)[self.sample].T
            excess = marked[-1] - base[-1]
            members = (excess > np.median(excess[members]) / 2) & (_chance(marked[0], base[0]) < _MEMBER_CHANCE)
            if not _FEWEST_CELLS <= members.sum() <= _RARE * len(members):
                return np.zeros_like(members), markers
        return members, markers


def _chance(observed: NDArray, expected: NDArray) -> NDArray[np.float64]:
    """The upper tail of a Poisson count whose events each give one or two capped counts."""
    return special.gammainc(observed / 1.5, expected / 1.5)
