"""What ``sbc`` found: its ranks and its verdict."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyvalid.checks.design import Design
from pyvalid.checks.repeats import too_many_broke, too_many_diverged
from pyvalid.checks.sbc.contraction import Contraction
from pyvalid.checks.sbc.posterior import PosteriorDesign
from pyvalid.checks.verdicts import BlockCheck
from pyvalid.posterior.ranks import PATTERNS, UNRANKED, Ranks, gamma_p_value
from pyvalid.replicates.runner import Replicates
from pyvalid.support.errors import some
from pyvalid.support.files import write_csv

# With fewer simulations than this, a lone parameter could be half a posterior sd out and still pass.
LEAST_SIMS = 50
# A block passes only if at most this share of its fits missed the ESS rule.
_MOST_SHORT = 0.05
# If most fits missed it, uneven ranks show a slow engine and not a wrong one. A few miss it by chance.
_MOST_SHORT_TO_FAIL = 0.5
# The share of the false alarms that is spent on single parameters. The pooled tests have the rest.
_SINGLE_SHARE = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(BlockCheck):
    """The ranks of the truth among an engine's draws, and whether they are uniform."""

    design: Design
    engine: str
    runs: Replicates
    min_ess: float
    false_alarm: float

    @property
    def names(self) -> list[str]:
        """What was ranked: each block, the log-likelihood, and the user's test quantities."""
        first = next(iter(self.runs.records.values()))
        return [key.removeprefix("ranks.") for key in first if key.startswith("ranks.")]

    @property
    def near_data(self) -> bool:
        """Whether this is posterior SBC."""
        return isinstance(self.design, PosteriorDesign)

    @property
    def scarce(self) -> tuple[str, ...]:
        """In posterior SBC, the blocks of which the fit has too few independent draws to give the truths."""
        return self.design.scarce if isinstance(self.design, PosteriorDesign) else ()

    @property
    def truths_are_wrong(self) -> bool:
        """In posterior SBC, whether the fit that gave the truths fails ``audit``."""
        return isinstance(self.design, PosteriorDesign) and bool(self.design.faults)

    @cached_property
    def contractions(self) -> dict[str, Contraction]:
        """For each block of parameters that was ranked, its z-scores and how far its posterior contracts."""
        sizes = {name: ranks.values.shape[1] for name, ranks in self.ranks.items() if name in self.design.parameters}
        return {name: Contraction.of(self.runs, name, self.design.labels(name, size)) for name, size in sizes.items()}

    @cached_property
    def ranks(self) -> dict[str, Ranks]:
        """For each block that has any, the ranks of the truth among the draws."""
        found = {}
        for name in self.names:
            if (ranked := self.runs.stack(f"missing.{name}") < 1).any():
                parts = (self.runs.stack(f"{part}.{name}")[ranked] for part in ("ranks", "scores", "inflation"))
                found[name] = Ranks(*parts)
        return found

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """One row for each single parameter, with its gamma statistic, contraction and z-scores."""
        total, tables = sum(ranks.values.shape[1] for ranks in self.ranks.values()), {}
        for name, ranks in self.ranks.items():
            gammas, kept = ranks.gammas(), np.ma.masked_equal(ranks.values, UNRANKED)
            columns = {
                "mean_rank": kept.mean(axis=0).filled(np.nan) / ranks.draws,
                "gamma": gammas,
                "miscalibrated": gammas * ranks.draws * total < _SINGLE_SHARE * self.false_alarm,
            }
            tables[name] = pd.DataFrame(columns, index=self.design.labels(name, len(gammas)))
            if name in self.contractions:
                tables[name] = tables[name].assign(**self.contractions[name].by_parameter())
        return pd.concat(tables, names=["block", "name"])

    @cached_property
    def blocks(self) -> pd.DataFrame:
        """One row for each block, the log-likelihood and each test quantity."""
        rows = {name: self._judge(name) for name in self.names}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("block")

    @property
    def simulations(self) -> pd.DataFrame:
        """One row for each fitted data set."""
        columns = {name: self.runs.stack(name) for name in ("genes", "cells", "reruns", "iterations", "seconds")}
        columns |= {f"least_ess_{name}": self.runs.stack(f"ess.{name}") for name in self.design.parameters}
        columns["divergences"] = self.runs.stack("divergences")
        return pd.DataFrame(columns, index=pd.Index(self.runs.records, name="simulation"))

    @property
    def miscalibrated(self) -> list[str]:
        return self.with_verdict("fail")

    def _judge(self, name: str) -> dict[str, Any]:
        short, missing = self.runs.stack(f"ess.{name}") < self.min_ess, self.runs.stack(f"missing.{name}").mean()
        lacks_truth = self.design.omitted and name not in self.design.parameters
        row: dict[str, Any] = {"verdict": "inconclusive", "reading": "no true value" if lacks_truth else "no draws"}
        if name not in self.ranks:
            return row
        ranks, single = self.ranks[name], self.parameters.loc[name]
        p_value = min(1.0, len(PATTERNS) * min(p for _, p in ranks.pooled.values()))
        row |= {"mean_rank": ranks.mean, **dict(zip(["shift_sd", "width_ratio"], ranks.shift_and_width, strict=True))}
        row |= {"p_pooled": p_value, "p_first": gamma_p_value(ranks.first, ranks.draws), "short_ess": int(short.sum())}
        row["contraction"] = single["contraction"].median() if name in self.contractions else np.nan
        if self._truths_depend_on_each_other(name):
            return row | {"reading": "too few independent draws in the fit"}
        slow = f"ESS below {self.min_ess:g} in {short.mean():.0%} of fits"
        if short.mean() > _MOST_SHORT_TO_FAIL:
            return row | {"reading": slow}
        if fault := ranks.reading((1 - _SINGLE_SHARE) * self.false_alarm / len(self.names)):
            return row | {"verdict": "fail", "reading": fault}
        if single["miscalibrated"].any():
            return row | {"verdict": "fail", "reading": f"wrong at {some(single.index[single['miscalibrated']], 3)}"}
        doubts = {
            "truths from a fit that fails audit": self.truths_are_wrong,
            slow: short.mean() > _MOST_SHORT,
            f"{100 * missing:.3g}% of values missing": missing > 0,
            "too many fits failed": too_many_broke(self.runs),
            "too many divergent fits": too_many_diverged(self.runs),
            f"under {LEAST_SIMS} simulations": len(ranks.values) < LEAST_SIMS,
        }
        doubt = next((text for text, holds in doubts.items() if holds), None)
        return row | ({"reading": doubt} if doubt else {"verdict": "pass", "reading": "calibrated"})

    def _truths_depend_on_each_other(self, name: str) -> bool:
        return name in self.scarce if name in self.design.parameters else bool(self.scarce)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        own = {"blocks": self.blocks, "parameters": self.parameters.sort_values("gamma")}
        return own | {"simulations": self.simulations} | self.runs.failure_tables("failures")

    def write(self, folder: Path) -> None:
        """Also ``ranks.csv``: a row for each simulation and a column for each parameter, empty where it has no rank."""
        super().write(folder)
        ranks = np.hstack([self.runs.stack(f"ranks.{name}") for name in self.ranks])
        columns = [block if block == name else f"{block}[{name}]" for block, name in self.parameters.index]
        table = pd.DataFrame(np.where(ranks == UNRANKED, np.nan, ranks), self.simulations.index, columns)
        write_csv(table, folder / "ranks.csv")
