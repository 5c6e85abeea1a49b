"""Random-walk steps of beta that drag along the genes whose counts say little about delta.

Where every gene is like that, as among the rarest genes of droplet data, Gibbs steps for beta barely move.
Those directions of beta are found in warm-up. Data that have none skip the step.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from pyvalid.engines.gibbs.genes import GeneLikelihood
from pyvalid.engines.gibbs.moves import Shared, Target, Work, choose, copy
from pyvalid.engines.gibbs.schedule import Schedule
from pyvalid.engines.gibbs.tuning import Tuning
from pyvalid.models.backend.blocks import Block, read, write

# For each sweep of a round.
_MOST_STEPS = 8
# A direction is slow if the counts hold less than this share of the information that Gibbs steps assume.
_SLOW = 0.3


class DragNoise(NamedTuple):
    change: NDArray
    uniform: NDArray

    @classmethod
    def draw(cls, rng: np.random.Generator, steps: int, schedule: Schedule, tuning: Tuning) -> Self:
        need = _need(schedule, tuning)
        direction = rng.choice(len(need), steps, p=need / need.sum()) if steps else np.zeros(0, int)
        length = rng.standard_normal(steps) * np.exp(rng.uniform(np.log(0.5), np.log(3), steps))
        return cls(tuning.beta_directions[direction] * length[:, None], rng.random(steps))


def drag_steps(schedule: Schedule, tuning: Tuning) -> int:
    """How many a round has."""
    return round(schedule.sweeps * min(4 * _need(schedule, tuning).sum(), _MOST_STEPS))


def _need(schedule: Schedule, tuning: Tuning) -> NDArray:
    return np.maximum(1 - tuning.beta_share / (_SLOW / 2 if schedule.sparing else _SLOW), 0)


def drag_beta(
    work: Work, shared: Shared, level: Array, likelihood: GeneLikelihood, target: Target, noise: DragNoise, step: Array
) -> Shared:
    """A Metropolis step of beta and every delta together, given the rest.

    beta takes a symmetric step along a slow direction, and each log delta moves by ``following`` times the change in
    its trend. That is a translation, so there is no Jacobian, and

        log r = change in [log likelihood + log p(epsilon | sigma2) + log p(beta | sigma2)].

    ``level`` is the cells' average log kappa.
    """
    beta, log_sigma2 = shared.beta + noise.change[step], shared.log_sigma2

    def rise(block: Block) -> Array:
        (density, tuning), genes = target.of_genes(block), read(work.genes, block)
        trend = density.trend(genes.log_mu, beta)
        log_delta = genes.log_delta + tuning.following * (trend - genes.trend)
        moved = genes._replace(
            log_delta=log_delta, trend=trend, likelihood=likelihood(block, genes.log_mu + level, log_delta)
        )
        write(work.new_genes[1:], moved[1:], block)
        after, before = (density.epsilon_prior(at.log_delta - at.trend, log_sigma2) for at in (moved, genes))
        return moved.likelihood - genes.likelihood + after - before

    after, before = (target.density.regression_prior(each, log_sigma2) for each in (beta, shared.beta))
    accept = target.genes.sum(rise) + after - before > jnp.log(noise.uniform[step])
    copy(target.genes.only_if(accept), work.new_genes[1:], work.genes[1:])
    return shared._replace(beta=choose(accept, beta, shared.beta))
