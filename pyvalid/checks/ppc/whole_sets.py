"""The statistics that no group of genes can give alone: dependence between genes, and those of the spike-ins."""

import numpy as np
from numpy.typing import NDArray

from pyvalid.checks.ppc.dependence import Dependence, choose
from pyvalid.checks.ppc.gene_groups import GeneGroup, spaced_draws
from pyvalid.posterior.fit import Fit
from pyvalid.support.threads import map_threads

MOST_SETS = 100


def over_whole_sets(fit: Fit, draws: int, seed: int) -> tuple[Dependence | None, dict[tuple[str, str], NDArray]]:
    """Simulate a sample of the genes together with the spike-ins, by the model's own simulator."""
    counts = fit.counts
    genes, cells = choose(counts, np.random.default_rng([seed, 1]))
    group = GeneGroup.of(fit, genes, spaced_draws(fit, min(draws, MOST_SETS)))
    rows = np.searchsorted(group.genes, genes)
    sets = np.empty((1 + len(group.draws), len(genes), len(cells)), np.float32)

    def fill(index: int) -> list[NDArray]:
        """Set one data set's counts, and give its spike-ins' statistics. The first is the observed one."""
        each = group.counts
        if index:
            each = group.model.draw_counts(group.draws[index - 1], each, np.random.default_rng([seed, 1, index]))
        sets[index] = each.matrix[rows].toarray()[:, cells]
        # A model that says nothing of the spike-ins leaves them out, or hands them back as they are.
        if each.has_spikes and not (index and np.array_equal(each.spike_counts, counts.spike_counts)):
            return [each.spike_counts.mean(axis=1), _scatter(each.spike_counts)]
        return []

    spikes = list(map_threads(fill, range(len(sets))))
    statistics = {}
    if all(spikes):
        statistics["spike", "mean"], statistics["spike", "scatter"] = np.swapaxes(spikes, 0, 1)
    return Dependence.of(sets, counts.cells[cells]) if min(sets.shape) > 2 else None, statistics


def _scatter(spikes: NDArray) -> NDArray:
    """Each spike-in's variance over its mean, given the totals. Counting noise alone makes it at most about 1."""
    expected = np.outer(spikes.sum(axis=1) + 0.5, spikes.sum(axis=0) + 0.5) / (spikes.sum() + 0.5)
    return ((spikes - expected) ** 2).sum(axis=1) / expected.sum(axis=1)
