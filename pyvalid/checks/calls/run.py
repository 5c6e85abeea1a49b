"""``check_calls``: how many of ``differential``'s calls are really false, and how many changes it finds."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, Unpack

import numpy as np

from pyvalid.analysis.calls.changes import QUANTITIES
from pyvalid.analysis.differential import CHANGED, FOLDS
from pyvalid.analysis.differential.options import Criteria, CriteriaOptions
from pyvalid.analysis.differential.planted import Changes
from pyvalid.analysis.draws import load_basics
from pyvalid.analysis.trust import convergence_warnings
from pyvalid.checks.calls import GENES, SHORT_RUN, SIMS, SPLITS
from pyvalid.checks.calls.result import CheckedCalls
from pyvalid.checks.calls.scores import Scores
from pyvalid.checks.calls.trials import Trials
from pyvalid.checks.repeats import Fitter, RepeatOptions
from pyvalid.checks.verdicts import FALSE_ALARM, check_false_alarm
from pyvalid.engines.settings import Engine
from pyvalid.models.simulation import check_size
from pyvalid.posterior.fit import Fit
from pyvalid.replicates.runner import check_count, replicate
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike
from pyvalid.support.options import public, take

_FEWEST_TO_SPLIT = 4


class CheckOptions(RepeatOptions, CriteriaOptions):
    """``min_ess`` is that of the tests."""


@public()
def check_calls(
    fit: Fit | PathLike,
    *,
    sims: int = SIMS,
    splits: int = SPLITS,
    genes: int = GENES,
    cells: int | None = None,
    changed: float = CHANGED,
    folds: Sequence[float] = FOLDS,
    engine: str | Engine = "gibbs",
    false_alarm: float = FALSE_ALARM,
    **options: Unpack[CheckOptions],
) -> CheckedCalls:
    """Run ``differential`` where the truth is known: on groups simulated from ``fit``, and on halves of its cells.

    Parameters
    ----------
    fit
        A fit of BASiCS, or its file.
    sims, splits
        How many pairs of groups to simulate, and how often to split the real cells. Each costs two short fits.
    genes
        Use at most this many of the fit's genes.
    cells
        The size of each simulated group: by default, that of the fit.
    changed, folds
        In this share of the genes the mean changes by one of ``folds``, and in as many others the over-dispersion.
    engine
        The sampler's name, or a function from a model, counts and settings to a Fit.
    false_alarm
        How often calls that keep their error rate may fail.

    Returns
    -------
    CheckedCalls
        Each test's verdict, false share and power.
    """
    criteria, changes = Criteria(**take(options, CriteriaOptions)), Changes(changed, tuple(folds))
    tests, rule = asdict(criteria), criteria.rule
    rest = {name: value for name, value in options.items() if name not in tests}
    check_false_alarm(false_alarm)
    check_count(sims, "`sims`", 2)
    check_count(splits, "`splits`", 0)
    check_count(genes, "`genes`")
    if engine == "gibbs":  # a run that needs more draws gets the engine's own warm-up too
        rest = SHORT_RUN | ({"warmup": None} if "draws" in rest else {}) | rest
    fitter, placement = Fitter.from_options(engine, rest)
    fit, seed = load_basics(fit), fitter.settings.seed
    criteria.check(fit)
    cells = len(fit.counts.cells) if cells is None else cells
    if cells < 2:
        raise InputError(f"`cells` is the size of each simulated group, and must be at least 2, not {cells}.")
    check_size(min(genes, len(fit.counts.genes)), cells)
    if splits and len(fit.counts.cells) < _FEWEST_TO_SPLIT:
        raise InputError(f"The fit's {len(fit.counts.cells)} cells are too few to split in two. Give `splits=0`.")

    rng = np.random.default_rng(seed)
    trials = Trials.of(fit, genes, rng, changes=changes, cells=cells, fitter=fitter, options=tests)
    posterior = hashlib.sha256(repr(fit.model.describe()).encode() + trials.draws[0]["mu"].tobytes()).hexdigest()
    identity: dict[str, Any] = {"counts": trials.counts.digest(), "fit": posterior, "cells": cells}
    identity |= asdict(changes) | tests | fitter.identity()

    run = partial(replicate, seed=seed, identity=identity)
    simulated = run(trials.simulated, sims, label="simulations", placement=placement.within("simulations"))
    halved = run(trials.split, splits, label="splits", placement=placement.within("splits")) if splits else None
    least = {test: each.from_fold(criteria.folds[test]) for test, each in QUANTITIES.items() if each.block in fit.draws}
    scores = {test: Scores.of(simulated, test, threshold, rule) for test, threshold in least.items()}
    return CheckedCalls(trials, scores, simulated, halved, rule, false_alarm, fit.facts(), convergence_warnings(fit))
