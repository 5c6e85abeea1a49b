"""Updates of the regression's beta and sigma2, given the genes.

Weakly measured genes follow the regression and it follows them, so plain Gibbs steps between the two are short.
Overrelaxation (Adler 1981) nearly doubles their length.
"""

from functools import partial
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from pyvalid.engines.gibbs.schedule import Schedule
from pyvalid.engines.gibbs.state import State
from pyvalid.engines.gibbs.tuning import Tuning
from pyvalid.models.basics.density import Density
from pyvalid.models.basics.priors import Priors
from pyvalid.models.basics.trend import AnyArray, design_matrix

# The correlation of a new value with the old, given the rest. sigma2 can go nearer to -1, because its Gibbs step in
# each round renews its distance from the mean.
_BETA_ALPHA, _SIGMA2_ALPHA = -0.7, -0.9
# Where the counts hold less than this share of the information about beta, it is slower than the cells.
_SLOW = 0.28


class RegressionNoise(NamedTuple):
    due: NDArray
    """Whether the sweep has this step."""
    weight: NDArray
    """Gamma variates for lambda."""
    sigma2: NDArray
    beta: NDArray

    @classmethod
    def draw(cls, rng: np.random.Generator, schedule: Schedule, priors: Priors, tuning: Tuning) -> Self:
        """For (round, sweep). A sparing schedule takes the step once a round, unless beta has a slow direction."""
        sweeps, always = (schedule.rounds, schedule.sweeps), not schedule.sparing or tuning.beta_share.min() < _SLOW
        due = np.broadcast_to((np.arange(schedule.sweeps) == 0) | always, sweeps)
        weight = np.zeros((*sweeps, len(tuning.gene_weight)))
        weight[due] = rng.standard_gamma((priors.eta + 1) / 2, (due.sum(), len(tuning.gene_weight)))
        genes = np.count_nonzero(tuning.gene_weight)
        sigma2 = rng.standard_gamma(priors.a_sigma2 + (genes + priors.k) / 2, sweeps)
        return cls(due, weight, sigma2, rng.standard_normal((*sweeps, priors.k)))


def update_regression(state: State, density: Density, noise: RegressionNoise) -> State:
    """Gibbs steps in the conjugate conditionals, which are always accepted.

    The t prior is epsilon_i ~ N(0, sigma2 / lambda_i) with lambda_i ~ Gamma(eta / 2, eta / 2). For n genes, with
    design matrix X and P = X diag(lambda) X' + I / s2_beta:

        lambda_i   ~ Gamma((eta + 1) / 2, (eta + epsilon_i^2 / sigma2) / 2)
        1 / sigma2 ~ Gamma(a + (n + k) / 2, b + (sum of lambda_i epsilon_i^2 + beta'beta / s2_beta) / 2)
        beta       ~ N(m, sigma2 P^-1),  m = P^-1 X diag(lambda) log delta

    beta is overrelaxed: it becomes m + alpha (beta - m) plus sqrt(1 - alpha^2) times a draw of N(0, sigma2 P^-1).
    """
    prior, epsilon = density.prior, state.log_delta - state.trend
    weight = density.likelihood.gene_mask * 2 * noise.weight / (prior["eta"] + epsilon**2 * jnp.exp(-state.log_sigma2))
    sigma2 = (prior["b_sigma2"] + (weight @ epsilon**2 + state.beta @ state.beta / prior["s2_beta"]) / 2) / noise.sigma2

    design = design_matrix(state.log_mu, prior["locations"], prior["width"])
    weighted = design * weight[None, :]
    precision = weighted @ design.T + jnp.eye(len(state.beta)) / prior["s2_beta"]
    factor = lax.linalg.cholesky(precision, symmetrize_input=False)
    solve = partial(lax.linalg.triangular_solve, factor, left_side=True, lower=True)
    to_mean = solve(weighted @ epsilon - state.beta / prior["s2_beta"])
    scores = (1 - _BETA_ALPHA) * to_mean + jnp.sqrt((1 - _BETA_ALPHA**2) * sigma2) * noise.beta
    beta = state.beta + solve(scores, transpose_a=True)
    return state._replace(beta=beta, log_sigma2=jnp.log(sigma2), trend=beta @ design)


def relax_sigma2(state: State, density: Density, reference: AnyArray, normal: Array, uniform: Array) -> State:
    """A Metropolis-Hastings step of log sigma2 given beta and epsilon, with lambda integrated out.

    One Fisher scoring step from ``reference`` gives a Normal approximation g that does not depend on the present value.
    The proposal is an overrelaxed step that is reversible for g, so

        log r = change in [log p(epsilon | sigma2) + log p(beta, log sigma2) - log g(log sigma2)].
    """
    prior, mask, epsilon = density.prior, density.likelihood.gene_mask, state.log_delta - state.trend
    eta, (shape, rate) = prior["eta"], density.regression_gamma(state.beta)
    pull = rate * jnp.exp(-reference)
    score = mask @ ((eta + 1) * epsilon**2 / (eta * jnp.exp(reference) + epsilon**2) - 1) / 2 + pull - shape
    information = mask.sum() * eta / (2 * (eta + 3)) + pull
    mode = reference + score / information

    proposed = (
        mode + _SIGMA2_ALPHA * (state.log_sigma2 - mode) + normal * jnp.sqrt((1 - _SIGMA2_ALPHA**2) / information)
    )
    after, before = (
        density.regression_prior(state.beta, value) + information * (value - mode) ** 2 / 2
        for value in (proposed, state.log_sigma2)
    )
    genes = (density.epsilon_prior(epsilon, proposed) - density.epsilon_prior(epsilon, state.log_sigma2)).sum()
    return state._replace(log_sigma2=jnp.where(genes + after - before > jnp.log(uniform), proposed, state.log_sigma2))
