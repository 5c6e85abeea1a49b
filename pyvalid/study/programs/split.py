"""Splitting genes' over-dispersion into what programs explain, what a few cells bring, and what is their own.

A gene is fitted again, by the same model and under the same priors, with the cells' scores as covariates. The
over-dispersion that is left is its own. It is fitted once more with its few most extreme counts taken out.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.study.cells import strays
from pyvalid.study.cells.covariates import Covariates
from pyvalid.study.cells.passes import tally_counts
from pyvalid.study.cells.subset import Subset
from pyvalid.study.design.matrix import Change
from pyvalid.study.group import QUANTILES, GroupFit
from pyvalid.study.inference.estimates import estimate

FEW = 0.02
"""The most cells of a level that are few, as a share."""
# A gene is fitted without its extreme counts only if they make this share of its variance beyond counting noise.
_WORTH_REFITTING = 0.5
# Scores beyond about this many sds count on a log scale. A gene rises about in step with a program, not exponentially.
_BEND = 1.5
# The slope on a score that is mostly noise is too unsure to be steepened further.
_LEAST_RELIABILITY = 0.5


@dataclass(frozen=True, eq=False)
class Split:
    """Some genes of a group, in the cells of its subset."""

    group: GroupFit
    fit: GroupFit
    """Each gene given the programs, as it is, and without its extreme counts."""
    rows: NDArray[np.intp]
    """(3, gene): where those three stand among the genes of ``fit``, and then of ``group``."""
    slopes: NDArray[np.float32]
    """(level, gene, program): the change in log expression with one sd of a score."""
    spreads: NDArray[np.float32]
    """(program, sample) variances of the scores."""

    @classmethod
    def of(cls, group: GroupFit, genes: NDArray[np.intp], changes: dict[str, Change], *, trim: bool = True) -> Self:
        """``genes`` are positions among the fitted ones."""
        cells = group.cells
        level, programs, size = group.design.strata[cells.sample], group.programs, len(genes)
        plain = cells.covariates or _unadjusted(level, cells.counts.shape[0])

        folds = {}
        for positions, scores in programs.apart_from(genes, cells, group.tally.rough_delta):
            given = Covariates.of(np.vstack([np.arcsinh(scores / _BEND), plain.values]), level)
            folds[tuple(positions)] = (
                cells.regress(genes[positions], given) if len(programs) else plain.select(genes[positions])
            )
        order = np.concatenate([*folds])
        slopes = np.concatenate([fold.slopes[..., : len(programs)] for fold in folds.values()], axis=1)

        refit, trimmed = np.zeros(size, bool), [cells.counts[:0]]
        for block in cells.blocks(np.arange(size * trim)):
            refit[block], counts = _trimmed(cells, genes[block], group.design.strata)
            trimmed.append(sparse.csr_array(counts[refit[block]]))
        # If the subset is all the cells, the group's own fit gives each gene as it is.
        again = genes if len(cells.sample) < len(group.members) else genes[:0]
        source = np.concatenate([genes[order], again, genes[refit]])
        whole = size + np.arange(size) if len(again) else len(source) + genes
        rows = np.array([np.argsort(order), whole, np.where(refit, size + len(again) + refit.cumsum() - 1, whole)])
        tally = tally_counts(
            sparse.vstack([cells.counts[source[: size + len(again)]], *trimmed], format="csr").astype(np.int32),
            cells.sample,
            size_factors=cells.size_factors,
            most_strays=None if len(group.set_aside) else 0,
            covariates=[Covariates.stacked([*folds.values(), plain.select(source[size:])])],
        ).tally
        tally = replace(tally, log_kept=group.tally.log_kept[source], log_diluted=group.tally.log_diluted[source])
        found = estimate(tally, group.design, group.priors, changes)
        fit = replace(group, fitted=group.fitted[source], tally=tally, estimates=found, subset=None)
        fit.__dict__["shift_errors"] = group.shift_errors  # they come from all the genes
        scores = cells.centred(Covariates.of(np.arcsinh(programs.whole_scores / _BEND), level).values)
        spreads = cells.total(scores**2) / cells.sizes[None, :]
        return cls(group, fit, rows, slopes[:, rows[0]], spreads)

    def change(self, name: str, change: Change, test: str) -> NDArray[np.float64]:
        """(3, gene, quantile) of a change: given the programs, as it is, and without the extreme counts."""
        found = (fit.evidence(name, change)[test].marginal for fit in (self.fit, self.group))
        return np.vstack([each.quantiles(QUANTILES) for each in found])[self.rows]

    def log_delta(self) -> NDArray[np.float64]:
        """The same for log delta in the average sample."""
        found = (fit.estimates for fit in (self.fit, self.group))
        return np.vstack([each.epsilon.quantiles(QUANTILES) + each.trend[:, None] for each in found])[self.rows]

    def program(self, genes: NDArray[np.intp], high: NDArray[np.bool_], low: NDArray[np.bool_]) -> NDArray[np.intp]:
        """The program that adds most variance to each gene in the (gene, sample) ``high`` over the ``low``, or -1."""
        if not len(self.spreads):
            return np.full(len(genes), -1)
        weights = high / high.sum(axis=1, keepdims=True) - low / np.maximum(low.sum(axis=1, keepdims=True), 1)
        strata, added = self.fit.design.strata, np.zeros(self.slopes[0, genes].shape)
        for level in np.unique(strata[weights.any(axis=0)]):
            added += self.slopes[level, genes] ** 2 * (weights[:, strata == level] @ self.spreads.T[strata == level])
        return added.argmax(axis=1)

    def brought(self, genes: NDArray[np.intp], high: NDArray[np.bool_], low: NDArray[np.bool_]) -> NDArray[np.float64]:
        """How much more variance of its log expression each gene has in ``high``, because programs vary more there.

        Noise in a score flattens the slope on it by the score's reliability, which is the share of its variance that is
        not noise. That is undone here.
        """
        high, low = (side / np.maximum(side.sum(axis=1, keepdims=True), 1) for side in (high, low))
        by_level = high @ np.eye(len(self.slopes))[self.fit.design.strata]
        programs, cells = self.group.programs, self.group.cells
        variance = high @ (cells.total(programs.whole_scores**2) / cells.sizes[None, :]).T
        reliability = np.maximum(1 - programs.noise[None, :] / variance, _LEAST_RELIABILITY)
        rise = (high - low) @ self.spreads.T / reliability**2
        return np.einsum("gl,lgp,gp->g", by_level, self.slopes[:, genes] ** 2, rise)


def _unadjusted(level: NDArray[np.intp], genes: int) -> Covariates:
    slopes = np.zeros((level.max() + 1, genes, 0), np.float32)
    return Covariates(np.zeros((0, len(level)), np.float32), level.astype(np.int32), slopes, slopes.sum(axis=2))


def _trimmed(cells: Subset, genes: NDArray[np.intp], strata: NDArray[np.intp]) -> tuple[NDArray[np.bool_], NDArray]:
    """Whether extreme counts matter to each gene, and its counts with those put back to about their mean.

    They are found as stray counts are, but in each level apart, and in up to ``FEW`` of its cells.
    """
    counts, sizes = cells.dense(genes)
    sizes, mean, trimmed = np.broadcast_to(sizes, counts.shape), cells.mean(counts, sizes), counts.copy()
    sums = [
        cells.total(each).astype(float) for each in (counts, counts * sizes, counts * (counts - 1), sizes, sizes**2)
    ]
    gene, cell = np.nonzero(counts > np.maximum(mean, 1))
    matter, level_of = np.zeros(len(genes), bool), strata[cells.sample[cell]]
    for level in np.unique(strata):
        own, here = strata == level, np.flatnonzero(level_of == level)
        extremes = strays.Extremes(len(genes), int(FEW * cells.sizes[own].sum()) + 2)
        extremes.offer(gene[here], cell[here], counts[gene[here], cell[here]], mean[gene[here], cell[here]])
        entries = extremes.entries()
        sample, factor = (own.cumsum() - 1)[cells.sample[entries["cell"]]], sizes[entries["gene"], entries["cell"]]
        entries = entries[
            strays.caps(entries, extremes.size, sample, factor, [each[:, own] for each in sums]) < entries["count"]
        ]
        trimmed[entries["gene"], entries["cell"]] = 0
        totals, weighted, pairs, exposure, squares = (each[:, own] for each in sums)
        excess = strays.moment_delta(totals / exposure, weighted, pairs, squares) * (
            (totals / exposure) ** 2 * squares
        ).sum(axis=1)
        lost = np.bincount(
            entries["gene"], (entries["count"] - mean[entries["gene"], entries["cell"]]) ** 2, len(genes)
        )
        matter |= lost > _WORTH_REFITTING * excess
    return matter, np.where(trimmed == counts, counts, cells.mean(trimmed, sizes).round())
