"""Updates of the genes, given the cells."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pyvalid.engines.gibbs.moves import choose, move_mu, positive, shift_scale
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
        return cls(step, rng.standard_normal((*repeats, 2)), rng.random((*repeats, 2)))


def update_genes(
    state: State,
    current: Array,
    likelihood: Callable[[Array, Array], Array],
    density: Density,
    tuning: Tuning,
    noise: GeneNoise,
) -> tuple[State, Array]:
    """Step every gene's (mu, delta) a few times, and sigma2 after each.

    ``likelihood`` is each gene's, of log mu times the average kappa and of log delta. ``current`` is its value at
    ``state``, and the new state comes with its own.
    """

    def prior(state: State) -> Array:
        return density.mu_prior(state.log_mu) + density.delta_prior(state.log_delta - state.trend, state.log_sigma2)

    def step_all(state: State, current: Array, noise: Array, tilt: Array | float) -> tuple[State, Array]:
        """A Metropolis-Hastings step of each gene by itself, since the genes are independent given the rest.

        The target is p(counts | mu, delta) p(log mu) p(log delta | mu) mu^tilt. ``propose`` moves log mu plus the
        average log kappa, and log delta less ``following`` times the trend. That map has a Jacobian of 1, so

            log r = change in [log likelihood + log priors + tilt log mu] + log q(old) - log q(new).
        """
        (product, own_part), threshold = propose(tuning.gene_coordinates(state), tuning.genes, noise)
        proposed = move_mu(state, product - tuning.average_log_kappa(state), density)
        proposed = proposed._replace(log_delta=own_part + tuning.following * proposed.trend)
        fresh = likelihood(product, proposed.log_delta)
        log_ratio = fresh - current + prior(proposed) - prior(state) + tilt * (proposed.log_mu - state.log_mu)
        accept = positive((log_ratio - threshold) * density.likelihood.gene_mask)
        return choose(accept, (proposed, fresh), (state, current))

    def step_pinned(state: State, current: Array, noise: GeneNoise) -> tuple[State, Array]:
        """A step of every gene that keeps the mean of log mu pinned, as the model without spike-ins requires.

        The target is the posterior times the density of an auxiliary offset u ~ N(0, 1 / precision). Adding u to every
        log mu and taking it from every log nu gives a free state, with no constraint and the same likelihood.

        The proposal is ``step_all`` on the free state, which is then shifted back onto the constraint by its new
        offset. ``step_all`` is reversible for its own target, in which the genes are independent. So the whole is
        accepted or rejected by the change in the log of the true target over that one:

            log r = change in [log p(mu, delta | pinned) - log p(mu, delta | free) + log p(nu, s | pinned)
                               - precision u^2 / 2 - tilt u].

        Any tilt is valid. This one cancels the part of the bracket that is linear in u, so that r stays near 1.
        """
        known, pinned, cells = density.prior, density.prior["pinned"], density.likelihood.cell_mask
        gene_precision = (pinned > 0).sum() / known["s2_mu"]
        precision = jnp.maximum(gene_precision, cells.sum() * known["a_s"])
        offset = noise.normal[0] / jnp.sqrt(precision)
        freed = shift_scale(state, offset, density)
        tilt = gene_precision * (known["constraint"] - pinned @ known["mu_mu"])
        tilt += cells @ (
            known["a_s"] - known["b_s"] * jnp.exp(density.log_s(freed.log_nu, freed.s_score, freed.log_theta))
        )

        def log_weight(held: State, free: State, offset: Array) -> Array:
            priors = (prior(held) - prior(free)).sum() + density.capture(
                held.log_nu, held.s_score, held.log_theta
            ).sum()
            return priors - precision * offset**2 / 2 - tilt * offset

        moved, fresh = step_all(freed, current, noise.step, tilt * pinned)
        new_offset = pinned @ moved.log_mu - known["constraint"]
        proposed = shift_scale(moved, -new_offset, density)
        log_ratio = log_weight(proposed, moved, new_offset) - log_weight(state, freed, offset)
        return choose(log_ratio > jnp.log(noise.uniform[0]), (proposed, fresh), (state, current))

    def repeat(carry: tuple[State, Array], noise: GeneNoise) -> tuple[tuple[State, Array], None]:
        state, current = step_all(*carry, noise.step, 0.0) if density.spikes else step_pinned(*carry, noise)
        if density.regression:
            state = relax_sigma2(state, density, tuning.log_sigma2, noise.normal[1], noise.uniform[1])
        return (state, current), None

    return lax.scan(repeat, (state, current), noise)[0]
