"""The three tests of whether a gene differs between two fits (Vallejos et al. 2016; Eling et al. 2018)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.calls import efdr as calls
from pyvalid.analysis.calls.changes import QUANTITIES, Outcome, Quantity
from pyvalid.analysis.differential.learned import change_probabilities
from pyvalid.analysis.differential.offset import Pair
from pyvalid.analysis.differential.options import Criteria
from pyvalid.analysis.draws import in_pieces, medians, pairing, rests_on_one_cell, rows
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import median

UNCHOSEN = "not among the chosen genes"
_NO_DIRECTION = "too uncertain to have a direction"


@dataclass(frozen=True, eq=False)
class AlignedFits:
    """Two fits, aligned by gene name."""

    fits: Pair[Fit]
    labels: Pair[str]
    criteria: Criteria
    genes: pd.Index
    """Every gene of either fit, and any other that the user asked about."""
    chosen: pd.Index
    """The genes to test. The others still help to find the offset and the prior on changes."""

    def of_both(self, values: Callable[[Fit], NDArray], missing: float) -> NDArray:
        """(fit, gene): each fit's value for each of its genes, in the order of ``genes``."""
        return np.where(self._places >= 0, [values(self.fits[side])[self._places[side]] for side in (0, 1)], missing)

    @cached_property
    def medians(self) -> dict[str, NDArray[np.float64]]:
        """(fit, gene) posterior medians of each block that can be tested."""
        blocks = [each.block for each in QUANTITIES.values() if each.block in self.fits[0].draws]
        return {block: self.of_both(partial(medians, name=block), np.nan) for block in blocks}

    @cached_property
    def _places(self) -> NDArray[np.intp]:
        """(fit, gene): where each gene stands in each fit, or -1."""
        return np.array([fit.counts.genes.get_indexer(self.genes) for fit in self.fits])

    def test(self, test: str, obstacles: calls.Obstacles, offset: float = 1.0) -> Outcome:
        """Is the first fit's value, over ``offset``, further from the second's than the test's least fold?"""
        quantity, fold, rule = QUANTITIES[test], self.criteria.folds[test], self.criteria.rule
        threshold, absent = quantity.from_fold(fold), self._places < 0
        shared = ~absent[0] & ~absent[1]
        change, tail, prob = np.full((3, len(self.genes)), np.nan)
        change[shared], tail[shared] = self._tails(quantity, self._places[:, shared], threshold, offset)
        unmixed = self.of_both(lambda fit: rule.unmixed(fit, quantity.block), True)
        obstacles = [
            *((f"not in the fit of {label}", lacks) for label, lacks in zip(self.labels, absent, strict=True)),
            *obstacles,
            (calls.LOW_ESS, unmixed[0] | unmixed[1] | ~np.isfinite(change)),
        ]
        if self.criteria.change_prior == "learned" and quantity.block != "mu":
            obstacles.append(
                ("its variation rests on one cell", np.where(change > 0, *self.of_both(rests_on_one_cell, False)))
            )
        if self.criteria.change_prior == "basics":
            # Only a posterior that spills over both thresholds has a high tail probability and a small median.
            obstacles.append((_NO_DIRECTION, (tail > rule.min_prob) & (np.abs(change) < threshold)))
            prob = tail
        elif (usable := calls.reasons(obstacles) == "").any():
            at = self._places[:, usable]
            up, down = change_probabilities(self.fits, quantity.block, at, np.log(offset), np.log(fold))
            prob[usable] = np.where(change[usable] > 0, up, down)
        unknown = "in neither fit", absent[0] & absent[1]
        reason = calls.reasons([unknown, (UNCHOSEN, ~self.genes.isin(self.chosen)), *obstacles])
        estimates = self.medians[quantity.block]
        columns = {"first": estimates[0] / offset, "second": estimates[1], quantity.change: change, "tail_prob": tail}
        table = pd.DataFrame(columns | {"prob": prob, "reason": reason}, index=self.genes)
        return Outcome.of(table, quantity, fold, rule, self.labels)

    def _tails(self, quantity: Quantity, at: NDArray, threshold: float, offset: float) -> NDArray[np.float64]:
        """The median change of each gene, and the probability that its size exceeds the threshold."""
        paired = pairing(*self.fits)

        def tails(which: slice) -> list[NDArray]:
            first, second = (
                rows(fit, quantity.block, genes[which], None).take(draws, axis=1).astype(float)
                for fit, genes, draws in zip(self.fits, at, paired, strict=True)
            )
            with np.errstate(divide="ignore", invalid="ignore"):  # a draw can underflow to 0 in float32
                change = np.log2(first / offset / second) if quantity.is_ratio else first - second
                middle = median(change)
            # Every change exceeds a threshold of 0, so BASiCS then asks how one-sided the posterior is.
            prob = (np.abs(change) > threshold).mean(axis=1) if threshold else np.abs(np.sign(change).mean(axis=1))
            return [middle, np.where(np.isnan(middle), np.nan, prob)]

        return in_pieces(tails, len(at[0]), len(paired[0]))
