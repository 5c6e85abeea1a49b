"""The experiments of Li, López-García and Cutillo (2021), as a composition of the four checks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyvalid.checks.ppc.run import PredictiveCheck, ppc
from pyvalid.checks.recovery.run import Recovery, recovery
from pyvalid.checks.repeats import Fitter
from pyvalid.checks.sbc.result import LEAST_SIMS, Calibration
from pyvalid.checks.sbc.run import sbc
from pyvalid.checks.sensitivity.run import Sensitivity, sensitivity
from pyvalid.support.errors import InputError
from pyvalid.support.progress import say

VARIANTS = {"no regression": False, "regression": True}
PREPROCESSING = {"whole data sets": False, "empty cells dropped": True}
PATCHED = "basics-patched"

_R_ENGINES = ("basics", PATCHED)
# The paper keeps 1,000 draws of one chain, from 15,000 iterations.
_PAPER_RUN = {"chains": 1, "draws": 1_000}
_PAPER_RUN_IN_R = {"warmup": 10_000, "thin": 5}
_QUICK_RUN_IN_R = {"warmup": 1_000, "thin": 2}
# In R the full ESS rule takes minutes a simulation, because of phi. The paper's finding is about theta.
_SBC_IN_R = {"ess_for": ["theta"], "rank_draws": 25, "warmup": 1_000, "draws": 1_000, "thin": 3, "most_growth": 10}


@dataclass(frozen=True)
class Size:
    data_sets: int
    """For comparing point estimates, which the paper leaves open."""
    replicates: int
    contamination_replicates: int
    sims: int


FULL, QUICK = Size(20, 100, 200, 100), Size(3, 3, 3, LEAST_SIMS)


@dataclass(frozen=True, eq=False)
class Experiments:
    engine: str
    size: Size
    recoveries: Mapping[str, Recovery]
    predictions: Mapping[str, PredictiveCheck]
    """Each variant's check on its own data, compared with the other variant's fit of those data."""
    contamination: Sensitivity
    calibrations: Mapping[str, Calibration]
    """By variant, with the paper's preprocessing."""
    theta: Mapping[tuple[str, str], Calibration]
    """The model without regression, by engine and preprocessing."""


def run_experiments(
    *, engine: str = "gibbs", quick: bool = False, with_r: bool = False, size: Size | None = None, **options: Any
) -> Experiments:
    """``options`` are the seed and those of ``Placement``."""
    size = size or (QUICK if quick else FULL)
    in_r = (_QUICK_RUN_IN_R if quick else _PAPER_RUN_IN_R) if engine in _R_ENGINES else {}
    run: dict[str, Any] = _PAPER_RUN | in_r
    fitter, placement = Fitter.from_options(engine, rest := run | options)
    if rest:
        raise InputError(f"There is no option called {next(iter(rest))!r}.")

    def step(name: str) -> dict[str, Any]:
        say(f"{name[0].upper()}{name[1:]}.", show=placement.progress)
        return options | {"checkpoint": placement.within(name.replace(",", "").replace(" ", "-")).checkpoint}

    def calibrate(engine: str, variant: str, data: str) -> Calibration:
        chosen = step(f"calibration of {engine}, {variant}, {data}") | (_SBC_IN_R if engine in _R_ENGINES else {})
        model = {"preset": "paper", "regression": VARIANTS[variant], "drop_empty_cells": PREPROCESSING[data]}
        return sbc(sims=size.sims, engine=engine, **model, **chosen)  # type: ignore[arg-type]

    (plain, _), (_, dropped) = VARIANTS, PREPROCESSING
    theta_engines = ["gibbs", *[PATCHED] * (with_r or engine in _R_ENGINES)]
    # R comes first, so that its absence shows at once.
    theta = {(name, data): calibrate(name, plain, data) for name in theta_engines[::-1] for data in PREPROCESSING}
    calibrations = {
        variant: theta[engine, dropped]
        if variant == plain and engine in theta_engines
        else calibrate(engine, variant, dropped)
        for variant in VARIANTS
    }
    recoveries = {
        variant: recovery(
            sims=size.data_sets,
            replicates=size.replicates,
            engine=engine,
            preset="paper",
            regression=regression,
            drop_empty_cells=True,
            **run | step(f"recovery, {variant}"),
        )
        for variant, regression in VARIANTS.items()
    }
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
        fit = fits.pop(variant)
        predictions[variant] = ppc(
            fit, compare=fits.popitem()[1], draws=1_000, seed=fitter.settings.seed, progress=False
        )
    ordered = {(name, data): theta[name, data] for name in theta_engines for data in PREPROCESSING}
    return Experiments(engine, size, recoveries, predictions, contamination, calibrations, ordered)
