"""Running a user's NumPyro function: finding its sites, drawing from it and scoring it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.interpreters.partial_eval import dce_jaxpr
from numpyro import handlers
from numpyro.infer import init_to_feasible

from pyvalid.models.backend import jax_setup  # noqa: F401
from pyvalid.models.backend.tracing import exclusive
from pyvalid.models.custom.data import Data, Watched
from pyvalid.models.model import Parameter, Values
from pyvalid.support.errors import InputError

type Function = Callable[[Data], None]
type _Site = Mapping[str, Any]

COUNT_SITES = ("counts", "spike_counts")


@dataclass(frozen=True)
class Code:
    """The function, with a digest of all that it reaches.

    Compiled programs are cached by their function. A notebook keeps the same function when a helper or a value that it
    reads is changed, so without the digest a fit would be of the model as it was before.
    """

    function: Function
    digest: str

    def __call__(self, data: Data) -> None:
        self.function(data)


class Outline(NamedTuple):
    """What one pass through the function shows."""

    code: Code
    parameters: dict[str, Parameter]
    plates: dict[str, int]
    read: set[str]
    levels_read: set[str]
    """The entries of the data that it reads, and those of ``data["n_levels"]``."""
    drawable: tuple[str, ...]
    """Those of ``COUNT_SITES`` that observe their counts with a distribution."""
    factors: tuple[str, ...]
    """The other observed sites, which add to the log density but cannot be simulated."""
    improper: tuple[str, ...]
    circular: bool = False
    """Whether a prior, or a distribution of the counts, depends on the counts."""


@exclusive
def outline(code: Code, data: Data, sizes: Mapping[str, int]) -> Outline:
    """Trace the function without computing anything. ``sizes`` are those of the dims gene, cell and batch."""
    found = []

    def look(observations: Data, rest: Data) -> list[Array]:
        """Gives the arguments of every distribution that a simulation would draw from."""
        data = {**observations, **rest}
        levels = Watched(data["n_levels"], 'data["n_levels"]')
        watched = Watched({**data, "n_levels": levels}, "data")
        at_origin = handlers.substitute(handlers.seed(code, 0), substitute_fn=_feasible)
        trace = handlers.trace(at_origin).get_trace(watched)
        plates = {name: site["args"][0] for name, site in trace.items() if site["type"] == "plate"}
        for name in plates.keys() & sizes.keys():
            if plates[name] != sizes[name]:
                raise InputError(f"The plate {name!r} has size {plates[name]}, but the data's is {sizes[name]}.")
        observed = {name: site for name, site in trace.items() if site.get("is_observed")}
        known = {"gene": sizes["gene"], "cell": sizes["cell"]} | plates
        parameters = {name: _parameter(site, known) for name, site in trace.items() if _is_parameter(site)}
        drawable = tuple(name for name in COUNT_SITES if name in observed and _draws(observed[name], data[name]))
        factors = tuple(name for name in observed if name not in drawable)
        improper = tuple(name for name in parameters if _is_improper(trace[name]))
        found.append(Outline(code, parameters, plates, watched.read, levels.read, drawable, factors, improper))
        drawn = [trace[name].get("fn") for name in (*parameters, *drawable)]
        return [leaf for leaf in jax.tree.leaves(drawn) if isinstance(leaf, Array)]

    observations = {name: data[name] for name in COUNT_SITES}
    try:
        jaxpr = jax.make_jaxpr(look)(observations, {name: data[name] for name in data.keys() - observations}).jaxpr
    except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError) as error:
        raise InputError(
            "The model takes a NumPy array or a Python number from `data`, whose entries JAX traces. Use jax.numpy, "
            'and take sizes from .shape or from data["n_levels"].'
        ) from error
    # Removing the code that those arguments do not need shows which inputs they depend on.
    needed = dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1]
    return found[0]._replace(circular=any(needed[: len(observations)]))


def _feasible(site: _Site) -> Any:
    if site["type"] == "sample" and not site["is_observed"] and site["fn"].support.is_discrete:
        raise InputError(f"The parameter {site['name']!r} is discrete, which NUTS cannot sample. Sum it out.")
    return init_to_feasible(site)


def _is_parameter(site: _Site) -> bool:
    return site["type"] == "deterministic" or (site["type"] == "sample" and not site["is_observed"])


def _wrapped(site: _Site) -> list[Any]:
    """A sample site's distribution, and those that it expands, masks or reshapes."""
    layers: list[Any] = [site.get("fn")]
    while hasattr(layers[-1], "base_dist"):
        layers.append(layers[-1].base_dist)
    return layers


