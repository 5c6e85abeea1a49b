"""The false alarms, the power and the time of audit.

python scripts/measure_audit.py false-alarms     # 200 exact fits, of five variants
python scripts/measure_audit.py power            # faults planted in each block of genes or cells
python scripts/measure_audit.py power FIT.nc     # the same, in a saved fit of BASiCS
python scripts/measure_audit.py time DATA        # whole processes, on Grün and Kang; use a quiet machine
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import click
import numpy as np
import pandas as pd

import pyvalid
from pyvalid.checks import FALSE_ALARM
from pyvalid.checks.audit import DRAWS
from pyvalid.checks.audit.result import Audit
from pyvalid.checks.audit.scores import Scores
from pyvalid.checks.crosscheck import MARGIN
from pyvalid.models.basics.model import Basics
from pyvalid.models.basics.trend import design_matrix
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import unconstrained

VARIANTS: dict[str, dict[str, Any]] = {
    "regression": {},
    "no-regression": {"regression": False},
    "contamination": {"regression": False, "contamination": 0.5},
    "no-spikes-regression": {"spikes": 0},
    "no-spikes": {"spikes": 0, "regression": False},
}
FAULTS = {"shifted by 0.3 sd": {"shift": 0.3}, "20% too narrow": {"width": 0.8}}
REAL_DATA = {
    "Grün 2i": ["grun2014/counts.h5ad", "--where", "condition=2i", "--batch", "batch"],
    "Kang CD4 T": ["kang2018.h5ad", "--where", "cell_type=CD4 T cells", "--batch", "donor"],
}
# Next to none, so that only the Monte Carlo error stands between exact draws and a false alarm.
NO_MARGIN = 0.001


def exact_fits(variant: str, seeds: range) -> Iterator[Fit]:
    """Default fits by gibbs of 40 simulated genes in 24 cells, each of other data."""
    for seed in seeds:
        simulation = pyvalid.simulate(genes=40, cells=24, batches=2, seed=seed, **VARIANTS[variant])
        yield pyvalid.fit(simulation, model=simulation.model, no_filter=True, seed=seed, progress=False)


def distorted(fit: Fit, name: str, *, shift: float = 0.0, width: float = 1.0, seed: int = 0) -> Fit:
    """A fit of BASiCS with one block's draws moved, each parameter up or down at random, or rescaled.

    The constraints and epsilon are then mended, so that only the scores can show the fault.
    """
    model, draws = cast(Basics, fit.model), unconstrained(fit, name)
    mean, sd = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))
    moved = mean + width * (draws - mean) + shift * sd * np.random.default_rng(seed).choice([-1, 1], len(sd))
    if name == "mu" and not model.spikes:
        moved -= (moved - draws)[..., model.pinned(len(sd))].mean(axis=2, keepdims=True)
    values = {key: block.values for key, block in fit.draws.items()}
    values[name] = np.exp(moved) if model.parameters[name].positive else moved
    if name == "phi":
        values[name] /= values[name].mean(axis=2, keepdims=True)
    if model.regression and name in ("mu", "delta"):
        values["epsilon"] = np.log(values["delta"])
        for at in np.ndindex(draws.shape[:2]):
            design = design_matrix(np.log(values["mu"][at]), model.priors.locations, model.priors.width)
            values["epsilon"][at] -= values["beta"][at] @ design
    return replace(fit, draws=fit.draws.copy(data=values))


def caught(fit: Fit, seed: int) -> Iterator[dict[str, Any]]:
    """For each fault in each block of genes or cells, whether the audit fails, and whether it fails that block."""
    for name, block in fit.model.parameters.items():
        for fault, options in FAULTS.items() if block.dims in [("gene",), ("cell",)] else ():
            failed = pyvalid.audit(distorted(fit, name, seed=seed, **options)).with_verdict("fail")
            yield {"fault": fault, "block": name, "fits": 1, "caught": bool(failed), "named": name in failed}


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("false-alarms")
@click.option("--fits", default=40, show_default=True, help="Fits of each variant.")
def false_alarms(fits: int) -> None:
    for variant in VARIANTS:
        verdicts = {margin: Counter[str]() for margin in (MARGIN, NO_MARGIN)}
        for fit in exact_fits(variant, range(1000, 1000 + fits)):
            scores = Scores.of(fit, genes=None, cells=None, draws=DRAWS)
            for margin, counter in verdicts.items():
                counter[Audit.of(fit, scores, margin, FALSE_ALARM).verdict] += 1
        print(f"{variant}: {dict(verdicts[MARGIN])}; with no margin, {verdicts[NO_MARGIN]['fail']} fail", flush=True)


@main.command()
@click.argument("saved", type=click.Path(exists=True), required=False)
@click.option("--fits", default=6, show_default=True, help="Fits of each variant.")
def power(saved: str | None, fits: int) -> None:
    simulated = (fit for variant in VARIANTS for fit in exact_fits(variant, range(2000, 2000 + fits)))
    rows = [
        row for seed, fit in enumerate([pyvalid.load_fit(saved)] if saved else simulated) for row in caught(fit, seed)
    ]
    print(pd.DataFrame(rows).groupby(["fault", "block"], sort=False).sum().sort_index(level=0, sort_remaining=False))


@main.command("time")
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--validate", is_flag=True, help="Time validate too, with R hidden from it.")
def timing(data: Path, validate: bool) -> None:
    for label, (counts, *options) in REAL_DATA.items():
        with tempfile.TemporaryDirectory() as folder:
            commands = [
                ["fit", str(data / counts), *options, "--out", f"{folder}/fit.nc"],
                ["audit", f"{folder}/fit.nc", "--out", f"{folder}/audit", "--strict"],
                ["validate", str(data / counts), *options, "--out", f"{folder}/report", "--strict"],
            ]
            for command in commands[: 2 + validate]:
                wall, cpu = _run(command, f"{folder}/{command[0]}-cache")
                print(f"{label}: {command[0]} took {wall:.1f} s, and {cpu:.1f} CPU s.", flush=True)


def _run(command: list[str], cache: str) -> tuple[float, float]:
    """The wall and CPU seconds of a command that starts with an empty cache and finds no R."""
    environment = {name: value for name, value in os.environ.items() if name != "R_HOME"}
    environment |= {"XDG_CACHE_HOME": cache, "PATH": ""}
    began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "pyvalid", *command], env=environment, check=True, capture_output=True)
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


if __name__ == "__main__":
    main()
