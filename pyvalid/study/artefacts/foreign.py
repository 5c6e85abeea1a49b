"""Which of a group's cells are doublets with another type, or are of another type altogether.

For each partner t, a cell has three sums of capped counts: n over all genes, m over t's markers, and o over the group's
own markers. Let f be the share of the droplet that t fills: 0 in a singlet, size_t / (1 + size_t) in a doublet, and 1
in a cell of type t. In sample s,

    m     ~ NegBin(n [(1 - f) base_st + f share_t]),   and likewise o,
    log n ~ Student(centre_s + log of the droplet's size relative to a singlet's).

The base is the singlets' own level in that sample, so ambient RNA and a response of all its cells move no cell towards
a doublet. The singlets' over-dispersion is learned too, so a type that shades into its neighbour keeps its cells. Each
sample has its own share of foreign cells, the samples have in common which kinds those are, and EM fits both.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from pyvalid.study.artefacts.partners import Partner

# Capped counts do not quite add up, because both cells of a doublet reach the cap in some genes.
OVERLAP = 0.85
# The over-dispersion of (m, o) in a doublet and in a cell of the other type, which vary in size and in state.
_DOUBLET_DELTA, _ALONE_DELTA, _LEAST_DELTA = (0.2, 0.07), (0.1, 0.5), 0.02
_FREEDOM = 5
# A sample's base starts from this many counts at the pooled rate, and its share from 2% of ten cells.
_PRIOR_COUNTS, _PRIOR_CELLS, _PRIOR_SHARE = 3, 10, 0.02
_ROUNDS, _SHARE_ROUNDS = 4, 4


def scoring_matrix(partners: Sequence[Partner]) -> NDArray[np.float32]:
    """(gene, 1 + 2 partners): capped counts times this are a cell's n, then each m, then each o."""
    genes = np.stack([partner.genes for partner in partners], axis=1)
    return np.vstack([np.ones(genes.shape[2]), *genes]).T.astype(np.float32, order="C")


def foreign_probabilities(scores: NDArray, sample: NDArray[np.integer], partners: Sequence[Partner]) -> NDArray:
    """(2, cell, partner): the probability that a cell is a doublet with each partner, and that it is such a cell alone.

    ``scores`` are the cells' capped counts times the ``scoring_matrix``, and ``sample`` is numbered from 0.
    """
    n = np.maximum(scores[:, :1], 1).astype(float)
    marked = scores[:, 1:].reshape(len(n), 2, -1).swapaxes(0, 1).astype(np.intp)
    by_sample = sparse.csr_array((np.ones(len(n)), (sample, np.arange(len(n)))))
    shares, size = np.array([each.shares for each in partners]).T, np.array([each.size for each in partners])
    filled, cells = size / (1 + size), by_sample.sum(axis=1)
    # The first singlets are the cells that are less than halfway to a doublet.
    rough = ((by_sample @ marked[0]) / np.maximum(by_sample @ n, 1))[sample]
    singlet = (marked[0] <= n * (rough + filled * shares[0] / 2) + 2 * np.sqrt(n * rough)).all(axis=1) + 1e-6
    allowed = np.array([[True] * len(partners), [each.occurs_alone for each in partners]])
    kinds, share = allowed / allowed.sum(), np.full(len(cells), _PRIOR_SHARE)
    for _ in range(_ROUNDS):
        log_ratio = _size_evidence(np.log(n), singlet, sample, np.array([OVERLAP * (1 + size), size]))
        for x, theirs, doublet_delta, alone_delta in zip(marked, shares, _DOUBLET_DELTA, _ALONE_DELTA, strict=True):
            base, delta = _singlets(x, n, singlet, sample, by_sample)
            log_ratio -= _log_mass(x, n * base, delta)
            log_ratio[0] += _log_mass(
                x, n * ((1 - filled) * base + filled * theirs), np.full_like(delta, doublet_delta)
            )
            log_ratio[1] += _log_mass(x, n * theirs + 1e-3, np.full_like(delta, alone_delta))
        ratio = np.exp(log_ratio.clip(-100, 100))
        for _ in range(_SHARE_ROUNDS):
            odds = ratio * kinds[:, None, :] * (share / (1 - share))[sample, None]
            singlet = 1 / (1 + odds.sum(axis=(0, 2)))
            share = (by_sample @ (1 - singlet) + _PRIOR_CELLS * _PRIOR_SHARE) / (cells + _PRIOR_CELLS)
            kinds = allowed * (singlet @ odds + 0.5)
            kinds /= kinds.sum()
    return odds * singlet[:, None]


def _singlets(
    x: NDArray, n: NDArray, singlet: NDArray, sample: NDArray, by_sample: sparse.csr_array
) -> tuple[NDArray, NDArray]:
    """The (cell, partner) share of a singlet's counts that some markers take, and their over-dispersion by moments."""
    weight = singlet[:, None]
    pooled = (singlet @ x + 1) / (singlet @ n + 1)
    base = ((by_sample @ (weight * x) + _PRIOR_COUNTS) / (by_sample @ (weight * n) + _PRIOR_COUNTS / pooled))[sample]
    mean = n * base
    return base, np.maximum(singlet @ ((x - mean) ** 2 - x) / (singlet @ mean**2), _LEAST_DELTA)


def _size_evidence(log_n: NDArray, singlet: NDArray, sample: NDArray, folds: NDArray) -> NDArray[np.float64]:
    """(2, cell, partner) log likelihood ratios of a cell's sum, for droplets that are ``folds`` times a singlet."""
    centre = np.bincount(sample, singlet * log_n[:, 0]) / np.maximum(np.bincount(sample, singlet), 1e-300)
    z = log_n - centre[sample, None]
    scale = _FREEDOM * max(np.average(z[:, 0] ** 2, weights=singlet), 0.01)
    return (_FREEDOM + 1) / 2 * np.log((scale + z**2) / (scale + (z - np.log(folds)[:, None, :]) ** 2))


def _log_mass(x: NDArray[np.intp], mean: NDArray, delta: NDArray) -> NDArray[np.float64]:
    """The negative binomial's, without log x!, for (cell, partner) counts and each partner's over-dispersion."""
    size = 1 / delta
    rising = special.gammaln(np.arange(x.max() + 1)[:, None] + size) - special.gammaln(size)
    return np.take_along_axis(rising, x, axis=0) + x * np.log(mean * delta) - (x + size) * np.log1p(mean * delta)
