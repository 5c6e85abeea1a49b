"""The calibration of gibbs and its time for one simulation against stock BASiCS.

    python scripts/measure_sbc.py calibration DIR   # six variants, then false alarms among batches of their runs
    python scripts/measure_sbc.py posterior DIR     # the same for posterior SBC, near four small data sets
    python scripts/measure_sbc.py gibbs-time DIR    # its simulations also serve `calibration`, so run it first
    python scripts/measure_sbc.py basics-time

DIR keeps the finished simulations. The timings run on one core.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import batched, product
from pathlib import Path
from typing import Any

import click
import psutil

import pyvalid
from pyvalid.checks.sbc.result import Calibration
from pyvalid.replicates.runner import Replicates

# The first runs as by default, because it is also timed. The others have under half the default warm-up.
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


@click.group(help=__doc__)
def main() -> None: ...


@main.command()
@click.argument("folder", type=click.Path(path_type=Path))
def calibration(folder: Path) -> None:
    """Prior SBC of each variant."""
    results = []
    for name, options in VARIANTS.items():
        chosen: dict[str, Any] = {"preset": "paper", **options}
        results.append(pyvalid.sbc(false_alarm=0.001, checkpoint=folder / name, **chosen))
    _summarise(dict(zip(VARIANTS, results, strict=True)))


@main.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--sims", default=250)
@click.option("--jobs", type=int)
def posterior(folder: Path, sims: int, jobs: int | None) -> None:
    """Posterior SBC, from fits with the priors that a user gets: those taken from the data."""
    results = {}
    for seed, (spikes, regression) in enumerate(product((10, 0), (False, True))):
        name = f"posterior{'' if spikes else '-no-spikes'}{'' if regression else '-no-regression'}"
        data = pyvalid.simulate(genes=30, cells=20, spikes=spikes, batches=2, regression=regression, seed=seed)
        fit = pyvalid.fit(data, regression=regression, min_ess=2 * sims, jobs=jobs)
        results[name] = pyvalid.sbc(posterior=fit, sims=sims, false_alarm=0.001, checkpoint=folder / name, jobs=jobs)
    _summarise(results)


def _summarise(results: dict[str, Calibration]) -> None:
    for name, result in results.items():
        print(f"\n{name}\n{result.blocks.to_string()}\n{result.page().facts[-1]}\n{result}")
    for rate in (0.01, 0.05, 0.2):
        verdicts = [
            replace(result, runs=Replicates(dict(batch), {}), false_alarm=rate).verdict
            for result in results.values()
            for batch in batched(result.runs.records.items(), BATCH)
        ]
        print(f"At a stated {rate:.0%}, {verdicts.count('fail')} of {len(verdicts)} batches of {BATCH} fail.")
    sys.exit(any(result.verdict != "pass" for result in results.values()))


@main.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--sims", default=1000)
def gibbs_time(folder: Path, sims: int) -> None:
    if (checkpoint := folder / "no-regression").exists():
        raise click.UsageError(f"{checkpoint} exists, and a resumed run cannot be timed.")
    command = [sys.executable, "-m", "pyvalid", "sbc", "--preset=paper", "--no-regression", "--jobs=1", "--quiet"]
    with tempfile.TemporaryDirectory() as scratch:
        began, cold = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{scratch}/cache"}
        subprocess.run(
            [*command, f"--sims={sims}", f"--checkpoint={checkpoint}", f"--out={scratch}/out"], env=cold, check=True
        )
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    _report("gibbs", sims, time.perf_counter() - began, used.ru_utime + used.ru_stime)


@main.command()
@click.option("--sims", default=5)
@click.option("--most-growth", default=1000.0, help="A lower cap is quicker, and gives a lower bound on the time.")
@click.option("--seed", default=0)
def basics_time(sims: int, most_growth: float, seed: int) -> None:
    """Stock BASiCS needs the paper's preprocessing, so its data sets are a fifth smaller than those of gibbs."""
    run: dict[str, Any] = {"warmup": 10_000, "draws": 1_000, "thin": 5, "most_growth": most_growth, "seed": seed}
    began = time.perf_counter()
    result = pyvalid.sbc(
        sims=sims, engine="basics", preset="paper", regression=False, drop_empty_cells=True, jobs=1, **run
    )
    seconds = sum(sum(worker.cpu_times()[:2]) for worker in psutil.Process().children())
    print(result.simulations.to_string())
    _report("basics", sims, time.perf_counter() - began, seconds)
    if short := int(result.blocks.loc["log_likelihood", "short_ess"]):
        print(f"{short} of {sims} stopped at the cap, short of the ESS rule, so this is a lower bound.")


def _report(engine: str, sims: int, wall: float, cpu: float) -> None:
    print(f"{engine}: {cpu / sims:.3f} CPU seconds and {wall / sims:.3f} wall seconds a simulation, over {sims:,}.")


if __name__ == "__main__":
    main()
