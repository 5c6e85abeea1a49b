"""The rule of Algorithm 1 in Li et al. (2021): run again, for longer, until the least ESS is enough."""

import math
from collections.abc import Sequence

import numpy as np

from pyvalid.checks.repeats import Fitter
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.fit import Fit

# An ESS estimate is noisy, so a rerun that aimed at the rule exactly would miss it half the time.
_SPARE = 1.5
_MOST_STORED = 4_000


def least_ess(fit: Fit, name: str, but: float = 0.0) -> float:
    """A block's least ESS, ``but`` for that share of it. It is 0 for a chain that never moved.

    Parameters that the engine gave no draws of are left out.
    """
    given = ~np.isnan(fit.flat(name)).any(axis=(0, 1))
    ess = np.sort(np.nan_to_num(np.ravel(fit.convergence.ess[name]))[given])
    return float(ess[int(but * len(ess))]) if len(ess) else np.inf


def fit_to_rule(
    fitter: Fitter, simulation: Simulation, blocks: Sequence[str], most_growth: float, rng: np.random.Generator
) -> tuple[Fit, int]:
    """The last fit, and how many came before it. No run is more than ``most_growth`` times as long as the first."""
    fit, reruns = fitter.fit(simulation.model, simulation.counts, rng), 0
    cap, wanted = int(_length(fit) * most_growth), fitter.settings.min_ess
    while (ess := min(least_ess(fit, name) for name in blocks)) < wanted and 1.1 * (before := _length(fit)) < cap:
        length = min(cap, math.ceil(before * _SPARE * wanted / max(ess, 1)))
        thin = max(fit.run.thin or 1, math.ceil(length / _MOST_STORED))
        warmup = None if fit.run.warmup is None else max(fit.run.warmup, length // thin // 10 * thin)
        fit = fitter.fit(simulation.model, simulation.counts, rng, draws=length // thin, thin=thin, warmup=warmup)
        reruns += 1
        if _length(fit) <= before:  # an engine that ignores its settings
            break
    return fit, reruns


def _length(fit: Fit) -> int:
    return fit.draws.sizes["draw"] * (fit.run.thin or 1)
