"""Updates of the cells, of theta and of the common scale, given the genes."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pyvalid.engines.gibbs.moves import choose, move_mu, positive, shift_scale
from pyvalid.engines.gibbs.proposals import propose
from pyvalid.engines.gibbs.state import State
from pyvalid.engines.gibbs.tuning import Tuning, cell_coordinates
from pyvalid.engines.gibbs.turns import decide_in_turn
from pyvalid.models.basics.density import Density, log_gamma_density


class CellNoise(NamedTuple):
    step: Array
    theta: Array
    uniform: Array
    phi_total: Array
    """Gamma variates for the sum that the Dirichlet divides out."""

    @classmethod
    def draw(cls, rng: np.random.Generator, repeats: tuple[int, ...], concentration: float, tuning: Tuning) -> Self:
        steps = (proposal.noise(rng, repeats) for proposal in (tuning.cells, tuning.theta))
        return cls(*steps, rng.random((*repeats, 2)), rng.standard_gamma(concentration, repeats))  # type: ignore[call-arg]


class _Carry(NamedTuple):
    """The state, with the terms of its density that the steps below reuse."""

    state: State
    likelihood: Array
    capture: Array
    delta_prior: Array


def update_cells(state: State, density: Density, tuning: Tuning, noise: CellNoise, level_noise: Array) -> State:
    """Alternate between every cell's (phi, nu, s) and theta. Then, with spike-ins, move the common scale."""
    average = tuning.average_log_mu(state)
    # Against the genes' average, the likelihood stays valid when the common scale moves.
    likelihood = density.likelihood.of_cells(state.log_mu - average, state.log_delta, state.log_kappa + average)
    mask = density.likelihood.cell_mask

    def level(moved: State) -> Array:
        """The genes' average log mu. These steps move every mu alike, so one gene tells how far."""
        return average + (moved.log_mu[0] - state.log_mu[0])

    def capture(state: State) -> Array:
        return density.capture(state.log_nu, state.s_score, state.log_theta)

    def delta_prior(state: State) -> Array:
        """The part of delta's prior that the common scale changes."""
        if density.spikes and density.regression:
            return density.epsilon_prior(state.log_delta - state.trend, state.log_sigma2).sum()
        return jnp.zeros(())

    def step_cells(carry: _Carry, noise: CellNoise) -> _Carry:
        """A Metropolis-Hastings step of each cell's (log kappa, s score, log nu), from ``propose``.

        Without spike-ins kappa is nu, the cells are independent given the rest, and for each

            log r = change in [log p(counts | kappa) + log p(nu, s | theta)] + log q(old) - log q(new).

        With them the ratio also has the spike-ins' likelihood and the priors of phi and mu (``_accept_in_turn``).
        Restoring phi's sum then scales every mu, which moves the trend. The cells' step is reversible for the posterior
        without epsilon's prior, so a last decision accepts it whole with log r = change in log p(epsilon | sigma2).
        """
        state = carry.state
        coordinates = cell_coordinates(state, level(state), density.spikes)
        (product, s, *nu), threshold = propose(coordinates, tuning.cells, noise.step)
        kappa = product - level(state)
        moved = state._replace(log_kappa=kappa, s_score=s, log_nu=nu[0] if nu else kappa)
        proposed = carry._replace(state=moved, likelihood=likelihood(product), capture=capture(moved))
        margin = proposed.likelihood - carry.likelihood + proposed.capture - carry.capture - threshold
        margin = jnp.where(mask > 0, margin, -jnp.inf)
        if not density.spikes:
            return choose(positive(margin), proposed, carry)

        accept, excess = _accept_in_turn(state, moved, margin, density, noise)
        proposed = choose(accept, proposed, carry)
        moved = move_mu(proposed.state, state.log_mu + excess, density)._replace(
            log_kappa=proposed.state.log_kappa - excess
        )
        proposed = proposed._replace(state=moved, delta_prior=delta_prior(moved))
        return choose(proposed.delta_prior - carry.delta_prior > jnp.log(noise.uniform[1]), proposed, carry)

    def step_theta(carry: _Carry, noise: Array) -> _Carry:
        """A Metropolis-Hastings step of each batch's log theta, from ``propose``, with nu and the s scores fixed.

        log r = change in [log p(log theta) + sum over its cells of log p(nu, s score | theta)] + log q(old) / q(new).
        """
        state = carry.state
        (theta,), threshold = propose([state.log_theta], tuning.theta, noise)
        fresh = capture(state._replace(log_theta=theta))
        change = jnp.where(density.membership > 0, (fresh - carry.capture)[None, :], 0.0).sum(axis=1)
        accept = change + density.theta_prior(theta) - density.theta_prior(state.log_theta) > threshold
        return carry._replace(
            state=state._replace(log_theta=jnp.where(accept, theta, state.log_theta)),
            capture=jnp.where(accept @ density.membership > 0, fresh, carry.capture),
        )

    def step_level(carry: _Carry, noise: Array) -> _Carry:
        """A Metropolis-Hastings step along the ridge (c mu, nu / c), which leaves the genes' likelihood unchanged.

        ``propose`` gives a new average log mu. On the log scale the move is a translation, so there is no Jacobian, and

            log r = change in [log p(mu) + log p(epsilon) + log p(nu, s) + log p(spike counts | nu)]
                    + log q(old) - log q(new).
        """
        state = carry.state
        (new_level,), threshold = propose([level(state)], tuning.level, noise)
        moved = shift_scale(state, (new_level - level(state))[0], density)
        proposed = carry._replace(state=moved, capture=capture(moved), delta_prior=delta_prior(moved))
        log_ratio = (proposed.capture - carry.capture).sum() + proposed.delta_prior - carry.delta_prior
        log_ratio += (density.mu_prior(moved.log_mu) - density.mu_prior(state.log_mu)).sum()
        return choose(log_ratio > threshold[0], proposed, carry)

    def repeat(carry: _Carry, noise: CellNoise) -> tuple[_Carry, None]:
        return step_theta(step_cells(carry, noise), noise.theta), None

    first = _Carry(state, likelihood(state.log_kappa + average), capture(state), delta_prior(state))
    last = lax.scan(repeat, first, noise)[0]
    return (step_level(last, level_noise) if density.spikes else last).state


