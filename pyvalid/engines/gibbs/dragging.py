"""Random-walk steps of beta that drag along the genes whose counts say little about delta.

Where every gene is like that, as among the rarest genes of droplet data, Gibbs steps for beta barely move.
Those directions of beta are found in warm-up. Data that have none skip the step.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from pyvalid.engines.gibbs.moves import choose
from pyvalid.engines.gibbs.state import State
from pyvalid.engines.gibbs.tuning import Tuning
from pyvalid.models.basics.density import Density

_MOST_STEPS = 8
# A direction is slow if the counts hold less than this share of the information that Gibbs steps assume.
_SLOW = 0.3


class DragNoise(NamedTuple):
    steps: NDArray
    change: NDArray
    uniform: NDArray

    @classmethod
    def draw(cls, rng: np.random.Generator, sweeps: tuple[int, ...], tuning: Tuning) -> Self:
        need = np.maximum(1 - tuning.beta_share / _SLOW, 0)
        shape = (*sweeps, _MOST_STEPS)
        direction = rng.choice(len(need), shape, p=need / need.sum()) if need.any() else np.zeros(shape, int)
        length = rng.standard_normal(shape) * np.exp(rng.uniform(np.log(0.5), np.log(3), shape))
        steps = np.full(sweeps, min(round(4 * need.sum()), _MOST_STEPS))
        return cls(steps, tuning.beta_directions[direction] * length[..., None], rng.random(shape))


def drag_beta(
    state: State,
    current: Array,
    likelihood: Callable[[Array], Array],
    density: Density,
    tuning: Tuning,
    noise: DragNoise,
) -> tuple[State, Array]:
    """``likelihood`` is each gene's as a function of log delta, and ``current`` is its value at ``state``."""

    def step(index: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        state, current = carry
        beta = state.beta + noise.change[index]
        trend = density.trend(state.mu, beta)
        moved = state._replace(beta=beta, trend=trend, delta=state.delta + tuning.following * (trend - state.trend))
        fresh = likelihood(moved.delta)
        after, before = (density.epsilon_prior(at.delta - at.trend, at.sigma2) for at in (moved, state))
        rise = (fresh - current + after - before).sum()
        rise += density.regression_prior(beta, state.sigma2) - density.regression_prior(state.beta, state.sigma2)
        return choose(rise > jnp.log(noise.uniform[index]), (moved, fresh), carry)

    return lax.fori_loop(0, noise.steps, step, (state, current))
