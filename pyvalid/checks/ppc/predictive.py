"""Replicated data sets from a posterior, reduced piece by piece so that none is ever whole in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from pyvalid.checks.ppc.dependence import Dependence
from pyvalid.checks.ppc.gene_groups import GeneGroup, divisible, over_groups
from pyvalid.checks.ppc.whole_sets import over_whole_sets
from pyvalid.engines.settings import Settings
from pyvalid.posterior.fit import Fit
from pyvalid.support.threads import workers

STATISTICS = ("mean", "variance", "zeros", "maximum")
ROOTOGRAM_TOP = 30
_PIT_BINS = 20
# Tallies that each thread may have ready at once.
_GROUPS_HELD = 12
# A model whose genes cannot be taken apart needs the observed counts, two tallies, and copies of a simulated data set.
_BYTES_PER_COUNT = 50


@dataclass(frozen=True, eq=False)
class Predictions:
    """Every array starts with an axis that holds the observed data set and then each replicated one."""

    statistics: dict[tuple[str, str], NDArray]
    """By unit and statistic: (data set, gene, cell or spike-in)."""
    frequencies: NDArray
    """How often each count occurs. The last column is ROOTOGRAM_TOP and above."""
    entries: NDArray
    """The counts at some chosen (gene, cell) positions."""
    pit: NDArray
    """The density of the randomised probability integral transform, over equal bins. It has no axis of data sets."""
    dependence: Dependence | None
    """None if there are too few genes or cells for a pattern."""

    @classmethod
    @threadpool_limits.wrap(limits=1)  # idle BLAS threads spin, on the cores that the groups need
    def draw(cls, fit: Fit, draws: int, entries: Sequence[tuple[int, int]], settings: Settings) -> Self:
        tallies = over_groups(fit, partial(_tally, np.array(entries)), draws, settings)
        first, cells, totals = next(tallies)
        genes = [first]
        for own, share, more in tallies:
            genes.append(own)
            cells[:, :-1] += share[:, :-1]
            np.maximum(cells[:, -1], share[:, -1], out=cells[:, -1])
            totals = [*map(np.add, totals, more)]
        n_genes, n_cells = fit.counts.matrix.shape
        sums = np.concatenate(genes, axis=2)
        statistics = _statistics("gene", sums[:, :-1], n_cells) | _statistics("cell", cells, n_genes)
        if len(fit.counts.batches) > 1:
            statistics["gene", "batch"] = sums[:, -1]
        dependence, of_spikes = over_whole_sets(fit, draws, settings.seed)
        return cls(statistics | of_spikes, totals[0], totals[1], totals[2] / totals[2].mean(), dependence)


def memory_needed(fit: Fit, draws: int) -> int:
    """Bytes for the statistics of every data set: three copies of the whole, and the cells' from the groups held."""
    (genes, cells), each = fit.counts.matrix.shape, 8 * len(STATISTICS) * draws
    held = _GROUPS_HELD * workers() * cells * each if divisible(fit.model) else _BYTES_PER_COUNT * genes * cells
    return 3 * (genes + cells) * each + held


def _tally(entries: NDArray, group: GeneGroup, rng: np.random.Generator) -> tuple[NDArray, NDArray, list[NDArray]]:
    """One group's sums for its genes and for the cells, and its share of the frequencies, the entries and the PIT.

    The sums are (data set, 4, position): of the counts and of their squares, the number of zeros, and the maximum.
    The genes have a fifth row, for their differences between batches.
    """
    observed, sets, done = group.counts.matrix.toarray().astype(float), 1 + len(group.draws), 0
    genes, cells = (np.empty((sets, len(STATISTICS), size)) for size in observed.shape)
    frequencies, chosen = np.empty((sets, ROOTOGRAM_TOP + 1), int), np.zeros((sets, len(entries)), int)
    own = np.isin(entries[:, 0], group.genes)
    members = np.equal.outer(group.counts.batch_codes, np.arange(len(group.counts.batches))).astype(float)
    by_batch = np.empty((sets, len(observed), members.shape[1]))
    below, equal = np.zeros((2, *observed.shape), np.uint16)
    for counts in chain([observed[None]], group.replicates(rng)):
        at, done, zeros = slice(done, done + len(counts)), done + len(counts), counts == 0
        for sums, axis, squares in ((genes, 2, "dgc,dgc->dg"), (cells, 1, "dgc,dgc->dc")):
            sums[at, 0], sums[at, 1] = counts.sum(axis), np.einsum(squares, counts, counts)
            sums[at, 2], sums[at, 3] = zeros.sum(axis, dtype=np.uint32), counts.max(axis)
        by_batch[at] = counts @ members
        frequencies[at] = [*map(_frequencies, counts, zeros)]
        chosen[at, own] = counts[:, entries[own, 0] - group.genes[0], entries[own, 1]]
        for each in counts:
            below += each < observed
            equal += each == observed
    pit = (below + rng.random(below.shape) * equal) / sets  # the observed count is among its own equals
    bins = np.bincount((pit * _PIT_BINS).astype(int).ravel(), minlength=_PIT_BINS)[:_PIT_BINS]
    between = _between_batches(by_batch, members.sum(axis=0))
    return np.concatenate([genes, between[:, None]], axis=1), cells, [frequencies, chosen, bins]


def _between_batches(sums: NDArray, sizes: NDArray) -> NDArray:
    """The sd between batches of a gene's log mean, less what the model expects there, from (data set, gene, batch).

    Each batch counts by its number of cells. Half a count keeps the log of an empty batch finite.
    """
    logs, weights = np.log(sums + 0.5), sizes / sizes.sum()
    logs -= logs.mean(axis=0)
    return np.sqrt((logs - (logs @ weights)[..., None]) ** 2 @ weights)


def _frequencies(counts: NDArray, zeros: NDArray) -> NDArray:
    """Counting the zeros apart is five times as fast on droplet data."""
    seen = counts.take(np.flatnonzero(~zeros))
    found = np.bincount(np.minimum(seen, ROOTOGRAM_TOP).astype(np.intp), minlength=ROOTOGRAM_TOP + 1)
    found[0] = counts.size - seen.size
    return found


def _statistics(unit: str, sums: NDArray, size: int) -> dict[tuple[str, str], NDArray]:
    sums[:, :-1] /= size
    sums[:, 1] = np.maximum(sums[:, 1] - sums[:, 0] ** 2, 0)
    return {(unit, name): sums[:, row] for row, name in enumerate(STATISTICS)}
