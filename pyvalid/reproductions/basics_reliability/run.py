"""``reproduce basics-reliability``: Figs 1 to 8 and Table I of Li et al. (2021), as a composition of four checks."""

from typing import Any, Unpack

import numpy as np

from pyvalid.checks.ppc.run import ppc
from pyvalid.checks.recovery.run import recovery
from pyvalid.checks.repeats import Fitter, RepeatOptions
from pyvalid.checks.sbc.result import Calibration
from pyvalid.checks.sbc.run import sbc
from pyvalid.checks.sensitivity.run import sensitivity
from pyvalid.reproductions.basics_reliability.between_runs import run_twice
from pyvalid.reproductions.basics_reliability.experiments import (
    FULL,
    PATCHED,
    PREPROCESSING,
    QUICK,
    STOCK,
    VARIANTS,
    Experiments,
    Size,
)
from pyvalid.reproductions.basics_reliability.result import ReliabilityStudy
from pyvalid.support.options import public
from pyvalid.support.progress import say

_R_ENGINES = (STOCK, PATCHED)
# The paper keeps 1,000 draws of one chain, from 15,000 iterations.
_PAPER_RUN = {"chains": 1, "draws": 1_000}
_PAPER_RUN_IN_R = {"warmup": 10_000, "thin": 5}
_QUICK_RUN_IN_R = {"warmup": 1_000, "thin": 2}
# In R the full ESS rule takes minutes a simulation, because of phi. The paper's finding is about theta.
_SBC_IN_R = {"ess_for": ["theta"], "rank_draws": 25, "warmup": 1_000, "draws": 1_000, "thin": 3, "most_growth": 10}


@public()
def reproduce(
    *,
    engine: str = "gibbs",
    quick: bool = False,
    with_r: bool = False,
    size: Size | None = None,
    **options: Unpack[RepeatOptions],
) -> ReliabilityStudy:
    """Run the paper's experiments on new draws from its priors.

    Parameters
    ----------
    engine
        The sampler's name.
    quick
        Take a first look, with a few replicates of everything.
    with_r
        Also run the theta experiment on ``basics-patched``, and the one on differences between runs on both R engines.
    size
        The numbers of replicates, in place of the paper's.

    Returns
    -------
    ReliabilityStudy
        Its ``claims`` set each claim of the paper beside our result.
    """
    size = size or (QUICK if quick else FULL)
    run_in_r: dict[str, Any] = _PAPER_RUN | (_QUICK_RUN_IN_R if quick else _PAPER_RUN_IN_R)
    run: dict[str, Any] = run_in_r if engine in _R_ENGINES else _PAPER_RUN
    fitter, placement = Fitter.from_options(engine, run | options)

    def step(name: str) -> dict[str, Any]:
        say(f"{name[0].upper()}{name[1:]}.", show=placement.progress)
        return {**options, "checkpoint": placement.within(name.replace(",", "").replace(" ", "-")).checkpoint}

    def calibrate(name: str, variant: str, data: str) -> Calibration:
        chosen = (_SBC_IN_R if name in _R_ENGINES else {}) | step(f"calibration of {name}, {variant}, {data}")
        model = {"preset": "paper", "regression": VARIANTS[variant], "drop_empty_cells": PREPROCESSING[data]}
        sims = size.r_sims if name in _R_ENGINES and engine not in _R_ENGINES else size.sims
        return sbc(sims=sims, engine=name, **model, **chosen)  # type: ignore[arg-type]

    (plain, trend), (_, dropped) = VARIANTS, PREPROCESSING
    theta_engines = ["gibbs", *[PATCHED] * (with_r or engine in _R_ENGINES)]
    # R comes first, so that its absence shows at once.
    theta = {(name, data): calibrate(name, plain, data) for name in theta_engines[::-1] for data in PREPROCESSING}
    shared = {plain: theta[engine, dropped]} if engine in theta_engines else {}
    calibrations = {variant: shared.get(variant) or calibrate(engine, variant, dropped) for variant in VARIANTS}
    recoveries = {}
    for variant, regression in VARIANTS.items():
        chosen: dict[str, Any] = {"preset": "paper", "regression": regression, "drop_empty_cells": True} | run
        chosen |= step(f"recovery, {variant}")
        recoveries[variant] = recovery(sims=size.data_sets, replicates=size.replicates, engine=engine, **chosen)
    contamination = sensitivity(
        recoveries[plain].simulation,
        model=recoveries[plain].design.model,
        no_filter=True,
        vary=["contamination"],
        replicates=size.contamination_replicates,
        engine=PATCHED if engine in _R_ENGINES else engine,  # stock BASiCS has no mixture prior
        **run | step("contamination"),
    )
    say("Posterior predictions.", show=placement.progress)
    predictions, rng = {}, np.random.default_rng(fitter.settings.seed)
    for variant, own in recoveries.items():
        fits = {name: fitter.fit(each.design.model, own.simulation.counts, rng) for name, each in recoveries.items()}
        fit, other = fits.pop(variant), fits.popitem()[1]
        predictions[variant] = ppc(fit, compare=other, draws=1_000, seed=fitter.settings.seed, progress=False)
    pairs = [(engine, plain), (engine, trend)]
    pairs += [(STOCK, plain), (STOCK, trend), (PATCHED, trend)] * (PATCHED in theta_engines)
    between_runs = {}
    for name, variant in dict.fromkeys(pairs):
        chosen = (run_in_r if name in _R_ENGINES else run) | step(f"two runs of {name}, {variant}")
        between_runs[name, variant] = run_twice(name, VARIANTS[variant], size.refitted, chosen)
    ordered = {(name, data): theta[name, data] for name in theta_engines for data in PREPROCESSING}
    found = Experiments(engine, size, recoveries, predictions, contamination, calibrations, ordered, between_runs)
    return ReliabilityStudy(found)
