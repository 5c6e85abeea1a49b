"""How one test's calls compare with the truth, over all the trials."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.analysis.calls.changes import Thresholds
from pyvalid.analysis.calls.efdr import Rule
from pyvalid.report.verdict import Verdict
from pyvalid.support.checkpoint import Record

# A pass has to show that the realised rate is below this many times the nominal one.
MARGIN = 2
# The share of the genes that may be called between two groups that differ only by chance.
SPLIT_ALLOWANCE = 0.0025
_MOST_UNMIXED = 0.1
_NOMINAL = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.04, 0.05, 0.075, 0.1, 0.15, 0.2)
_COUNT_GROUPS = 5


def rate_limits(false: NDArray, calls: NDArray, alpha: float) -> tuple[float, float]:
    """Lower and upper limits, each of level ``alpha``, for the share of false calls, from each trial's numbers.

    They are Clopper and Pearson's. A trial's genes share its offset and trend, so where the trials disagree more than
    chance allows, the numbers are first divided by that excess, which few trials show only roughly.
    """
    rate, used = false.sum() / max(calls.sum(), 1), calls > 0
    excess = 1.0
    if 0 < rate < 1 and used.sum() > 1:
        freedom = used.sum() - 1
        scatter = ((false - rate * calls)[used] ** 2 / (calls[used] * rate * (1 - rate))).sum() / freedom
        # Student's correction for fewer trials than the default 8 would leave no limits at all.
        excess += max(scatter - 1, 0) * (special.stdtrit(max(freedom, 7), alpha) / special.ndtri(alpha)) ** 2
    wrong, right = false.sum() / excess, (calls - false).sum() / excess
    return (
        float(special.betaincinv(wrong, right + 1, alpha)) if wrong else 0.0,
        float(special.betaincinv(wrong + 1, right, 1 - alpha)) if right else 1.0,
    )


def judge_split(calls: float, tested: float, alpha: float) -> Verdict:
    """From the average over splits. They share their cells, so together they count as only one."""
    allowed = max(1.0, SPLIT_ALLOWANCE * tested)
    if tested <= allowed:  # even calling every gene would pass
        return "inconclusive"
    if calls <= allowed:
        return "pass"
    return "fail" if special.gammainc(calls, allowed) < alpha else "inconclusive"  # a Poisson's upper tail


@dataclass(frozen=True, eq=False)
class Scores:
    """The arrays are (trial, gene)."""

    called: NDArray[np.bool_]
    real: NDArray[np.bool_]
    """Whether a call would be true: the gene changed by more than the threshold, in the direction estimated."""
    prob: NDArray
    unmixed: NDArray[np.bool_]
    fold: NDArray
    count: NDArray
    rule: Rule

    @classmethod
    def of(cls, records: Iterable[Record], test: str, criteria: Thresholds) -> Self:
        names = [*(f"{test}_{name}" for name in ("called", "change", "truth", "prob", "unmixed")), "count"]
        called, change, truth, prob, unmixed, count = np.moveaxis(
            [[each[name] for name in names] for each in records], 1, 0
        )
        real = np.sign(change) * truth > np.log(criteria.folds[test]) + 1e-9
        return cls(called > 0, real, prob, unmixed > 0, np.exp(np.abs(truth)).round(9), count, criteria.rule)

    @property
    def found(self) -> float:
        """The share of the planted changes that were called."""
        return _mean((self.called & self.real)[self.fold > 1])

    def row(self, alpha: float) -> dict[str, Any]:
        calls, false = self.called.sum(axis=1), (self.called & ~self.real).sum(axis=1)
        low, high = rate_limits(false, calls, alpha)
        verdict, reading = self._judge(low, high)
        rates = self.curve()["fdr"].loc[: self.rule.efdr]
        return {
            "verdict": verdict,
            "reading": reading,
            "calls": int(calls.sum()),
            "efdr": _mean(1 - self.prob[self.called]),
            "fdr": _mean(~self.real[self.called]),
            "fdr_low": low,
            "fdr_high": high,
            "power": self.found,
            "safe_efdr": rates.index[rates <= self.rule.efdr].max(),
        }

    def curve(self) -> pd.DataFrame:
        """What other values of ``--efdr`` would have given."""
        rows = {}
        for nominal in sorted({*_NOMINAL, self.rule.efdr}):
            called = np.array([replace(self.rule, efdr=nominal).call(prob).called for prob in self.prob])
            power = _mean((called & self.real)[self.fold > 1])
            rows[nominal] = {"calls": int(called.sum()), "fdr": _mean(~self.real[called]), "power": power}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("nominal")

    def power(self) -> pd.DataFrame:
        """The share of planted changes that were found, by their size and by fifths of the genes' mean count."""
        edges = np.quantile(self.count, np.linspace(0, 1, _COUNT_GROUPS + 1)[1:-1])
        group = np.digitize(self.count, edges)
        rows = [
            (fold, np.median(self.count[group == at]), int(among.sum()), _mean((self.called & self.real)[among]))
            for fold in np.unique(self.fold[self.fold > 1])
            for at in np.unique(group)
            if (among := (self.fold == fold) & (group == at)).any()
        ]
        return pd.DataFrame(rows, columns=["fold", "mean_count", "planted", "power"])

    def _judge(self, low: float, high: float) -> tuple[Verdict, str]:
        if low > self.rule.efdr:
            return "fail", "too many false calls"
        if self.unmixed.mean() > _MOST_UNMIXED:
            return "inconclusive", "too few effective draws"
        if high <= MARGIN * self.rule.efdr:
            return "pass", "few enough false calls"
        return "inconclusive", "too few calls to tell"


def _mean(values: NDArray) -> float:
    return float(values.mean()) if values.size else np.nan
