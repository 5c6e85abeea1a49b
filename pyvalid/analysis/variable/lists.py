"""From the evidence about each gene to the lists of highly and lowly variable ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.calls.efdr import LOW_ESS, NO_CALL, NOT_TESTED, WITHHELD, Calls, Obstacles, Rule, reasons
from pyvalid.analysis.variable import MEASURES, PERCENTILE, SHARE_CUTS
from pyvalid.support.errors import InputError

HIGH, LOW = "highly variable", "lowly variable"


class Evidence(Protocol):
    """What a rule knows of the genes, in their own order."""

    @property
    def estimates(self) -> pd.DataFrame:
        """``mu``, ``delta`` and the measure that is tested."""

    @property
    def obstacles(self) -> Obstacles:
        """Which genes have too few counts to be tested."""

    @property
    def remarks(self) -> dict[str, NDArray]:
        """Further columns for the table of genes."""

    @property
    def shares(self) -> pd.DataFrame:
        """The variance decomposition, in columns (scope, part)."""

    def tails(self, high: float, low: float) -> NDArray[np.float64]:
        """(2, gene): the probabilities that the measure is above ``high``, and that it is below ``low``."""

    def rank(self, genes: pd.DataFrame) -> list[NDArray]:
        """Keys that are greatest in the most variable genes. The last decides first."""

    def trend(self, mu: NDArray) -> NDArray[np.float64] | None:
        """(3, mu): log delta, and the ends of its 95% interval."""


@dataclass(frozen=True)
class Cuts:
    """How the user asked for the two thresholds to be set."""

    by: str
    percentile: float | None
    high: float | None
    low: float | None

    def __post_init__(self) -> None:
        if self.percentile is not None and not 0.5 <= self.percentile < 1:
            raise InputError(f"`percentile` must be at least 0.5 and below 1, such as 0.9, not {self.percentile}.")
        if None not in (self.percentile, self.high, self.low):
            raise InputError("`percentile` plays no part once `high` and `low` are given. Leave it out.")
        for name, value in {"high": self.high, "low": self.low}.items():
            if value is not None and not (0 < value < 1 if self.by != "epsilon" else np.isfinite(value)):
                wanted = "a share between 0 and 1" if self.by != "epsilon" else "a number"
                raise InputError(f"As a threshold of {self.by}, `{name}` must be {wanted}, not {value}.")

    def among(self, estimates: NDArray) -> dict[str, float]:
        """The threshold of each list, given the estimates of the genes that can be tested."""
        if not estimates.size:
            raise InputError("No gene is seen in two cells and passes the filter, so none can be tested.")
        level, by_rank = self.percentile or PERCENTILE, self.by == "epsilon" or self.percentile is not None
        usual = np.quantile(estimates, [level, 1 - level]) if by_rank else SHARE_CUTS
        high, low = usual[0] if self.high is None else self.high, usual[1] if self.low is None else self.low
        if low > high:
            raise InputError(
                f"The low threshold ({low:.3g}) is above the high one ({high:.3g}). Give `high` and `low`."
            )
        return {HIGH: float(high), LOW: float(low)}


def call_genes(
    evidence: Evidence,
    wanted: Cuts,
    rule: Rule,
    unmixed: NDArray[np.bool_] | bool = False,
    explained: Callable[[float], NDArray] | None = None,
) -> tuple[pd.DataFrame, Mapping[str, float], Mapping[str, Calls]]:
    """The table of genes with the most variable first, and each list's threshold and calls.

    Given the high threshold, ``explained`` gives each gene's reason to be withheld from that list, or ''.
    """
    estimates = evidence.estimates[MEASURES[wanted.by]].to_numpy()
    reason = reasons([*evidence.obstacles, (LOW_ESS, np.isnan(estimates) | unmixed)])
    cuts = wanted.among(estimates[(reasons(evidence.obstacles) == "") & ~np.isnan(estimates)])
    above, below = np.where(reason == "", evidence.tails(cuts[HIGH], cuts[LOW]), np.nan)
    found = {HIGH: rule.call(above), LOW: rule.call(below)}
    why = np.full(len(above), "", object) if explained is None else explained(cuts[HIGH])
    if (withheld := found[HIGH].called & (why != "")).any():  # The list is made again, so that it keeps its EFDR.
        found[HIGH] = replace(rule.call(np.where(why == "", above, np.nan)), tested=found[HIGH].tested)
    call = np.select(
        [reason != "", withheld, found[HIGH].called, found[LOW].called], [NOT_TESTED, WITHHELD, HIGH, LOW], NO_CALL
    )
    genes = evidence.estimates.assign(prob_high=above, prob_low=below, **evidence.remarks)
    genes = genes.assign(call=call, reason=np.where(withheld, why, reason))
    order = np.lexsort([*(-key for key in evidence.rank(genes)), reason != ""])
    return genes.iloc[order], cuts, found
