"""The false alarms, the power and the time of audit."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, cast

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

from ..bench import Bench, Figures
from ..timing import timed
from ._shared import PLATES_AND_DROPLETS, flags, real, timed_fit

VARIANTS: dict[str, dict[str, Any]] = {
    "regression": {},
    "no-regression": {"regression": False},
    "contamination": {"regression": False, "contamination": 0.5},
    "no-spikes-regression": {"spikes": 0},
    "no-spikes": {"spikes": 0, "regression": False},
}
FAULTS = {"shifted by 0.3 sd": {"shift": 0.3}, "20% too narrow": {"width": 0.8}}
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


def false_alarms(bench: Bench) -> Figures:
    for variant in [*VARIANTS][: bench.size(None, 1)]:
        verdicts = {margin: Counter[str]() for margin in (MARGIN, NO_MARGIN)}
        for fit in exact_fits(variant, range(1000, 1000 + bench.size(40, 1))):
            scores = Scores.of(fit, genes=None, cells=None, draws=DRAWS)
            for margin, counter in verdicts.items():
                counter[Audit.of(fit, scores, margin, FALSE_ALARM).verdict] += 1
        yield f"{variant}: {dict(verdicts[MARGIN])}; with no margin, {verdicts[NO_MARGIN]['fail']} fail"


def _caught_in(fits: Iterable[Fit]) -> pd.DataFrame:
    rows = pd.DataFrame([row for seed, fit in enumerate(fits) for row in caught(fit, seed)])
    return rows.groupby(["fault", "block"], sort=False).sum().sort_index(level=0, sort_remaining=False)


def power(bench: Bench) -> Figures:
    variants, seeds = [*VARIANTS][: bench.size(None, 1)], range(2000, 2000 + bench.size(6, 1))
    yield _caught_in(fit for variant in variants for fit in exact_fits(variant, seeds))


def power_kang(bench: Bench) -> Figures:
    path, options = real(bench, "Kang CD4 T")
    yield _caught_in([pyvalid.fit(path, progress=False, **options)])


def time(bench: Bench) -> Figures:
    for label in PLATES_AND_DROPLETS[: bench.size(2, 1)]:
        path, options = real(bench, label)
        yield f"{label}, fit: {timed_fit(bench, path, *flags(options))[0]}"
        command = ["audit", bench.folder / "fit.nc", "--out", bench.folder / "audit", "--force", "--strict"]
        yield f"{label}, audit: {timed(['-m', 'pyvalid', *command])}"


def measure(bench: Bench) -> Figures:
    return bench.each({case.__name__: case for case in (false_alarms, power, power_kang, time)})
