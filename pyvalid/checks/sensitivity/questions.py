"""The other priors that ``sensitivity`` tries, grouped into questions."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyvalid.data.counts import Counts
from pyvalid.models.model import Model, with_defaults
from pyvalid.support.errors import InputError

type Vary = Mapping[str, Sequence[float]]


class Question(NamedTuple):
    """Resolved models by label. The first is the baseline, and the others are compared with it."""

    topic: str
    models: Mapping[str, Model]

    @property
    def baseline(self) -> Model:
        return next(iter(self.models.values()))


def ask(model: Model, counts: Counts, vary: Vary, alternatives: Mapping[str, Model]) -> list[Question]:
    """The questions that the user put, or else those that the model suggests."""
    topics = {topic: models for item in vary.items() for topic, models in model.varied(counts, *item).items()}
    for topic in (topic for topic, models in topics.items() if len(models) < 2):
        raise InputError(f"Say which values of {topic} to try in `vary`, besides the one that the model already has.")
    if alternatives:
        others = {label: with_defaults(other).resolve(counts) for label, other in alternatives.items()}
        topics["the choice of model"] = {"baseline": model} | others
    if not (topics := topics or dict(model.alternatives(counts))):
        raise InputError(f"No priors of {model} are varied by default. Give `vary`, or whole models as `alternatives`.")
    return [Question(*each) for each in topics.items()]


def model_key(model: Model) -> str:
    """The same text for models with the same priors."""
    return json.dumps(model.describe())


def distinct_models(questions: Sequence[Question]) -> dict[str, Model]:
    """Questions with the same baseline share its fits."""
    return {model_key(model): model for question in questions for model in question.models.values()}
