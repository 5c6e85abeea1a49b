"""One simulation of ``sbc``: draw a data set, fit it, and rank its truth among the draws."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyvalid.checks.candidates import candidates
from pyvalid.checks.design import Design
from pyvalid.checks.ess_rule import fit_to_rule, least_ess
from pyvalid.checks.repeats import Fitter
from pyvalid.checks.sbc.contraction import moments
from pyvalid.checks.user_functions import Quantities
from pyvalid.posterior.ranks import UNRANKED, rank_block
from pyvalid.support.errors import InputError
from pyvalid.support.fingerprint import code_digest


@dataclass(frozen=True, eq=False)
class Trial:
    """The task that each replicate runs. The entries of its record are called ``part.name``, as in ``ranks.mu``."""

    design: Design
    fitter: Fitter
    quantities: Quantities | None
    rank_draws: int
    ess_for: tuple[str, ...]
    most_growth: float

    def __call__(self, index: int, rng: np.random.Generator) -> dict[str, Any]:
        began, simulation = time.perf_counter(), self.design.draw(rng, index)
        fit, reruns = fit_to_rule(self.fitter, simulation, self.ess_for, self.most_growth, rng)
        total = fit.draws.sizes["chain"] * fit.draws.sizes["draw"]
        if total < self.rank_draws:
            raise InputError(f"Ranks need {self.rank_draws} draws, but the engine gave {total}. Give more `draws`.")
        ess, blocks = {name: least_ess(fit, name) for name in fit.model.parameters}, self.design.parameters
        positions = np.arange(1, self.rank_draws + 1) * total // self.rank_draws - 1
        record: dict[str, Any] = {}
        for name, values in candidates(simulation, fit, positions, self.quantities).items():
            ranks, scores, inflation = rank_block(values, rng)
            # The log-likelihood and the test quantities may depend on any block, so the slowest speaks for them.
            parts = {"scores": scores, "inflation": inflation, "ess": ess.get(name, min(ess.values()))}
            parts |= {"missing": (ranks == UNRANKED).mean(), "ranks": self.design.spread(name, ranks, fit, UNRANKED)}
            for part, each in moments(values, positive=blocks[name].positive).items() if name in blocks else ():
                parts[part] = self.design.spread(name, each, fit, np.nan)
            record |= {f"{part}.{name}": each for part, each in parts.items()}
        record |= {"genes": len(simulation.counts.genes), "cells": len(simulation.counts.cells), "reruns": reruns}
        record |= {"iterations": total * (fit.run.thin or 1), "divergences": fit.convergence.divergences}
        return record | {"seconds": time.perf_counter() - began}

    def identity(self) -> dict[str, Any]:
        """What a checkpoint must match."""
        rule = {"rank_draws": self.rank_draws, "ess_for": self.ess_for, "most_growth": self.most_growth}
        code = {"quantities_code": self.quantities and code_digest(self.quantities)}
        return {"check": "sbc", **self.fitter.identity(), **self.design.identity(), **rule, **code}
