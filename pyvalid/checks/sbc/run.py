"""``sbc``: simulation-based calibration (Talts et al. 2018) of an engine, over every parameter."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from pyvalid.checks.design import Design, ExperimentOptions, plan_experiment
from pyvalid.checks.ess_rule import fit_to_rule, least_ess
from pyvalid.checks.repeats import Fitter
from pyvalid.checks.sbc import MOST_GROWTH, RANK_DRAWS, SIMS
from pyvalid.checks.sbc.result import Calibration
from pyvalid.checks.verdicts import FALSE_ALARM, check_false_alarm
from pyvalid.posterior.exchange import LOG_LIKELIHOOD, candidates
from pyvalid.posterior.ranks import UNRANKED, rank_block
from pyvalid.replicates.runner import check_count, replicate
from pyvalid.support.errors import InputError, some
from pyvalid.support.options import public


def _trial(
    design: Design, fitter: Fitter, index: int, rng: np.random.Generator, *, rank_draws: int, **rule: Any
) -> dict[str, Any]:
    """Simulate one data set, fit it under the ESS rule, and rank its truth."""
    began, simulation = time.perf_counter(), design.draw(rng)
    fit, reruns = fit_to_rule(fitter, simulation, rule["ess_for"], rule["most_growth"], rng)
    total = fit.draws.sizes["chain"] * fit.draws.sizes["draw"]
    if total < rank_draws:
        raise InputError(f"Ranks need {rank_draws} draws, but the engine gave {total}. Give more `draws`.")
    record: dict[str, Any] = {f"ess.{name}": least_ess(fit, name) for name in fit.model.parameters}
    positions = np.arange(1, rank_draws + 1) * total // rank_draws - 1
    for name, values in candidates(simulation, fit, positions).items():
        ranks, record[f"scores.{name}"], record[f"inflation.{name}"] = rank_block(values, rng)
        record[f"missing.{name}"] = (ranks == UNRANKED).mean()
        record[f"ranks.{name}"] = design.spread(name, ranks, fit, UNRANKED)
    record[f"ess.{LOG_LIKELIHOOD}"] = min(record[f"ess.{name}"] for name in fit.model.parameters)
    sizes = {"genes": len(simulation.counts.genes), "cells": len(simulation.counts.cells), "reruns": reruns}
    return record | sizes | {"iterations": total * (fit.run.thin or 1), "seconds": time.perf_counter() - began}


@public(chains=1, min_ess=None)
def sbc(
    *,
    sims: int = SIMS,
    rank_draws: int = RANK_DRAWS,
    ess_for: Sequence[str] = (),
    most_growth: float = MOST_GROWTH,
    false_alarm: float = FALSE_ALARM,
    **options: Unpack[ExperimentOptions],
) -> Calibration:
    """Simulate many data sets, fit each, and test whether the truth ranks uniformly among the draws.

    Parameters
    ----------
    sims
        The number of simulated data sets.
    rank_draws
        How many evenly spaced draws the truth is ranked among.
    min_ess
        A fit is run again, for longer, until its least ESS reaches this. It is ``rank_draws`` by default.
    ess_for
        The blocks that must reach that ESS: all by default.
    most_growth
        The longest rerun, as a multiple of the first run.
    false_alarm
        How often a right engine may fail.

    Returns
    -------
    Calibration
        The verdict, with the tables ``blocks``, ``parameters`` and ``simulations``, and each block's ``ranks``.
    """
    check_count(sims, "`sims`")
    check_false_alarm(false_alarm)
    if not (rank_draws in range(5, 1001) and 1 <= most_growth < np.inf):
        raise InputError("`rank_draws` must be a whole number from 5 to 1,000, and `most_growth` at least 1.")
    min_ess = options["min_ess"] = rank_draws if options["min_ess"] is None else options["min_ess"]
    design, fitter, placement = plan_experiment(**options)
    if min_ess < rank_draws:
        raise InputError(f"Ranking {rank_draws} draws needs a `min_ess` of at least that, not {min_ess:g}.")
    blocks = (ess_for,) if isinstance(ess_for, str) else tuple(ess_for) or tuple(design.model.parameters)
    if unknown := [name for name in blocks if name not in design.model.parameters]:
        raise InputError(f"`ess_for` names {some(unknown)}, but the blocks are {', '.join(design.model.parameters)}.")
    rule: dict[str, Any] = {"rank_draws": int(rank_draws), "ess_for": blocks, "most_growth": most_growth}
    identity = {"check": "sbc", **fitter.identity(), **design.identity(), **rule}
    trial = partial(_trial, design, fitter, **rule)
    runs = replicate(trial, sims, seed=fitter.settings.seed, identity=identity, label="sbc", placement=placement)
    return Calibration(design, fitter.name, runs, min_ess, false_alarm)
