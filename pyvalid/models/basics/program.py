"""BASiCS in NumPyro on the fast likelihood, in coordinates that are nearly independent and of unit scale.

The counts pin the products mu kappa, so the sites are each gene's product with the average cell and each cell's
kappa against that average. phi's sum and the no-spike constraint then hold by construction.
The mean-field guide gets a second form, whose sites are the logs of the model's own parameters.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import logsumexp
from numpy.typing import NDArray
from scipy import linalg

from pyvalid.data.counts import Counts
from pyvalid.models.backend.layout import Layout
from pyvalid.models.basics.density import Density, s_laplace
from pyvalid.models.basics.guess import Guess
from pyvalid.models.basics.spec import BasicsSpec
from pyvalid.models.basics.trend import design_matrix
from pyvalid.models.likelihood import Likelihood, arrange
from pyvalid.models.program import GENE_LOG_DENSITY, Program

type _Sites = dict[str, tuple[NDArray, NDArray]]


class _Frame(NamedTuple):
    """Fixed numbers that define the coordinates. They affect speed, never the posterior."""

    centre: dict[str, NDArray]
    scale: dict[str, NDArray]
    following: NDArray
    """How much of log delta's variance is its prior's. Such genes are non-centred to that degree."""
    beta_factor: NDArray
    slot: NDArray


def fast_program(model: BasicsSpec, counts: Counts) -> Program:
    guess = Guess.of(model, counts)
    layout = Layout.choose(counts.matrix, guess.log_kappa, guess.kappa_sd)
    average = np.average(guess.log_kappa, weights=guess.kappa_sd**-2)
    sites = {
        "product": (guess.log_mu + average, guess.mu_sd),
        "own_delta": (guess.log_delta, guess.delta_sd),
        "relative_kappa": (guess.log_kappa - average, guess.kappa_sd),
        "s_score": (guess.s_score, np.ones(len(guess.log_nu))),
        "log_theta": (guess.log_theta, np.full(len(guess.log_theta), 0.5)),
    }
    following, factor = guess.delta_sd**2 / np.exp(guess.log_sigma2), np.zeros((0, 0))
    if model.spikes:
        sites["log_nu"] = guess.log_nu, guess.nu_sd
    if model.regression:
        priors = model.priors
        design = design_matrix(guess.log_mu, priors.locations, priors.width)
        precision = design * (1 - following) @ design.T + np.eye(priors.k) / priors.s2_beta
        factor = linalg.cholesky(linalg.inv(precision), lower=True)
        sites["own_delta"] = guess.log_delta - following * (guess.beta @ design), guess.delta_sd
        sites["whitened_beta"] = linalg.solve(factor, guess.beta), np.full(priors.k, np.exp(guess.log_sigma2 / 2))
        sites["log_sigma2"] = np.array(guess.log_sigma2), np.array(min(1, 3 / np.sqrt(len(guess.log_mu))))
    data = jax.device_put((Density.build(model, counts, layout), arrange(counts.matrix, layout)))

    def program(function: Callable[..., None], sites: _Sites, gene: tuple[str, ...], cell: tuple[str, ...]) -> Program:
        centre, scale = ({name: pair[side] for name, pair in sites.items()} for side in (0, 1))
        start = {name: np.zeros_like(values) for name, values in centre.items()}
        groups = {"gene": gene, "cell": tuple(name for name in cell if name in sites)}
        return Program(function, (*data, _Frame(centre, scale, following, factor, layout.slot)), start, groups)

    own = _natural_sites(model, counts, guess)
    natural = program(_natural_model, own, ("log_mu", "log_delta"), ("log_phi", "log_nu", "log_s"))
    fast = program(_model, sites, ("product", "own_delta"), ("relative_kappa", "log_nu", "s_score"))
    return replace(fast, natural=natural)


def _natural_sites(model: BasicsSpec, counts: Counts, guess: Guess) -> _Sites:
    priors = model.priors
    sites = {
        "log_mu": (guess.log_mu, guess.mu_sd),
        "log_delta": (guess.log_delta, guess.delta_sd),
        "log_nu": (guess.log_nu, guess.nu_sd),
        "log_s": s_laplace(guess.log_nu, guess.log_theta[counts.batch_codes], priors.a_s, priors.b_s),
        "log_theta": (guess.log_theta, np.full(len(guess.log_theta), 0.5)),
    }
    if model.spikes:
        sites["log_phi"] = guess.log_kappa - guess.log_nu, guess.nu_sd
    if model.regression:
        sites["coefficients"] = guess.beta, np.full(priors.k, min(1, 3 / np.sqrt(len(guess.log_mu))))
        sites["log_sigma2"] = np.array(guess.log_sigma2), np.array(0.3)
    return sites


def _sample(density: Density, frame: _Frame) -> tuple[dict[str, Array], Callable[..., Array], Callable[..., Array]]:
    """The sites' values, and the two functions that move values to the Layout's slots."""
    site = {
        name: centre + frame.scale[name] * numpyro.sample(name, dist.Normal().expand(centre.shape).mask(False))
        for name, centre in frame.centre.items()
    }

    def by_gene(values: Array) -> Array:
        return jnp.pad(values, (0, len(density.gene_mask) - len(values)))

    def by_cell(values: Array) -> Array:
        return jnp.zeros_like(density.cell_mask).at[frame.slot].set(values, unique_indices=True)

    return site, by_gene, by_cell


def _model(density: Density, likelihood: Likelihood, frame: _Frame) -> None:
    (site, by_gene, by_cell), prior = _sample(density, frame), density.prior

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
    beta, log_stretch = None, jnp.zeros_like(residual)
    if density.regression:
        beta, following = frame.beta_factor @ site["whitened_beta"], by_gene(jnp.asarray(frame.following))
        trend = density.trend(log_mu, beta)
        log_stretch = following * (site["log_sigma2"] - frame.centre["log_sigma2"]) / 2
        residual = (log_delta - (1 - following) * trend) * jnp.exp(log_stretch)
        log_delta = trend + residual

    cells = by_cell(relative), by_cell(log_nu), by_cell(site["s_score"])
    _finish(density, likelihood, frame, site, (product, log_mu, log_delta, residual), cells, beta, total, log_stretch)


def _natural_model(density: Density, likelihood: Likelihood, frame: _Frame) -> None:
    (site, by_gene, by_cell), prior = _sample(density, frame), density.prior
    log_mu, log_delta, log_nu = by_gene(site["log_mu"]), by_gene(site["log_delta"]), site["log_nu"]

    # Each constraint leaves one direction that plays no part. It gets a prior of the width that its coordinates have.
    if density.spikes:
        weight = frame.scale["log_phi"] ** -2
        log_phi = site["log_phi"] - logsumexp(site["log_phi"]) + jnp.log(len(log_nu))
        spare = weight @ (site["log_phi"] - frame.centre["log_phi"])
        total, log_kappa = prior["p_phi"][frame.slot] @ log_phi - spare**2 / weight.sum() / 2, log_nu + log_phi
        numpyro.deterministic("phi", jnp.exp(log_phi))
    else:
        spare, variance = prior["pinned"] @ log_mu - prior["constraint"], by_gene(frame.scale["log_mu"] ** 2)
        share = prior["pinned"] * variance / (prior["pinned"] ** 2 @ variance)
        log_mu, log_kappa = log_mu - share * spare, log_nu
        total = -(spare**2) / (prior["pinned"] ** 2 @ variance) / 2

    beta = site.get("coefficients")
    residual = log_delta if beta is None else log_delta - density.trend(log_mu, beta)
    centre, sd = s_laplace(log_nu, (site["log_theta"] @ density.membership)[frame.slot], prior["a_s"], prior["b_s"])
    cells = by_cell(log_kappa), by_cell(log_nu), by_cell((site["log_s"] - centre) / sd)
    genes = log_mu, log_mu, log_delta, residual
    _finish(density, likelihood, frame, site, genes, cells, beta, total - jnp.log(sd).sum(), jnp.zeros_like(log_mu))


def _finish(
    density: Density,
    likelihood: Likelihood,
    frame: _Frame,
    site: dict[str, Array],
    genes: tuple[Array, Array, Array, Array],
    cells: tuple[Array, Array, Array],
    beta: Array | None,
    total: Array,
    gene_jacobian: Array,
) -> None:
    """Add the terms that both forms share to ``total``, and record the parameters.

    ``log_mean`` and ``log_size`` are log mu and log kappa, but for a constant that one has taken from the other.
    """
    (log_mean, log_mu, log_delta, residual), (log_size, log_nu, s_score) = genes, cells
    n_genes, log_theta = len(frame.following), site["log_theta"]
    log_sigma2 = site.get("log_sigma2", jnp.zeros(()))
    if beta is not None:
        total += density.regression_prior(beta, log_sigma2)
        for name, value in {"epsilon": residual[:n_genes], "beta": beta, "sigma2": jnp.exp(log_sigma2)}.items():
            numpyro.deterministic(name, value)

    of_genes = likelihood.of_genes(log_size)(log_mean, log_delta) + gene_jacobian
    of_genes += density.mu_prior(log_mu) + density.delta_prior(residual, log_sigma2)
    numpyro.deterministic(GENE_LOG_DENSITY, of_genes[:n_genes])
    total += of_genes.sum() + likelihood.cell_total @ log_size
    total += density.capture(log_nu, s_score, log_theta).sum() + density.theta_prior(log_theta).sum()
    numpyro.factor("log_posterior", total)

    logs = {"mu": log_mu[:n_genes], "delta": log_delta[:n_genes], "nu": log_nu[frame.slot], "theta": log_theta}
    for name, value in (logs | {"s": density.log_s(log_nu, s_score, log_theta)[frame.slot]}).items():
        numpyro.deterministic(name, jnp.exp(jnp.maximum(value, -700)))
