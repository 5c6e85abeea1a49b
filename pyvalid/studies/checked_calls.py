"""``check_calls``: how many of ``differential``'s calls are really false, and how many changes it finds."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from pyvalid.analysis import calls
from pyvalid.analysis.calls import Rule
from pyvalid.analysis.changes import QUANTITIES
from pyvalid.analysis.differential import check_tests, differential
from pyvalid.analysis.draws import load_basics
from pyvalid.analysis.planted import CHANGED, FOLDS, Changes
from pyvalid.checks.repeats import Fitter, failure_parts, too_many_broke
from pyvalid.checks.verdicts import FALSE_ALARM, BlockCheck, check_false_alarm
from pyvalid.engines.settings import Engine
from pyvalid.errors import InputError, some
from pyvalid.files import PathLike
from pyvalid.models.simulation import check_size
from pyvalid.posterior.fit import Fit
from pyvalid.replicates.runner import Replicates, check_count, replicate
from pyvalid.report import call_figures
from pyvalid.report.page import Answer, Page, Picture, Section, Table, worst
from pyvalid.studies.call_scores import MARGIN, SPLIT_ALLOWANCE, Scores, judge_split
from pyvalid.studies.call_trials import Trials

# Genes mix faster than the cells' parameters, and a call needs their probabilities only to a per cent or two.
SHORT_RUN = {"chains": 2, "draws": 400}
_NOT_TEST_OPTIONS = ("first", "second", "labels", "genes")
_FEWEST_TO_SPLIT = 4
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
        return f"At an EFDR of {self.rule.efdr * 100:g}%, there were {found}."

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
                lambda: call_figures.false_calls(curves, self.blocks, efdr),
            ),
            Picture("power", "The share of planted changes that were found.", lambda: call_figures.power(power)),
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
        return Answer(f"{QUANTITIES[test].title.capitalize()}:", row["verdict"], text)


def check_calls(
    fit: Fit | PathLike,
    *,
    sims: int = 8,
    splits: int = 2,
    genes: int = 2000,
    cells: int | None = None,
    changed: float = CHANGED,
    folds: Sequence[float] = FOLDS,
    engine: str | Engine = "gibbs",
    false_alarm: float = FALSE_ALARM,
    **options: Any,
) -> CheckedCalls:
    """Run ``differential`` where the truth is known: on groups simulated from ``fit``, and on halves of its cells.

    Each of the ``sims`` and ``splits`` costs two short fits of at most ``genes`` genes. A simulated group has ``cells``
    cells, by default as many as the fit. In the share ``changed`` of the genes the mean changes by one of ``folds``,
    and in as many others the over-dispersion does. The tests' options are those of ``differential``, and the rest
    those of ``Settings`` and ``Placement``.
    """
    defaults = {name: option.default for name, option in signature(differential).parameters.items()}
    tests = {name: options.pop(name, defaults[name]) for name in defaults if name not in _NOT_TEST_OPTIONS}
    rule, changes = Rule(tests["efdr"], tests["min_prob"], tests["min_ess"]), Changes(changed, tuple(folds))
    least = {test: tests[f"{test}_fold"] for test in QUANTITIES}
    check_false_alarm(false_alarm)
    check_count(sims, "--sims", 2)
    check_count(splits, "--splits", 0)
    check_count(genes, "--genes")
    options = (SHORT_RUN if engine == "gibbs" else {}) | options
    fitter, placement = Fitter.from_options(engine, options)
    if options:
        raise InputError(f"There is no option called {some(options)}.")
    fit, seed = load_basics(fit), fitter.settings.seed
    check_tests([fit], tests["offset"], tests["change_prior"], least)
    cells = len(fit.counts.cells) if cells is None else cells
    if cells < 2:
        raise InputError(f"--cells is the size of each simulated group, and must be at least 2, not {cells}.")
    check_size(min(genes, len(fit.counts.genes)), cells)
    if splits and len(fit.counts.cells) < _FEWEST_TO_SPLIT:
        raise InputError(f"The fit's {len(fit.counts.cells)} cells are too few to split in two. Give --splits 0.")

    trials = Trials.of(
        fit, genes, np.random.default_rng(seed), changes=changes, cells=cells, fitter=fitter, options=tests
    )
    identity = {
        "counts": trials.counts.digest(),
        "fit": hashlib.sha256(repr(fit.model.describe()).encode() + trials.draws[0]["mu"].tobytes()).hexdigest(),
        "cells": cells,
        **asdict(changes),
        **tests,
        **fitter.identity(),
    }

    def run(label: str, task: Any, count: int) -> Replicates:
        return replicate(task, count, seed=seed, identity=identity, label=label, placement=placement.within(label))

    simulated = run("simulations", trials.simulated, sims)
    halved = run("splits", trials.split, splits) if splits else None
    scores = {
        test: Scores.of(simulated, test, quantity.from_fold(least[test]), rule)
        for test, quantity in QUANTITIES.items()
        if quantity.block in fit.draws
    }
    return CheckedCalls(
        trials, scores, simulated, halved, rule, false_alarm, fit.facts(), calls.convergence_warnings(fit)
    )
