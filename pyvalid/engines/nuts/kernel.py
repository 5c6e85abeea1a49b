"""One chain of NUTS as two functions for JAX to compile. They take the data as arguments, so replicates share them.

NumPyro's ``MCMC`` class is not used because it starts each chain operation by operation, which takes seconds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from numpyro.infer.hmc import HMCState, hmc

from pyvalid.engines.positions import Space

_JUMPS_TRIED = 6


class Tuning(NamedTuple):
    """Arguments of NumPyro's sampler. The defaults are its own."""

    step_size: float = 1.0
    dense_mass: bool = False
    max_tree_depth: int = 10
    target_accept_prob: float = 0.8


@dataclass(frozen=True)
class Kernel:
    """The No-U-Turn sampler (Hoffman and Gelman 2014) on the unconstrained position z of ``model(*args)``.

    The target is p(z) = exp(-U(z)), the posterior with the Jacobians of the constraints. An iteration draws a momentum
    r ~ N(0, M), and doubles a leapfrog trajectory of H = U(z) + r' M^-1 r / 2 until it turns back. It moves to a point
    of that trajectory chosen by the weights exp(-H), which keeps the target without a Metropolis test. The step size
    and M adapt in the first ``warmup`` iterations only.
    """

    model: Callable[..., None]
    names: tuple[str, ...]
    """The sites to record."""
    warmup: int
    stride: int
    """The number of draws from one call of ``advance``."""
    tuning: Tuning
    multimodal: tuple[str, ...] = ()

    def start(self, args: tuple[Any, ...], own: tuple[dict[str, Any] | None, Array], _: Any = ()) -> HMCState:
        """Begin within 2 of the known values of the sites, or of the origin if there are none."""
        space, known, (scatter, key) = Space(self.model, args), own[0], jax.random.split(own[1])
        centre = 0 if known is None else space.at(known)
        return self._set_up(space, centre + jax.random.uniform(scatter, (space.size,), minval=-2, maxval=2), key)[0]

    def advance(self, args: tuple[Any, ...], state: HMCState, thin: Array | int = 1) -> tuple[HMCState, Any]:
        """The next state, and a stride of draws ``thin`` iterations apart with each one's count of divergences."""
        space = Space(self.model, args)
        step = self._set_up(space, state.z, state.rng_key)[1]

        def iterate(_: int, carry: tuple[HMCState, Array]) -> tuple[HMCState, Array]:
            state = step(self._jump(space, carry[0]) if self.multimodal else carry[0])
            return state, carry[1] + state.diverging

        def draw(state: HMCState, _: None) -> Any:
            state, diverged = lax.fori_loop(0, thin, iterate, (state, jnp.zeros((), int)))
            return state, (state.z, diverged)

        state, (positions, diverged) = lax.scan(draw, state, length=self.stride)
        values = jax.vmap(space.values)(positions)
        return state, ({name: values[name] for name in self.names}, diverged)

    def _set_up(self, space: Space, position: Array, key: Array) -> tuple[HMCState, Callable[[HMCState], HMCState]]:
        """NumPyro's first state and its transition, which works only once a first state has been made."""
        initialise, step = hmc(space.energy)
        return initialise(position, self.warmup, rng_key=key, **self.tuning._asdict()), step

    def _jump(self, space: Space, state: HMCState) -> HMCState:
        """A move between modes, whose target is the conditional of the multimodal sites given the rest.

        Fresh values are proposed from their Uniform(0, 1) prior. One of those and the present value is chosen with
        probability proportional to posterior / prior. This is iterated sampling-importance-resampling (Andrieu et al.
        2010), which keeps the target for any number of proposals, so the choice is always accepted.
        """
        key, proposing = jax.random.split(state.rng_key)
        places = space.places(self.multimodal)
        uniform = jax.random.uniform(proposing, (_JUMPS_TRIED + 1, len(places) + 1), minval=1e-12)
        fresh = jax.scipy.special.logit(uniform[1:, 1:])
        positions = jnp.tile(state.z, (_JUMPS_TRIED + 1, 1)).at[1:, places].set(fresh)
        energies = jnp.append(state.potential_energy, jax.vmap(space.energy)(positions[1:]))
        log_weight = -energies - jax.scipy.stats.logistic.logpdf(positions[:, places]).sum(axis=1)
        gumbel = -jnp.log(-jnp.log(uniform[:, 0]))
        position = positions[jnp.nanargmax(log_weight + gumbel)]
        energy, gradient = jax.value_and_grad(space.energy)(position)
        return state._replace(z=position, potential_energy=energy, z_grad=gradient, rng_key=key)
