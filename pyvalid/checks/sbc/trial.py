"""One simulation of ``sbc``: draw a data set, fit it, and rank its truth among the draws."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyvalid.checks.candidates import candidates
from pyvalid.checks.ess_rule import fit_to_rule, least_ess
from pyvalid.checks.sbc.contraction import moments
from pyvalid.checks.trial import Trial, total_draws
from pyvalid.checks.user_functions import Quantities
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.ranks import UNRANKED, rank_block
from pyvalid.support.errors import InputError
from pyvalid.support.fingerprint import code_digest


@dataclass(frozen=True, eq=False)
class Ranking(Trial):
    """The entries of its record are called ``part.name``, as in ``ranks.mu``."""

    label = "sbc"
    quantities: Quantities | None
    rank_draws: int
    ess_for: tuple[str, ...]
    most_growth: float

    def fit(self, simulation: Simulation, rng: np.random.Generator) -> tuple[Fit, int]:
        return fit_to_rule(self.fitter, simulation, self.ess_for, self.most_growth, rng)

    def judge(self, simulation: Simulation, fit: Fit, rng: np.random.Generator) -> dict[str, Any]:
        if (total := total_draws(fit)) < self.rank_draws:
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
        return record

    def identity(self) -> dict[str, Any]:
        rule = {"rank_draws": self.rank_draws, "ess_for": self.ess_for, "most_growth": self.most_growth}
        code = {"quantities_code": self.quantities and code_digest(self.quantities)}
        return {**super().identity(), **rule, **code}
