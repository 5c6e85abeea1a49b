"""BASiCS written plainly in NumPyro, line for line as in docs/methods/model.md.

It is slow to sample. It is the statement of the model that tests the fast density, and that audits draws.
"""

from dataclasses import asdict, dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.models.basics.spec import BasicsSpec
from pyvalid.models.basics.trend import design_matrix
from pyvalid.models.distributions import NegativeBinomial
from pyvalid.models.program import PlainProgram, Site


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Variant:
    """What decides the program's shape."""

    spikes: bool
    regression: bool
    unpinned: tuple[int, ...]
    n_batches: int


def plain_program(
    model: BasicsSpec, counts: Counts, genes: NDArray | None = None, cells: NDArray | None = None
) -> PlainProgram:
    """The joint distribution of a resolved model's parameters and the counts of these genes in these cells."""
    (n_genes, n_cells), priors, seen = counts.matrix.shape, model.priors, counts.select(genes=genes, cells=cells)
    prior: dict[str, Any] = asdict(priors) | {"mu_mu": np.full(n_genes, priors.mu_mu)}
    prior["contamination"] = model.contamination
    data = {
        "genes": np.arange(n_genes) if genes is None else genes,
        "cells": np.arange(n_cells) if cells is None else cells,
        "counts": seen.matrix.toarray(),
        "spike_counts": seen.spike_counts,
        "molecules": counts.molecules.to_numpy(),
        "batch": counts.batch_codes,
    }
    if model.spikes:
        sites = {"log_mu": Site("mu", np.log), "phi_share": Site("phi", lambda phi: phi / n_cells)}
    else:
        pinned, unpinned = np.flatnonzero(model.pinned(n_genes)), np.array(model.unpinned, dtype=int)
        # Equal variances make conditioning on the mean of log mu a shift of its centre.
        centre = prior["pinned_centre"] = prior["mu_mu"][pinned] - prior["mu_mu"][pinned].mean() + priors.constraint
        sites = {"pinned_spread": Site("mu", lambda mu: np.log(mu[..., pinned]) - centre, pinned)}
        if model.unpinned:
            sites["unpinned_log_mu"] = Site("mu", lambda mu: np.log(mu[..., unpinned]), unpinned)
    if model.regression:
        prior |= {"locations": priors.locations, "width": priors.width}
        sites["log_delta"] = Site("delta", np.log)
    variant = _Variant(model.spikes, model.regression, model.unpinned, len(counts.batches))
    return PlainProgram(_joint, (variant, prior, data), sites)


def plain_model(model: BasicsSpec, counts: Counts) -> None:
    """The plain program of all the counts, as a NumPyro model."""
    _joint(*plain_program(model, counts).args)


def _joint(variant: _Variant, prior: dict[str, Any], data: dict[str, Any]) -> None:
    n_genes, n_cells, sd = len(prior["mu_mu"]), len(data["batch"]), jnp.sqrt(prior["s2_mu"])
    if variant.spikes:
        log_mu = numpyro.sample("log_mu", dist.Normal(prior["mu_mu"], sd))
    else:
        pinned = ~np.isin(np.arange(n_genes), variant.unpinned)
        spread = numpyro.sample("pinned_spread", dist.ZeroSumNormal(sd, (int(pinned.sum()),)))
        log_mu = jnp.zeros(n_genes).at[pinned].set(prior["pinned_centre"] + spread)
        if variant.unpinned:
            log_mu = log_mu.at[~pinned].set(numpyro.sample("unpinned_log_mu", dist.Normal(prior["mu_mu"][~pinned], sd)))
    mu = numpyro.deterministic("mu", jnp.exp(log_mu))

    if variant.regression:
        design = design_matrix(jnp.asarray(log_mu), prior["locations"], prior["width"])
        sigma2 = numpyro.sample("sigma2", dist.InverseGamma(prior["a_sigma2"], prior["b_sigma2"]))
        beta = numpyro.sample("beta", dist.Normal(jnp.zeros(len(design)), jnp.sqrt(sigma2 * prior["s2_beta"])))
        log_delta = numpyro.sample("log_delta", dist.StudentT(prior["eta"], beta @ design, jnp.sqrt(sigma2)))
        numpyro.deterministic("epsilon", log_delta - beta @ design)
        delta = numpyro.deterministic("delta", jnp.exp(log_delta))
    else:
        components = [dist.LogNormal(0, jnp.sqrt(prior["s2_delta"])), dist.Gamma(prior["a_delta"], prior["b_delta"])]
        weights = dist.Categorical(jnp.array([1 - prior["contamination"], prior["contamination"]]))
        mixture = dist.MixtureGeneral(weights, components, support=dist.constraints.positive)
        delta = numpyro.sample("delta", mixture.expand((n_genes,)))

    theta = numpyro.sample("theta", dist.Gamma(prior["a_theta"], prior["b_theta"]).expand((variant.n_batches,)))
    s = numpyro.sample("s", dist.Gamma(prior["a_s"], prior["b_s"]).expand((n_cells,)))
    kappa = nu = numpyro.sample("nu", dist.Gamma(1 / theta[data["batch"]], 1 / (s * theta[data["batch"]])))
    genes, cells = data["genes"], data["cells"]
    if variant.spikes:
        shares = numpyro.sample("phi_share", dist.Dirichlet(jnp.full(n_cells, prior["p_phi"])))
        kappa = numpyro.deterministic("phi", n_cells * shares) * nu
        numpyro.sample("spike_counts", dist.Poisson(jnp.outer(data["molecules"], nu[cells])), obs=data["spike_counts"])
    # NumPyro takes a concentration, the reciprocal of BASiCS's over-dispersion.
    likelihood = NegativeBinomial(jnp.outer(mu[genes], kappa[cells]), 1 / delta[genes, None])
    numpyro.sample("counts", likelihood, obs=data["counts"])
