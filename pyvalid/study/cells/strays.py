"""Stray counts: a gene's few highest, where the rest of its counts cannot explain them.

Droplet data hold single high counts, from doublets and debris, that raise delta with great confidence in whichever
sample they fall. A count is lowered only if it is among the gene's most extreme few, and only as far as the greater of

- the next most extreme count of the gene, on the scale of its own cell, and
- the 99.9% point of the negative binomial that the capped counts follow.

By the first rule a marker of 2% of the cells keeps its high counts, and by the second so does a well-fitted gene.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

# The share of a gene's counts that may be capped. The upper limit keeps memory flat as cells are added.
_SHARE, _FEWEST, _MOST = 0.005, 2, 200
_TAIL = 1e-3
# No count whose score is below this is in the top 0.1% of any negative binomial.
_LEAST_SCORE = 1.5
_ROUNDS = 3
# A gene that has this share of the strays that it may have is taken to have more such counts.
_NEARLY_ALL = 0.8

ENTRY = np.dtype([("gene", np.int32), ("cell", np.int32), ("count", np.int32), ("score", np.float32)])


def most_strays(cells: int) -> int:
    """How many of a gene's counts may be capped among so many cells."""
    return int(np.clip(round(_SHARE * cells), _FEWEST, _MOST))


def _scale(mean: NDArray) -> NDArray:
    """The sd of a count with a typical over-dispersion. The constant keeps counts of 1 and 2 from seeming extreme."""
    return np.sqrt(0.25 + mean + mean**2 / 2)


class Extremes:
    """Each gene's ``size`` highest counts so far, by their score (count - mean) / scale."""

    def __init__(self, genes: int, size: int) -> None:
        self.size = size
        self._least = np.full(genes, _LEAST_SCORE, np.float32)
        self._parts, self._held = [np.empty(0, ENTRY)], 0

    def offer(self, gene: NDArray, cell: NDArray, count: NDArray, mean: NDArray) -> None:
        score = ((count - mean) / _scale(mean)).astype(np.float32)
        high = np.flatnonzero(score >= self._least[gene])
        self._parts.append(np.rec.fromarrays([gene[high], cell[high], count[high], score[high]], dtype=ENTRY))
        self._held += len(high)
        if self._held > max(self.size * len(self._least) // 2, 2**18):
            self._prune()

    def _prune(self) -> None:
        """Raise each gene's least score to that of the last entry that it may keep."""
        entries = np.concatenate(self._parts)
        # Positive floats are in the order of their bits, so one quick sort of integers goes by gene and then by score.
        keys = np.sort(entries["gene"].astype(np.int64) << 32 | entries["score"].view(np.int32))
        held = np.bincount(entries["gene"], minlength=len(self._least))
        full = held >= self.size
        self._least[full] = keys[held.cumsum()[full] - self.size].astype(np.int32).view(np.float32)
        self._parts, self._held = [entries[entries["score"] >= self._least[entries["gene"]]]], 0

    def entries(self) -> NDArray:
        """The entries, by gene and then from the highest score down. Ties go by cell, so chunks do not matter."""
        self._prune()
        (entries,) = self._parts
        entries = entries[np.lexsort([entries["cell"], -entries["score"], entries["gene"]])]
        return entries[np.arange(len(entries)) - np.searchsorted(entries["gene"], entries["gene"]) < self.size]


def caps(entries: NDArray, size: int, own: NDArray, factor: NDArray, sums: Sequence[NDArray]) -> NDArray[np.int64]:
    """What each of the ``entries`` of an ``Extremes`` of that ``size`` is lowered to. Most stay as they are.

    ``own`` is each entry's sample, and ``factor`` its size factor k. ``sums`` are the (gene, sample) sums of x, x k,
    x (x - 1), k and k^2.
    """
    gene, count, shape, (*sums, exposure, squares) = entries["gene"], entries["count"], sums[0].shape, sums
    full = np.bincount(gene, minlength=shape[0]) == size

    def moments(capped: NDArray) -> tuple[NDArray, NDArray]:
        lost = count - capped, (count - capped) * factor, count * (count - 1.0) - capped * (capped - 1.0)
        left = (
            total - np.bincount(gene * np.int64(shape[1]) + own, part, total.size).reshape(shape)
            for total, part in zip(sums, lost, strict=True)
        )
        total, weighted, pairs = left
        mu = (total + 0.3) / exposure
        return mu[gene, own] * factor, moment_delta(mu, weighted, pairs, squares)[gene]

    # A stray count raises its sample's mean, and so its own cap. Each round takes the means from the last.
    capped = count
    for _ in range(_ROUNDS):
        mean, _ = moments(capped)
        least = np.where(full, np.inf, _LEAST_SCORE)
        np.minimum.at(least, gene, (count - mean) / _scale(mean))
        capped = np.clip(np.ceil(mean + least[gene] * _scale(mean) - 1e-6), 1, count)
    return np.clip(upper_quantile(*moments(capped)), capped, count).astype(np.int64)


def may_be_debris(gene: NDArray, own: NDArray, cap: NDArray, totals: NDArray, cells: int) -> NDArray[np.bool_]:
    """(gene, sample): where the strays, of each ``gene`` and ``own`` sample, may be put down to debris.

    Not in a gene with about as many as it may have, which marks a rare state. Nor where they are over half of a
    sample's capped ``totals``, since too little would then be left to tell its mean.
    """
    capped = np.bincount(gene * totals.shape[1] + own, cap, totals.size).reshape(totals.shape)
    is_state = np.bincount(gene, minlength=len(totals)) >= _NEARLY_ALL * most_strays(cells)
    return ~is_state[:, None] & (2 * capped <= totals)


def moment_delta(mu: NDArray, weighted: NDArray, pairs: NDArray, squares: NDArray) -> NDArray[np.float64]:
    """Each gene's delta within samples, as sum [(x - k mu)^2 - x] / sum (k mu)^2, and at least 0.01.

    ``weighted``, ``pairs`` and ``squares`` are (gene, sample) sums of x k, x (x - 1) and k^2.
    """
    return np.maximum((pairs - 2 * mu * weighted).sum(axis=1) / (mu**2 * squares).sum(axis=1) + 1, 0.01)


def upper_quantile(mean: NDArray, delta: NDArray) -> NDArray:
    """The negative binomial's 99.9% point, from the shifted gamma with the same three moments, which is far quicker."""
    scale = 0.5 + delta * mean
    shape = mean * (1 + delta * mean) / scale**2
    return np.ceil(mean + scale * np.sqrt(shape) * np.interp(np.log(shape), *_gamma_quantiles()) - 0.5)


@cache
def _gamma_quantiles() -> tuple[NDArray, NDArray]:
    """Log shapes, and how many sds above its mean a gamma variable's upper quantile lies at each."""
    shape = np.geomspace(1e-4, 1e4, 200)
    return np.log(shape), (special.gammainccinv(shape, _TAIL) - shape) / np.sqrt(shape)
