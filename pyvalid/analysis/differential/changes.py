"""The three tests of whether a gene differs between two fits (Vallejos et al. 2016; Eling et al. 2018)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.calls import efdr as calls
from pyvalid.analysis.calls.efdr import Calls, Obstacles, Rule
from pyvalid.analysis.differential.learned import change_probabilities
from pyvalid.analysis.differential.offset import Pair
from pyvalid.analysis.draws import in_pieces, median, medians, pairing, rows
from pyvalid.analysis.outliers import ONE_CELL, rests_on_one_cell
from pyvalid.posterior.fit import Fit

CHANGE_PRIORS = ("learned", "basics")
UNCHOSEN = "not among the chosen genes"
_NO_DIRECTION = "too uncertain to have a direction"


class Quantity(NamedTuple):
    block: str
    title: str
    change: str
    """The column of the change: a positive block's is a log2 ratio, and epsilon's a difference of natural logs."""

    @property
    def is_ratio(self) -> bool:
        return self.change == "log2_fold_change"

    def from_fold(self, fold: float) -> float:
        return float(np.log2(fold) if self.is_ratio else np.log(fold))


QUANTITIES = {
    "mean": Quantity("mu", "mean", "log2_fold_change"),
    "dispersion": Quantity("delta", "over-dispersion", "log2_fold_change"),
    "residual": Quantity("epsilon", "residual over-dispersion", "difference"),
}


@dataclass(frozen=True, eq=False)
class Outcome:
    """One test of every gene."""

    table: pd.DataFrame
    calls: Calls
    threshold: float
    """On the scale of the table's change."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two fits, aligned by gene name."""

    fits: Pair[Fit]
    labels: Pair[str]
    rule: Rule
    genes: pd.Index
    """Every gene of either fit, and any other that the user asked about."""
    chosen: pd.Index
    """The genes to test. The others still help to find the offset and the prior on changes."""
    change_prior: str

    def aligned(self, side: int, values: NDArray, missing: float) -> NDArray:
        """One fit's value for each of its genes, in the order of ``genes``."""
        at = self.fits[side].counts.genes.get_indexer(self.genes)
        return np.where(at >= 0, values[at], missing)

    def estimates(self, block: str) -> Pair[NDArray[np.float64]]:
        first, second = (self.aligned(side, medians(fit, block), np.nan) for side, fit in enumerate(self.fits))
        return first, second

    def test(
        self, quantity: Quantity, estimates: Pair[NDArray], fold: float, obstacles: Obstacles, offset: float = 1.0
    ) -> Outcome:
        """Is the first fit's value, over ``offset``, more than ``fold`` times away from the second's?"""
        threshold, absent = quantity.from_fold(fold), [~self.genes.isin(fit.counts.genes) for fit in self.fits]
        shared = ~absent[0] & ~absent[1]
        change, tail, prob = np.full((3, len(self.genes)), np.nan)
        change[shared], tail[shared] = self._tails(quantity, self._positions(shared), threshold, offset)
        unmixed = [self.aligned(side, self.rule.unmixed(self.fits[side], quantity.block), True) for side in (0, 1)]
        obstacles = [
            *((f"not in the fit of {label}", lacks) for label, lacks in zip(self.labels, absent, strict=True)),
            *obstacles,
            (calls.LOW_ESS, unmixed[0] | unmixed[1] | ~np.isfinite(change)),
        ]
        if self.change_prior == "learned" and quantity.block != "mu":
            obstacles.append((ONE_CELL, np.where(change > 0, *self._on_one_cell)))
        if self.change_prior == "basics":
            # Only a posterior that spills over both thresholds has a high tail probability and a small median.
            obstacles.append((_NO_DIRECTION, (tail > self.rule.min_prob) & (np.abs(change) < threshold)))
            prob = tail
        elif (usable := calls.reasons(obstacles) == "").any():
            at = self._positions(usable)
            up, down = change_probabilities(self.fits, quantity.block, at, np.log(offset), np.log(fold))
            prob[usable] = np.where(change[usable] > 0, up, down)
        unknown = "in neither fit", absent[0] & absent[1]
        reason = calls.reasons([unknown, (UNCHOSEN, ~self.genes.isin(self.chosen)), *obstacles])
        prob = np.where(reason == "", prob, np.nan)
        found = self.rule.call(prob)
        kinds = [reason != "", found.called & (change > 0), found.called]
        call = np.select(kinds, [calls.NOT_TESTED, *map(higher_in, self.labels)], calls.NO_CALL)
        columns = {"first": estimates[0] / offset, "second": estimates[1], quantity.change: change, "tail_prob": tail}
        table = pd.DataFrame(columns | {"prob": prob, "call": call, "reason": reason}, index=self.genes)
        return Outcome(table, found, threshold)

    @cached_property
    def _on_one_cell(self) -> list[NDArray[np.bool_]]:
        return [self.aligned(side, rests_on_one_cell(fit), False) for side, fit in enumerate(self.fits)]

    def _positions(self, among: NDArray[np.bool_]) -> Pair[NDArray[np.intp]]:
        first, second = (fit.counts.genes.get_indexer(self.genes[among]) for fit in self.fits)
        return first, second

    def _tails(self, quantity: Quantity, at: Pair[NDArray], threshold: float, offset: float) -> NDArray[np.float64]:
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


def higher_in(label: str) -> str:
    return f"higher in {label}"
