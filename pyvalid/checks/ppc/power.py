"""Whether the counts could have shown a fault at all. It is planted in simulated data sets, which are then judged."""

import numpy as np
from numpy.typing import NDArray

TRIALS, MOST_MISSED = 20, 4
"""A pass needs the customary power of 80%."""
MARKERS, FOLD, BATCH_SD = 0.3, 4, 0.4
FAULTS = {
    "gene_dependence": f"two cell types with {MARKERS:.0%} of the genes {FOLD}-fold apart",
    "gene_batch": f"an sd of {BATCH_SD} between batches in each gene's log mean",
}


def with_cell_types(counts: NDArray, rng: np.random.Generator) -> NDArray:
    """(gene, cell) counts, with each marker thinned in one of two types and scaled back to its mean."""
    counts = counts.astype(float)
    markers = rng.permutation(len(counts))[: round(MARKERS * len(counts))]
    lower = np.not_equal.outer(np.arange(len(markers)) % 2, rng.permutation(counts.shape[1]) % 2)
    counts[markers] = rng.binomial(counts[markers].astype(int), np.where(lower, 1 / FOLD, 1)) * 2 / (1 + 1 / FOLD)
    return counts


def with_batch_effects(between: NDArray, sizes: NDArray, rng: np.random.Generator) -> NDArray:
    """Each gene's sd between batches of these sizes, once Normal effects are added to its log means.

    The square is a scaled noncentral chi-squared. That is exact for batches of one size, and close for others.
    """
    degrees = len(sizes) - 1
    scale = BATCH_SD**2 * (1 - ((sizes / sizes.sum()) ** 2).sum()) / degrees
    return np.sqrt(scale * rng.noncentral_chisquare(degrees, between**2 / scale))
