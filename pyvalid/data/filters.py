"""Removing the genes and cells that say too little, with an account of what went and why."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data import MIN_CELL_COUNTS, MIN_CELLS, MIN_DETECTED, MIN_MEAN, cells
from pyvalid.data.counts import Counts
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike, write_csv, writing
from pyvalid.support.options import public
from pyvalid.support.wording import amount

_PAPER_TOTAL = 5
_NEGATIVE = "The filter's thresholds cannot be negative, and `min_detected` is a share from 0 to 1."


@dataclass(frozen=True, eq=False, repr=False)
class Filtered:
    """The counts that a filter kept, and what it removed."""

    counts: Counts
    removed: pd.DataFrame
    """A row for each thing removed: its ``kind`` (gene, cell or spike-in), its ``name`` and the ``reason``."""

    def lines(self) -> list[str]:
        """One sentence for each reason."""
        return [
            f"Removed {amount(len(rows), kind)} {reason}: {some(rows['name'], 3)}."
            for (kind, reason), rows in self.removed.groupby(["kind", "reason"], sort=False)
        ]

    def save(self, path: PathLike, *, force: bool = False) -> Path:
        """Write ``removed`` as CSV."""
        with writing(path, force=force) as draft:
            write_csv(self.removed, draft)
        return Path(path)

    def __repr__(self) -> str:
        return "\n".join([*self.lines(), f"Kept {self.counts}."])


@dataclass(frozen=True)
class GeneFilter:
    """The thresholds of ``filter_counts`` that concern genes."""

    min_cells: int = MIN_CELLS
    min_detected: float = MIN_DETECTED
    min_mean: float = MIN_MEAN

    def __post_init__(self) -> None:
        if not (self.min_cells >= 0 and self.min_mean >= 0 and 0 <= self.min_detected <= 1):
            raise InputError(_NEGATIVE)

    def failures(self, detected: NDArray, totals: NDArray, cells: int) -> list[tuple[str, NDArray[np.bool_]]]:
        """Each reason, with the genes that it applies to, from the cells that each is seen in and its total count."""
        least = max(self.min_cells, int(np.ceil(round(self.min_detected * cells, 9))))
        return [
            (f"seen in fewer than {amount(least, 'cell')}", detected < least),
            (f"with a mean count below {self.min_mean:g}", totals / max(cells, 1) < self.min_mean),
        ]


class _Sieve:
    """Counts that shrink, and the record of it."""

    def __init__(self, counts: Counts) -> None:
        self.counts = counts
        self.removed: list[tuple[str, str, str]] = []

    def remove(self, kind: str, unwanted: NDArray[np.bool_], reason: str) -> None:
        if unwanted.any():
            names = self.counts.molecules.index if kind == "spike-in" else self.counts.coords[kind]
            axis = "spikes" if kind == "spike-in" else f"{kind}s"
            self.removed += [(kind, name, reason) for name in names[unwanted]]
            self.counts = self.counts.select(**{axis: ~unwanted})

    def remove_cells(self, least: int, *, need_spikes: bool) -> None:
        reason = "with no gene counts" if least == 1 else f"with fewer than {least:,} gene counts"
        self.remove("cell", self.counts.matrix.sum(axis=0) < least, reason)
        if need_spikes:
            self.remove("cell", self.counts.spike_counts.sum(axis=0) == 0, "with no spike-in counts")

    def result(self) -> Filtered:
        return Filtered(self.counts, pd.DataFrame(self.removed, columns=["kind", "name", "reason"], dtype=str))


@public()
def filter_counts(
    counts: Counts,
    *,
    min_cells: int = MIN_CELLS,
    min_detected: float = MIN_DETECTED,
    min_mean: float = MIN_MEAN,
    min_cell_counts: int = MIN_CELL_COUNTS,
    filter_by: str | None = None,
) -> Filtered:
    """Remove cells and genes with too few counts, again and again until all that are left pass.

    Spike-ins all stay: one with no counts is evidence that capture was low.

    Parameters
    ----------
    counts
        The result of ``read_counts``.
    min_cells
        The number of cells in which a gene must have a count.
    min_detected
        The share of the cells, from 0 to 1, in which a gene must have a count.
    min_mean
        The mean count that a gene must have.
    min_cell_counts
        The gene counts that a cell must have in all. If there are spike-ins, it needs a spike-in count too.
    filter_by
        A column of the cell table. A gene must pass in each of its groups, so that groups that will be compared keep
        the same genes.

    Returns
    -------
    Filtered
        The ``counts`` that were kept, and a table of what was ``removed`` with the reasons.
    """
    if not isinstance(counts, Counts):
        raise InputError(f"filter_counts takes Counts, not {type(counts).__name__}. Call read_counts first.")
    if not min_cell_counts >= 0:
        raise InputError(_NEGATIVE)
    sieve, genes = _Sieve(counts), GeneFilter(min_cells, min_detected, min_mean)
    while True:
        before = sieve.counts
        sieve.remove_cells(min_cell_counts, need_spikes=counts.has_spikes)
        for group, members in _groups(sieve.counts, filter_by).items():
            matrix = sieve.counts.matrix if members.all() else sieve.counts.matrix[:, members]
            left = np.ones(matrix.shape[0], bool)
            for reason, fails in genes.failures(np.diff(matrix.indptr), matrix.sum(axis=1), matrix.shape[1]):
                sieve.remove("gene", fails[left], reason + group)
                left &= ~fails
        if sieve.counts is before:
            return replace(sieve.result(), counts=_with_filtered_out(before, counts))


def _with_filtered_out(kept: Counts, given: Counts) -> Counts:
    if len(kept.genes) == len(given.genes):
        return kept
    removed = given.select(genes=~given.genes.isin(kept.genes)).unfiltered().without_spikes()
    removed = replace(removed, cell_table=pd.DataFrame(index=given.cells))
    return replace(kept, filtered_out=removed.select(cells=given.cells.isin(kept.cells)))


def filter_as_paper(counts: Counts) -> Filtered:
    """The preprocessing of Li et al. (2021): keep genes and spike-ins with a total above 5, then cells with both.

    It makes one pass, as theirs does, so a gene may end with a smaller total.
    """
    sieve, reason = _Sieve(counts), f"with a total of {_PAPER_TOTAL} or less"
    sieve.remove("gene", counts.matrix.sum(axis=1) <= _PAPER_TOTAL, reason)
    sieve.remove("spike-in", counts.spike_counts.sum(axis=1) <= _PAPER_TOTAL, reason)
    sieve.remove_cells(1, need_spikes=counts.has_spikes)
    return sieve.result()


def _groups(counts: Counts, column: str | None) -> dict[str, NDArray[np.bool_]]:
    """Each group's cells, under the words that end a reason."""
    if column is None or not len(counts.cells):
        return {"": np.ones(len(counts.cells), dtype=bool)}
    labels = cells.labels(cells.columns_of(counts), column)
    return {f" where {column}={label}": labels == label for label in pd.unique(labels)}
