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

from pyvalid.engines.gibbs.moves import Shared, Target, Work, item
from pyvalid.engines.gibbs.schedule import Schedule
from pyvalid.engines.gibbs.tuning import Tuning
from pyvalid.models.backend.blocks import Block, view, write
from pyvalid.models.basics.priors import Priors
from pyvalid.models.basics.trend import design_matrix

# The correlation of a new value with the old, given the rest. sigma2 can go nearer to -1, because its Gibbs step in
# each round renews its distance from the mean.
_BETA_ALPHA, _SIGMA2_ALPHA = -0.7, -0.9
# Where the counts hold less than this share of the information about beta, it is slower than the cells.
_SLOW = 0.28


class RegressionNoise(NamedTuple):
    weight: NDArray
    """Gamma variates for lambda."""
    sigma2: NDArray
    beta: NDArray

    @classmethod
    def draw(cls, rng: np.random.Generator, steps: int, block: int, priors: Priors, tuning: Tuning) -> Self:
        weight = rng.standard_gamma((priors.eta + 1) / 2, (steps * len(tuning.gene_weight) // block, 1, block))
        genes = np.count_nonzero(tuning.gene_weight)
        sigma2 = rng.standard_gamma(priors.a_sigma2 + (genes + priors.k) / 2, steps)
        return cls(weight, sigma2, rng.standard_normal((steps, priors.k)))


def regression_steps(schedule: Schedule, tuning: Tuning) -> int:
    """How many sweeps of a round have the step. In a sparing schedule only the first, unless beta is slow."""
    return 1 if schedule.sparing and tuning.beta_share.min() >= _SLOW else schedule.sweeps


def update_regression(work: Work, shared: Shared, target: Target, noise: RegressionNoise, step: Array) -> Shared:
    """Gibbs steps in the conjugate conditionals, which are always accepted.

    The t prior is epsilon_i ~ N(0, sigma2 / lambda_i) with lambda_i ~ Gamma(eta / 2, eta / 2). For n genes, with
    design matrix X and P = X diag(lambda) X' + I / s2_beta:

        lambda_i   ~ Gamma((eta + 1) / 2, (eta + epsilon_i^2 / sigma2) / 2)
        1 / sigma2 ~ Gamma(a + (n + k) / 2, b + (sum of lambda_i epsilon_i^2 + beta'beta / s2_beta) / 2)
        beta       ~ N(m, sigma2 P^-1),  m = P^-1 X diag(lambda) log delta

    beta is overrelaxed: it becomes m + alpha (beta - m) plus sqrt(1 - alpha^2) times a draw of N(0, sigma2 P^-1).
    """
    prior, size = target.density.prior, len(shared.beta)

    def products(block: Block) -> Array:
        """Those of the rows of X and of epsilon with each other, weighted by lambda."""
        genes, gamma = view(work.genes, block), item(noise.weight, step * target.genes.count + block.number)[0]
        epsilon = genes.log_delta - genes.trend
        weight = 2 * gamma / (prior["eta"] + epsilon**2 * jnp.exp(-shared.log_sigma2))
        weight = lax.optimization_barrier(view(target.density.gene_mask, block) * weight)
        rows = jnp.concatenate([design_matrix(genes.log_mu, prior["locations"], prior["width"]), epsilon[None, :]])
        return (rows * weight[None, :]) @ rows.T

    sums = target.genes.add(products, size + 1, size + 1)
    sigma2 = (target.density.regression_gamma(shared.beta)[1] + sums[-1, -1] / 2) / noise.sigma2[step]
    factor = lax.linalg.cholesky(sums[:-1, :-1] + jnp.eye(size) / prior["s2_beta"], symmetrize_input=False)
    solve = partial(lax.linalg.triangular_solve, factor, left_side=True, lower=True)
    to_mean = solve(sums[:-1, -1] - shared.beta / prior["s2_beta"])
    scores = (1 - _BETA_ALPHA) * to_mean + jnp.sqrt((1 - _BETA_ALPHA**2) * sigma2) * noise.beta[step]
    beta = shared.beta + solve(scores, transpose_a=True)
    target.genes.each(lambda at: write(work.genes.trend, target.density.trend(view(work.genes.log_mu, at), beta), at))
    return shared._replace(beta=beta, log_sigma2=jnp.log(sigma2))


def relax_sigma2(work: Work, shared: Shared, target: Target, normal: Array, uniform: Array) -> Shared:
    """A Metropolis-Hastings step of log sigma2 given beta and epsilon, with lambda integrated out.

    One Fisher scoring step from a typical value gives a Normal approximation g that does not depend on the present one.
    The proposal is an overrelaxed step that is reversible for g, so

        log r = change in [log p(epsilon | sigma2) + log p(beta, log sigma2) - log g(log sigma2)].
    """
    density, reference, present = target.density, target.tuning.log_sigma2, shared.log_sigma2
    eta, (shape, rate) = density.prior["eta"], density.regression_gamma(shared.beta)

    def epsilon(block: Block) -> Array:
        return view(work.genes.log_delta, block) - view(work.genes.trend, block)

    def score_terms(block: Block) -> list[Array]:
        mask, square = view(density.gene_mask, block), epsilon(block) ** 2
        return [mask * ((eta + 1) * square / (eta * jnp.exp(reference) + square) - 1) / 2, mask]

    pull, (score, genes) = rate * jnp.exp(-reference), target.genes.sums(score_terms, 2)
    information = genes * eta / (2 * (eta + 3)) + pull
    mode = reference + (score + pull - shape) / information
    proposed = mode + _SIGMA2_ALPHA * (present - mode) + normal * jnp.sqrt((1 - _SIGMA2_ALPHA**2) / information)

    def rise(block: Block) -> Array:
        prior = partial(target.of_genes(block)[0].epsilon_prior, epsilon(block))
        return prior(proposed) - prior(present)

    after, before = (
        density.regression_prior(shared.beta, value) + information * (value - mode) ** 2 / 2
        for value in (proposed, present)
    )
    accept = target.genes.sum(rise) + after - before > jnp.log(uniform)
    return shared._replace(log_sigma2=jnp.where(accept, proposed, present))