def _draws(site: _Site, counts: Array) -> bool:
    return not isinstance(_wrapped(site)[-1], dist.Unit) and jnp.shape(site["value"]) == counts.shape


def _is_improper(site: _Site) -> bool:
    return any(
        isinstance(each, dist.ImproperUniform) or getattr(each, "_mask", True) is False for each in _wrapped(site)
    )


def _parameter(site: _Site, known: Mapping[str, int]) -> Parameter:
    """A sample site's dims are its plates. A deterministic site's are also any that only one plate has the size of."""
    shape, derived = jnp.shape(site["value"]), site["type"] == "deterministic"
    batch_axes = len(shape) - (0 if derived else site["fn"].event_dim)
    plates = {batch_axes + frame.dim: frame.name for frame in site.get("cond_indep_stack", ())}
    dims: list[str] = []
    for axis, size in enumerate(shape):
        fitting = [dim for dim in known if known[dim] == size and dim not in dims]
        if plates.get(axis) in fitting:
            dims.append(plates[axis])
        else:
            dims.append(fitting[0] if derived and len(fitting) == 1 else f"{site['name']}_axis_{axis}")
    if derived:
        return Parameter(tuple(dims), positive=False, derived=True)
    support = site["fn"].support
    return Parameter(tuple(dims), getattr(support, "base_constraint", support) is dist.constraints.positive)


def _trace(function: Function, data: Data, values: Values, seed: Any = 0) -> dict[str, _Site]:
    """Every site, with the sample sites that ``values`` holds at those values and the others drawn."""
    held = handlers.substitute(
        handlers.seed(function, jax.random.key(seed)),
        substitute_fn=lambda site: values.get(site["name"]) if site["type"] == "sample" else None,
    )
    return handlers.trace(held).get_trace(data)


@partial(jax.jit, static_argnums=0)
@exclusive
def parameters_given(function: Function, data: Data, values: Values, seed: int = 0) -> dict[str, Array]:
    """Every parameter. The sample sites that ``values`` lacks are drawn from their prior."""
    sites = _trace(function, data, values, seed)
    return {name: jnp.asarray(site["value"], float) for name, site in sites.items() if _is_parameter(site)}


@partial(jax.jit, static_argnums=0)
def parameters_of_draws(function: Function, data: Data, draws: Values) -> dict[str, Array]:
    """Every parameter, from draws of the sample sites that are each (chain, draw, ...)."""
    return jax.lax.map(partial(jax.lax.map, partial(parameters_given, function, data)), draws)


@partial(jax.jit, static_argnums=(0, 1))
@exclusive
def counts_given(function: Function, names: tuple[str, ...], data: Data, values: Values, seed: int) -> dict[str, Array]:
    """A draw of each of these observed sites."""
    sites, keys = _trace(function, data, values), jax.random.split(jax.random.key(seed), len(COUNT_SITES))
    return {
        name: sites[name]["fn"].expand(data[name].shape[: 2 - sites[name]["fn"].event_dim]).sample(key)
        for name, key in zip(COUNT_SITES, keys, strict=True)
        if name in names
    }


@partial(jax.jit, static_argnums=0)
@exclusive
def log_masses(function: Function, data: Data, values: Values) -> dict[str, Array]:
    """Each observed site's terms of the log density."""
    observed = {name: site for name, site in _trace(function, data, values).items() if site.get("is_observed")}
    scales = {name: 1 if site["scale"] is None else site["scale"] for name, site in observed.items()}
    return {name: scales[name] * site["fn"].log_prob(site["value"]) for name, site in observed.items()}
