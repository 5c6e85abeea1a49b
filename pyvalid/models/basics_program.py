"""BASiCS in NumPyro on the fast likelihood, in coordinates that are nearly independent and of unit scale.

The counts pin the products mu kappa, so the sites are each gene's product with the average cell and each cell's
kappa against that average. phi's sum and the no-spike constraint then hold by construction.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import logsumexp
from numpy.typing import NDArray
from scipy import linalg

from pyvalid.data.counts import Counts
from pyvalid.models.basics import Basics
from pyvalid.models.density import Density
from pyvalid.models.guess import Guess
from pyvalid.models.layout import Layout
from pyvalid.models.model import Program
from pyvalid.models.trend import design_matrix


class _Frame(NamedTuple):
    """Fixed numbers that define the coordinates. They affect speed, never the posterior."""

    centre: dict[str, NDArray]
    scale: dict[str, NDArray]
    following: NDArray
    """How much of log delta's variance is its prior's. Such genes are non-centred to that degree."""
    beta_factor: NDArray
    slot: NDArray


def fast_program(model: Basics, counts: Counts) -> Program:
    guess = Guess.of(model, counts)
    layout = Layout.choose(counts.matrix, guess.kappa, guess.kappa_sd)
    average = np.average(guess.kappa, weights=guess.kappa_sd**-2)
    sites = {
        "product": (guess.mu + average, guess.mu_sd),
        "own_delta": (guess.delta, guess.delta_sd),
        "relative_kappa": (guess.kappa - average, guess.kappa_sd),
        "s_score": (guess.s_score, np.ones(len(guess.nu))),
        "log_theta": (guess.theta, np.full(len(guess.theta), 0.5)),
    }
    following, factor = guess.delta_sd**2 / np.exp(guess.sigma2), np.zeros((0, 0))
    if model.spikes:
        sites["log_nu"] = guess.nu, guess.nu_sd
    if model.regression:
        priors = model.priors
        design = design_matrix(guess.mu, priors.locations, priors.width)
        precision = design * (1 - following) @ design.T + np.eye(priors.k) / priors.s2_beta
        factor = linalg.cholesky(linalg.inv(precision), lower=True)
        sites["own_delta"] = guess.delta - following * (guess.beta @ design), guess.delta_sd
        sites["whitened_beta"] = linalg.solve(factor, guess.beta), np.full(priors.k, np.exp(guess.sigma2 / 2))
        sites["log_sigma2"] = np.array(guess.sigma2), np.array(min(1, 3 / np.sqrt(len(guess.mu))))
    centre, scale = ({name: pair[side] for name, pair in sites.items()} for side in (0, 1))
    arguments = Density.build(model, counts, layout), _Frame(centre, scale, following, factor, layout.slot)
    return Program(_model, arguments, {name: np.zeros_like(values) for name, values in centre.items()})


def _model(density: Density, frame: _Frame) -> None:
    site = {
        name: centre + frame.scale[name] * numpyro.sample(name, dist.Normal().expand(centre.shape).mask(False))
        for name, centre in frame.centre.items()
    }
    likelihood, prior, n_genes = density.likelihood, density.prior, len(frame.following)

    def by_gene(values: Array) -> Array:
        return jnp.pad(values, (0, len(likelihood.gene_mask) - n_genes))

    def by_cell(values: Array) -> Array:
        return jnp.zeros_like(likelihood.cell_mask).at[frame.slot].set(values, unique_indices=True)

    # The average of the relative kappas plays no part, so it gets a prior of the width that its coordinates have.
    weight = frame.scale["relative_kappa"] ** -2
    spare = weight @ site["relative_kappa"] / weight.sum()
    relative, product = site["relative_kappa"] - spare, by_gene(site["product"])
    total = -weight.sum() * spare**2 / 2
    if density.spikes:
        log_nu = site["log_nu"]
        average = jnp.log(len(log_nu)) - logsumexp(relative - log_nu)
        log_phi = relative + average - log_nu
        total += prior["p_phi"][frame.slot] @ log_phi
        numpyro.deterministic("phi", jnp.exp(log_phi))
    else:
        average = prior["pinned"] @ product - prior["constraint"]
        log_nu = relative + average
    log_mu = product - average

    log_delta = residual = by_gene(site["own_delta"])
    log_sigma2 = site.get("log_sigma2", jnp.zeros(()))
    if density.regression:
        beta, following = frame.beta_factor @ site["whitened_beta"], by_gene(jnp.asarray(frame.following))
        trend = density.trend(log_mu, beta)
        log_stretch = following * (log_sigma2 - frame.centre["log_sigma2"]) / 2
        residual = (log_delta - (1 - following) * trend) * jnp.exp(log_stretch)
        log_delta = trend + residual
        total += log_stretch.sum() + density.regression_prior(beta, log_sigma2)
        for name, value in {"epsilon": residual[:n_genes], "beta": beta, "sigma2": jnp.exp(log_sigma2)}.items():
            numpyro.deterministic(name, value)

    cells = by_cell(log_nu), by_cell(site["s_score"]), site["log_theta"]
    total += likelihood.total(product, log_delta, by_cell(relative))
    total += (density.mu_prior(log_mu) + density.delta_prior(residual, log_sigma2)).sum()
    total += density.capture(*cells).sum() + density.theta_prior(site["log_theta"]).sum()
    numpyro.factor("log_posterior", total)

    logs = {"mu": log_mu[:n_genes], "delta": log_delta[:n_genes], "nu": log_nu, "s": density.log_s(*cells)[frame.slot]}
    for name, value in (logs | {"theta": site["log_theta"]}).items():
        numpyro.deterministic(name, jnp.exp(jnp.maximum(value, -700)))
