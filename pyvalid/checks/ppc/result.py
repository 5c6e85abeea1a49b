"""What ``ppc`` found: its tables and its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyvalid.checks.ppc.misfit import Misfit
from pyvalid.checks.ppc.predictive import STATISTICS, UNITS, Predictions
from pyvalid.checks.ppc.waic import WaicComparison
from pyvalid.checks.verdicts import USABLE_SHARE, BlockCheck
from pyvalid.posterior.fit import Fit

# Predictions mix faster than the parameters behind them, so they need less than full convergence.
_USABLE_RHAT = 1.1


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(BlockCheck):
    """A fit's counts against data sets simulated from its posterior."""

    fit: Fit
    predictions: Predictions
    entries: Sequence[tuple[str, str]]
    comparison: WaicComparison | None
    false_alarm: float

    @property
    def draws(self) -> int:
        return len(self.predictions.entries) - 1

    @cached_property
    def judged(self) -> dict[tuple[str, str], Misfit]:
        across = {"gene": len(self.fit.counts.cells), "cell": len(self.fit.counts.genes)}
        return {key: Misfit.of(key[1], each, across[key[0]]) for key, each in self.predictions.statistics.items()}

    def table(self, unit: str) -> pd.DataFrame:
        """For each ``"gene"`` or ``"cell"``: every statistic, its median prediction, and their distance z."""
        columns: dict[str, Any] = {"misfit": np.any([self.judged[unit, name].listed for name in STATISTICS], axis=0)}
        for name in STATISTICS:
            misfit = self.judged[unit, name]
            columns |= {name: misfit.observed, f"{name}_predicted": misfit.predicted, f"{name}_z": misfit.z}
        return pd.DataFrame(columns, index=self.fit.counts.coords[unit])

    @cached_property
    def misfits(self) -> pd.DataFrame:
        """The statistics that the model does not predict, worst first."""
        found = []
        for (unit, name), each in self.judged.items():
            rows = {"kind": unit, "name": self.fit.counts.coords[unit], "statistic": name, "observed": each.observed}
            found.append(pd.DataFrame(rows | {"predicted": each.predicted, "z": each.z})[each.listed])
        return pd.concat(found).sort_values("z", key=np.abs, ascending=False, ignore_index=True)

    @cached_property
    def blocks(self) -> pd.DataFrame:
        """One row for each statistic of the genes and of the cells."""
        rows, rhats = {}, self.fit.convergence.rhat.values()
        mixed = 1.0 if self.fit.converged else min((rhat <= _USABLE_RHAT).mean() for rhat in rhats)
        for (unit, name), misfit in self.judged.items():
            high, low = (int((misfit.listed & side).sum()) for side in (misfit.z > 0, misfit.z < 0))
            if mixed < USABLE_SHARE:
                verdict, reading = "inconclusive", "chains that have not mixed"
            elif misfit.most_extreme and misfit.p_value < self.false_alarm / len(self.judged):
                upward = (misfit.z[misfit.z > 0] ** 4).sum() / (misfit.z**4).sum()
                side = "higher" if upward > 0.8 else "lower" if upward < 0.2 else "both higher and lower"
                verdict, reading = "fail", f"{side} than predicted"
            elif mixed < 1:
                verdict, reading = "inconclusive", "a few parameters that have not mixed, or have no draws"
            else:
                verdict, reading = "pass", "as predicted"
            row = {"verdict": verdict, "reading": reading, "size": len(misfit.z), "too_high": high, "too_low": low}
            rows[f"{unit}_{name}"] = row | {"p_value": misfit.p_value}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("statistic")

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {"blocks": self.blocks, "misfits": self.misfits} | {f"{unit}s": self.table(unit) for unit in UNITS}
        return tables | ({} if self.comparison is None else {"comparison": self.comparison.genes})
