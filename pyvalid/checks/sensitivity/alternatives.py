"""The other priors that ``sensitivity`` tries, grouped into questions."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.models.basics.guess import Guess
from pyvalid.models.basics.model import Basics
from pyvalid.models.model import Model
from pyvalid.support.errors import InputError

CONTAMINATION, PRIOR_ON_S = "contamination", "s"
_GRID = (0.0, 0.5, 1.0)
_TIGHTER = 10

type Vary = Mapping[str, Sequence[float]]


@dataclass(frozen=True, eq=False)
class Question:
    """Resolved models by label. The first is the baseline, and the others are compared with it."""

    topic: str
    models: Mapping[str, Model]
    aside: bool = False
    """Whether it is about another variant than the user's, and so has no part in the verdict."""

    @property
    def baseline(self) -> Model:
        return next(iter(self.models.values()))


def usual_questions(model: Model, counts: Counts) -> list[Question]:
    """The contamination grid of Li et al. (2021), and the prior on s."""
    basics = _basics(model)
    plain = replace(basics, regression=False)
    grid = replace(_varied(plain, counts, CONTAMINATION, ()), aside=basics.regression)
    return [grid, _varied(basics, counts, PRIOR_ON_S, ())]


def questions_about(model: Model, counts: Counts, vary: Vary) -> list[Question]:
    """One question for each prior that ``vary`` names."""
    return [_varied(_basics(model), counts, name, values) for name, values in vary.items()]


def model_key(model: Model) -> str:
    """The same text for models with the same priors."""
    return json.dumps(model.describe())


def distinct_models(questions: Sequence[Question]) -> dict[str, Model]:
    """Questions with the same baseline share its fits."""
    return {model_key(model): model for question in questions for model in question.models.values()}


def sample_genes(model: Model, counts: Counts, size: int, rng: np.random.Generator) -> tuple[Model, Counts]:
    """A random sample of the genes, and the resolved model with the same priors for them."""
    basics, chosen = _basics(model), np.sort(rng.choice(len(counts.genes), size, replace=False))
    priors, counts = replace(basics.priors.select(chosen), constraint=None), counts.select(genes=chosen)
    return replace(basics, priors=priors, unpinned=()).resolve(counts), counts


def _basics(model: Model) -> Basics:
    if not isinstance(model, Basics):
        raise InputError(f"For a model other than BASiCS ({model}), give the models to try as alternatives=.")
    return model


def _varied(model: Basics, counts: Counts, name: str, values: Sequence[float]) -> Question:
    if name == PRIOR_ON_S:
        if len(values):
            raise InputError("--vary s takes no values. To choose them, vary a_s or b_s.")
        # The default prior puts s near 1 whatever the capture rate is, and theta has to explain the gap.
        shape, typical = model.priors.a_s, float(np.exp(Guess.of(model, counts).nu).mean())
        pairs = [(shape, model.priors.b_s), *((a, float(f"{a / typical:.2g}")) for a in (shape, _TIGHTER * shape))]
        models = {f"s ~ Gamma({a:g}, {b:g})": _with(model, a_s=a, b_s=b) for a, b in pairs}
        return Question("the prior on s", models)
    if name == CONTAMINATION:
        grid = [model.contamination, *(values if len(values) else _GRID)]
        topic, models = "the contamination", {f"{name} {v:g}": replace(model, contamination=float(v)) for v in grid}
    else:
        if not len(values):
            raise InputError(f"Say which values to try, as in --vary {name}=0.5,2.")
        model.priors.updated({name: values[0]})  # refuses an unknown name
        if (own := model.describe()["priors"].get(name)) is None:
            raise InputError(f"The prior {name} plays no part in this model ({model}).")
        models = {f"{name} as fitted" if isinstance(own, list) else f"{name} {own:g}": model}
        topic, models = name, models | {f"{name} {v:g}": _with(model, **{name: v}) for v in values if v != own}
    if len(models) < 2:
        raise InputError(f"--vary {name} gives only the value that the model already has.")
    return Question(topic, models)


def _with(model: Basics, **priors: float) -> Basics:
    return replace(model, priors=model.priors.updated(priors))
