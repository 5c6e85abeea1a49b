"""``sensitivity``: how far do other priors move the posterior?"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from pyvalid.checks.repeats import Fitter, RepeatOptions
from pyvalid.checks.sensitivity import MARGIN, REPLICATES
from pyvalid.checks.sensitivity.questions import Question, Vary, ask, distinct_models, model_key
from pyvalid.checks.sensitivity.result import Sensitivity
from pyvalid.checks.sensitivity.shifts import Pooled, reduce_fit
from pyvalid.checks.verdicts import FALSE_ALARM, check_false_alarm
from pyvalid.data.counts import Counts
from pyvalid.data.options import DataOptions
from pyvalid.engines.fitting import prepare
from pyvalid.engines.settings import Engine
from pyvalid.models.basics.model import ModelOptions
from pyvalid.models.model import Model, with_defaults
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.fit import Fit
from pyvalid.replicates.checkpoint import Record
from pyvalid.replicates.runner import Replicates, check_count, replicate
from pyvalid.support.errors import EngineError, InputError, some
from pyvalid.support.options import public, take


class SensitivityOptions(DataOptions, ModelOptions, RepeatOptions):
    """The options of a check that reads counts and fits them many times."""


def _refit(fitter: Fitter, models: Sequence[Model], counts: Counts, index: int, rng: np.random.Generator) -> Record:
    return reduce_fit(fitter.fit(models[index % len(models)], counts, rng))


@public()
def sensitivity(
    source: Any,
    *,
    vary: Vary | Sequence[str] = (),
    alternatives: Mapping[str, Model] | None = None,
    replicates: int = REPLICATES,
    genes: int | None = None,
    engine: str | Engine | None = None,
    model: Model | None = None,
    margin: float = MARGIN,
    false_alarm: float = FALSE_ALARM,
    **options: Unpack[SensitivityOptions],
) -> Sensitivity:
    """Fit the counts under several priors, and measure how far the posterior moves.

    Parameters
    ----------
    source
        A Fit, or anything that ``fit`` takes.
    vary
        The names of priors, with the values to try. In BASiCS, ``"contamination"`` needs none (0, 0.5 and 1), and
        ``"s"`` tries priors on s that are centred on the data. By default the model chooses.
    alternatives
        Whole models to try, by label.
    replicates
        Fits under each prior.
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
        A verdict for each block in ``blocks``, and each gene's shifts in ``genes``.
    """
    check_count(replicates, "`replicates`")
    check_false_alarm(false_alarm)
    if not (margin > 0 and (genes is None or genes >= 2)):
        raise InputError("`margin` must be above 0, and `genes` at least 2.")
    vary = dict(vary) if isinstance(vary, Mapping) else dict.fromkeys([vary] if isinstance(vary, str) else vary, ())
    reading = take(options, DataOptions) | take(options, ModelOptions)
    if isinstance(source, Fit):
        if reading:
            raise InputError(f"A Fit brings its own counts and priors, so leave out {some(reading)}.")
        model, counts = with_defaults(model or source.model), source.counts
    else:
        defaults = {"regression": False} if "contamination" in vary and model is None else {}
        model, counts, _ = prepare(source, model, defaults | reading | {"progress": options.get("progress", True)})
    fitter, placement = Fitter.from_options(engine or model.default_engine, take(options, RepeatOptions))
    model, seed = model.resolve(counts), fitter.settings.seed
    if genes is not None and genes < len(counts.genes):
        chosen = np.sort(np.random.default_rng(seed).choice(len(counts.genes), genes, replace=False))
        if (smaller := model.select(chosen)) is None:
            raise InputError(f"The genes of {model} cannot be taken apart, so leave out `genes`.")
        model = smaller.resolve(counts := counts.select(genes=chosen))
    questions = ask(model, counts, vary, alternatives or {})
    models = distinct_models(questions)
    check_count(replicates * len(models), "`replicates` times the number of priors")
    identity = {
        "check": "sensitivity",
        **fitter.identity(),
        "counts": counts.digest(),
        "priors": [label for question in questions for label in question.models],
        "models": {str(position): each.describe() for position, each in enumerate(models.values())},
    }
    task, count = partial(_refit, fitter, list(models.values()), counts), replicates * len(models)
    runs = replicate(task, count, seed=seed, identity=identity, label="sensitivity", placement=placement)
    fitted, unanswered = _sort_runs(runs, questions, optional=not (vary or alternatives))
    pooled = {k: {name: Pooled.of(fitted[k], name) for name in m.parameters} for k, m in models.items() if fitted[k]}
    questions = [question for question in questions if question.topic not in unanswered]
    truth = source.truth if isinstance(source, Simulation) and source.counts.difference(counts) is None else None
    return Sensitivity(questions, counts, fitter.name, runs, pooled, unanswered, margin, false_alarm, truth)


def _sort_runs(
    runs: Replicates, questions: Sequence[Question], *, optional: bool
) -> tuple[dict[str, list[Record]], dict[str, str]]:
    """Each model's records, and the questions that the engine refused. Only ``optional`` ones may be."""
    keys = list(distinct_models(questions))
    fitted = {key: [run for at, run in runs.records.items() if keys[at % len(keys)] == key] for key in keys}
    unanswered = {}
    for question in questions:
        for label, model in question.models.items():
            if not fitted[key := model_key(model)]:
                failure = runs.failures[keys.index(key)]
                unanswered[question.topic] = failure.reason
                if not (optional and failure.refused and len(unanswered) < len(questions)):
                    raise (InputError if failure.refused else EngineError)(f"No fit of {label} ran: {failure.reason}")
    return fitted, unanswered
