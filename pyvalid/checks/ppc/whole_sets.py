"""The statistics that no group of genes can give alone: dependence between genes, and those of the spike-ins."""

import numpy as np
from numpy.typing import NDArray

from pyvalid.checks.ppc.dependence import Dependence, choose
from pyvalid.checks.ppc.gene_groups import GeneGroup, spaced_draws
from pyvalid.posterior.fit import Fit

MOST_SETS = 100


def over_whole_sets(fit: Fit, draws: int, seed: int) -> tuple[Dependence | None, dict[tuple[str, str], NDArray]]:
    """Simulate a sample of the genes together with the spike-ins, by the model's own simulator."""
    rng, counts = np.random.default_rng([seed, 1]), fit.counts
    genes, cells = choose(counts, rng)
    group = GeneGroup.of(fit, genes, spaced_draws(fit, min(draws, MOST_SETS)))
    rows, spikes = np.searchsorted(group.genes, genes), []
    logs = np.empty((1 + len(group.draws), len(genes), len(cells)), np.float32)
    for index, values in enumerate([None, *group.draws]):
        each = group.counts if values is None else group.model.draw_counts(values, group.counts, rng)
        logs[index] = np.log1p(each.matrix[rows].toarray()[:, cells], dtype=np.float32)
        # A model that says nothing of the spike-ins leaves them out, or hands them back as they are.
        if each.has_spikes and (values is None or not np.array_equal(each.spike_counts, counts.spike_counts)):
            spikes.append([each.spike_counts.mean(axis=1), _scatter(each.spike_counts)])
    statistics = {}
    if len(spikes) == len(logs):
        statistics["spike", "mean"], statistics["spike", "scatter"] = np.swapaxes(spikes, 0, 1)
    return Dependence.of(logs, counts.cells[cells]) if min(logs.shape) > 2 else None, statistics


def _scatter(spikes: NDArray) -> NDArray:
    """Each spike-in's variance over its mean, given the totals. Counting noise alone makes it at most about 1."""
    expected = np.outer(spikes.sum(axis=1) + 0.5, spikes.sum(axis=0) + 0.5) / (spikes.sum() + 0.5)
    return ((spikes - expected) ** 2).sum(axis=1) / expected.sum(axis=1)
