"""``recovery``: do an engine's estimates and intervals find the parameters that made the data?"""

from typing import Unpack

from pyvalid.checks.experiment import ExperimentOptions, prior_design
from pyvalid.checks.recovery import REPLICATES, SIMS
from pyvalid.checks.recovery.result import Recovery
from pyvalid.checks.recovery.trial import Coverage, Refit
from pyvalid.checks.repeats import Fitter
from pyvalid.checks.verdicts import FALSE_ALARM, check_false_alarm
from pyvalid.engines.settings import Engine
from pyvalid.replicates.job import generator
from pyvalid.replicates.runner import check_count
from pyvalid.support.files import PathLike
from pyvalid.support.options import public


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
    runs = Coverage(design, fitter).run(sims, placement)
    first = next(iter(runs.records))  # A failed first fit may succeed on resuming, so its refits are kept apart.
    simulation = design.draw(generator(fitter.settings.seed, first))
    refits = Refit(design, fitter, simulation).run(replicates, placement.within(f"refits-{first}"))
    return Recovery(design, fitter.name, runs, simulation, refits, false_alarm)
