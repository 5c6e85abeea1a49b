"""The calibration of gibbs, the false alarms of sbc, and the time of a simulation beside stock BASiCS.

With --keep, a run that was stopped goes on from its finished simulations.
"""

import time
from dataclasses import replace
from itertools import batched, product
from typing import Any

import psutil

import bridge
import pyvalid
from pyvalid.checks.sbc.result import Calibration
from pyvalid.replicates.runner import Replicates

from ..bench import Bench, Figures
from ..timing import timed

# The first runs as by default. The others have under half the default warm-up.
VARIANTS: dict[str, dict[str, Any]] = {
    "no-regression": {"sims": 1000, "regression": False},
    "regression": {"sims": 1000, "warmup": 400},
    "contamination": {"sims": 1000, "regression": False, "contamination": 0.5, "warmup": 400},
    "no-spikes": {"sims": 500, "spikes": 0, "regression": False, "warmup": 400},
    "no-spikes-regression": {"sims": 500, "spikes": 0, "warmup": 400},
    # Large enough for the interpolated likelihood, and for several sweeps in a round.
    "large": {"sims": 200, "genes": 1000, "cells": 60, "preset": None},
}
BATCH = 50


def calibration(bench: Bench) -> Figures:
    """Prior SBC of each variant."""
    results = {}
    for name, options in [*VARIANTS.items()][: bench.size(None, 1)]:
        chosen: dict[str, Any] = {"preset": "paper", **options, **bench.size({}, {"sims": 2, "jobs": 1})}
        results[name] = pyvalid.sbc(false_alarm=0.001, checkpoint=bench.folder / name, **chosen)
    return _summarise(results)


def posterior(bench: Bench) -> Figures:
    """Posterior SBC, from fits with the priors that a user gets: those taken from the data."""
    results, sims, jobs = {}, bench.size(250, 2), bench.size(None, 1)
    for seed, (spikes, regression) in enumerate([*product((10, 0), (False, True))][: bench.size(None, 1)]):
        name = f"posterior{'' if spikes else '-no-spikes'}{'' if regression else '-no-regression'}"
        data = pyvalid.simulate(genes=30, cells=20, spikes=spikes, batches=2, regression=regression, seed=seed)
        fit = pyvalid.fit(data, regression=regression, min_ess=max(2 * sims, 100), jobs=jobs)
        results[name] = pyvalid.sbc(
            posterior=fit, sims=sims, false_alarm=0.001, checkpoint=bench.folder / name, jobs=jobs
        )
    return _summarise(results)


def _summarise(results: dict[str, Calibration]) -> Figures:
    for name, result in results.items():
        yield f"{name}: {result} {result.page().facts[-1]}"
        yield result.blocks
    for rate in (0.01, 0.05, 0.2):
        verdicts = [
            replace(result, runs=Replicates(dict(batch), {}), false_alarm=rate).verdict
            for result in results.values()
            for batch in batched(result.runs.records.items(), BATCH)
        ]
        yield f"At a stated {rate:.0%}, {verdicts.count('fail')} of {len(verdicts)} batches of {BATCH} fail."


def gibbs_time(bench: Bench) -> Figures:
    options = ["--preset=paper", "--no-regression", "--jobs=1", "--quiet", "--force", "--out", bench.folder / "out"]
    run = timed(["-m", "pyvalid", "sbc", "--sims", sims := bench.size(1000, 2), *options])
    yield _each("gibbs", sims, run.seconds, run.cpu_seconds)


def basics_time(bench: Bench) -> Figures:
    """Stock BASiCS needs the paper's preprocessing, so its data sets are a fifth smaller than those of gibbs."""
    sims, draws, growth = bench.size((6, 1_000, 1000), (1, 100, 1))
    run: dict[str, Any] = {"warmup": 10 * draws, "draws": draws, "thin": 5, "most_growth": growth, "seed": 0}
    bridge.shut_down()  # a worker that an earlier part started would bring its CPU time with it
    began = time.perf_counter()
    result = pyvalid.sbc(
        sims=sims, engine="basics", preset="paper", regression=False, drop_empty_cells=True, jobs=1, **run
    )
    seconds = sum(sum(worker.cpu_times()[:2]) for worker in psutil.Process().children())
    yield result.simulations
    yield _each("basics", sims, time.perf_counter() - began, seconds)
    if short := int(result.blocks.loc["log_likelihood", "short_ess"]):
        yield f"{short} of {sims} stopped at the cap, short of the ESS rule, so this is a lower bound."


def _each(engine: str, sims: int, wall: float, cpu: float) -> str:
    return f"{engine}: {cpu / sims:.3f} CPU seconds and {wall / sims:.3f} wall seconds a simulation, over {sims:,}."


def measure(bench: Bench) -> Figures:
    return bench.each({case.__name__: case for case in (calibration, posterior, gibbs_time, basics_time)})
