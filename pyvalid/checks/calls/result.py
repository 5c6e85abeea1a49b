"""What ``check_calls`` found, and its report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pyvalid.analysis.calls.efdr import Rule
from pyvalid.analysis.differential.changes import QUANTITIES
from pyvalid.checks.calls import figures
from pyvalid.checks.calls.scores import MARGIN, SPLIT_ALLOWANCE, Scores, judge_split
from pyvalid.checks.calls.trials import Trials
from pyvalid.checks.repeats import failure_parts, too_many_broke
from pyvalid.checks.verdicts import BlockCheck
from pyvalid.replicates.runner import Replicates
from pyvalid.report.page import Answer, Page, Picture, Section, Table
from pyvalid.report.verdict import worst

_SPLIT_CALLS = "calls between random halves of the real cells"
_SPLIT_UNTESTED = "too few genes tested in halves of the real cells"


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
                table.loc[test, ["verdict", "reading"]] = verdict, _SPLIT_CALLS if row["calls"] else _SPLIT_UNTESTED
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
    def headline(self) -> str:
        found = "; ".join(filter(None, [self.readings("fail"), self.readings("pass"), self.readings("inconclusive")]))
        return f"At an expected false discovery rate (EFDR) of {self.rule.efdr * 100:g}%, there were {found}."

    @property
    def advice(self) -> str:
        advice = list(self.warnings)
        if passed := self.with_verdict("pass"):
            advice.append(f"Use the calls for {', '.join(passed)}, but a gene with no call may still have changed.")
        for test, row in self.blocks.query("verdict == 'fail' and reading != @_SPLIT_CALLS").iterrows():
            advice.append(
                f"No --efdr kept the {test} test's false calls to {self.rule.efdr * 100:g}%: treat them as candidates."
                if np.isnan(row["safe_efdr"])
                else f"For the {test} test, --efdr {row['safe_efdr']:g} kept false calls to {self.rule.efdr * 100:g}%."
            )
        remedies = {
            _SPLIT_CALLS: "The real counts vary in ways that the model lacks, so expect about that many false calls on "
            "top of the EFDR. Remove doublets and stray cell types; `pyvalid ppc` shows which cells misfit.",
            _SPLIT_UNTESTED: "Give more --draws, or --splits 0 if the cells are too few to split.",
            "too few calls to tell": "More --sims give a sharper answer, and --cells shows what more cells would find.",
            "too few effective draws": "Give more --draws.",
            "too many failed fits": "See the table of failed fits.",
        }
        advice += [remedy for reading, remedy in remedies.items() if (self.blocks["reading"] == reading).any()]
        return " ".join(advice)

    def section(self, title: str = "") -> Section:
        curves, power, efdr = self.curves, self.power, self.rule.efdr
        parts: list[str | Picture | Table] = [
            "A call is false unless the gene changed by more than the threshold, in the direction called. "
            f"A test fails if its rate is surely above the nominal one, and passes if it is surely below {MARGIN} "
            "times that. The rate depends on how many genes change and by how much, so set --changed and --fold to "
            "what you expect.",
            Picture(
                "false-calls",
                "Points above the diagonal are more false calls than promised. "
                "The bar spans the limits at the EFDR asked for.",
                lambda: figures.false_calls(curves, self.blocks, efdr),
            ),
            Picture("power", "The share of planted changes that were found.", lambda: figures.power(power)),
            Table(
                "tests",
                "All simulations together. efdr is what the calls' own probabilities promise, and fdr what they gave. "
                "safe_efdr is the highest --efdr that kept fdr to the nominal rate here.",
                self.blocks,
            ),
            Table("nominal", "What other values of --efdr would give.", curves),
            Table("power", "Power by the size of the change and the gene's mean count.", power),
            *failure_parts(self.simulated),
        ]
        return Section(title or "Simulated groups", parts, self.verdict)

    def page(self) -> Page:
        trials, sections = self.trials, [self.section()]
        folds = ", ".join(f"{fold:g}" for fold in trials.changes.folds)
        facts = [
            f"{len(self.simulated.records):,} simulations of two groups of {trials.cells:,} cells and "
            f"{len(trials.counts.genes):,} genes. {trials.changes.share * 100:g}% of the genes changed in mean, and as "
            f"many in over-dispersion ({folds}-fold).",
            *(str(runs) for runs in (self.simulated, self.halved) if runs and runs.failures),
            *self.source,
        ]
        if self.halved is not None:
            why = (
                "The real cells were split at random, so every call between the halves is false. Unlike a simulation, "
                "this does not assume that the model is right. A test passes with "
                f"calls in at most {SPLIT_ALLOWANCE:.2%} of the genes, and fails with surely more."
            )
            table = Table("splits", "Calls between random halves of the real cells.", self.splits)
            sections.append(
                Section("Real cells, split at random", [why, table, *failure_parts(self.halved, "split-failures")])
            )
        page = self.as_page("Checked calls", facts, efdr=self.rule.efdr, cells=trials.cells)
        return replace(page, answers=list(map(self._answer, self.scores)), sections=sections)

    def _answer(self, test: str) -> Answer:
        row = self.blocks.loc[test]
        text = "No gene was called."
        if row["calls"]:
            limits = f"{row['fdr_low']:.1%} to {row['fdr_high']:.1%}"
            text = f"{row['fdr']:.1%} of {row['calls']:,} calls were false ({limits})."
        if not np.isnan(row["power"]):
            text += f" {row['power']:.0%} of the planted changes were found."
        if not np.isnan(row["split_calls"]):
            text += f" Random halves of the real cells gave {row['split_calls']:,.1f} calls on average."
        return Answer(f"Can calls for {QUANTITIES[test].title} be trusted?", row["verdict"], text)
