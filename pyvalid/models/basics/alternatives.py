"""The priors of BASiCS that are worth varying."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.models.basics.guess import Guess
from pyvalid.models.basics.spec import BasicsSpec
from pyvalid.models.model import Alternatives
from pyvalid.support.errors import InputError

_CONTAMINATIONS = (0.0, 0.5, 1.0)
_TIGHTER = 10


def usual(model: BasicsSpec, counts: Counts) -> Alternatives:
    """The contamination grid of Li et al. (2021), and the prior on s."""
    return {**varied(replace(model, regression=False), counts, "contamination", ()), **_prior_on_s(model, counts)}


def varied(model: BasicsSpec, counts: Counts, name: str, values: Sequence[float]) -> Alternatives:
    """The model with these values of one prior. ``"contamination"`` needs no values, and ``"s"`` takes none."""
    if name == "s":
        if len(values):
            raise InputError('`vary="s"` takes no values. To choose them, vary a_s or b_s.')
        return _prior_on_s(model, counts)
    if name == "contamination":
        grid = model.contamination, *(values if len(values) else _CONTAMINATIONS)
        return {"the contamination": {f"{name} {v:g}": replace(model, contamination=float(v)) for v in grid}}
    others = {value: model.with_priors({name: value}) for value in values}
    if (own := model.describe()["priors"].get(name)) is None and others:
        raise InputError(f"The prior {name} plays no part in this model ({model}).")
    models = {f"{name} {own:g}" if isinstance(own, float | int) else f"{name} as fitted": model}
    return {name: models | {f"{name} {value:g}": other for value, other in others.items() if value != own}}


def _prior_on_s(model: BasicsSpec, counts: Counts) -> Alternatives:
    """Priors centred on the data's capture rate. Where s is centred elsewhere, theta has to explain the gap."""
    shape, typical = model.priors.a_s, float(np.exp(Guess.of(model, counts).log_nu).mean())
    pairs = [(shape, model.priors.b_s), *((a, float(f"{a / typical:.2g}")) for a in (shape, _TIGHTER * shape))]
    return {"the prior on s": {f"s ~ Gamma({a:g}, {b:g})": model.with_priors({"a_s": a, "b_s": b}) for a, b in pairs}}
