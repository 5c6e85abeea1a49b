"""How each gene follows properties of its cells, such as their mitochondrial share, their phase or a program's score.

For gene i and a cell j of sample s at level l of the condition, with size factor k and covariates w,

    x_ij ~ NegBin(mean mu_is k_j exp(b_il . w_j) / Z_il, delta_is).

Every sample has its own mu, so the slopes b come only from differences between the cells of a sample. Z_il is the
average of exp(b_il . w) over the cells of all levels. That makes mu the mean that the sample would have if its cells
had the covariates of the whole group, and delta the over-dispersion that the covariates leave.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from pyvalid.support.threads import slices

FURTHEST = 3.0
"""The most that covariates may move a cell's log mean."""
# Slopes for one sd of a covariate have a t prior about 0, and a level's slopes one about those. The prior is narrow, so
# that a rare gene's noise is not fitted, and has long tails, so that a gene which does follow a covariate is not held
# back.
_FREEDOM, _SCALE, _LEVEL_SCALE = 2, 0.1, 0.04
_STEPS, _LEVEL_STEPS = 4, 3
# In the regression, a count is at most this many sds above its mean.
_MOST_SDS = 6
# A covariate measures size if it has this correlation with the log size factor within samples.
_MEASURES_SIZE = 0.7
_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Covariates:
    """Some cells' covariates, and how some genes follow them."""

    values: NDArray[np.float32]
    """(covariate, cell), with a mean of 0 and an sd of 1."""
    level: NDArray[np.int32]
    """Each cell's level of the condition."""
    slopes: NDArray[np.float32]
    """(level, gene, covariate): b."""
    log_average: NDArray[np.float32]
    """(level, gene): log Z."""

    @classmethod
    def of(cls, values: NDArray, level: NDArray[np.integer]) -> Self:
        """Of no genes yet, from (covariate, cell) values in any units. A constant covariate does nothing."""
        centred = values - values.mean(axis=1, keepdims=True)
        centred /= np.where(np.ptp(values, axis=1, keepdims=True) > 0, centred.std(axis=1, keepdims=True), np.inf)
        slopes = np.zeros((level.max() + 1, 0, len(values)), np.float32)
        return cls(centred.astype(np.float32), level.astype(np.int32), slopes, slopes.sum(axis=2))

    def apart_from_depth(self, size_factors: NDArray, sample: NDArray[np.integer]) -> Self:
        """With any covariate that measures a cell's size, such as its total count, standardised in each sample.

        Within a sample its slopes tell large cells from small ones. Between samples it differs by sequencing depth,
        which the size factors allow for, and to which those slopes do not apply.
        """
        cells = np.bincount(sample)

        def standard(values: NDArray) -> NDArray[np.float64]:
            centred = values - (np.bincount(sample, values) / cells)[sample]
            return centred / (np.sqrt(np.bincount(sample, centred**2) / cells)[sample] + 1e-6)

        size, values = standard(np.log(size_factors)), self.values.copy()
        for row in values:
            if abs((own := standard(row)) @ size) > _MEASURES_SIZE * len(sample):
                row[:] = own
        return replace(self, values=values)

    def fitted(self, counts: NDArray, size_factors: NDArray, sample: NDArray[np.integer]) -> Self:
        """With the slopes of further genes, from their (gene, cell) counts. The cells are in order of ``sample``."""
        sizes = size_factors.astype(np.float32)[None, :]
        slopes = np.zeros((len(self.slopes), len(counts), len(self.values)), np.float32)
        by_level = _runs(self.level) if len(slopes) > 1 else {}
        for genes in slices(*counts.shape, values=_VALUES_AT_ONCE):
            slopes[:, genes] = common = _regress(
                counts[genes], sizes, sample, self.values, slopes[0, genes], _SCALE, _STEPS
            )
            for level, own in by_level.items():
                arguments = counts[genes].take(own, axis=1), sizes[:, own], sample[own], self.values[:, own]
                slopes[level, genes] = _regress(*arguments, common, _LEVEL_SCALE, _LEVEL_STEPS)
        # With many levels, fewer cells stand for the group, so that the time stays linear in the levels.
        typical = self.values[:, :: 1 + len(slopes) // 8]
        averages = np.log([np.exp((each @ typical).clip(-FURTHEST, FURTHEST)).mean(axis=1) for each in slopes])
        slopes = np.concatenate([self.slopes, slopes], axis=1)
        return replace(self, slopes=slopes, log_average=np.hstack([self.log_average, averages]))

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """Several sets of genes in the same cells as one, in which each gene follows only its own set's covariates."""
        slopes = [linalg.block_diag(*level) for level in zip(*(part.slopes for part in parts), strict=True)]
        values, averages = np.vstack([part.values for part in parts]), np.hstack([part.log_average for part in parts])
        return cls(values, parts[0].level, np.array(slopes), averages)

    def select(self, genes: NDArray | slice = slice(None), cells: NDArray | slice = slice(None)) -> Self:
        return type(self)(self.values[:, cells], self.level[cells], self.slopes[:, genes], self.log_average[:, genes])

    def log_factors(self, cells: NDArray | slice = slice(None), genes: NDArray | slice = slice(None)) -> NDArray:
        """(gene, cell) values of b . w - log Z."""
        covariates, averages = self.values[:, cells], self.log_average[:, genes]
        found = np.empty((averages.shape[1], covariates.shape[1]), np.float32)
        for level, own in (runs := _runs(self.level[cells])).items():
            part = (self.slopes[level, genes] @ covariates[:, own]).clip(-FURTHEST, FURTHEST)
            found[:, own if len(runs) > 1 else slice(None)] = part - averages[level, :, None]
        return found

    def log_factors_at(self, genes: NDArray[np.integer], cells: NDArray[np.integer]) -> NDArray[np.float32]:
        """The same, for single entries."""
        level = self.level[cells]
        found = np.vecdot(self.slopes[level, genes], self.values.T[cells])
        return found.clip(-FURTHEST, FURTHEST) - self.log_average[level, genes]

    def reach(self, cells: NDArray[np.intp]) -> tuple[float, float]:
        """Bounds on every gene's log factor in some cells of one level."""
        covariates, level = self.values[:, cells], self.level[cells[0]]
        ends = self.slopes[level] * np.array([covariates.min(axis=1), covariates.max(axis=1)])[:, None, :]
        low, high = np.sort(ends, axis=0).sum(axis=2).clip(-FURTHEST, FURTHEST) - self.log_average[level][None, :]
        return float(low.min()), float(high.max())


def _runs(level: NDArray) -> dict[int, NDArray[np.intp]]:
    """The positions at each level, in order."""
    order = np.argsort(level, kind="stable")
    present, firsts = np.unique(level[order], return_index=True)
    return dict(zip(present.tolist(), np.split(order, firsts)[1:], strict=True))


def _regress(
    counts: NDArray, sizes: NDArray, sample: NDArray, covariates: NDArray, centre: NDArray, scale: float, steps: int
) -> NDArray[np.float32]:
    """(gene, covariate) slopes under a t prior about ``centre``, by Fisher scoring with each sample's mu profiled out.

    A cell has the score (x - m) / (1 + delta m) and the information m / (1 + delta m), with delta taken by moments.
    The t prior is a Normal one whose variance is renewed at each step, as in expectation-maximisation.
    """
    firsts = np.flatnonzero(np.diff(sample, prepend=-1))
    lengths, size = np.diff(firsts, append=len(sample)), len(covariates)
    runs = [slice(first, first + length) for first, length in zip(firsts, lengths, strict=True)]
    upper = np.triu_indices(size)
    products = covariates[upper[0]] * covariates[upper[1]]

    slopes, variance = centre.astype(float), np.full(centre.shape, 0.5)
    delta, kept = np.ones((len(counts), 1), np.float32), counts
    for _ in range(steps):
        mean = sizes * np.exp((slopes.astype(np.float32) @ covariates).clip(-FURTHEST, FURTHEST))
        mu = (np.add.reduceat(kept, firsts, axis=1) + np.float32(0.01)) / np.add.reduceat(mean, firsts, axis=1)
        mean *= np.repeat(mu, lengths, axis=1)
        kept = np.minimum(counts, mean + _MOST_SDS * np.sqrt(0.25 + mean * (1 + np.maximum(delta, 0.5) * mean)))
        score = kept - mean
        delta = ((np.vecdot(score, score) - kept.sum(axis=1)) / np.vecdot(mean, mean)).clip(0.01, 30)[:, None]
        damping = 1 / (1 + delta * mean)
        score *= damping
        weight = mean * damping

        information = np.empty((len(counts), size, size))
        information[:, upper[0], upper[1]] = information[:, upper[1], upper[0]] = weight @ products.T
        totals = np.add.reduceat(weight, firsts, axis=1).astype(float)
        means = np.stack([weight[:, run] @ covariates[:, run].T for run in runs], axis=1) / totals[..., None]
        information -= (means * totals[..., None]).mT @ means
        pull = score @ covariates.T - np.vecmat(np.add.reduceat(score, firsts, axis=1), means)

        covariance = np.linalg.inv(information + np.eye(size)[None] / variance[:, None, :])
        step = np.matvec(covariance, pull - (slopes - centre) / variance)
        slopes += step / np.maximum(1, np.linalg.norm(step, axis=1, keepdims=True) / 0.7)
        squares = (slopes - centre) ** 2 + np.diagonal(covariance, axis1=1, axis2=2)
        variance = (_FREEDOM * scale**2 + squares) / (_FREEDOM + 1)
    return slopes.astype(np.float32)
