"""What ``recovery`` found: its tables and its verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyvalid.checks.candidates import LOG_LIKELIHOOD
from pyvalid.checks.design import Design
from pyvalid.checks.recovery.estimates import ESTIMATES, compare_estimates
from pyvalid.checks.repeats import too_many_broke, too_many_diverged
from pyvalid.checks.verdicts import BlockCheck
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.exchange import exchange_test
from pyvalid.posterior.summaries import logged
from pyvalid.replicates.runner import Replicates

LEVELS = (50, 89)
LEAST_SIMS = 10
# Below this ESS the ends of an interval are mostly noise. A block is judged if this share of its fits is above it.
_USABLE_ESS = 100
_USABLE_SHARE = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(BlockCheck):
    """An engine's estimates and intervals against the parameters that made the data."""

    design: Design
    engine: str
    runs: Replicates
    """One fit of each data set."""
    simulation: Simulation
    """The first data set that could be fitted."""
    refits: Replicates
    """More fits of that one."""
    false_alarm: float

    @cached_property
    def parameters(self) -> Mapping[str, pd.DataFrame]:
        """For each block of the first data set: the truth, the estimates, the intervals, and the refits' medians."""
        record, tables = next(iter(self.runs.records.values())), {}
        for name in self.design.parameters:
            columns = ["truth", *ESTIMATES, "sd", *(f"{end}_{level}" for level in LEVELS for end in ("low", "high"))]
            table = pd.DataFrame({key: record[f"{key}.{name}"] for key in columns if f"{key}.{name}" in record})
            for level in LEVELS:
                table[f"inside_{level}"] = table["truth"].between(table[f"low_{level}"], table[f"high_{level}"])
            medians = self.refits.stack(name)
            table["least_median"], table["greatest_median"] = medians.min(axis=0), medians.max(axis=0)
            scaled = logged(medians) if self.design.parameters[name].positive else medians
            table["median_spread_sd"] = pd.DataFrame(scaled).std() / table.pop("sd")
            table.index = pd.Index(self.design.labels(name, len(table)), name="name")
            tables[name] = table.dropna(subset="mean")
        return tables

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """How well each point estimate does, over all the data sets."""
        tables = {}
        for name, block in self.design.parameters.items():
            found = {kind: self.runs.stack(f"{kind}.{name}") for kind in ESTIMATES if kind in self.parameters[name]}
            tables[name] = compare_estimates(self.runs.stack(f"truth.{name}"), found, positive=block.positive)
        return pd.concat(tables, names=["block", "estimate"])

    @cached_property
    def blocks(self) -> pd.DataFrame:
        """One row for each block and the log-likelihood."""
        rows = {name: self._judge(name, self.false_alarm / len(self.design.names)) for name in self.design.names}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("block")

    def _judge(self, name: str, level: float) -> dict[str, Any]:
        scores, row = self.runs.stack(f"scores.{name}"), dict[str, Any](verdict="inconclusive", reading="")
        z, p_value = min((exchange_test(each) for each in scores.swapaxes(0, 1)), key=lambda test: test[1])
        if name == LOG_LIKELIHOOD:
            ess = np.min([self.runs.stack(f"ess.{block}") for block in self.design.parameters], axis=0)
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
            # The last interval is the widest. A constant, such as a reference level, is not stuck if it is the truth.
            stuck = ((low == high) & (low != truth)).any()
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
        if too_many_diverged(self.runs, self.refits):
            return row | {"reading": "too many divergent fits"}
        if len(scores) < LEAST_SIMS:
            return row | {"reading": f"under {LEAST_SIMS} data sets"}
        return row | {"verdict": "pass", "reading": "as it should be"}

    def best_estimates(self, name: str) -> str:
        """Which point estimate of a block to use, in one or two sentences."""
        return self._page_module().best_estimates(self, name)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        first = pd.concat(self.parameters, names=["block", "name"])
        failures = self.runs.failure_tables("failures") | self.refits.failure_tables("failed-refits")
        return {"blocks": self.blocks, "estimates": self.estimates, "parameters": first} | failures
