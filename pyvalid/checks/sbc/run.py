"""``sbc``: simulation-based calibration (Talts et al. 2018) of an engine, over every parameter."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from pyvalid.checks.audit.run import audit
from pyvalid.checks.design import Design
from pyvalid.checks.experiment import DesignOptions, ExperimentOptions, prior_design
from pyvalid.checks.repeats import Fitter
from pyvalid.checks.sbc import MOST_GROWTH, RANK_DRAWS, SIMS
from pyvalid.checks.sbc.posterior import PosteriorDesign
from pyvalid.checks.sbc.result import Calibration
from pyvalid.checks.sbc.trial import Ranking
from pyvalid.checks.user_functions import Quantities, find_quantities
from pyvalid.checks.verdicts import FALSE_ALARM, check_false_alarm
from pyvalid.engines.settings import Engine
from pyvalid.models.model import Model
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.replicates.runner import check_count
from pyvalid.support.errors import EngineError, InputError, some
from pyvalid.support.files import PathLike
from pyvalid.support.options import public, take


@public(chains=1, min_ess=None)
def sbc(
    *,
    sims: int = SIMS,
    engine: PathLike | Engine | None = None,
    posterior: Fit | PathLike | None = None,
    quantities: Quantities | PathLike | None = None,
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
    engine
        The sampler's name, the path of an R file that defines ``sample_chain``, or a function from a model, counts and
        settings to a Fit. By default it is the model's own choice.
    posterior
        A fit, for posterior SBC. Each truth is then one of its draws, and the engine fits its counts together with as
        many simulated ones. That tests the engine near those data, and not over the whole prior.
        The fit is audited too, and nothing passes if it fails.
    quantities
        More things to rank: a function ``quantities(values, counts)`` that gives numbers or arrays by name, or a
        ``.py`` or ``.R`` file that defines one.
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
    if min_ess < rank_draws:
        raise InputError(f"Ranking {rank_draws} draws needs a `min_ess` of at least that, not {min_ess:g}.")
    if posterior is None:
        design = prior_design(**options)
    else:
        design = _posterior_design(posterior, sims, ess_for, false_alarm, options)
    fitter, placement = Fitter.from_options(engine or design.model.default_engine, dict(options))
    own = None if quantities is None else find_quantities(quantities)
    trial = Ranking(design, fitter, own, int(rank_draws), _blocks(ess_for, design.model), most_growth)
    runs = trial.run(sims, placement)
    if len({tuple((key, value.shape) for key, value in each.items()) for each in runs.records.values()}) > 1:
        raise EngineError("The test quantities must have the same names and sizes in every simulation.")
    return Calibration(design, fitter.name, runs, min_ess, false_alarm)


def _blocks(ess_for: Sequence[str], model: Model) -> tuple[str, ...]:
    blocks = (ess_for,) if isinstance(ess_for, str) else tuple(ess_for) or tuple(model.parameters)
    if unknown := [name for name in blocks if name not in model.parameters]:
        raise InputError(f"`ess_for` names {some(unknown)}, but the blocks are {', '.join(model.parameters)}.")
    return blocks


def _posterior_design(
    source: Fit | PathLike, sims: int, ess_for: Sequence[str], false_alarm: float, options: Mapping[str, Any]
) -> Design:
    given = take(options, DesignOptions) | {"drop_empty_cells": options.get("drop_empty_cells") or None}
    model = given.pop("model", None)
    if unused := [name for name, value in given.items() if value is not None]:
        raise InputError(f"`posterior` takes the data and the model from the fit, so leave out `{unused[0]}`.")
    fit = load_fit(source, model=model)
    design = PosteriorDesign.from_fit(fit, sims, _blocks(ess_for, fit.model))
    with suppress(InputError):  # A model with no NumPyro program cannot be audited.
        return replace(design, faults=audit(fit, false_alarm=false_alarm, jobs=options.get("jobs")).readings("fail"))
    return design
