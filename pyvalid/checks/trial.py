"""The loop of ``sbc`` and ``recovery``: draw a data set, fit it, and judge the fit against the truth, many times."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pyvalid.checks.design import Design
from pyvalid.checks.repeats import Fitter
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.fit import Fit
from pyvalid.replicates.runner import Placement, Replicates, replicate


@dataclass(frozen=True, eq=False)
class Trial(ABC):
    """The task that each replicate runs. A check says how a fit is judged, and may say how it is drawn or fitted."""

    label: ClassVar[str]
    design: Design
    fitter: Fitter

    def run(self, count: int, placement: Placement) -> Replicates:
        seed = self.fitter.settings.seed
        return replicate(self, count, seed=seed, identity=self.identity(), label=self.label, placement=placement)

    def __call__(self, index: int, rng: np.random.Generator) -> dict[str, Any]:
        began, simulation = time.perf_counter(), self.draw(index, rng)
        fit, reruns = self.fit(simulation, rng)
        found = self.judge(simulation, fit, rng)
        record = {"genes": len(simulation.counts.genes), "cells": len(simulation.counts.cells), "reruns": reruns}
        record |= {"iterations": total_draws(fit) * (fit.run.thin or 1), "divergences": fit.convergence.divergences}
        return {**record, "seconds": time.perf_counter() - began, **found}

    def draw(self, index: int, rng: np.random.Generator) -> Simulation:
        return self.design.draw(rng, index)

    def fit(self, simulation: Simulation, rng: np.random.Generator) -> tuple[Fit, int]:
        """The fit, and how many were made before it and found too short."""
        return self.fitter.fit(simulation.model, simulation.counts, rng), 0

    @abstractmethod
    def judge(self, simulation: Simulation, fit: Fit, rng: np.random.Generator) -> dict[str, Any]:
        """What to keep of the fit, as named arrays."""

    def identity(self) -> dict[str, Any]:
        """What a checkpoint must match."""
        return {"check": self.label, **self.fitter.identity(), **self.design.identity()}


def total_draws(fit: Fit) -> int:
    return fit.draws.sizes["chain"] * fit.draws.sizes["draw"]
