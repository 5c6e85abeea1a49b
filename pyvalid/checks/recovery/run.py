"""``recovery``: do an engine's estimates and intervals find the parameters that made the data?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyvalid.checks.design import Design
from pyvalid.checks.ess_rule import least_ess
from pyvalid.checks.recovery.estimates import point_estimates
from pyvalid.checks.recovery.result import LEVELS, Recovery
from pyvalid.checks.repeats import Fitter
from pyvalid.checks.verdicts import FALSE_ALARM, check_false_alarm
from pyvalid.data.counts import Counts
from pyvalid.engines.settings import Engine
from pyvalid.models.model import Model
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.exchange import LOG_LIKELIHOOD, players
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.ranks import rank_block
from pyvalid.posterior.summaries import highest_density, logged, median, sorted_draws
from pyvalid.replicates.job import generator
from pyvalid.replicates.runner import check_count, replicate
from pyvalid.support.files import PathLike

_PLAYERS = 50
# The least of thousands of ESS estimates is low by chance, so this share of a block is overlooked.
_UNLUCKY = 0.05


@dataclass(frozen=True, eq=False)
class _Recover:
    """Fit a new data set, and keep its estimates, intervals and coverage."""

    design: Design
    fitter: Fitter

    def __call__(self, index: int, rng: np.random.Generator) -> dict[str, Any]:
        simulation = self.design.draw(rng)
        fit = self.fitter.fit(simulation.model, simulation.counts, rng)
        total = fit.draws.sizes["chain"] * fit.draws.sizes["draw"]
        cast = players(simulation, fit, np.linspace(total // 2, total - 1, _PLAYERS).astype(np.intp))
        record = {f"scores.{LOG_LIKELIHOOD}": rank_block(cast[LOG_LIKELIHOOD][:, None], rng)[1][:1]}
        for name in fit.model.parameters:
            columns, covered = _summarise(fit, name, cast[name].reshape(1 + _PLAYERS, -1))
            record |= {f"scores.{name}": covered, f"ess.{name}": np.array(least_ess(fit, name, but=_UNLUCKY))}
            for column, values in columns.items():
                shaped = values.reshape(cast[name].shape[1:])
                record[f"{column}.{name}"] = self.design.spread(name, shaped, simulation.counts, np.nan)
        return record


def _summarise(fit: Fit, name: str, cast: NDArray) -> tuple[dict[str, NDArray], NDArray]:
    """A block's columns, and for each level the share of each player's values that the intervals hold.

    For that share the intervals come from the first half of the draws and the players from the second, so an interval
    is as new to them as it is to the truth. Otherwise its Monte Carlo error would count against the engine.
    """
    positive, parts, inside = fit.model.parameters[name].positive, [], []
    halves = sorted_draws(fit, name, fit.draws.sizes["chain"] * fit.draws.sizes["draw"] // 2)
    for (which, ordered), (_, early) in zip(sorted_draws(fit, name), halves, strict=True):
        part = {"truth": cast[0, which], **point_estimates(ordered, positive=positive)}
        part["sd"] = (logged(ordered) if positive else ordered).std(axis=1)
        for level in LEVELS:
            part[f"low_{level}"], part[f"high_{level}"] = highest_density(ordered, level / 100)
        parts.append(part)
        ends = (highest_density(early, level / 100) for level in LEVELS)
        inside.append([(low <= cast[:, which]) & (cast[:, which] <= high) for low, high in ends])
    columns = {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}
    given = ~np.isnan(columns["mean"])
    return columns, np.concatenate(inside, axis=2)[:, :, given].sum(axis=2) / max(given.sum(), 1)


@dataclass(frozen=True, eq=False)
class _Refit:
    """Fit the same data set from another seed, and keep its medians."""

    design: Design
    fitter: Fitter
    simulation: Simulation

    def __call__(self, index: int, rng: np.random.Generator) -> dict[str, Any]:
        counts = self.simulation.counts
        fit = self.fitter.fit(self.simulation.model, counts, rng)
        record = {}
        for name in fit.model.parameters:
            medians = np.concatenate([median(ordered) for _, ordered in sorted_draws(fit, name)])
            record[name] = self.design.spread(name, medians.reshape(fit.draws[name].shape[2:]), counts, np.nan)
        return record


def recovery(
    *,
    sims: int = 20,
    replicates: int = 10,
    engine: str | Engine = "gibbs",
    model: Model | None = None,
    like: Counts | Fit | PathLike | None = None,
    drop_empty_cells: bool = False,
    false_alarm: float = FALSE_ALARM,
    **options: Any,
) -> Recovery:
    """Fit ``sims`` simulated data sets once each, and the first of them ``replicates`` more times.

    The data and the other options are as in ``sbc``.
    """
    check_count(sims, "--sims")
    check_count(replicates, "--replicates")
    check_false_alarm(false_alarm)
    fitter, placement = Fitter.from_options(engine, options)
    seed = fitter.settings.seed
    design = Design.from_options(model, like, drop_empty_cells, seed, options)
    identity = {"check": "recovery", **fitter.identity(), **design.identity()}
    runs = replicate(
        _Recover(design, fitter), sims, seed=seed, identity=identity, label="recovery", placement=placement
    )
    first = next(iter(runs.records))
    simulation = design.draw(generator(seed, first))
    refits = replicate(
        _Refit(design, fitter, simulation),
        replicates,
        seed=seed,
        identity=identity,
        label="refits",
        placement=placement.within(f"refits-{first}"),  # a failed first fit may succeed on resuming
    )
    return Recovery(design, fitter.name, runs, simulation, refits, false_alarm)
