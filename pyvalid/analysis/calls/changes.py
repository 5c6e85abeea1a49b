"""The three tests of a change between two groups: their thresholds, and their tables of calls."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.calls import EFDR, FOLD, MIN_PROB
from pyvalid.analysis.calls.efdr import NO_CALL, NOT_TESTED, WITHHELD, Calls, Rule
from pyvalid.support.errors import InputError
from pyvalid.support.options import options_of

_NEAREST = 3
LEVELS = ("first_level", "second_level")
"""The columns that name the levels of the columns first and second."""

type Columns = pd.DataFrame | Mapping[Hashable, Any]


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


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """What counts as a change, and how sure a list of them has to be.

    Parameters
    ----------
    mean_fold, dispersion_fold, residual_fold
        The least change that counts in mu, delta and exp(epsilon). 1 tests only the direction.
    efdr
        The most that the expected false discovery rate of each test may be.
    min_prob
        A call needs a probability above this.
    """

    mean_fold: float = FOLD
    dispersion_fold: float = FOLD
    residual_fold: float = FOLD
    efdr: float = EFDR
    min_prob: float = MIN_PROB

    def __post_init__(self) -> None:
        _ = self.rule
        for test, fold in self.folds.items():
            if not 1 <= fold <= 1000:
                raise InputError(f"`{test}_fold` is a fold change from 1 to 1,000, such as 1.5, not a log ({fold}).")

    @property
    def rule(self) -> Rule:
        return Rule(self.efdr, self.min_prob)

    @property
    def folds(self) -> dict[str, float]:
        return {test: getattr(self, f"{test}_fold") for test in QUANTITIES}


@options_of(Thresholds)
class ThresholdOptions(TypedDict, total=False):
    mean_fold: float
    dispersion_fold: float
    residual_fold: float
    efdr: float
    min_prob: float


@dataclass(frozen=True, eq=False)
class Outcome:
    """One test of every gene."""

    table: pd.DataFrame
    calls: Calls
    quantity: Quantity
    fold: float

    @classmethod
    def of(
        cls, given: Columns, genes: pd.Index, quantity: Quantity, fold: float, rule: Rule, labels: Sequence[str]
    ) -> Self:
        """Make the calls from columns that hold the change, ``prob`` and ``reason``. ``labels`` are for up and down."""
        columns = dict(given.items())
        reason = columns.pop("reason")
        untested = np.asarray(reason) != ""
        found = rule.call(prob := np.where(untested, np.nan, columns["prob"]))
        kinds = [untested, found.called & (np.asarray(columns[quantity.change]) > 0), found.called]
        call = np.select(kinds, [NOT_TESTED, *map(higher_in, labels)], NO_CALL)
        columns |= {"prob": prob, "call": call, "reason": reason}
        return cls(pd.DataFrame(columns, genes), found, quantity, fold)

    def withholding(self, reasons: NDArray[np.object_], seeming: NDArray, rule: Rule, labels: Sequence[str]) -> Self:
        """The list made again from the genes that have no reason to be withheld, so that it keeps its EFDR.

        Of the others, those that were called are marked as withheld, and so are those with a ``seeming`` change.
        """
        table, held = self.table, reasons != ""
        if not (withheld := held & (self.calls.called | seeming) & (np.asarray(table["reason"]) == "")).any():
            return self
        without = table.assign(reason=table["reason"].mask(held, WITHHELD))
        rest = self.of(without, table.index, self.quantity, self.fold, rule, labels)
        call = rest.table["call"].mask(held, table["call"]).mask(withheld, WITHHELD)
        table = table.assign(call=call, reason=table["reason"].mask(withheld, reasons))
        return replace(self, table=table, calls=replace(rest.calls, tested=self.calls.tested))

    @property
    def untested(self) -> pd.Series:
        """How many genes were left out, for each reason."""
        return self.table["reason"][np.asarray(self.table["call"]) == NOT_TESTED].value_counts()

    @cached_property
    def ranked(self) -> pd.DataFrame:
        """The table with the calls first, the surest and largest at the top."""
        return calls_first(self.table, self.quantity)


def in_full(outcomes: Mapping[str, Outcome], test: str, labels: Sequence[str]) -> pd.DataFrame:
    """A test's table as it stands alone in a paper: with its two levels named, and with the change in mean."""
    table, mean = outcomes[test].table, outcomes["mean"]
    more = {} if test == "mean" else {"mean_log2_fold_change": mean.table[mean.quantity.change]}
    return table.assign(**more, **dict(zip(LEVELS, labels, strict=True)))


def calls_first(table: pd.DataFrame, quantity: Quantity) -> pd.DataFrame:
    """The rows of one list or of many: calls, then any that were withheld, each with the surest and largest first."""
    call, change, prob = (np.asarray(table[name]) for name in ("call", quantity.change, "prob"))
    kind = np.select([call == WITHHELD, call == NO_CALL, call == NOT_TESTED], [1, 2, 3], 0)
    # Without rounding, the many genes that are certain would be ordered by rounding error.
    return table.iloc[np.lexsort([-np.abs(change), -prob.round(6), kind])]


def overview(outcomes: Mapping[str, Outcome], labels: Sequence[str]) -> pd.DataFrame:
    """One row for each test."""
    table = {
        test: {"fold": outcome.fold, **outcome.calls.facts()}
        | {call: int((np.asarray(outcome.table["call"]) == call).sum()) for call in map(higher_in, labels)}
        for test, outcome in outcomes.items()
    }
    return pd.DataFrame.from_dict(table, orient="index").rename_axis("test")


def reach(outcomes: Mapping[str, Outcome]) -> pd.DataFrame:
    """One row for each test, about the genes that were tested and not called.

    ``missed_fold`` is the far end of the median gene's 95% interval, and ``missed_fold_90`` that of the gene at the
    90th centile. ``nearest`` names those with the highest ``prob``.
    """
    rows: dict[str, tuple[float | str, ...]] = {}
    for test, outcome in outcomes.items():
        table = outcome.table
        if not (uncalled := np.asarray(table["call"]) == NO_CALL).any():
            rows[test] = (np.nan, np.nan, "", np.nan)
            continue
        parts = table["low"], table["high"], table["prob"], table.index, table.get("symbol", table.index)
        low, high, prob, genes, symbols = (np.asarray(each)[uncalled] for each in parts)
        far = np.nanquantile(np.maximum(-low, high), [0.5, 0.9]) / outcome.quantity.from_fold(np.e)
        top = np.argsort(-prob, kind="stable")[:_NEAREST]
        nearest = ", ".join(f"{symbols[at] or genes[at]} ({prob[at]:.2f})" for at in top)
        rows[test] = (*np.exp(far.clip(max=50)), nearest, prob[top[0]])
    columns = ["missed_fold", "missed_fold_90", "nearest", "nearest_prob"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("test")


def higher_in(label: str) -> str:
    return f"higher in {label}"
