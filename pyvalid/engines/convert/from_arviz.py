"""Draws from Stan, PyMC, BlackJAX or anywhere else as a Fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.engines.convert.foreign_draws import ForeignDraws
from pyvalid.engines.convert.matching import misfits, positions
from pyvalid.models.basics.model import Basics
from pyvalid.models.model import Model, derived_blocks, with_defaults
from pyvalid.posterior.fit import Fit, Run
from pyvalid.support.errors import InputError
from pyvalid.support.options import nearest

_ROUNDING = 1e-3


def draws_as_fit(draws: ForeignDraws, counts: Counts, model: Model | None, options: Mapping[str, Any]) -> Fit:
    """Without a ``model``, it is the variant of BASiCS that has these blocks, with the priors of ``options``."""
    notes = []
    if model is None:
        counts = counts if "phi" in draws else counts.without_spikes()
        model = _basics(draws, counts, options)
        given = f" apart from {', '.join(options['priors'])}" if options.get("priors") else ""
        notes.append(f"The priors are assumed to be those of pyvalid fit{given}; --prior or --like gives others.")
    model = with_defaults(model).resolve(counts)
    for name in draws.names.keys() - model.parameters.keys():
        raise InputError(f"`names` maps {name!r}, which {model} does not have. {nearest(name, model.parameters)}")
    labels = model.labels(counts)
    derived = ["epsilon"] if isinstance(model, Basics) else derived_blocks(model)
    blocks = {
        name: draws.block(name, {dim: labels.get(dim) for dim in parameter.dims})
        for name, parameter in model.parameters.items()
        if name in draws or name not in derived
    }
    for name, values in blocks.items():
        if (bad := ~np.isfinite(values) | (model.parameters[name].positive & (values <= 0))).any():
            raise InputError(
                f"{name} has {bad.sum():,} draws that it cannot take, such as {values[bad][0]:.3g}. If they are logs, "
                f'give `names={{"{name}": "exp({draws.names.get(name, name)})"}}`.'
            )
    if isinstance(model, Basics):
        _require_constraint(model, blocks, draws.names.get("phi", "phi"))
        blocks = dict(model.completed(blocks, counts))
        notes += misfits(counts, {name: block[0] for name, block in blocks.items()})
    engine = str(draws.posterior.attrs.get("inference_library", "external"))
    details = {"imported": True, "divergences": draws.divergences}
    run = Run(engine=engine, seed=None, warmup=None, thin=None, seconds=None, notes=(*notes,), details=details)
    return Fit.from_arrays(blocks, model, counts, run)


def fitted_counts(draws: ForeignDraws, counts: Counts) -> Counts:
    """The counts of the genes and cells that the draws name, if they name any."""
    chosen = {}
    for dim, known in {"gene": counts.genes, "cell": counts.cells}.items():
        if naming := [index for index in draws.indexes if index.isin(known).mean() > 0.5]:
            chosen[f"{dim}s"] = np.sort(positions(dim, list(max(naming, key=len)), known))
    return counts.select(**chosen)


def _basics(draws: ForeignDraws, counts: Counts, options: Mapping[str, Any]) -> Basics:
    """The variant that has these blocks, with the number of bases and the constraint that the draws show."""
    model = Basics.from_options(spikes="phi" in draws, regression="beta" in draws, **options)
    found: dict[str, Any] = {}
    if model.regression:
        found["k"] = draws.block("beta", {"coefficient": None}).shape[-1]
    if not model.spikes and (mu := draws.block("mu", {"gene": counts.genes})).min() > 0:
        seen = counts.matrix.sum(axis=1) > 0
        found["constraint"] = np.log(mu[..., seen]).mean()
        model = replace(model, unpinned=tuple(np.flatnonzero(~seen).tolist()))
    return model.with_priors({name: value for name, value in found.items() if name not in options.get("priors", {})})


def _require_constraint(model: Basics, blocks: Mapping[str, NDArray], phi_formula: str) -> None:
    """Refuse draws that break the model's constraint."""
    log_mu = np.log(blocks["mu"])
    if model.spikes and np.abs((mean := blocks["phi"].mean(axis=-1)) - 1).max() > _ROUNDING:
        raise InputError(
            f"phi must average 1 over the cells in every draw, but its mean runs from {mean.min():.3g} to "
            f'{mean.max():.3g}. If it is a simplex, give `names={{"phi": "{blocks["phi"].shape[-1]}*{phi_formula}"}}`.'
        )
    if not model.spikes and np.ptp(log_mu[..., model.pinned(log_mu.shape[-1])].mean(axis=-1)) > _ROUNDING:
        raise InputError(
            "There is no phi, so these are draws of the model without spike-ins. That model fixes the mean of log mu "
            "over the genes, but here it varies between draws. If the sampler had spike-ins, map phi with `names`."
        )
