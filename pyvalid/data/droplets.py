"""Recognising a raw droplet matrix, in which a few cells lie among many barcodes that caught only stray RNA."""

import numpy as np
from numpy.typing import ArrayLike

from pyvalid.support.errors import InputError
from pyvalid.support.wording import amount

_LEAST_CELLS = 5
_LEAST_EMPTY, _EMPTY_PER_CELL = 50, 3
EMPTY_TOTAL = 100
# How many times deeper than the median barcode the median cell is: with a valley between them, and without one.
_APART, _FAR_APART = 10, 100


def empty_droplets(totals: ArrayLike) -> str | None:
    """Say what to do if most of these barcodes are empty droplets, given each one's total count.

    The cells are those with a tenth of the 99th percentile of the cells' totals (Zheng et al. 2017), which is found by
    iteration. Real cells of very different depths are told from droplets by having no crowd of near-empty barcodes set
    apart from the rest. Barcodes with no count at all are not weighed, since the default filter removes them.
    """
    totals = np.sort(np.asarray(totals))
    totals = totals[totals > 0]
    if len(totals) < _LEAST_EMPTY or np.median(totals) >= EMPTY_TOTAL:
        return None
    least = totals[-_LEAST_CELLS] / 10
    for _ in range(5):
        least = min(np.quantile(totals[totals >= least], 0.99), totals[-_LEAST_CELLS]) / 10
    cells, empty = totals[totals >= least], totals[totals < least]
    if len(empty) < max(_LEAST_EMPTY, _EMPTY_PER_CELL * len(cells)):
        return None
    has_valley = (empty >= least / 2).sum() < len(cells) / 2
    if np.median(cells) < (_APART if has_valley else _FAR_APART) * np.median(totals):
        return None
    # The roundest number that parts the two.
    edge = np.sqrt(float(empty[-1]) * float(cells[0]))
    rounded = (int(float(f"{edge:.{digits}g}")) for digits in (1, 2))
    threshold = next((each for each in rounded if empty[-1] < each <= cells[0]), int(cells[0]))
    return (
        f"This looks like a raw droplet matrix: {amount(len(empty), 'barcode')} have a median of "
        f"{np.median(empty):,.0f} counts, as empty droplets do, and {len(cells):,} have a median of "
        f"{np.median(cells):,.0f}. Give the filtered matrix, or keep those {len(cells):,} cells with "
        f"`min_cell_counts={threshold}`. If they are all cells, give `min_cell_counts=1`."
    )


def refuse_empty_droplets(totals: ArrayLike) -> None:
    """Refuse a raw droplet matrix, given each barcode's total count."""
    if message := empty_droplets(totals):
        raise InputError(message)
