"""``check_calls``: how many of ``differential``'s calls are really false, and how many changes it finds."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from inspect import signature
from typing import Any

import numpy as np

from pyvalid.analysis.calls.efdr import Rule
from pyvalid.analysis.differential.changes import QUANTITIES
from pyvalid.analysis.differential.planted import CHANGED, FOLDS, Changes
from pyvalid.analysis.differential.run import check_tests, differential
from pyvalid.analysis.draws import load_basics
from pyvalid.analysis.trust import convergence_warnings
from pyvalid.checks.calls.result import CheckedCalls
from pyvalid.checks.calls.scores import Scores
from pyvalid.checks.calls.trials import Trials
from pyvalid.checks.repeats import Fitter
from pyvalid.checks.verdicts import FALSE_ALARM, check_false_alarm
from pyvalid.engines.settings import Engine
from pyvalid.models.simulation import check_size
from pyvalid.posterior.fit import Fit
from pyvalid.replicates.runner import Replicates, check_count, replicate
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike

# Genes mix faster than the cells' parameters. This gives nearly all of them over twice the ESS that a test needs, and
# their probabilities to a per cent or two.
SHORT_RUN = {"chains": 2, "warmup": 144, "draws": 240}
_NOT_TEST_OPTIONS = ("first", "second", "labels", "genes")
_FEWEST_TO_SPLIT = 4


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
    if engine == "gibbs":  # a run that needs more draws gets the engine's own warm-up too
        options = SHORT_RUN | ({"warmup": None} if "draws" in options else {}) | options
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
    return CheckedCalls(trials, scores, simulated, halved, rule, false_alarm, fit.facts(), convergence_warnings(fit))
