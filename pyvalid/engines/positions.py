"""A NumPyro program as a function of one unconstrained vector. Everything here is meant to be traced by JAX."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray
from numpyro import handlers
from numpyro.infer import init_to_feasible
from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn


class Space:
    """The sample sites of ``model(*args)`` end to end: those in ``first``, then the others by name."""

    def __init__(self, model: Callable[..., None], args: Sequence[Any], first: Sequence[str] = ()) -> None:
        self._model, self._args = model, tuple(args)
        sites = self._sites(init_to_feasible, 0)
        self.names = [*first, *sorted(sites.keys() - set(first))]
        self.sizes = {name: jnp.size(sites[name]) for name in self.names}
        self.size = sum(self.sizes.values())
        self._unravel = ravel_pytree([sites[name] for name in self.names])[1]

    def _sites(self, choose: Callable[..., Any], key: Array | int) -> dict[str, Array]:
        """The unconstrained values that ``choose`` gives the sample sites."""
        model = handlers.substitute(handlers.seed(self._model, key), substitute_fn=choose)
        trace = handlers.trace(model).get_trace(*self._args)
        latent = {
            name: site["value"] for name, site in trace.items() if site["type"] == "sample" and not site["is_observed"]
        }
        return unconstrain_fn(self._model, self._args, {}, latent)

    def at(self, known: Mapping[str, Any] | Callable[..., Any], key: Array | int = 0) -> Array:
        """The position that a NumPyro ``init_to_*`` strategy picks, or that of given values with the rest at 0."""
        sites = self._sites(known if callable(known) else partial(_known_or_origin, known), key)
        return ravel_pytree([sites[name] for name in self.names])[0]

    def places(self, names: Sequence[str]) -> NDArray[np.intp]:
        """Where these sites lie in a position."""
        return np.flatnonzero(np.repeat([name in names for name in self.names], list(self.sizes.values())))

    def energy(self, position: Array) -> Array:
        """Minus the log posterior density, up to a constant."""
        return potential_energy(self._model, self._args, {}, self._named(position))

    def values(self, position: Array) -> dict[str, Array]:
        """Every sample and deterministic site."""
        sites = constrain_fn(self._model, self._args, {}, self._named(position), return_deterministic=True)
        return {name: jnp.asarray(value, float) for name, value in sites.items()}

    def _named(self, position: Array) -> dict[str, Array]:
        return dict(zip(self.names, self._unravel(position), strict=True))


def _known_or_origin(known: Mapping[str, Any], site: dict[str, Any]) -> Any:
    return known[site["name"]] if site["type"] == "sample" and site["name"] in known else init_to_feasible(site)
