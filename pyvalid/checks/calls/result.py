"""What ``check_calls`` found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pyvalid.analysis.calls.efdr import Rule
from pyvalid.checks.calls.scores import Scores, judge_split
from pyvalid.checks.calls.trials import Trials
from pyvalid.checks.repeats import too_many_broke
from pyvalid.checks.verdicts import BlockCheck
from pyvalid.replicates.runner import Replicates
from pyvalid.report.verdict import worst

SPLIT_CALLS = "calls between random halves of the real cells"
SPLIT_UNTESTED = "too few genes tested in halves of the real cells"


@dataclass(frozen=True, eq=False, repr=False)
class CheckedCalls(BlockCheck):
    """``blocks`` has a row for each test, and ``splits`` one for each test of each split of the real cells."""

    trials: Trials
    scores: Mapping[str, Scores]
    simulated: Replicates
    halved: Replicates | None
    rule: Rule
    false_alarm: float
    source: Sequence[str]
    """What there is to say of the fit."""
    warnings: Sequence[str]

    @cached_property
    def blocks(self) -> pd.DataFrame:
        alpha = self.false_alarm / len(self.scores) / (2 if self.halved else 1)
        rows = {test: scores.row(alpha) for test, scores in self.scores.items()}
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("test")
        if any(too_many_broke(runs) for runs in (self.simulated, self.halved) if runs):
            table.loc[table["verdict"] == "pass", ["verdict", "reading"]] = "inconclusive", "too many failed fits"
        halves = self.splits.groupby("test")[["calls", "tested"]].mean().astype(float)
        for test, row in halves.iterrows():
            verdict = judge_split(row["calls"], row["tested"], alpha)
            if worst([verdict, table.loc[test, "verdict"]]) != table.loc[test, "verdict"]:
                table.loc[test, ["verdict", "reading"]] = verdict, SPLIT_CALLS if row["calls"] else SPLIT_UNTESTED
        return table.join(halves.add_prefix("split_"))

    @property
    def splits(self) -> pd.DataFrame:
        rows = [
            (index + 1, test, int((~np.isnan(record[f"{test}_prob"])).sum()), int(record[f"{test}_called"].sum()))
            for index, record in (self.halved.records if self.halved else {}).items()
            for test in self.scores
        ]
        return pd.DataFrame(rows, columns=["split", "test", "tested", "calls"])

    @property
    def curves(self) -> pd.DataFrame:
        """The realised rate and the power at other nominal rates."""
        return pd.concat({test: scores.curve() for test, scores in self.scores.items()}, names=["test"])

    @property
    def power(self) -> pd.DataFrame:
        """By the size of the change and the gene's mean count."""
        return pd.concat({test: scores.power() for test, scores in self.scores.items()}, names=["test"]).droplevel(1)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        runs = {"failures": self.simulated, "split-failures": self.halved}
        failures = {name: each.failure_table() for name, each in runs.items() if each and each.failures}
        splits = {"splits": self.splits} if self.halved else {}
        return {"tests": self.blocks, "nominal": self.curves, "power": self.power} | splits | failures
