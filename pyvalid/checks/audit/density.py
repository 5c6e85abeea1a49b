"""The gradient of a plain NumPyro program's log density at one draw, on unconstrained scales.

Each sample site gets a coordinate for each chosen entry, and a step in it keeps the site within its support:

- In general the coordinates are NumPyro's, such as the log of a positive parameter.
- A vector that sums to 0, or shares that sum to 1, have one degree of freedom too few for that. Their coordinate is the
  entry (or its log) less the mean over the chosen entries, and a step in one is made up by the other chosen ones. So
  no entry outside the choice moves, and the likelihood of those entries is not needed.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from numpyro import handlers
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to
from numpyro.infer.util import compute_log_probs

from pyvalid.models.backend.jax_setup import compiler_options
from pyvalid.models.backend.tracing import exclusive
from pyvalid.support.errors import InputError

type Sites = Mapping[str, Array]
type Message = Mapping[str, Any]
type Axes = tuple[tuple[str, int], ...]


class Gradient(NamedTuple):
    """One site's chosen coordinates, and the derivatives along each."""

    coordinate: Array
    posterior: Array
    """Of the log posterior, Jacobian included: the score."""
    likelihood: Array
    slope: Array
    """Of the coordinate itself. It is 1, or 1 - 1/n where n entries share a constraint."""


@partial(jax.jit, static_argnames=("model", "axes", "whole"), compiler_options=compiler_options())
@exclusive
def gradients(
    model: Callable[..., None], args: tuple[Any, ...], draws: Sites, chosen: Sites, axes: Axes, whole: bool
) -> tuple[dict[str, Gradient], Array | None]:
    """The gradient at each of ``draws``, for the sites in ``chosen``, and with ``whole`` the log-likelihood too.

    ``chosen`` has the positions to take along each site's axis in ``axes``. A site with no axis there is taken whole.
    """

    def at(values: Sites) -> tuple[dict[str, Gradient], Array | None]:
        sites = _latent(_run(model, args, values, _projected)[1])
        free = {name: _unconstrained(site) for name, site in sites.items()}
        places = {name: _place(dict(axes).get(name), chosen[name]) for name in sites if name in chosen}

        @jax.jit  # so that it is traced once
        def log_densities(steps: Sites) -> tuple[Array | float, Array | float]:
            jacobians = []

            def move(site: Message, _: Array) -> Array:
                name = site["name"]
                value, jacobian = _stepped(site, free[name], places.get(name, ...), steps.get(name, jnp.zeros(())))
                jacobians.append(jacobian)
                return value

            terms, _ = _run(model, args, values, move)
            likelihood = sum(terms[name] for name in terms if name not in sites)
            return likelihood, sum(terms[name] for name in sites) + sum(jacobians)

        coordinates = {name: free[name][place] for name, place in places.items()}
        still = jax.tree.map(jnp.zeros_like, coordinates)
        likelihood, of_likelihood = jax.value_and_grad(lambda steps: log_densities(steps)[0])(still)
        of_prior = jax.grad(lambda steps: log_densities(steps)[1])(still)
        found = {}
        for name, coordinate in coordinates.items():
            share = 1 / coordinate.size if _is_constrained(sites[name]) else 0.0
            centred = coordinate - share * coordinate.sum() if share else coordinate
            score = of_likelihood[name] + of_prior[name]
            found[name] = Gradient(centred, score, of_likelihood[name], jnp.asarray(1 - share))
        return found, likelihood if whole else None  # its value costs more than the cells' derivatives

    return _at_each(at, draws)


@partial(jax.jit, static_argnames=("model", "names"), compiler_options=compiler_options())
@exclusive
def rebuilt(model: Callable[..., None], args: tuple[Any, ...], draws: Sites, names: tuple[str, ...]) -> Sites:
    """The sites ``names`` as the program makes them from each of ``draws``, once those are within their supports."""

    def at(values: Sites) -> Sites:
        trace = _run(model, args, values, _projected)[1]
        return {name: jnp.asarray(trace[name]["value"], float) for name in names}

    return _at_each(at, draws)


def _at_each[Found](function: Callable[[Sites], Found], draws: Sites) -> Found:
    with jax.numpy_rank_promotion("allow"):  # NumPyro's mixtures and transforms rely on it
        return lax.map(function, draws)


def _run(
    model: Callable[..., None], args: tuple[Any, ...], values: Sites, change: Callable[[Message, Array], Array]
) -> tuple[dict[str, Array], dict[str, Message]]:
    """Each site's log density, and the trace, with ``change`` of its value at every latent site."""

    def value_at(site: Message) -> Array | None:
        if not _latent({site["name"]: site}):
            return None
        if site["name"] not in values:
            raise InputError(f"The fit has no draws of the model's site {site['name']!r}, so it cannot be audited.")
        return change(site, values[site["name"]])

    return compute_log_probs(handlers.substitute(model, substitute_fn=value_at), args, {}, {})


def _latent(trace: Mapping[str, Message]) -> dict[str, Message]:
    return {name: site for name, site in trace.items() if site["type"] == "sample" and not site["is_observed"]}


def _place(axis: int | None, positions: Array) -> Any:
    return ... if axis is None else (*[slice(None)] * axis, positions)


def _is_simplex(site: Message) -> bool:
    return site["fn"].support is constraints.simplex and len(site["fn"].shape()) == 1


def _is_constrained(site: Message) -> bool:
    return _is_simplex(site) or (isinstance(site["fn"].support, constraints.zero_sum) and len(site["fn"].shape()) == 1)


def _projected(site: Message, value: Array) -> Array:
    """The value within its support, where only a constraint is broken. Outside the support's bounds it is NaN."""
    if _is_simplex(site):
        return jax.nn.softmax(jnp.log(value))
    if _is_constrained(site):
        return value - value.mean()
    to_support = biject_to(site["fn"].support)
    return to_support(to_support.inv(value))


def _unconstrained(site: Message) -> Array:
    if _is_constrained(site):
        return jnp.log(site["value"]) if _is_simplex(site) else site["value"]
    return biject_to(site["fn"].support).inv(site["value"])


def _stepped(site: Message, free: Array, place: Any, step: Array) -> tuple[Array, Array | float]:
    """The site's value after a step in the coordinates at ``place``, and the log Jacobian of those coordinates."""
    if _is_simplex(site):
        part = free[place]
        moved = free.at[place].add(step + jax.nn.logsumexp(part) - jax.nn.logsumexp(part + step))
        return jnp.exp(moved), moved.sum()
    if _is_constrained(site):
        return free.at[place].add(step - step.mean()), 0.0
    to_support, moved = biject_to(site["fn"].support), free.at[place].add(step)
    return to_support(moved), to_support.log_abs_det_jacobian(moved, to_support(moved)).sum()
