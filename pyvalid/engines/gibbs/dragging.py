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
from pyvalid.engines.gibbs.schedule import Schedule
from pyvalid.engines.gibbs.state import State
from pyvalid.engines.gibbs.tuning import Tuning
from pyvalid.models.basics.density import Density

# For each sweep of a round.
_MOST_STEPS = 8
# A direction is slow if the counts hold less than this share of the information that Gibbs steps assume.
_SLOW = 0.3


class DragNoise(NamedTuple):
    steps: NDArray
    change: NDArray
    uniform: NDArray

    @classmethod
    def draw(cls, rng: np.random.Generator, schedule: Schedule, tuning: Tuning) -> Self:
        rounds, sweeps = schedule.rounds, schedule.sweeps
        need = np.maximum(1 - tuning.beta_share / (_SLOW / 2 if schedule.sparing else _SLOW), 0)
        shape = (rounds, sweeps * _MOST_STEPS)
        direction = rng.choice(len(need), shape, p=need / need.sum()) if need.any() else np.zeros(shape, int)
        length = rng.standard_normal(shape) * np.exp(rng.uniform(np.log(0.5), np.log(3), shape))
        steps = np.full(rounds, round(sweeps * min(4 * need.sum(), _MOST_STEPS)))
        return cls(steps, tuning.beta_directions[direction] * length[..., None], rng.random(shape))


def drag_beta(
    state: State,
    current: Array,
    likelihood: Callable[[Array], Array],
    density: Density,
    tuning: Tuning,
    noise: DragNoise,
) -> tuple[State, Array]:
    """Metropolis steps of beta and every delta together, given the rest.

    beta takes a symmetric step along a slow direction, and each log delta moves by ``following`` times the change in
    its trend. That is a translation, so there is no Jacobian, and

        log r = change in [log likelihood + log p(epsilon | sigma2) + log p(beta | sigma2)].

    ``likelihood`` is each gene's as a function of log delta, and ``current`` is its value at ``state``.
    """

    def step(index: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        state, current = carry
        beta = state.beta + noise.change[index]
        trend = density.trend(state.log_mu, beta)
        moved = state._replace(
            beta=beta, trend=trend, log_delta=state.log_delta + tuning.following * (trend - state.trend)
        )
        fresh = likelihood(moved.log_delta)
        after, before = (density.epsilon_prior(at.log_delta - at.trend, at.log_sigma2) for at in (moved, state))
        log_ratio = (fresh - current + after - before).sum()
        log_ratio += density.regression_prior(beta, state.log_sigma2) - density.regression_prior(
            state.beta, state.log_sigma2
        )
        return choose(log_ratio > jnp.log(noise.uniform[index]), (moved, fresh), carry)

    return lax.fori_loop(0, noise.steps, step, (state, current))
