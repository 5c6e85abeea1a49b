"""``recovery``: do an engine's estimates and intervals find the parameters that made the data?"""

from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from pyvalid.checks.candidates import LOG_LIKELIHOOD, candidates
from pyvalid.checks.design import Design
from pyvalid.checks.ess_rule import least_ess
from pyvalid.checks.experiment import ExperimentOptions, prior_design
from pyvalid.checks.recovery import REPLICATES, SIMS
from pyvalid.checks.recovery.estimates import point_estimates
from pyvalid.checks.recovery.result import LEVELS, Recovery
from pyvalid.checks.repeats import Fitter
from pyvalid.checks.verdicts import FALSE_ALARM, check_false_alarm
from pyvalid.engines.settings import Engine
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.ranks import rank_block
from pyvalid.posterior.summaries import highest_density, logged, middle, slices, sorted_draws, summarise_sorted
from pyvalid.replicates.job import generator
from pyvalid.replicates.runner import check_count, replicate
from pyvalid.support.files import PathLike
from pyvalid.support.options import public

_COMPARED_DRAWS = 50
# The least of thousands of ESS estimates is low by chance, so this share of a block is overlooked.
_UNLUCKY = 0.05


def _recover(design: Design, fitter: Fitter, index: int, rng: np.random.Generator) -> dict[str, Any]:
    """Fit a new data set, and keep its estimates, intervals and coverage."""
    simulation = design.draw(rng)
    fit = fitter.fit(simulation.model, simulation.counts, rng)
    total = fit.draws.sizes["chain"] * fit.draws.sizes["draw"]
    values = candidates(simulation, fit, np.linspace(total // 2, total - 1, _COMPARED_DRAWS).astype(np.intp))
    record = {f"scores.{LOG_LIKELIHOOD}": rank_block(values[LOG_LIKELIHOOD], rng)[1][:1]}
    record["divergences"] = np.array(fit.convergence.divergences)
    for name in design.parameters:
        columns, covered = _summarise(fit, name, values[name])
        record |= {f"scores.{name}": covered, f"ess.{name}": np.array(least_ess(fit, name, but=_UNLUCKY))}
        record |= {f"{key}.{name}": design.spread(name, columns[key], fit, np.nan) for key in columns}
    return record


def _summarise(fit: Fit, name: str, values: NDArray) -> tuple[dict[str, NDArray], NDArray]:
    """A block's columns, and for each level the share of each candidate's values that the intervals hold.

    For that share the intervals come from the first half of the draws and the candidates from the second, so an
    interval is as new to them as it is to the truth. Otherwise its Monte Carlo error would count against the engine.
    """
    positive, parts, inside = fit.model.parameters[name].positive, [], []
    half = fit.draws.sizes["chain"] * fit.draws.sizes["draw"] // 2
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


def _refit(design: Design, fitter: Fitter, data: Simulation, index: int, rng: np.random.Generator) -> dict[str, Any]:
    """Fit the same data set from another seed, and keep its medians."""
    fit = fitter.fit(data.model, data.counts, rng)
    medians = {name: summarise_sorted(fit, name, lambda ordered: [middle(ordered)])[0] for name in design.parameters}
    record = {name: design.spread(name, values, fit, np.nan) for name, values in medians.items()}
    return record | {"divergences": fit.convergence.divergences}


@public()
def recovery(
    *,
    sims: int = SIMS,
    replicates: int = REPLICATES,
    engine: PathLike | Engine | None = None,
    false_alarm: float = FALSE_ALARM,
    **options: Unpack[ExperimentOptions],
) -> Recovery:
    """Fit simulated data sets, and test whether the intervals hold the truth as often as they should.

    Parameters
    ----------
    sims
        The number of simulated data sets, each of which is fitted once.
    replicates
        Further fits of the first data set, which show the sampler's own noise.
    engine
        The sampler's name, the path of an R file that defines ``sample_chain``, or a function from a model, counts and
        settings to a Fit. By default it is the model's own choice.
    false_alarm
        How often a right engine may fail.

    Returns
    -------
    Recovery
        The verdict, with the tables ``blocks``, ``estimates`` and ``parameters``.
    """
    check_count(sims, "`sims`")
    check_count(replicates, "`replicates`")
    check_false_alarm(false_alarm)
    design = prior_design(**options)
    fitter, placement = Fitter.from_options(engine or design.model.default_engine, dict(options))
    identity = {"check": "recovery", **fitter.identity(), **design.identity()}
    run = partial(replicate, seed=fitter.settings.seed, identity=identity)
    runs = run(partial(_recover, design, fitter), sims, label="recovery", placement=placement)
    first = next(iter(runs.records))
    simulation = design.draw(generator(fitter.settings.seed, first))
    placement = placement.within(f"refits-{first}")  # A failed first fit may succeed on resuming.
    refits = run(partial(_refit, design, fitter, simulation), replicates, label="refits", placement=placement)
    return Recovery(design, fitter.name, runs, simulation, refits, false_alarm)
