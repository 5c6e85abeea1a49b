"""Updates of the genes, given the cells."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pyvalid.engines.gibbs.dragging import DragNoise, drag_beta
from pyvalid.engines.gibbs.moves import choose, move_mu, shift_scale
from pyvalid.engines.gibbs.proposals import propose
from pyvalid.engines.gibbs.regression import relax_sigma2
from pyvalid.engines.gibbs.state import State
from pyvalid.engines.gibbs.tuning import Tuning
from pyvalid.models.basics.density import Density


class GeneNoise(NamedTuple):
    step: Array
    normal: Array
    uniform: Array

    @classmethod
    def draw(cls, rng: np.random.Generator, repeats: tuple[int, ...], tuning: Tuning) -> Self:
        step = tuning.genes.noise(rng, repeats)
        return cls(step, rng.standard_normal((*repeats, 2)), rng.random((*repeats, 2)))  # type: ignore[arg-type]


def update_genes(
    state: State,
    current: Array,
    likelihood: Callable[[Array, Array], Array],
    density: Density,
    tuning: Tuning,
    noise: GeneNoise,
    drag: DragNoise | None,
) -> tuple[State, Array]:
    """Step every gene's (mu, delta) a few times, and sigma2 after each. Then let beta drag the genes.

    ``likelihood`` is each gene's, of log mu times the average kappa and of log delta. ``current`` is its value at
    ``state``, and the new state comes with its own.
    """

    def prior(state: State) -> Array:
        return density.mu_prior(state.mu) + density.delta_prior(state.delta - state.trend, state.sigma2)

    def step_all(state: State, current: Array, noise: Array, tilt: Array | float) -> tuple[State, Array]:
        (product, own_part), hurdle = propose(tuning.gene_coordinates(state), tuning.genes, noise)
        proposed = move_mu(state, product - tuning.average_kappa(state), density)
        proposed = proposed._replace(delta=own_part + tuning.following * proposed.trend)
        fresh = likelihood(product, proposed.delta)
        rise = fresh - current + prior(proposed) - prior(state) + tilt * (proposed.mu - state.mu)
        return choose((rise > hurdle) & (density.likelihood.gene_mask > 0), (proposed, fresh), (state, current))

    def step_pinned(state: State, current: Array, noise: GeneNoise) -> tuple[State, Array]:
        """Free the mean of log mu, step every gene, shift the mean back, and accept or reject the whole.

        The offset of the mean is an auxiliary Normal variable. Shifting changes only the priors, and the tilt lets
        each gene allow for the linear part of that change, so that little is left for the last decision.
        """
        known, pinned, cells = density.prior, density.prior["pinned"], density.likelihood.cell_mask
        gene_precision = (pinned > 0).sum() / known["s2_mu"]
        precision = jnp.maximum(gene_precision, cells.sum() * known["a_s"])
        offset = noise.normal[0] / jnp.sqrt(precision)
        freed = shift_scale(state, offset, density)
        tilt = gene_precision * (known["constraint"] - pinned @ known["mu_mu"])
        tilt += cells @ (known["a_s"] - known["b_s"] * jnp.exp(density.log_s(freed.nu, freed.s, freed.theta)))

        def left_out(true: State, free: State, offset: Array) -> Array:
            priors = (prior(true) - prior(free)).sum() + density.capture(true.nu, true.s, true.theta).sum()
            return priors - precision * offset**2 / 2 - tilt * offset

        moved, fresh = step_all(freed, current, noise.step, tilt * pinned)
        new_offset = pinned @ moved.mu - known["constraint"]
        proposed = shift_scale(moved, -new_offset, density)
        rise = left_out(proposed, moved, new_offset) - left_out(state, freed, offset)
        return choose(rise > jnp.log(noise.uniform[0]), (proposed, fresh), (state, current))

    def repeat(carry: tuple[State, Array], noise: GeneNoise) -> tuple[tuple[State, Array], None]:
        state, current = step_all(*carry, noise.step, 0.0) if density.spikes else step_pinned(*carry, noise)
        if density.regression:
            state = relax_sigma2(state, density, tuning.sigma2, noise.normal[1], noise.uniform[1])
        return (state, current), None

    (state, current), _ = lax.scan(repeat, (state, current), noise)
    if drag is None:
        return state, current
    return drag_beta(state, current, partial(likelihood, state.mu + tuning.average_kappa(state)), density, tuning, drag)
