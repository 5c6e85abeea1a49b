"""What ``ppc`` found: its tables and its verdict."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyvalid.analysis.calls.efdr import NO_CALL, NOT_TESTED
from pyvalid.analysis.variable.run import variable
from pyvalid.checks.ppc.dependence import Dependence
from pyvalid.checks.ppc.misfit import Misfit
from pyvalid.checks.ppc.power import MOST_MISSED, TRIALS, with_batch_effects
from pyvalid.checks.ppc.predictive import STATISTICS, Predictions
from pyvalid.checks.ppc.waic import WaicComparison
from pyvalid.checks.verdicts import USABLE_SHARE, BlockCheck
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import InputError

DEPENDENCE = "gene_dependence"
TOO_FEW = "too few counts to show a fault"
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
        """How far each statistic is from its predictions, by unit and name."""
        genes, cells = self.fit.counts.matrix.shape
        statistics = self.predictions.statistics.items()
        return {key: Misfit.of(key[1], values, genes if key[0] == "cell" else cells) for key, values in statistics}

    @property
    def units(self) -> dict[str, pd.Index]:
        """The names of the genes, the cells and, if the model describes them, the spike-ins."""
        counts = self.fit.counts
        names = {"gene": counts.genes, "cell": counts.cells, "spike": counts.molecules.index}
        return {unit: names[unit] for unit, _ in self.judged}

    def table(self, unit: str) -> pd.DataFrame:
        """For each ``"gene"``, ``"cell"`` or ``"spike"``: every statistic, its median prediction, and their distance z.

        If genes vary together, ``pattern`` marks the genes that follow the leading pattern, and places the cells on it.
        """
        own = {name: misfit for (kind, name), misfit in self.judged.items() if kind == unit}
        columns: dict[str, Any] = {"misfit": np.any([misfit.listed for misfit in own.values()], axis=0)}
        for name, misfit in own.items():
            columns |= {name: misfit.observed, f"{name}_predicted": misfit.predicted, f"{name}_z": misfit.z}
        if (dependence := self.predictions.dependence) and DEPENDENCE in self.with_verdict("fail") and unit != "spike":
            columns["pattern"] = self._followers if unit == "gene" else dependence.scores.reindex(self.units[unit])
        return pd.DataFrame(columns, index=self.units[unit])

    @cached_property
    def misfits(self) -> pd.DataFrame:
        """The statistics that the model does not predict, worst first."""
        found = []
        for (unit, name), each in self.judged.items():
            rows = {"kind": unit, "name": self.units[unit], "statistic": name, "observed": each.observed}
            found.append(pd.DataFrame(rows | {"predicted": each.predicted, "z": each.z})[each.listed])
        return pd.concat(found).sort_values("z", key=np.abs, ascending=False, ignore_index=True)

    @property
    def misfit_genes(self) -> pd.Index:
        """The genes that misfit in any statistic, worst first. They are those that ``table("gene")`` marks."""
        return pd.Index(self.misfits.loc[self.misfits["kind"] == "gene", "name"].unique(), name="gene")

    @cached_property
    def blocks(self) -> pd.DataFrame:
        """One row for each statistic. ``fold`` is the factor by which its typical misfit is off."""
        rows = {}
        for (unit, name), each in self.judged.items():
            high, low = (int((each.listed & side).sum()) for side in (each.z > 0, each.z < 0))
            row = self._judge(each, f"{each.direction} than predicted", self._batch_trials() if name == "batch" else ())
            sizes = {"size": len(each.z), "too_high": high, "too_low": low, "p_value": each.p_value, "fold": each.fold}
            rows[f"{unit}_{name}"] = row | sizes
        if found := self.predictions.dependence:
            row = self._judge(found, "higher than predicted", found.trials())
            fails = row["verdict"] == "fail"
            sizes = {
                "size": len(self.fit.counts.genes),
                "too_high": self._followers.sum() if fails else 0,
                "too_low": 0,
            }
            fold = found.observed / found.predicted if fails else np.nan
            rows[DEPENDENCE] = row | sizes | {"p_value": found.p_value, "fold": fold}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("statistic")

    def _batch_trials(self) -> Iterator[Misfit]:
        """What would have been found, had each of some replicates been observed with effects of the batches added."""
        replicated, counts = self.predictions.statistics["gene", "batch"][1:], self.fit.counts
        rng = np.random.default_rng(0)
        for each in with_batch_effects(replicated[:TRIALS], np.bincount(counts.batch_codes), rng):
            yield Misfit.of("batch", np.vstack([each, replicated]), len(counts.cells))

    def _stands_out(self, found: Misfit | Dependence) -> bool:
        """No replicate is as extreme, and the p-value is past its share of the false alarms."""
        tests = len(self.judged) + (self.predictions.dependence is not None)
        return found.most_extreme and found.p_value < self.false_alarm / tests

    def _judge(self, found: Misfit | Dependence, fault: str, trials: Iterable[Misfit | Dependence]) -> dict[str, Any]:
        """``trials`` are data sets with a planted fault, most of which must stand out for a pass."""
        rhats = self.fit.convergence.rhat.values()
        mixed = 1.0 if self.fit.converged else min((rhat <= _USABLE_RHAT).mean() for rhat in rhats)
        if mixed < USABLE_SHARE:
            return {"verdict": "inconclusive", "reading": "chains that have not mixed"}
        if self._stands_out(found):
            return {"verdict": "fail", "reading": fault}
        if self.fit.convergence.divergences:
            return {"verdict": "inconclusive", "reading": "chains that diverged"}
        if mixed < 1:
            return {"verdict": "inconclusive", "reading": "a few parameters that have not mixed, or have no draws"}
        if sum(not self._stands_out(each) for each in trials) > MOST_MISSED:
            return {"verdict": "inconclusive", "reading": TOO_FEW}
        return {"verdict": "pass", "reading": "as predicted"}

    @cached_property
    def _followers(self) -> np.ndarray:
        assert self.predictions.dependence is not None
        return self.predictions.dependence.followers(self.fit.counts)

    @cached_property
    def calls(self) -> pd.DataFrame | None:
        """The genes that ``variable`` calls, and the faults that touch each. It is None unless such a fit fails."""
        if self.verdict != "fail":
            return None
        try:
            calls = variable(self.fit).genes["call"]
        except InputError:
            return None
        # Differences between batches are left out, because the calls allow for them.
        failed = [name for name in STATISTICS if f"gene_{name}" in self.with_verdict("fail")]
        faults = {name: self.judged["gene", name].listed for name in failed}
        if DEPENDENCE in self.with_verdict("fail"):
            faults["pattern"] = self._followers
        calls = calls[~calls.isin([NO_CALL, NOT_TESTED])]
        marks = pd.DataFrame(faults, self.fit.counts.genes, dtype=bool).loc[calls.index]
        table = calls.to_frame().assign(touched=marks.any(axis=1))
        table["faults"] = [", ".join(marks.columns[row]) for row in marks.to_numpy(bool)]
        return table.sort_values("touched", ascending=False, kind="stable")

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {"blocks": self.blocks, "misfits": self.misfits} | {
            f"{unit}s": self.table(unit) for unit in self.units
        }
        tables |= {} if self.calls is None else {"calls": self.calls}
        return tables | ({} if self.comparison is None else {"comparison": self.comparison.genes})
