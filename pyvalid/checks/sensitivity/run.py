"""``sensitivity``: how far do other priors move the posterior?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyvalid.checks.repeats import Fitter
from pyvalid.checks.sensitivity.alternatives import (
    CONTAMINATION,
    Question,
    Vary,
    distinct_models,
    model_key,
    questions_about,
    sample_genes,
    usual_questions,
)
from pyvalid.checks.sensitivity.result import Sensitivity
from pyvalid.checks.sensitivity.shifts import reduce_fit
from pyvalid.checks.verdicts import FALSE_ALARM, check_false_alarm
from pyvalid.data.counts import Counts
from pyvalid.engines.fitting import prepare
from pyvalid.engines.settings import Engine
from pyvalid.models.model import Model
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.fit import Fit
from pyvalid.replicates.checkpoint import Record
from pyvalid.replicates.runner import Replicates, check_count, replicate
from pyvalid.support.errors import EngineError, InputError, some

MARGIN = 0.3


@dataclass(frozen=True, eq=False)
class _Refit:
    fitter: Fitter
    models: Sequence[Model]
    counts: Counts

    def __call__(self, index: int, rng: np.random.Generator) -> dict[str, Any]:
        fit = self.fitter.fit(self.models[index % len(self.models)], self.counts, rng)
        labels = {f"labels.{name}": np.array(fit.labels(name)) for name in fit.model.parameters}
        return reduce_fit(fit) | labels


def sensitivity(
    source: Any,
    *,
    vary: Vary | Sequence[str] = (),
    alternatives: Mapping[str, Model] | None = None,
    replicates: int = 3,
    genes: int | None = None,
    engine: str | Engine = "gibbs",
    model: Model | None = None,
    margin: float = MARGIN,
    false_alarm: float = FALSE_ALARM,
    **options: Any,
) -> Sensitivity:
    """Fit ``source`` ``replicates`` times under each of several priors. It is anything that ``fit`` takes, or a Fit.

    ``vary`` maps the names of priors to values to try. ``"contamination"`` needs none (0, 0.5 and 1), and ``"s"`` tries
    priors on s that are centred on the data; these two are the default. ``alternatives`` are whole models to try, by
    label. ``genes`` limits the work to a random sample of that many. The other options are those of ``fit`` and of
    ``Placement``.
    """
    check_count(replicates, "--replicates")
    check_false_alarm(false_alarm)
    if not (margin > 0 and (genes is None or genes >= 2)):
        raise InputError("The margin must be above 0, and --genes at least 2.")
    vary = dict(vary) if isinstance(vary, Mapping) else dict.fromkeys([vary] if isinstance(vary, str) else vary, ())
    fitter, placement = Fitter.from_options(engine, options)
    if isinstance(source, Fit):
        if options:
            raise InputError(f"A Fit brings its own counts and priors, so leave out {some(options)}.")
        model, counts = model or source.model, source.counts
    else:
        defaults = {"regression": False} if CONTAMINATION in vary and model is None else {}
        model, counts, _ = prepare(source, model, defaults | options | {"progress": placement.progress})
    model, seed = model.resolve(counts), fitter.settings.seed
    if genes is not None and genes < len(counts.genes):
        model, counts = sample_genes(model, counts, genes, np.random.default_rng(seed))
    questions = questions_about(model, counts, vary) if vary or alternatives else usual_questions(model, counts)
    if alternatives:
        others = {label: other.resolve(counts) for label, other in alternatives.items()}
        questions.append(Question("the choice of model", {"baseline": model} | others))
    models = distinct_models(questions)
    check_count(replicates * len(models), "--replicates times the number of priors")
    identity = {
        "check": "sensitivity",
        **fitter.identity(),
        "counts": counts.digest(),
        "priors": [label for question in questions for label in question.models],
        "models": {str(position): each.describe() for position, each in enumerate(models.values())},
    }
    task = _Refit(fitter, list(models.values()), counts)
    runs = replicate(
        task, replicates * len(models), seed=seed, identity=identity, label="sensitivity", placement=placement
    )
    fitted, unanswered = _sort_runs(runs, questions, optional=not (vary or alternatives))
    questions = [question for question in questions if question.topic not in unanswered]
    truth = source.truth if isinstance(source, Simulation) and source.counts.difference(counts) is None else None
    return Sensitivity(questions, counts, fitter.name, runs, fitted, unanswered, margin, false_alarm, truth)


def _sort_runs(
    runs: Replicates, questions: Sequence[Question], *, optional: bool
) -> tuple[dict[str, list[Record]], dict[str, str]]:
    """Each model's records, and the questions that the engine refused. Only ``optional`` ones may be."""
    keys = list(distinct_models(questions))
    fitted, unanswered = {key: list[Record]() for key in keys}, {}
    for index, record in runs.records.items():
        fitted[keys[index % len(keys)]].append(record)
    for question in questions:
        for label, model in question.models.items():
            if not fitted[key := model_key(model)]:
                failure = runs.failures[keys.index(key)]
                unanswered[question.topic] = failure.reason
                if not (optional and failure.refused and len(unanswered) < len(questions)):
                    raise (InputError if failure.refused else EngineError)(f"No fit of {label} ran: {failure.reason}")
    return fitted, unanswered
