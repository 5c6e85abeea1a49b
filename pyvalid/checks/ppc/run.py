"""``ppc``: do data simulated from the posterior look like the data?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyvalid.checks.ppc import figures as ppc_figures
from pyvalid.checks.ppc.misfit import FALSE_DISCOVERY, Misfit
from pyvalid.checks.ppc.predictive import STATISTICS, UNITS, Predictions, memory_needed
from pyvalid.checks.ppc.waic import Comparison
from pyvalid.checks.verdicts import FALSE_ALARM, USABLE_SHARE, BlockCheck, check_false_alarm
from pyvalid.engines.settings import Settings
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.report.page import Page, Picture, Section, Table
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike
from pyvalid.support.memory import require_memory

_LEAST_DRAWS, _USUAL_DRAWS, _MOST_DRAWS = 24, 400, 10_000
# By default, no more counts than this are simulated unless _LEAST_DRAWS takes more.
_SIMULATED_COUNTS = 4e7
_ENTRIES_SHOWN = 4
# Predictions mix faster than the parameters behind them, so they need less than full convergence.
_USABLE_RHAT = 1.1


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(BlockCheck):
    fit: Fit
    predictions: Predictions
    entries: Sequence[tuple[str, str]]
    comparison: Comparison | None
    false_alarm: float

    @property
    def draws(self) -> int:
        return len(self.predictions.entries) - 1

    @cached_property
    def _misfits(self) -> dict[tuple[str, str], Misfit]:
        across = {"gene": len(self.fit.counts.cells), "cell": len(self.fit.counts.genes)}
        return {
            (unit, statistic): Misfit.of(statistic, self.predictions.statistics[unit][:, row], across[unit])
            for unit in UNITS
            for row, statistic in enumerate(STATISTICS)
        }

    def table(self, unit: str) -> pd.DataFrame:
        """For each ``"gene"`` or ``"cell"``: every statistic, its median prediction, and their distance z."""
        columns: dict[str, Any] = {"misfit": np.any([self._misfits[unit, name].listed for name in STATISTICS], axis=0)}
        for name, values in zip(STATISTICS, self.predictions.statistics[unit].swapaxes(0, 1), strict=True):
            columns |= {name: values[0], f"{name}_predicted": np.median(values[1:], axis=0)}
            columns |= {f"{name}_z": self._misfits[unit, name].z}
        return pd.DataFrame(columns, index=self.fit.counts.coords[unit])

    @cached_property
    def misfits(self) -> pd.DataFrame:
        """The statistics that the model does not predict, worst first."""
        tables, found = {unit: self.table(unit) for unit in UNITS}, []
        for (unit, name), misfit in self._misfits.items():
            rows = tables[unit].loc[misfit.listed, [name, f"{name}_predicted", f"{name}_z"]]
            rows = rows.set_axis(["observed", "predicted", "z"], axis=1).rename_axis("name").reset_index()
            found.append(rows.assign(kind=unit, statistic=name))
        table = pd.concat(found).sort_values("z", key=np.abs, ascending=False, ignore_index=True)
        return table[["kind", "name", "statistic", "observed", "predicted", "z"]]

    @cached_property
    def blocks(self) -> pd.DataFrame:
        """One row for each statistic of the genes and of the cells."""
        rows, rhats = {}, self.fit.convergence.rhat.values()
        mixed = 1.0 if self.fit.converged else min((rhat <= _USABLE_RHAT).mean() for rhat in rhats)
        for (unit, name), misfit in self._misfits.items():
            high, low = (int((misfit.listed & side).sum()) for side in (misfit.z > 0, misfit.z < 0))
            if mixed < USABLE_SHARE:
                verdict, reading = "inconclusive", "chains that have not mixed"
            elif misfit.most_extreme and misfit.p_value < self.false_alarm / len(self._misfits):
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
    def headline(self) -> str:
        listed = {unit: self.misfits.loc[self.misfits["kind"] == unit, "name"].unique() for unit in UNITS}
        sizes = {unit: len(self.fit.counts.coords[unit]) for unit in UNITS}
        shares = " and ".join(f"{len(listed[unit]):,} of {sizes[unit]:,} {unit}s" for unit in UNITS)
        if self.verdict == "pass":
            return "The model describes the counts: their means, variances, zeros and maxima are as it predicts."
        if self.verdict == "inconclusive":
            return f"Some parameters have not mixed or have no draws, so the fit cannot be judged. It misses {shares}."
        found = self.readings("fail").replace("_", " ")
        if self.misfits.empty:
            return f"The model misfits slightly throughout, though no one gene or cell stands out: {found}."
        return f"The model misfits {shares}. The data are {found}."

    @property
    def advice(self) -> str:
        genes = self.misfits.loc[self.misfits["kind"] == "gene", "name"].unique()
        worst = f", starting with {', '.join(genes[:3])}" * (len(genes) > 0)
        return {
            "pass": "Nothing here speaks against the model, so go on to use the fit.",
            "fail": "Large real data sets nearly always misfit somewhere. Read results for the genes and cells in the "
            f"table of misfits with care{worst}. If many share a fault, look for mixed cell types, doublets, a missing "
            "--batch, or capped counts.",
            "inconclusive": "Fit again with longer chains, or with another engine.",
        }[self.verdict]

    def section(self, title: str = "Posterior predictive check") -> Section:
        method = (
            f"Each statistic against {self.draws:,} data sets simulated from the posterior. too_high and too_low count "
            f"the misfits on each side. A right model fails at most {self.false_alarm:.1%} of the time."
        )
        tables, found = {unit: self.table(unit) for unit in UNITS}, self.predictions
        listed = {key: misfit.listed for key, misfit in self._misfits.items()}
        parts: list[str | Picture | Table] = [
            self.headline,
            Table("blocks", method, self.blocks),
            Picture(
                "statistics",
                "Observed against predicted, for each gene (top) and cell (bottom). A log axis leaves out zeros.",
                lambda: ppc_figures.statistics(tables, listed),
            ),
            Table("misfits", f"Misfits, worst first. Up to {FALSE_DISCOVERY:.0%} of a list is chance.", self.misfits),
            Picture(
                "distribution",
                "Left: where each count falls in its own predictions (randomised PIT). The grey band is chance. A U "
                "means counts that vary more than predicted, and a hump less, but with few cells the end bars are low "
                "even for a right model, because the counts also made the fit. Right: a hanging rootogram. A bar that "
                "ends below 0 is a count that occurs more often than predicted.",
                lambda: ppc_figures.distribution(found.pit, found.frequencies),
            ),
            Picture(
                "entries",
                "Predictions of single counts. The line is the observed count.",
                lambda: ppc_figures.entries(found.entries, self.entries),
            ),
            *(Table(f"{unit}s", f"Every {unit}.", table) for unit, table in tables.items()),
        ]
        if self.comparison is not None:
            caption = "Each gene's expected log predictive density under the two models (WAIC). Higher is better."
            parts[1:1] = [str(self.comparison)]
            parts.append(Table("comparison", caption, self.comparison.genes))
        return Section(title, parts, self.verdict)

    def page(self) -> Page:
        facts, summary = self.fit.facts(), dict[str, Any](draws=self.draws, misfits=len(self.misfits))
        if self.comparison is not None:
            facts.append(str(self.comparison))
            figures = dict(zip(["elpd_difference", "standard_error"], self.comparison.difference, strict=True))
            summary["comparison"] = {"models": self.comparison.names, **figures}
        return self.as_page("Posterior predictive check", facts, **summary)


def ppc(
    fit: Fit | PathLike,
    *,
    compare: Fit | PathLike | None = None,
    draws: int | None = None,
    entries: Sequence[tuple[str, str]] = (),
    false_alarm: float = FALSE_ALARM,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
) -> PredictiveCheck:
    """Compare the genes' counts with ``draws`` data sets simulated from the posterior: 400, or fewer for large data.

    ``entries`` names (gene, cell) pairs whose predictions to plot; by default four are picked at random. ``compare``
    is a fit of another model to the same counts, such as the one without regression.
    """
    check_false_alarm(false_alarm)
    settings, fit = Settings(seed=seed, jobs=jobs, progress=progress), load_fit(fit)
    counts, other = fit.counts, None if compare is None else load_fit(compare)
    if draws is None:
        draws = int(np.clip(_SIMULATED_COUNTS / len(counts.genes) / len(counts.cells), _LEAST_DRAWS, _USUAL_DRAWS))
    if draws not in range(_LEAST_DRAWS, _MOST_DRAWS + 1):
        raise InputError(f"--draws must be a whole number from {_LEAST_DRAWS} to {_MOST_DRAWS:,}, not {draws!r}.")
    needed = memory_needed(fit, draws)
    require_memory(needed, f"Predicting {counts}", "Use fewer --draws, or check a fit of fewer genes or cells.")
    if other is not None and (what := counts.without_spikes().difference(other.counts.without_spikes())):
        raise InputError(f"The two fits are of different data: they differ in {what}.")
    if not entries:
        rng = np.random.default_rng(seed)
        entries = [(str(rng.choice(counts.genes)), str(rng.choice(counts.cells))) for _ in range(_ENTRIES_SHOWN)]
    for unit, names in zip(UNITS, zip(*entries, strict=True), strict=True):
        if unknown := [name for name in names if name not in counts.coords[unit]]:
            raise InputError(f"The fit has no {unit} called {some(unknown)}.")
    positions = [(counts.genes.get_loc(gene), counts.cells.get_loc(cell)) for gene, cell in entries]
    comparison = None if other is None else Comparison.of(fit, other, draws, settings)
    return PredictiveCheck(fit, Predictions.draw(fit, draws, positions, settings), entries, comparison, false_alarm)
