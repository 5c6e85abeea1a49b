"""A saved ``BASiCS_Chain`` as a Fit. The chain holds neither its counts nor its priors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import bridge
from pyvalid.data.counts import Counts
from pyvalid.engines.convert.completeness import is_combined, left_out
from pyvalid.engines.convert.matching import counts_of, misfits
from pyvalid.engines.convert.saved_chain import SavedChain
from pyvalid.engines.r.chains import data_in_r, using_r
from pyvalid.models.basics.model import Basics
from pyvalid.posterior.fit import Fit, Run
from pyvalid.posterior.missing_counts import MissingCounts, names_only
from pyvalid.support.errors import InputError, some

# Where the defaults of BASiCS_PriorParam are not pyvalid's.
_BASICS_DEFAULTS = {"b_s": 1.0}
_DEFAULT_MU_MU = """function(counts, batch, spikes, s2_mu)
    default_mu_mu(as_experiment(counts, batch, spikes), s2_mu, !is.null(spikes))"""


def chain_as_fit(chain: SavedChain, given: Counts | None, options: Mapping[str, Any]) -> Fit:
    """``given`` may hold more genes and cells than the chain, in any order. ``options`` are the user's priors."""
    draws, saved = chain.draws, chain.description
    counts = names_only(chain.genes, chain.cells, chain.batch) if given is None else counts_of(chain, given)
    model: Basics
    if saved and not options:
        model, run = Basics.from_description(saved["model"]), Run(**saved["run"])
    else:
        model = Basics.from_options(spikes="phi" in draws, regression="beta" in draws, **options)
        excerpt = None if saved else left_out(chain, counts, model.priors.s2_mu)
        if excerpt and excerpt[0] == "cell":  # A few cells' counts say nothing of what the draws rest on.
            counts = names_only(chain.genes, chain.cells, counts.batch)
        model, run = _assume(model, counts, draws, options, whole=not (excerpt or isinstance(counts, MissingCounts)))
        if excerpt:
            dim, evidence = excerpt
            note = f"This chain holds only {len(counts.coords[dim]):,} of the {dim}s that it was fitted to: {evidence}."
            run = replace(run, notes=(note, *run.notes), details={**run.details, "excerpt": dim})
    run = replace(run, notes=(*run.notes, *_cautions(chain, counts), *misfits(counts, draws)))

    length = len(draws["mu"])
    chains = saved["chains"] if saved and length % saved["chains"] == 0 and length >= 4 * saved["chains"] else 1
    sizes = {dim: len(labels) for dim, labels in counts.coords.items()} | {"coefficient": model.priors.k}
    blocks = {}
    for name, parameter in model.parameters.items():
        shape = [sizes[dim] for dim in parameter.dims]
        if name not in draws or draws[name].size != length * np.prod(shape):
            raise InputError(f"This is not a whole chain of its model ({model}): {name} is missing or misshapen.")
        blocks[name] = draws[name].reshape(chains, -1, *shape)
    return Fit.from_arrays(blocks, model, counts, run)


def _assume(
    model: Basics, counts: Counts, draws: Mapping[str, NDArray], options: Mapping[str, Any], *, whole: bool
) -> tuple[Basics, Run]:
    """Read from the chain what it shows of its priors, and take BASiCS's defaults for the rest."""
    priors, preset = options.get("priors", {}), options.get("preset")
    found: dict[str, Any] = dict(_BASICS_DEFAULTS)
    given = [*priors, *([f"the preset {preset}"] if preset else [])]
    assumed = "A BASiCS_Chain does not store its priors, so BASiCS's defaults are assumed"
    notes = [f"{assumed}{' apart from ' + ', '.join(given) if given else ''}; --prior overrides them."]
    log_mu = np.log(draws["mu"]).mean(axis=0)
    if model.regression:
        locations = draws.get("RBFLocations", log_mu).ravel()
        found |= {"k": draws["beta"].shape[1], "c_min": locations.min(), "c_max": locations.max()}
        if "RBFLocations" not in draws or not np.allclose(np.diff(locations), locations[1] - locations[0]):
            notes.append("The chain's basis locations are unknown or unevenly spaced, so its beta cannot be compared.")
    if not model.spikes:
        seen = counts.matrix.sum(axis=1) > 0 if whole else np.full(len(log_mu), True)
        found["constraint"] = log_mu[seen].mean()
        model = replace(model, unpinned=tuple(np.flatnonzero(~seen).tolist()))
    if model.priors.mu_mu is None and whole:
        found["mu_mu"] = _empirical_bayes(model, counts)
        notes.append("If the run was given PriorParam = BASiCS_PriorParam(Data), convert it with --prior mu_mu=0.")
    elif model.priors.mu_mu is None:  # BASiCS centres the prior on an estimate of mu, and here is the only one to hand.
        found["mu_mu"] = log_mu - model.priors.s2_mu / 2
    found = {name: value for name, value in found.items() if name not in priors}
    model = model.with_priors(found)
    details = {"converted": True, "estimated_by_basics": sorted(found.keys() - {"k"})}
    run = Run(engine="basics", seed=None, warmup=None, thin=None, seconds=None, notes=(*notes,), details=details)
    return model.resolve(counts) if whole else model, run


def _empirical_bayes(model: Basics, counts: Counts) -> NDArray[np.floating]:
    """The prior means of log mu that BASiCS takes from these counts."""
    with using_r(instead="Or leave out `counts`, or set mu_mu in `priors`."):
        means = bridge.call(_DEFAULT_MU_MU, **data_in_r(counts, spikes=model.spikes), s2_mu=model.priors.s2_mu)
    if not np.isfinite(means).all():
        raise InputError("BASiCS's empirical-Bayes prior is undefined for these counts. Set mu_mu in `priors`.")
    return means


def _cautions(chain: SavedChain, counts: Counts) -> list[str]:
    notes = []
    if isinstance(counts, MissingCounts) and len(counts.known.genes):
        notes.append(f"There are {counts.shortfall}: {some(counts.genes.difference(counts.known.genes, sort=False))}.")
    if is_combined(chain):
        notes.append(
            "This chain's draws are sorted, as after BASiCS's divide and conquer (NSubsets), which does not sample the "
            "stated posterior and can put mu far too high. Fit the counts again without it."
        )
    return notes