def _accept_in_turn(
    state: State, moved: State, margin: Array, density: Density, noise: CellNoise
) -> tuple[Array, Array]:
    """Decide each cell's proposal with the sum of phi set free. Also give the log of phi's new mean.

    A Dirichlet is independent Gammas over their sum. With that sum drawn, and mu absorbing any change in it, the
    cells are tied only through mu's prior, which depends on one running total. So the costly terms are computed for
    all cells at once, and the decisions are taken one after another, in a random direction to keep the step reversible.

    ``margin`` is each cell's log r less log u without these priors. Its turn adds the change in its own Gamma density,
    and in ``height``, which is log p(mu) as a function of phi's mean.
    """
    prior, mask, genes = density.prior, density.likelihood.cell_mask, density.likelihood.gene_mask
    old, new = state.log_kappa - state.log_nu, moved.log_kappa - moved.log_nu
    rate = noise.phi_total / mask.sum()
    margin += log_gamma_density(new, prior["p_phi"], rate) - log_gamma_density(old, prior["p_phi"], rate)
    offset, precision = genes @ (state.log_mu - prior["mu_mu"]) / genes.sum(), genes.sum() / prior["s2_mu"]

    def height(mean: Array) -> Array:
        return -precision / 2 * (offset + jnp.log(mean)) ** 2

    def either_way(values: Array) -> Array:
        return jnp.where(noise.uniform[0] < 0.5, values, values[::-1])

    cells = either_way(jnp.stack([margin, (jnp.exp(new) - jnp.exp(old)) / mask.sum()], axis=1))
    mean = jnp.where(mask > 0, jnp.exp(old), 0.0).sum() / mask.sum()  # 1, but rounding must not build up
    mean, accept = decide_in_turn(height, mean, cells)
    return either_way(accept), jnp.log(mean)
