"""What ``check_calls`` found."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pyvalid.analysis.calls.changes import QUANTITIES
from pyvalid.analysis.handling import bars_a_pass
from pyvalid.checks.calls import POWER
from pyvalid.checks.calls.planning import own_size
from pyvalid.checks.calls.scores import Scores, judge_split
from pyvalid.checks.calls.sizing import Anchor, PowerCurve
from pyvalid.checks.calls.together import judged
from pyvalid.checks.calls.trials import Trials
from pyvalid.checks.repeats import too_many_broke
from pyvalid.checks.verdicts import BlockCheck
from pyvalid.replicates.runner import Replicates
from pyvalid.report.page import Answer
from pyvalid.report.verdict import Verdict, worst

SPLIT_CALLS = "calls where nothing was planted"
SPLIT_UNTESTED = "too few genes tested where nothing was planted"


@dataclass(frozen=True, eq=False, repr=False)
class CheckedCalls(BlockCheck):
    """``blocks`` has a row for each test, ``splits`` for each test of each split, and ``plan`` for each size."""

    trials: Trials
    planted: Replicates
    halved: Replicates | None
    planned: Replicates | None
    sizes: Sequence[tuple[int, int]]
    """The subjects and cells in each group of the planned studies."""
    false_alarm: float
    source: Sequence[str]
    """What there is to say of the fit or the counts."""
    handling: Answer | None = None
    """Whether the real conditions were handled alike, if there are any."""
    shared: Replicates | None = None
    """The trials with a program and pairs planted."""
    wanted_power: float = POWER

    @property
    def verdict(self) -> Verdict:
        """The trials mix the real conditions, so they cannot vouch for a study whose conditions differ in handling."""
        unlike = bars_a_pass(self.handling)
        return worst([super().verdict, "inconclusive" if unlike else "pass"])

    @property
    def efdr(self) -> float:
        return self.trials.test.criteria.efdr

    @cached_property
    def scores(self) -> dict[str, Scores]:
        records, criteria = [*self.planted.records.values()], self.trials.test.criteria
        return {test: Scores.of(records, test, criteria) for test in QUANTITIES if f"{test}_prob" in records[0]}

    @cached_property
    def blocks(self) -> pd.DataFrame:
        alpha = self.false_alarm / len(self.scores) / (2 if self.halved else 1)
        rows = {test: scores.row(alpha) for test, scores in self.scores.items()}
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("test")
        if any(too_many_broke(runs) for runs in (self.planted, self.halved) if runs):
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

    @cached_property
    def together(self) -> pd.DataFrame | None:
        """How often changes in programs and in pairs, and the causes of calls, were right."""
        if self.shared is None or not self.shared.records:
            return None
        return judged(self.shared.records.values(), self.efdr, self.false_alarm)

    @property
    def curves(self) -> pd.DataFrame:
        """The realised rate and the power at other nominal rates."""
        return pd.concat({test: scores.curve() for test, scores in self.scores.items()}, names=["test"])

    @property
    def power(self) -> pd.DataFrame:
        """By the size of the change and the gene's mean count."""
        return pd.concat({test: scores.power() for test, scores in self.scores.items()}, names=["test"]).droplevel(1)

    @property
    def plan(self) -> pd.DataFrame:
        """The share of changes that each test finds in a simulated study with so many subjects and cells a group."""
        criteria = self.trials.test.criteria
        rows = [
            (*self.sizes[index], *(Scores.of([record], test, criteria).found for test in self.scores))
            for index, record in (self.planned.records if self.planned else {}).items()
        ]
        return pd.DataFrame(rows, columns=["subjects", "cells", *self.scores])

    @cached_property
    def power_curves(self) -> dict[str, PowerCurve]:
        """Each test's power at any size, if the planned studies are enough to show it."""
        records, curves = self.planned.records if self.planned else {}, {}
        sizes = np.array([self.sizes[index] for index in records])
        for test in self.scores if records else ():
            scores = Scores.of(records.values(), test, self.trials.test.criteria)
            found = (scores.called & scores.real)[:, scores.fold[0] > 1]
            curves[test] = PowerCurve.of(own_size(self.trials), sizes, found, self._anchor(test))
        return {test: curve for test, curve in curves.items() if curve is not None}

    def _anchor(self, test: str) -> Anchor | None:
        """Trials that halve the cells of several samples lack the differences between subjects that a study has."""
        subjects, scores = self.trials.subjects, self.scores[test]
        if subjects.replicates > 1 and not subjects.relabelled:
            return None
        planted = scores.fold > 1
        size = max(subjects.replicates / 2, 1), len(self.trials.counts.cells) / 2
        return Anchor(*size, (scores.called & scores.real & planted).sum(axis=0), planted.sum(axis=0))

    @cached_property
    def study_size(self) -> pd.DataFrame:
        """For each test, the study that reaches ``wanted_power``, and whether cells or subjects matter more."""
        rows = {test: curve.row(self.wanted_power) for test, curve in self.power_curves.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("test")

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        runs = {"failures": self.planted, "split-failures": self.halved, "plan-failures": self.planned}
        runs["together-failures"] = self.shared
        failures = {name: each.failure_table() for name, each in runs.items() if each and each.failures}
        splits = {"splits": self.splits} if self.halved else {}
        plan = {"plan": self.plan} if self.planned else {}
        plan |= {} if self.together is None else {"together": self.together}
        plan |= {"study-size": self.study_size} if self.power_curves else {}
        return {"tests": self.blocks, "nominal": self.curves, "power": self.power} | splits | plan | failures
