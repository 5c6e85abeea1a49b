"""What ``recovery`` found: its tables, its verdict and its page."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyvalid.checks.design import Design
from pyvalid.checks.recovery import figures
from pyvalid.checks.recovery.estimates import BAND, ESTIMATES, compare_estimates
from pyvalid.checks.repeats import failure_parts, too_many_broke
from pyvalid.checks.verdicts import BlockCheck, main_blocks
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.exchange import LOG_LIKELIHOOD, exchange_test
from pyvalid.posterior.summaries import logged
from pyvalid.replicates.runner import Replicates
from pyvalid.report.page import Page, Picture, Section, Table

LEVELS = (50, 89)
LEAST_SIMS = 10
# Below this ESS the ends of an interval are mostly noise. A block is judged if this share of its fits is above it.
_USABLE_ESS = 100
_USABLE_SHARE = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(BlockCheck):
    design: Design
    engine: str
    runs: Replicates
    """One fit of each data set."""
    simulation: Simulation
    """The first data set that could be fitted."""
    refits: Replicates
    """More fits of that one."""
    false_alarm: float

    @property
    def shown(self) -> list[str]:
        """The blocks in the figures: the genes', or all if the model has none."""
        return main_blocks(self.design.model.parameters)

    @cached_property
    def parameters(self) -> Mapping[str, pd.DataFrame]:
        """For each block of the first data set: the truth, the estimates, the intervals, and the refits' medians."""
        record, tables = next(iter(self.runs.records.values())), {}
        for name in self.design.model.parameters:
            columns = ["truth", *ESTIMATES, "sd", *(f"{end}_{level}" for level in LEVELS for end in ("low", "high"))]
            table = pd.DataFrame({key: record[f"{key}.{name}"] for key in columns if f"{key}.{name}" in record})
            for level in LEVELS:
                table[f"inside_{level}"] = table["truth"].between(table[f"low_{level}"], table[f"high_{level}"])
            medians = self.refits.stack(name)
            table["least_median"], table["greatest_median"] = medians.min(axis=0), medians.max(axis=0)
            scaled = logged(medians) if self.design.model.parameters[name].positive else medians
            table["median_spread_sd"] = pd.DataFrame(scaled).std() / table.pop("sd")
            table.index = pd.Index(self.design.labels(name, len(table)), name="name")
            tables[name] = table.dropna(subset="mean")
        return tables

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """How well each point estimate does, over all the data sets."""
        tables = {}
        for name, block in self.design.model.parameters.items():
            found = {kind: self.runs.stack(f"{kind}.{name}") for kind in ESTIMATES if kind in self.parameters[name]}
            tables[name] = compare_estimates(self.runs.stack(f"truth.{name}"), found, positive=block.positive)
        return pd.concat(tables, names=["block", "estimate"])

    @cached_property
    def blocks(self) -> pd.DataFrame:
        """One row for each block and the log-likelihood."""
        names = [*self.design.model.parameters, LOG_LIKELIHOOD]
        rows = {name: self._judge(name, self.false_alarm / len(names)) for name in names}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("block")

    def _judge(self, name: str, level: float) -> dict[str, Any]:
        scores, row = self.runs.stack(f"scores.{name}"), dict[str, Any](verdict="inconclusive", reading="")
        z, p_value = min((exchange_test(each) for each in scores.swapaxes(0, 1)), key=lambda test: test[1])
        if name == LOG_LIKELIHOOD:
            ess = np.min([self.runs.stack(f"ess.{block}") for block in self.design.model.parameters], axis=0)
            fault = f"draws that fit the counts {'worse' if z > 0 else 'better'} than the truth"
            given, stuck = scores.any(axis=(1, 2)).mean(), False
        else:
            ess, fault = self.runs.stack(f"ess.{name}"), f"intervals that cover too {'often' if z > 0 else 'seldom'}"
            truth = self.runs.stack(f"truth.{name}")
            fitted = ~np.isnan(self.runs.stack(f"mean.{name}"))
            given = fitted.sum() / (~np.isnan(truth)).sum()
            for percent in LEVELS:
                low, high = (self.runs.stack(f"{end}_{percent}.{name}") for end in ("low", "high"))
                row[f"coverage_{percent}"] = ((low <= truth) & (truth <= high))[fitted].mean() if given else np.nan
            stuck = (low == high).any()  # the widest interval, which is the last
            row["median_spread_sd"] = self.parameters[name]["median_spread_sd"].median()
        row["p_value"] = min(1.0, p_value * scores.shape[1])
        if (ess >= _USABLE_ESS).mean() < _USABLE_SHARE or given < _USABLE_SHARE:
            return row | {"reading": f"an ESS below {_USABLE_ESS}" if given >= _USABLE_SHARE else "missing draws"}
        if row["p_value"] < level:
            return row | {"verdict": "fail", "reading": fault}
        if given < 1 or stuck:
            return row | {"reading": "missing draws" if given < 1 else "draws that never move"}
        if too_many_broke(self.runs) or too_many_broke(self.refits):
            return row | {"reading": "too many failed fits"}
        if len(scores) < LEAST_SIMS:
            return row | {"reading": f"under {LEAST_SIMS} data sets"}
        return row | {"verdict": "pass", "reading": "as it should be"}

    def best_estimates(self, name: str) -> str:
        """Which point estimate of a block to use, in one or two sentences."""
        table = self.estimates.loc[name].rename(lambda kind: kind.replace("_", " "))
        kinds = {"rms_error": "squared", "absolute_error": "absolute", "rms_log_error": "log"}
        errors = table.reindex(columns=list(kinds)).dropna(axis=1)
        if errors.empty:
            return f"There are no estimates of {name}."
        least = ", ".join(f"the {errors[column].idxmin()} has the least {kinds[column]} error" for column in errors)
        text = f"For {name}, {least}."
        if "rank_correlation" in table and table["rank_correlation"].notna().all():
            ranking = table["rank_correlation"]
            clear = ranking.max() - ranking["median"] > 3 * table.loc[ranking.idxmax(), "rank_gain_se"]
            text += (
                f" The {ranking.idxmax()} ranks best ({ranking.max():.3f}, the median {ranking['median']:.3f})."
                if clear
                else f" None ranks clearly better than the median (correlation {ranking['median']:.2f} with the truth)."
            )
        return text

    @property
    def headline(self) -> str:
        over = f"{len(self.runs.records):,} simulated data sets"
        if self.verdict == "pass":
            shares = ", ".join(f"{self.blocks.loc[name, 'coverage_89']:.0%} for {name}" for name in self.shown)
            return f"The 89% intervals of {self.engine} hold the truth as often as they should over {over}: {shares}."
        if self.verdict == "fail":
            return f"Over {over}, {self.engine} gives {self.readings('fail')}."
        return f"Recovery by {self.engine} over {over} cannot be judged in full: {self.readings('inconclusive')}."

    @property
    def advice(self) -> str:
        return {
            "pass": "Report intervals: the figures show how far even a right estimate is from the truth.",
            "fail": "Do not rely on this engine's intervals for those parameters. sbc will say which way they are off.",
            "inconclusive": "Run more --sims, or longer chains if the ESS is short. Look at any failed fits.",
        }[self.verdict]

    def section(self, title: str = "Recovery") -> Section:
        tables = {name: self.parameters[name] for name in self.shown}
        positive = {name: self.design.model.parameters[name].positive for name in tables}
        medians = {name: self.refits.stack(name) for name in tables}
        truths = {name: self.runs.stack(f"truth.{name}")[0] for name in tables}
        method = (
            "How often the 50% and 89% highest-density intervals hold the truth, over every data set. median_spread_sd "
            "is how much a typical median varies between runs on the same data, in posterior sds. A right engine fails "
            f"at most {self.false_alarm:.1%} of the time."
        )
        parts: list[str | Picture | Table] = [
            self.headline,
            Table("blocks", method, self.blocks),
            Picture(
                "intervals",
                "The first data set, in order of posterior median. About 11% of the truths should miss the thin line.",
                lambda: figures.intervals(tables, positive),
            ),
            Picture(
                "medians",
                f"Posterior medians from {len(self.refits.records):,} runs on the first data set. Dashed lines are "
                f"{BAND:.0%} from the truth. Distance from the diagonal is the data's "
                "limit, and a column's height the sampler's noise.",
                lambda: figures.medians(truths, medians, positive, BAND),
            ),
            *map(self.best_estimates, self.shown),
            Table("estimates", "Point estimates against the truth, averaged over the data sets.", self.estimates),
            Table("parameters", "The first data set.", pd.concat(self.parameters, names=["block", "name"])),
            *failure_parts(self.runs),
            *failure_parts(self.refits, "failed-refits"),
        ]
        return Section(title, parts, self.verdict)

    def page(self) -> Page:
        failed = len(self.runs.failures) + len(self.refits.failures)
        fits = f"Engine {self.engine}. New data sets: {self.runs} Runs on the first: {self.refits}"
        return self.as_page(
            "Recovery of known parameters",
            [*self.design.facts(), fits],
            self.design.model,
            engine=self.engine,
            sims=len(self.runs.records),
            replicates=len(self.refits.records),
            failed_fits=failed,
        )
