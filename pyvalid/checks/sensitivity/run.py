"""``sensitivity``: how far do other priors move the posterior?"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from threadpoolctl import threadpool_limits

from pyvalid.checks.repeats import Fitter, RepeatOptions
from pyvalid.checks.sensitivity import MARGIN, REPLICATES
from pyvalid.checks.sensitivity.importance import reweighted
from pyvalid.checks.sensitivity.posteriors import Posterior, reduce_fit
from pyvalid.checks.sensitivity.questions import Question, Vary, ask, distinct_models, model_key
from pyvalid.checks.sensitivity.refits import refitted
from pyvalid.checks.sensitivity.result import Sensitivity
from pyvalid.checks.verdicts import FALSE_ALARM, check_false_alarm, check_margin
from pyvalid.data.counts import Counts
from pyvalid.data.options import DataOptions
from pyvalid.engines.fitting import prepare
from pyvalid.engines.settings import ChainOptions, Engine
from pyvalid.models.basics.model import ModelOptions
from pyvalid.models.model import Model, with_defaults
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.excerpts import require_whole
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.replicates.job import Failure
from pyvalid.replicates.runner import Replicates, check_count
from pyvalid.support.errors import EngineError, InputError, some
from pyvalid.support.options import public, take
from pyvalid.support.progress import progress_bar


class SensitivityOptions(DataOptions, ModelOptions, RepeatOptions):
    """The options of a check that reads counts and fits them many times."""


@public()
def sensitivity(
    source: Any,
    *,
    vary: Vary | Sequence[str] = (),
    alternatives: Mapping[str, Model] | None = None,
    reweight: bool | None = None,
    replicates: int | None = None,
    genes: int | None = None,
    engine: str | Engine | None = None,
    model: Model | None = None,
    margin: float = MARGIN,
    false_alarm: float = FALSE_ALARM,
    **options: Unpack[SensitivityOptions],
) -> Sensitivity:
    """Measure how far other priors move the posterior, and which gene calls they change.

    Parameters
    ----------
    source
        A Fit or its ``.nc`` file, or counts in any form that ``fit`` takes.
    vary
        The names of priors, with the values to try. In BASiCS, ``"contamination"`` needs none (0, 0.5 and 1), and
        ``"s"`` tries priors on s that are centred on the data. By default the model chooses: BASiCS varies
        each prior that bears on the genes.
    alternatives
        Whole models to try, by label.
    reweight
        Whether to reweight one fit, and fit again only for the priors where that cannot be trusted. It judges the
        genes' parameters alone. It is the default unless ``vary``, ``alternatives`` or ``replicates`` is given.
    replicates
        Fits under each prior that is fitted: by default 3, or 1 with ``reweight``.
    genes
        Use a random sample of this many genes.
    engine
        The sampler, as in ``fit``.
    model
        The baseline, in place of the BASiCS model that the options describe.
    margin
        The largest shift that does not matter, in posterior sds.
    false_alarm
        How often priors that stay within the margin may fail.

    Returns
    -------
    Sensitivity
        A verdict for each block in ``blocks``, each gene's shifts in ``genes``, and in ``calls`` the
        changes to those of ``variable(fit, rule="basics")``.
    """
    reweight = not (vary or alternatives or replicates) if reweight is None else reweight
    replicates = (1 if reweight else REPLICATES) if replicates is None else replicates
    check_count(replicates, "`replicates`")
    check_false_alarm(false_alarm)
    check_margin(margin)
    if genes is not None and genes < 2:
        raise InputError(f"`genes` must be at least 2, not {genes}.")
    vary = dict(vary) if isinstance(vary, Mapping) else dict.fromkeys([vary] if isinstance(vary, str) else vary, ())
    if isinstance(source, str | os.PathLike) and Path(source).suffix == ".nc":
        source = load_fit(source)
    # A Fit is the baseline itself, unless the options ask for another fit than it.
    as_fitted = model is None and engine is None and take(options, ChainOptions).keys() <= {"seed"}
    model, counts = _problem(source, model, vary, options)
    fitter, placement = Fitter.from_options(engine or model.default_engine, take(options, RepeatOptions))
    rng = np.random.default_rng(fitter.settings.seed)
    if genes is not None and genes < len(counts.genes):
        model, counts = _sample(model, counts, np.sort(rng.choice(len(counts.genes), genes, replace=False)))
    questions = ask(model, counts, vary, alternatives or {})
    models, fit, found = distinct_models(questions), None, dict[str, Posterior | Failure]()
    if reweight:
        fit = source if isinstance(source, Fit) and as_fitted and source.counts is counts else None
        fit = fit or fitter.fit(model, counts, rng, jobs=placement.jobs, progress=placement.progress)
        found |= _without_refits(fit, models, show=placement.progress)
    runs, to_fit = Replicates({}, {}), {key: each for key, each in models.items() if key not in found}
    if to_fit:
        # Against a baseline by another engine, that engine's own faults would be taken for the prior's doing.
        if fit is not None and fit is source and fit.run.engine != fitter.name:
            to_fit = {model_key(model): model} | to_fit
        refits, runs = refitted(to_fit, counts, replicates, fitter, placement)
        found |= refits
    unanswered = _unanswered(questions, found, optional=not (vary or alternatives))
    return Sensitivity(
        questions=[question for question in questions if question.topic not in unanswered],
        counts=counts,
        engine=fitter.name if to_fit or fit is None else fit.run.engine,
        runs=runs,
        posteriors={key: each for key, each in found.items() if isinstance(each, Posterior)},
        unanswered=unanswered,
        margin=margin,
        false_alarm=false_alarm,
        truth=source.truth if isinstance(source, Simulation) and source.counts.difference(counts) is None else None,
    )


def _problem(source: Any, model: Model | None, vary: Vary, options: Mapping[str, Any]) -> tuple[Model, Counts]:
    """The resolved baseline model, and the counts."""
    reading = take(options, DataOptions) | take(options, ModelOptions)
    if isinstance(source, Fit):
        require_whole(source, "sensitivity")
        if reading:
            raise InputError(f"A Fit brings its own counts and priors, so leave out {some(reading)}.")
        return with_defaults(model or source.model).resolve(source.counts), source.counts
    defaults = {"regression": False} if "contamination" in vary and model is None else {}
    model, counts, _ = prepare(source, model, defaults | reading | {"progress": options.get("progress", True)})
    return model.resolve(counts), counts


def _sample(model: Model, counts: Counts, genes: np.ndarray) -> tuple[Model, Counts]:
    if (smaller := model.select(genes)) is None:
        raise InputError(f"The genes of {model} cannot be taken apart, so leave out `genes`.")
    counts = counts.select(genes=genes)
    return smaller.resolve(counts), counts


@threadpool_limits.wrap(limits=1)  # idle BLAS threads spin, on the cores that the genes need
def _without_refits(fit: Fit, models: Mapping[str, Model], *, show: bool) -> dict[str, Posterior]:
    """The fit's own posterior, and those of the models that it can be reweighted to."""
    own = Posterior.of([reduce_fit(fit)])
    found = {model_key(fit.model): own}
    others = {key: model for key, model in models.items() if key not in found}
    with progress_bar("reweighting", show=show) as advance:
        for done, (key, posterior) in enumerate(reweighted(fit, own, others), 1):
            advance(done, len(others))
            if posterior is not None:
                found[key] = posterior
    return found


def _unanswered(
    questions: Sequence[Question], found: Mapping[str, Posterior | Failure], *, optional: bool
) -> dict[str, str]:
    """The questions that the engine refused, and why. Only ``optional`` ones may be, and not all of them."""
    unanswered = {}
    for question in questions:
        for label, model in question.models.items():
            if isinstance(failure := found[model_key(model)], Failure):
                unanswered[question.topic] = failure.reason
                if not (optional and failure.refused and len(unanswered) < len(questions)):
                    raise (InputError if failure.refused else EngineError)(f"No fit of {label} ran: {failure.reason}")
    return unanswered
