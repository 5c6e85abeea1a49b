"""Size factors that can be compared between samples, and that no large, variable gene sways."""

import numpy as np
from numpy.typing import NDArray

# The median of ratios takes the genes that expect this many counts in the sample, or else the most expressed genes.
_ENOUGH_COUNTS, _LEAST_GENES = 10, 50
_LEAST_DELTA = 0.02


def gene_weights(totals: NDArray, pairs: NDArray, cells: int) -> NDArray[np.float64]:
    """The w for which sum_i w_i x_ij estimates a cell's size best. By the score equation, 1 / (1 + delta_i mu_i).

    ``totals`` are (gene, sample) sums of counts. ``pairs`` is each gene's sum over cells of x (x - 1) / library size,
    whose expectation is (1 + delta) times the sum over samples of total^2 / the sample's libraries.
    """
    poisson = (totals**2 / np.maximum(totals.sum(axis=0), 1)).sum(axis=1)
    delta = np.maximum(pairs / np.maximum(poisson, 1e-300) - 1, _LEAST_DELTA)
    return 1 / (1 + delta * totals.sum(axis=1) / cells)


def sample_factors(totals: NDArray, exposure: NDArray) -> NDArray[np.float64]:
    """What to multiply each sample's size factors by, so that its median gene is like that of the other samples.

    ``totals`` are (gene, sample) sums of counts, and ``exposure`` is each sample's sum of size factors. A gene's
    reference is its geometric mean over the samples, as in DESeq (Anders and Huber 2010).
    """
    # The median of a Poisson count is about a sixth below its mean, which matters in a sample of few cells.
    log_rate = np.log((totals + 1 / 6) / exposure)
    reference = log_rate.mean(axis=1)
    ranked = np.argsort(-reference, kind="stable")[: max(1, np.count_nonzero(totals.any(axis=1)))]
    enough = np.searchsorted(-reference[ranked], np.log(exposure / _ENOUGH_COUNTS))
    chosen = (ranked[: max(count, _LEAST_GENES)] for count in enough)
    log_factor = np.array([np.median(log_rate[genes, s] - reference[genes]) for s, genes in enumerate(chosen)])
    return np.exp(log_factor - log_factor.mean())
