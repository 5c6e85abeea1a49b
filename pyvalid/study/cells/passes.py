"""From cells to a Tally, in three passes over chunks: the genes' totals, the cells' sizes, then the sums at nodes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.models import interpolation
from pyvalid.study.cells import sizes, strays
from pyvalid.study.cells.covariates import Covariates
from pyvalid.study.cells.subset import Subset, choose_cells, subset_size
from pyvalid.study.cells.tally import Tally
from pyvalid.study.model.likelihood import dispersion_table, pooled_log_delta
from pyvalid.support.errors import InputError
from pyvalid.support.memory import require_memory
from pyvalid.support.threads import map_threads, slices

type Chunks = Callable[[], Iterable[sparse.csr_array]]
"""Each call goes through all the cells in order, as (cell, gene) chunks of counts without stored zeros."""
type _Step = Callable[[_Group, int, NDArray, sparse.csr_array], None]

LARGEST_COUNT = 2**31 - 2
# The nodes' error bound is for errors that all add up, which they are far from doing.
_SLACK = 30
_VALUES_AT_ONCE, _MANY_SITES, _EXACT_IN_SINGLE = 2**16, 2**19, 2**20
# Counts come in bursts where their variance is this many times Poisson's.
_BURSTY = 3


@dataclass(frozen=True, eq=False)
class Tallied:
    """A Tally, and what was decided on the way to it."""

    tally: Tally
    genes: NDArray[np.intp]
    """The positions among all of the genes that the ``tally`` and the ``subset`` have."""
    totals: NDArray[np.float64]
    """(gene, sample) sums of all the genes, with stray counts at their caps."""
    molecules: NDArray[np.float64]
    detected: NDArray[np.intp]
    """Of every gene: its counts in all, and the cells that it is seen in."""
    set_aside: pd.DataFrame
    """A row for each stray count: its ``gene`` and ``cell`` (positions among all), ``count`` and ``cap``."""
    subset: Subset | None = None


def tally_counts(matrix: sparse.csr_array, sample: NDArray[np.integer], **options: Any) -> Tallied:
    """Tally a (gene, cell) matrix that is in memory, as one group. ``tally_groups`` describes the options."""
    cells = sparse.csr_array(matrix.T)
    return tally_groups(lambda: [cells], matrix.shape[0], [sample], **options)[0]


def tally_groups(
    chunks: Chunks,
    genes: int,
    samples: Sequence[NDArray[np.integer]],
    *,
    size_factors: NDArray | None = None,
    rescale: bool | None = None,
    most_strays: int | None = None,
    known_strays: pd.DataFrame | None = None,
    covariates: Sequence[Covariates | None] | None = None,
    subset_entries: int = 0,
    least_counts: int = 0,
) -> list[Tallied]:
    """Tally several groups of cells, such as cell types, in the same passes. Groups do not affect each other.

    Parameters
    ----------
    samples
        For each group, every cell's sample, numbered from 0 without gaps. Cells outside the group have -1.
    size_factors
        One for every cell. By default they are weighted sums of the cell's counts, with a mean of 1 in the group.
    rescale
        Whether to scale each sample's size factors by its median of ratios. By default only estimated ones are.
    most_strays
        How many of a gene's counts may be capped: by default 0.5% of the group's cells, but from 2 to 200.
    known_strays
        For one group of all the cells, the counts to censor in place of those, in the form of ``set_aside``.
    covariates
        For each group, properties of its cells. Unless they have the genes' slopes, those are learned from the subset.
    subset_entries
        If it is not 0, each group keeps a subset of its cells, with about so many counts above zero at most.
    least_counts
        A gene with fewer in a group is left out of its tally, unless no gene has more.
    """
    pairs = zip(samples, covariates or [None] * len(samples), strict=True)
    groups = [_Group(sample, genes, most_strays, own) for sample, own in pairs]

    def feed(step: _Step, chunk: sparse.csr_array, start: int, group: _Group) -> None:
        for sample, cells, rows in group.split(chunk, start):
            step(group, sample, cells, rows)

    def run(step: _Step) -> None:
        start = 0
        for chunk in chunks():
            [*map_threads(partial(feed, step, chunk, start), groups)]
            start += chunk.shape[0]

    run(_Group.add_totals)
    for group in groups:
        group.plan(weigh=size_factors is None, subset_entries=subset_entries)
    if size_factors is None or subset_entries:
        run(_Group.add_sizes)
    for group in groups:
        group.place_nodes(size_factors, size_factors is None if rescale is None else rescale, least_counts)
    run(_Group.add_to_nodes)
    return [groups.pop(0).finish(known_strays) for _ in samples]


class _Group:
    """The running sums of one group. Arrays lead with the sample, so that each step works in one stretch of memory."""

    def __init__(
        self, sample: NDArray[np.integer], genes: int, most_strays: int | None, covariates: Covariates | None
    ) -> None:
        self.covariates = covariates
        self.members = np.flatnonzero(sample >= 0)
        self.sample = np.asarray(sample[self.members], np.intp)
        self.totals, self.pairs = np.zeros((self.sample.max() + 1, genes)), np.zeros(genes)
        self.factors, self.detected = np.zeros(len(self.members)), np.zeros(genes, np.intp)
        self.most_strays = strays.most_strays(len(self.members)) if most_strays is None else most_strays

    def split(self, chunk: sparse.csr_array, start: int) -> Iterator[tuple[int, NDArray, sparse.csr_array]]:
        """Each sample that has cells in the chunk, their positions in the group, and their rows."""
        cells = np.arange(*np.searchsorted(self.members, [start, start + chunk.shape[0]]))
        cells = cells[np.argsort(self.sample[cells], kind="stable")]
        present, firsts = np.unique(self.sample[cells], return_index=True)
        for sample, own in zip(present, np.split(cells, firsts)[1:], strict=True):
            yield int(sample), own, chunk[self.members[own] - start]

    def add_totals(self, sample: int, cells: NDArray, rows: sparse.csr_array) -> None:
        if rows.data.max(initial=0) > LARGEST_COUNT:
            raise InputError(f"There is a count of {rows.data.max():,.0f}. The most is {LARGEST_COUNT:,}.")
        counts = sparse.csr_array((rows.data.astype(float), rows.indices, rows.indptr), shape=rows.shape)
        self.totals[sample] += counts.T @ np.ones(len(cells))
        library = np.maximum(counts @ np.ones(rows.shape[1]), 1)
        counts.data *= counts.data - 1
        self.detected += np.bincount(rows.indices, minlength=rows.shape[1])
        self.pairs += counts.T @ (1 / library)

    def plan(self, *, weigh: bool, subset_entries: int) -> None:
        """Decide what the next pass gathers: the cells' sizes, and the counts of the subset."""
        self.cells, self.delta = np.bincount(self.sample), sizes.gene_delta(self.totals.T, self.pairs)
        self.weights = 1 / (1 + self.delta * self.totals.sum(axis=0) / len(self.sample)) if weigh else None
        self.chosen, self.kept = np.zeros(len(self.sample), bool), dict[int, list[sparse.csr_array]]()
        if subset_entries:
            size = subset_size(subset_entries, self.detected.sum() / len(self.sample))
            self.chosen[choose_cells(self.sample, size)] = True

    def add_sizes(self, sample: int, cells: NDArray, rows: sparse.csr_array) -> None:
        if self.weights is not None:
            # A cell without counts says nothing, and is given the size of a fraction of one.
            found = sizes.cell_sizes(rows, self.weights, self.totals[sample] / self.cells[sample], self.delta)
            self.factors[cells] = np.maximum(found, self.weights.min() / 2)
        if self.chosen[cells].any():
            rows = rows[self.chosen[cells]]
            rows.data = rows.data.astype(np.uint16 if rows.data.max(initial=0) < 2**16 else np.int32)
            self.kept.setdefault(sample, []).append(rows)

    def _of_genes(self, rows: sparse.csr_array) -> sparse.csr_array:
        return rows if len(self.genes) == rows.shape[1] else rows[:, self.genes]

    def _subset(self) -> Subset | None:
        """The cells that were kept. Any slopes that are still unknown are learned from them."""
        if not self.kept:
            return None
        counts = sparse.vstack([part for sample in sorted(self.kept) for part in self.kept.pop(sample)], format="csr")
        positions = np.flatnonzero(self.chosen)[np.argsort(self.sample[self.chosen], kind="stable")]
        counts = self._of_genes(counts)
        subset = Subset(counts.T.tocsr(), self.sample[positions], self.factors[positions], positions)
        if self.covariates is not None and not self.covariates.slopes.shape[1]:
            self.covariates = self.covariates.apart_from_depth(self.factors, self.sample)
            found = subset.regress(np.arange(counts.shape[1]), self.covariates.select(cells=positions))
            self.covariates = replace(found, values=self.covariates.values, level=self.covariates.level)
        return replace(subset, covariates=self.covariates and self.covariates.select(cells=positions))

    def place_nodes(self, given: NDArray | None, rescale: bool, least_counts: int) -> None:
        if given is not None:
            self.factors = np.asarray(given, float)[self.members]
        if rescale:
            self.factors *= sizes.sample_factors(self.totals.T, np.bincount(self.sample, self.factors))[self.sample]
        if given is None:
            self.factors /= self.factors.mean()
        self.all_totals, self.molecules = self.totals, self.totals.sum(axis=0)
        self.genes = np.flatnonzero(self.molecules >= min(least_counts, self.molecules.max()))
        self.totals = self.totals.take(self.genes, axis=1)
        samples, genes = self.totals.shape
        self.extremes = strays.Extremes(genes, self.most_strays + 1) if self.most_strays else None
        self.mu = (self.totals + 0.3) / np.bincount(self.sample, self.factors)[:, None]
        ends = pd.Series(np.log(self.factors)).groupby(self.sample).agg(["min", "max"]).to_numpy()
        self.subset = self._subset()
        if self.covariates is not None:
            by_sample = pd.Series(self.sample).groupby(self.sample).indices
            ends = ends + [self.covariates.reach(by_sample[sample]) for sample in range(samples)]
        self.centre, self.radius = ends.mean(axis=1), np.ptp(ends, axis=1) / 2 + 0.01
        self.nodes = max(6, interpolation.nodes_needed(2 * self.radius.max(), self.totals.max() / _SLACK))
        work = f"A study of {genes:,} genes in {samples:,} samples"
        require_memory(4 * (self.nodes + 20) * genes * samples, work, "Are the subjects really so many?")
        # Sums are kept in half the memory where they are many, as with covariates, unless they are too large for that.
        are_many = self.covariates is not None or self.totals.size > _MANY_SITES
        kind = np.float32 if are_many and self.totals.max() < _EXACT_IN_SINGLE else np.float64
        shape = (samples, genes, self.nodes)
        self.node_cells = np.zeros((samples, 1, self.nodes)) if self.covariates is None else np.zeros(shape, kind)
        self.node_counts = np.zeros(shape, kind)
        self.histograms = [sparse.csr_array((genes, LARGEST_COUNT + 1), dtype=np.int32)] * samples

    def _shares(self, cells: NDArray, factors: NDArray) -> NDArray[np.float64]:
        """(cell, node): how each cell is shared out among its sample's nodes, if it has this size factor."""
        own = self.sample[cells]
        return interpolation.basis((np.log(factors) - self.centre[own]) / self.radius[own], self.nodes).T

    def _add_by_gene(self, covariates: Covariates, sample: int, cells: NDArray, rows: sparse.csr_array) -> None:
        """Each gene shares the cells out in its own way. The shares are linear in the Chebyshev polynomials T of the
        cells' places, so it is enough to sum those, by the recurrence T' = 2 x T - T''."""
        kind = self.node_counts.dtype
        covariates, by_gene = covariates.select(cells=cells), rows.T.tocsr().astype(kind)
        centred, radius = (np.log(self.factors[cells]) - self.centre[sample]).astype(kind), float(self.radius[sample])
        sums = np.empty((2, rows.shape[1], self.nodes))
        for genes in slices(rows.shape[1], len(cells), values=_VALUES_AT_ONCE):
            counts, twice = (
                by_gene[genes].toarray(),
                (covariates.log_factors(genes=genes) + centred[None, :]) * (2 / radius),
            )
            before, polynomial, ones = twice / 2, np.ones_like(twice), np.ones(len(cells), kind)
            for degree in range(self.nodes):
                sums[:, genes, degree] = polynomial @ ones, np.vecdot(polynomial, counts)
                before, polynomial = polynomial, np.subtract(twice * polynomial, before, out=before)
        self.node_cells[sample] += sums[0] @ interpolation.to_coefficients(self.nodes)
        self.node_counts[sample] += sums[1] @ interpolation.to_coefficients(self.nodes)

    def add_to_nodes(self, sample: int, cells: NDArray, rows: sparse.csr_array) -> None:
        rows = self._of_genes(rows)
        if self.covariates is None:
            shares = self._shares(cells, self.factors[cells])
            self.node_cells[sample] += shares.sum(axis=0)
            self.node_counts[sample] += rows.T @ shares
        else:
            self._add_by_gene(self.covariates, sample, cells, rows)
        several = np.flatnonzero(rows.data > 1)
        gene, count = rows.indices[several], rows.data[several].astype(np.int32)
        self.histograms[sample] = self.histograms[sample] + _histogram(gene, count, rows.shape[1])
        if self.extremes is not None:
            cell = np.repeat(cells, np.diff(np.searchsorted(several, rows.indptr)))
            mean = self.mu[sample, gene] * self.factors[cell]
            if self.covariates is not None:
                mean *= np.exp(self.covariates.log_factors_at(gene, cell))
            self.extremes.offer(gene, cell, count, mean)

    def finish(self, known: pd.DataFrame | None) -> Tallied:
        """Lower the stray counts to their caps: the ``known`` ones, or else those that the extremes show."""
        samples, genes = self.totals.shape
        by_gene = np.arange(samples * genes).reshape(samples, genes).T.ravel()
        tally = Tally(
            totals=self.totals.T,
            node_sizes=np.exp(self.centre + self.radius * interpolation.nodes(self.nodes)[:, None]),
            node_cells=self.node_cells.T,
            node_counts=self.node_counts.T,
            histogram=sparse.vstack(self.histograms, format="csr")[by_gene],
            sample=self.sample.astype(np.int32),
            size_factors=self.factors,
            censored=sparse.csr_array((genes, len(self.sample)), dtype=np.int32),
            log_kept=np.zeros((genes, samples)),
            log_diluted=np.zeros((genes, samples)),
            rough_delta=np.ones(genes),
            silent=self.totals.T == 0,
            debris=np.zeros((genes, samples), bool),
            covariates=self.covariates,
        )
        set_aside = self._strays(tally) if known is None else known
        gene, cell, count, cap = set_aside.to_numpy(np.int64).T
        own, molecules = self.sample[cell], tally.totals.copy()
        np.subtract.at(self.totals, (own, gene), count - cap)
        shares = self._shares(cell, tally.factors_at(gene, cell))
        np.subtract.at(self.node_counts, (own, gene), (count - cap)[:, None] * shares)
        row, size = gene * samples + own, genes * samples
        before, after = (_histogram(row[each > 1], each[each > 1], size) for each in (count, cap))
        censored = sparse.csr_array((cap.astype(np.int32), (gene, cell)), shape=tally.censored.shape)
        debris = strays.may_be_debris(gene, own, cap, tally.totals, len(self.sample))
        tally = replace(tally, histogram=tally.histogram - before + after, censored=censored, debris=debris)
        delta = strays.moment_delta(np.exp(tally.log_mu), tally.weighted, tally.pairs, tally.squares)
        log_kept = np.log(np.maximum(tally.totals, 1) / np.maximum(molecules, 1))
        tally = replace(tally, rough_delta=_rough_delta(tally, delta), log_kept=log_kept)
        np.subtract.at(self.all_totals, (own, self.genes[gene]), count - cap)
        set_aside = set_aside.assign(gene=self.genes[gene].astype(np.int32), cell=self.members[cell].astype(np.int32))
        return Tallied(tally, self.genes, self.all_totals.T, self.molecules, self.detected, set_aside, self.subset)

    def _strays(self, tally: Tally) -> pd.DataFrame:
        entries, cap = np.empty(0, strays.ENTRY), np.empty(0, np.int64)
        if self.extremes is not None:
            entries = self.extremes.entries()
            sums = tally.totals, tally.weighted, tally.pairs, tally.exposures, tally.squares
            own, factor = self.sample[entries["cell"]], tally.factors_at(entries["gene"], entries["cell"])
            cap = strays.caps(entries, self.extremes.size, own, factor, sums)
        table = pd.DataFrame({name: entries[name] for name in ("gene", "cell", "count")} | {"cap": cap}, dtype=np.int32)
        return table[table["cap"] < table["count"]].reset_index(drop=True)


def _rough_delta(tally: Tally, by_moments: NDArray) -> NDArray[np.float64]:
    """Moments fall far short where the counts come in bursts, as reads do, so there the likelihood is used."""
    bursty = np.flatnonzero(by_moments * tally.totals.sum(axis=1) / len(tally.sample) > _BURSTY)
    delta = by_moments.copy()
    for genes in (bursty[part] for part in slices(len(bursty), tally.node_sizes.size)):
        delta[genes] = np.exp(pooled_log_delta(dispersion_table(tally.select(genes)), np.log(delta[genes])))
    return delta


def _histogram(row: NDArray, count: NDArray, rows: int) -> sparse.csr_array:
    """How often each count occurs in each row."""
    key, cells = np.unique(row.astype(np.int64) << 32 | count, return_counts=True)
    starts = np.append(0, np.bincount(key >> 32, minlength=rows).cumsum()).astype(np.int32)
    return sparse.csr_array((cells.astype(np.int32), key.astype(np.int32), starts), shape=(rows, LARGEST_COUNT + 1))
