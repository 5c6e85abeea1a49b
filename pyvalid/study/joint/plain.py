"""The multi-sample model in NumPyro as its equations state it, with a term for every count."""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.models.backend import jax_setup  # noqa: F401
from pyvalid.models.program import PlainProgram, Site
from pyvalid.study.joint.resolved import Resolved
from pyvalid.study.model.censoring import log_stray
from pyvalid.study.model.mixed import SKEW, log_scale
from pyvalid.study.model.priors import departure, trend_basis


class LayerPrior(NamedTuple):
    """Of log mu or of log delta. Arrays are as in a Regression, but ``covariance`` is that of every gene."""

    covariance: Any
    centre: Any
    spread: Any


class Constants(NamedTuple):
    """The resolved model as a JAX tree."""

    matrix: Any
    effects: Any
    """Z of each random effect."""
    level: Any
    log_kept: Any
    rough_delta: Any
    silent: Any
    debris: Any
    knots: Any
    trend: Any
    trend_share: Any
    slope_sd: Any
    shift: Any
    log_diluted: Any
    mean: LayerPrior
    dispersion: LayerPrior

    def expected_log_delta(self, log_mu: Array, slope: Array) -> Array:
        """(gene, sample) log delta at these values of log (mu w), but for X c and the random effects."""
        level = jnp.asarray(self.level)[:, None]
        across, within = (trend_basis(each, jnp.asarray(self.knots)) @ self.trend for each in (level, log_mu))
        own = slope[:, None] * departure(log_mu - level)
        return across + self.trend_share * (within - across) + own + self.shift + self.log_diluted

    def in_likelihood(self, delta: Array) -> Array:
        """A sample that has no count of a gene says nothing about its delta."""
        return jnp.where(self.silent, self.rough_delta[:, None], delta)


def constants(fixed: Resolved) -> Constants:
    priors, design, level = fixed.priors, fixed.design, fixed.level
    mean = priors.of_mean(design, level)
    dispersion = priors.of_dispersion(design, level, mean.offset, 0.0, fixed.rough_delta)
    return Constants(
        *(design.matrix, [effect.matrix for effect in design.random_effects], level),
        *(fixed.log_kept, fixed.rough_delta, fixed.silent, fixed.debris),
        *(priors.knots, priors.trend),
        *(np.asarray(priors.trend_share), np.asarray(priors.slope_sd), priors.shift(level), fixed.log_diluted),
        mean=LayerPrior(mean.covariance[0], mean.centre, mean.spread),
        dispersion=LayerPrior(dispersion.covariance[0, :-1, :-1], dispersion.centre, dispersion.spread),
    )


def sample_priors(name: str, prior: LayerPrior) -> tuple[Array, Array]:
    """A layer's (gene, coefficient) coefficients and (gene, effect) scales."""
    centre = jnp.zeros((len(prior.centre), len(prior.covariance)))
    coefficients = numpyro.sample(f"{name}_coefficient", dist.MultivariateNormal(centre, prior.covariance[None]))
    scores = numpyro.sample(f"{name}_score", dist.Normal(jnp.zeros_like(prior.centre)))
    scales = jnp.exp(log_scale(scores, prior.centre, prior.spread[None, :]))
    return coefficients, numpyro.deterministic(f"{name}_scale", scales)


def plain_model(known: Constants, sample: Array, factors: Array, genes: Array, counts: Array, strays: Array) -> None:
    """Every gene's parameters, and the ``counts`` of the genes at those positions in cells of that ``sample``.

    The size ``factors`` are (cell,), or (gene, cell) where they follow covariates. ``strays`` has the row, the column
    and the cap of each count that is censored.
    """

    def layer(name: str, site: str, offset: Array) -> Array:
        coefficients, scales = sample_priors(name, getattr(known, name))
        loadings = enumerate([jnp.eye(len(known.matrix)), *known.effects])
        covariance = sum(scales[:, at, None, None] ** 2 * (z @ z.T)[None] for at, z in loadings)
        return numpyro.sample(site, dist.MultivariateNormal(offset + coefficients @ known.matrix.T, covariance))

    log_mu = layer("mean", "log_mu", known.level[:, None])
    slope = numpyro.sample("slope", dist.Normal(jnp.zeros(len(known.level)), known.slope_sd))
    log_delta = layer("dispersion", "log_delta", known.expected_log_delta(log_mu + known.log_kept, slope))
    mu, delta = numpyro.deterministic("mu", jnp.exp(log_mu)), numpyro.deterministic("delta", jnp.exp(log_delta))
    mean = (mu * jnp.exp(known.log_kept))[genes][:, sample] * jnp.atleast_2d(factors)
    delta, (row, column, cap) = known.in_likelihood(delta)[genes][:, sample], strays
    believed = jnp.ones(counts.shape, bool).at[row, column].set(False)
    numpyro.sample("counts", dist.NegativeBinomial2(mean, 1 / delta).mask(believed), obs=counts)
    tails = log_at_least(
        cap, mean[row, column], delta[row, column], jnp.asarray(known.debris)[genes[row], sample[column]]
    )
    numpyro.factor("strays", jnp.zeros(len(counts)).at[row].add(tails))


def log_at_least(cap: Array, mean: Array, delta: Array, debris: Array) -> Array:
    """The log-likelihood of a censored count."""
    cap = jnp.asarray(cap, float)
    return log_stray(cap, mean, delta, dist.NegativeBinomial2(mean, 1 / delta).log_prob(cap), debris)


def plain_program(fixed: Resolved, counts: Counts, genes: NDArray | None, cells: NDArray | None) -> PlainProgram:
    known, kept = constants(fixed), slice(None) if cells is None else cells
    genes = np.arange(len(counts.genes)) if genes is None else genes
    observed, caps = counts.select(genes=genes, cells=cells).matrix.toarray(), fixed.censored[genes][:, kept].tocoo()
    strays = np.array([*caps.coords, caps.data])[:, observed[caps.coords] >= caps.data]
    sites = {"log_mu": Site("mu", np.log), "log_delta": Site("delta", np.log)}
    for name in ("mean", "dispersion"):
        sites[f"{name}_score"] = Site(f"{name}_scale", partial(_scores, getattr(known, name)))
    return PlainProgram(plain_model, (known, fixed.sample[kept], fixed.factors[kept], genes, observed, strays), sites)


def _scores(prior: LayerPrior, scales: NDArray) -> NDArray[np.float64]:
    """The inverse of ``log_scale``."""
    return np.log1p(SKEW * (np.log(scales) - prior.centre) / prior.spread) / SKEW
