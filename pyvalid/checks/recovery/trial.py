"""One fit of ``recovery``: of a new data set, or of the first one again."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyvalid.checks.candidates import LOG_LIKELIHOOD, candidates
from pyvalid.checks.ess_rule import least_ess
from pyvalid.checks.recovery.estimates import point_estimates
from pyvalid.checks.recovery.result import LEVELS
from pyvalid.checks.trial import Trial, total_draws
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.ranks import rank_block
from pyvalid.posterior.summaries import highest_density, logged, middle, slices, sorted_draws, summarise_sorted

_COMPARED_DRAWS = 50
# The least of thousands of ESS estimates is low by chance, so this share of a block is overlooked.
_UNLUCKY = 0.05


class Coverage(Trial):
    """Keeps a fit's estimates and intervals, and how often those hold the truth."""

    label = "recovery"

    def judge(self, simulation: Simulation, fit: Fit, rng: np.random.Generator) -> dict[str, Any]:
        total = total_draws(fit)
        values = candidates(simulation, fit, np.linspace(total // 2, total - 1, _COMPARED_DRAWS).astype(np.intp))
        record = {f"scores.{LOG_LIKELIHOOD}": rank_block(values[LOG_LIKELIHOOD], rng)[1][:1]}
        for name in self.design.parameters:
            columns, covered = _summarise(fit, name, values[name])
            record |= {f"scores.{name}": covered, f"ess.{name}": np.array(least_ess(fit, name, but=_UNLUCKY))}
            record |= {f"{key}.{name}": self.design.spread(name, columns[key], fit, np.nan) for key in columns}
        return record


@dataclass(frozen=True, eq=False)
class Refit(Trial):
    """Fits the same data set from another seed, and keeps each block's medians."""

    label = "refits"
    data: Simulation

    def draw(self, index: int, rng: np.random.Generator) -> Simulation:
        return self.data

    def judge(self, simulation: Simulation, fit: Fit, rng: np.random.Generator) -> dict[str, Any]:
        blocks = self.design.parameters
        medians = {name: summarise_sorted(fit, name, lambda ordered: [middle(ordered)])[0] for name in blocks}
        return {name: self.design.spread(name, values, fit, np.nan) for name, values in medians.items()}


def _summarise(fit: Fit, name: str, values: NDArray) -> tuple[dict[str, NDArray], NDArray]:
    """A block's columns, and for each level the share of each candidate's values that the intervals hold.

    For that share the intervals come from the first half of the draws and the candidates from the second, so an
    interval is as new to them as it is to the truth. Otherwise its Monte Carlo error would count against the engine.
    """
    positive, parts, inside = fit.model.parameters[name].positive, [], []
    half = total_draws(fit) // 2
    for which in slices(fit, name=name):
        ordered, early = sorted_draws(fit, name, which), sorted_draws(fit, name, which, half)
        part = {"truth": values[0, which], **point_estimates(ordered, positive=positive)}
        part["sd"] = (logged(ordered) if positive else ordered).std(axis=1)
        for level in LEVELS:
            part[f"low_{level}"], part[f"high_{level}"] = highest_density(ordered, level / 100)
        parts.append(part)
        ends = (highest_density(early, level / 100) for level in LEVELS)
        inside.append([(low <= values[:, which]) & (values[:, which] <= high) for low, high in ends])
    columns = {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}
    given = ~np.isnan(columns["mean"])
    return columns, np.concatenate(inside, axis=2)[:, :, given].sum(axis=2) / max(given.sum(), 1)
