"""BASiCS's three tests of whether a gene differs between two fits (Vallejos et al. 2016; Eling et al. 2018)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.calls import efdr
from pyvalid.analysis.calls.changes import QUANTITIES, Outcome
from pyvalid.analysis.calls.symbols import with_symbols
from pyvalid.analysis.differential.groups import symbols_of
from pyvalid.analysis.differential.offset import Pair
from pyvalid.analysis.differential.options import Criteria
from pyvalid.analysis.draws import holds_its_counts, in_pieces, medians, pairing, rarely_seen, rows, unmixed
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import median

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
        return np.where(self.places >= 0, [values(self.fits[side])[self.places[side]] for side in (0, 1)], missing)

    @cached_property
    def places(self) -> NDArray[np.intp]:
        """(fit, gene): where each gene stands in each fit, or -1."""
        return np.array([fit.counts.genes.get_indexer(self.genes) for fit in self.fits])

    @cached_property
    def mu(self) -> NDArray[np.float64]:
        """(fit, gene) posterior medians."""
        return self.of_both(partial(medians, name="mu"), np.nan)

    @cached_property
    def symbols(self) -> pd.Series | None:
        return symbols_of(self.fits)

    def unlisted(self, absent: NDArray[np.bool_]) -> efdr.Obstacles:
        """The obstacles that come before any rule's own. ``absent`` is (fit, gene): whose data lack the gene."""
        return [
            ("in neither fit", (self.places < 0).all(axis=0)),
            (efdr.UNCHOSEN, ~self.genes.isin(self.chosen)),
            *((f"not in the fit of {label}", lacks) for label, lacks in zip(self.labels, absent, strict=True)),
        ]

    def unmixed(self, test: str) -> NDArray[np.bool_]:
        """Which genes have too few effective draws in a fit that has them."""
        block, least = QUANTITIES[test].block, self.criteria.min_ess
        if least is None or block not in self.fits[0].draws:
            return np.zeros(len(self.genes), bool)
        return self.of_both(partial(unmixed, name=block, min_ess=least), False).any(axis=0)

    def outcome(self, test: str, table: pd.DataFrame, obstacles: efdr.Obstacles) -> Outcome:
        table = with_symbols(table.assign(reason=efdr.reasons(obstacles)), self.symbols)
        return Outcome.of(
            table, table.index, QUANTITIES[test], self.criteria.folds[test], self.criteria.rule, self.labels
        )

    def tails(self, test: str, offset: float) -> NDArray[np.float64]:
        """(2, gene): the median change in paired draws, and the probability that its size exceeds the threshold."""
        quantity, paired, shared = QUANTITIES[test], pairing(*self.fits), (self.places >= 0).all(axis=0)
        threshold, at = quantity.from_fold(self.criteria.folds[test]), self.places[:, shared]
        divisor, found = offset if test == "mean" else 1.0, np.full((2, len(self.genes)), np.nan)

        def of_some(which: slice) -> list[NDArray]:
            first, second = (
                rows(fit, quantity.block, genes[which], None).take(draws, axis=1).astype(float)
                for fit, genes, draws in zip(self.fits, at, paired, strict=True)
            )
            with np.errstate(divide="ignore", invalid="ignore"):  # a draw can underflow to 0 in float32
                change = np.log2(first / divisor / second) if quantity.is_ratio else first - second
                middle = median(change)
            # Every change exceeds a threshold of 0, so BASiCS then asks how one-sided the posterior is.
            prob = (np.abs(change) > threshold).mean(axis=1) if threshold else np.abs(np.sign(change).mean(axis=1))
            return [middle, np.where(np.isnan(middle), np.nan, prob)]

        if quantity.block in self.fits[0].draws:
            found[:, shared] = in_pieces(of_some, len(at[0]), len(paired[0]))
        return found


def basics_outcomes(aligned: AlignedFits, offset: float) -> dict[str, Outcome]:
    """Each test that the fits allow, with calls by the tail probability."""

    def test(name: str, obstacles: efdr.Obstacles) -> Outcome:
        quantity, (change, tail), criteria = QUANTITIES[name], aligned.tails(name, offset), aligned.criteria
        first, second = aligned.of_both(partial(medians, name=quantity.block), np.nan)
        columns = {"first": first / offset if name == "mean" else first, "second": second, quantity.change: change}
        table = pd.DataFrame(columns | {"tail_prob": tail, "prob": tail}, index=aligned.genes)
        # Only a posterior that spills over both thresholds has a high tail probability and a small median.
        undecided = (tail > criteria.min_prob) & (np.abs(change) < quantity.from_fold(criteria.folds[name]))
        own = [(efdr.LOW_ESS, aligned.unmixed(name) | ~np.isfinite(change)), (_NO_DIRECTION, undecided)]
        return aligned.outcome(name, table, [*aligned.unlisted(aligned.places < 0), *obstacles, *own])

    rare = efdr.TOO_RARE, aligned.of_both(rarely_seen, True).any(axis=0)
    mean = test("mean", [("no counts in either group", aligned.of_both(_empty, True).all(axis=0))])
    untested = ~mean.table["reason"].isin(["", efdr.UNCHOSEN]).to_numpy()
    moved = [(efdr.MEAN_DIFFERS, mean.calls.called), ("its mean was not tested", untested)]
    outcomes = {"mean": mean, "dispersion": test("dispersion", [rare, *moved])}
    return outcomes | ({"residual": test("residual", [rare])} if "epsilon" in aligned.fits[0].draws else {})


def _empty(fit: Fit) -> NDArray[np.bool_]:
    return np.diff(fit.counts.matrix.indptr) == 0 if holds_its_counts(fit) else np.zeros(len(fit.counts.genes), bool)
