"""The priors of BASiCS that are worth varying."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.models.basics.guess import Guess
from pyvalid.models.basics.spec import BasicsSpec
from pyvalid.models.model import Alternatives, Model
from pyvalid.support.errors import InputError

_CONTAMINATIONS = (0.0, 0.5, 1.0)
_TIGHTER = 10
# Hyperparameters within this share of each other are not worth two fits.
_ALIKE = 0.2
_LEAST_K = 4
_AS_FITTED = "as fitted"


def usual(model: BasicsSpec, counts: Counts) -> Alternatives:
    """Each prior that bears on the genes, changed to what another careful analyst might have chosen."""
    priors = model.priors
    topics = {
        "the centre of mu's prior": _centres(model, counts),
        "the spread of mu's prior": _scaled(model, s2_mu=(0.5, 4)),
    }
    if not model.regression:
        # BASiCS's calls then rest on shares of the variance, which depend on theta and so on the prior on s.
        topics["the spread of delta's prior"] = _scaled(
            model, **{"s2_delta" if model.contamination < 1 else "a_delta": (0.5, 2)}
        )
        return {**topics, **varied(model, counts, "contamination", ()), **_prior_on_s(model, counts)}
    stiffer = {f"k {k}": model.with_priors({"k": k}) for k in [priors.k // 2] if k >= _LEAST_K}
    return topics | {
        "the trend": _scaled(model, s2_beta=(4,)) | stiffer,
        "eta": _scaled(model, eta=(0.6, 2)),
        "the prior on sigma2": _scaled(model, b_sigma2=(0.25,)),
    }


def _scaled(model: BasicsSpec, **factors: Sequence[float]) -> dict[str, Model]:
    values = [(name, factor * getattr(model.priors, name)) for name in factors for factor in factors[name]]
    return {_AS_FITTED: model} | {f"{name} {value:g}": model.with_priors({name: value}) for name, value in values}


def _centres(model: BasicsSpec, counts: Counts) -> dict[str, Model]:
    """Each gene's own centre gives way to one for all, with a spread that covers them; or the other way round."""
    centres = np.asarray(model.priors.mu_mu)
    if centres.ndim and np.ptp(centres) > 0:
        common = {"mu_mu": centres.mean(), "s2_mu": model.priors.s2_mu + centres.var()}
        return {_AS_FITTED: model, "one centre for all genes": model.with_priors(common)}
    return {_AS_FITTED: model, "a centre for each gene": model.with_priors({"mu_mu": None}).resolve(counts)}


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
    """BASiCS's own prior, one centred on the data's capture rate, and a tighter one. theta has to explain any gap."""
    own, typical = (model.priors.a_s, model.priors.b_s), float(np.exp(Guess.of(model, counts).log_nu).mean())
    pairs = [own]
    for pair in [(1.0, 1.0), *((a, float(f"{a / typical:.2g}")) for a in (own[0], _TIGHTER * own[0]))]:
        if not any(np.allclose(pair, tried, rtol=_ALIKE) for tried in pairs):
            pairs.append(pair)
    return {"the prior on s": {f"s ~ Gamma({a:g}, {b:g})": model.with_priors({"a_s": a, "b_s": b}) for a, b in pairs}}
