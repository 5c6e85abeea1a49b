"""The three tests of whether a gene differs between two fits (Vallejos et al. 2016; Eling et al. 2018)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis import calls
from pyvalid.analysis.calls import Calls, Obstacles, Rule
from pyvalid.analysis.draws import median, medians, pairing, pieces, rows
from pyvalid.analysis.offset import Pair
from pyvalid.posterior.fit import Fit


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
        change, prob = np.full((2, len(self.genes)), np.nan)
        change[shared], prob[shared] = self._tails(quantity, self.genes[shared], threshold, offset)
        unmixed = [
            self.aligned(side, self.rule.unmixed(fit, quantity.block), True) for side, fit in enumerate(self.fits)
        ]
        reason = calls.reasons(
            [
                ("in neither fit", absent[0] & absent[1]),
                *((f"not in the fit of {label}", lacks) for label, lacks in zip(self.labels, absent, strict=True)),
                *obstacles,
                (calls.LOW_ESS, unmixed[0] | unmixed[1] | np.isnan(change)),
                # Only a posterior that spills over both thresholds gets here.
                ("too uncertain to have a direction", (prob > self.rule.min_prob) & (np.abs(change) < threshold)),
            ]
        )
        found = self.rule.call(np.where(reason == "", prob, np.nan))
        kinds = [reason != "", found.called & (change > 0), found.called]
        call = np.select(kinds, [calls.NOT_TESTED, *map(higher_in, self.labels)], calls.NO_CALL)
        columns = {"first": estimates[0] / offset, "second": estimates[1], quantity.change: change, "prob": prob}
        return Outcome(pd.DataFrame(columns | {"call": call, "reason": reason}, index=self.genes), found, threshold)

    def _tails(self, quantity: Quantity, genes: pd.Index, threshold: float, offset: float) -> NDArray[np.float64]:
        """The median change of each gene, and the probability that its size exceeds the threshold."""
        paired, at = pairing(*self.fits), [fit.counts.genes.get_indexer(genes) for fit in self.fits]
        parts = []
        for which in pieces(len(genes), len(paired[0])):
            first, second = (
                rows(self.fits[side], quantity.block, at[side][which]).take(paired[side], axis=1) for side in (0, 1)
            )
            with np.errstate(divide="ignore", invalid="ignore"):  # a draw can underflow to 0 in float32
                change = np.log2(first / offset / second) if quantity.is_ratio else first - second
                middle = median(change)
            # Every change exceeds a threshold of 0, so BASiCS then asks how one-sided the posterior is.
            prob = (np.abs(change) > threshold).mean(axis=1) if threshold else np.abs(np.sign(change).mean(axis=1))
            parts.append([middle, np.where(np.isnan(middle), np.nan, prob)])
        return np.concatenate(parts, axis=1)


def higher_in(label: str) -> str:
    return f"higher in {label}"
