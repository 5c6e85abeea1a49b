"""BASiCS written plainly in NumPyro, line for line as in docs/methods/model.md.

It is slow to sample. It is the statement of the model that the fast density is tested against.
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike

from pyvalid.data.counts import Counts
from pyvalid.models import jax_setup  # noqa: F401
from pyvalid.models.basics.spec import BasicsSpec
from pyvalid.models.basics.trend import design_matrix


def plain_model(
    model: BasicsSpec, counts: Counts, observed: ArrayLike | None = None, spikes_observed: ArrayLike | None = None
) -> None:
    """The joint distribution of a resolved model's parameters and the counts.

    The last two arguments stand in for the genes' and the spike-ins' counts, so that JAX can trace them.
    """
    if observed is None:
        observed, spikes_observed = counts.matrix.toarray(), counts.spike_counts
    priors, n_genes, n_cells = model.priors, len(counts.genes), len(counts.cells)

    centre, sd = np.full(n_genes, priors.mu_mu), np.sqrt(priors.s2_mu)
    if model.spikes:
        log_mu = numpyro.sample("log_mu", dist.Normal(centre, sd))
    else:
        pinned = model.pinned(n_genes)
        spread = numpyro.sample("pinned_spread", dist.ZeroSumNormal(sd, (int(pinned.sum()),)))
        log_mu = jnp.zeros(n_genes).at[pinned].set(spread + centre[pinned] - centre[pinned].mean() + priors.constraint)
        if not pinned.all():
            log_mu = log_mu.at[~pinned].set(numpyro.sample("unpinned_log_mu", dist.Normal(centre[~pinned], sd)))
    mu = numpyro.deterministic("mu", jnp.exp(log_mu))

    if model.regression:
        sigma2 = numpyro.sample("sigma2", dist.InverseGamma(priors.a_sigma2, priors.b_sigma2))
        beta = numpyro.sample("beta", dist.Normal(jnp.zeros(priors.k), jnp.sqrt(sigma2 * priors.s2_beta)))
        trend = beta @ design_matrix(jnp.asarray(log_mu), priors.locations, priors.width)
        log_delta = numpyro.sample("log_delta", dist.StudentT(priors.eta, trend, jnp.sqrt(sigma2)))
        numpyro.deterministic("epsilon", log_delta - trend)
        delta = numpyro.deterministic("delta", jnp.exp(log_delta))
    else:
        components = [dist.LogNormal(0, np.sqrt(priors.s2_delta)), dist.Gamma(priors.a_delta, priors.b_delta)]
        weights = dist.Categorical(jnp.array([1 - model.contamination, model.contamination]))
        mixture = dist.MixtureGeneral(weights, components, support=dist.constraints.positive)
        delta = numpyro.sample("delta", mixture.expand((n_genes,)))

    theta = numpyro.sample("theta", dist.Gamma(priors.a_theta, priors.b_theta).expand((len(counts.batches),)))
    s = numpyro.sample("s", dist.Gamma(priors.a_s, priors.b_s).expand((n_cells,)))
    kappa = nu = numpyro.sample("nu", dist.Gamma(1 / theta[counts.batch_codes], 1 / (s * theta[counts.batch_codes])))
    if model.spikes:
        shares = numpyro.sample("phi_share", dist.Dirichlet(jnp.full(n_cells, priors.p_phi)))
        kappa = numpyro.deterministic("phi", n_cells * shares) * nu
        numpyro.sample("spike_counts", dist.Poisson(jnp.outer(counts.molecules.to_numpy(), nu)), obs=spikes_observed)
    # NumPyro takes a concentration, the reciprocal of BASiCS's over-dispersion.
    genes = dist.NegativeBinomial2(jnp.outer(mu, kappa), 1 / delta[:, None])
    numpyro.sample("counts", genes, obs=observed)
