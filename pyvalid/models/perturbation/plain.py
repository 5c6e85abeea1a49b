"""A perturbation model written plainly in NumPyro: the statement that the fast likelihood is tested against."""

from collections.abc import Callable, Mapping
from functools import cache

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions.transforms import AffineTransform

from pyvalid.models.basics.trend import AnyArray
from pyvalid.models.distributions import NegativeBinomial
from pyvalid.models.perturbation.responses import Response


@cache
def plain_model(curve: Response) -> Callable[..., None]:
    """The joint distribution of every gene's parameters and the ``counts`` of the genes at the positions ``genes``."""

    def model(prior: Mapping[str, Array], p: Array, library: Array, genes: Array, counts: Array) -> None:
        with numpyro.plate("gene", len(prior["dispersion_sd"])):
            own = {name: numpyro.sample(name, each)[genes, None] for name, each in gene_priors(curve, prior).items()}
        freq, dispersion = own.pop("freq"), own.pop("dispersion")
        deviation = curve.shape(jnp.asarray(p)[None, :], **own)
        if "floor" in prior:
            deviation = jnp.maximum(deviation, prior["floor"][genes, None])
        numpyro.sample("counts", NegativeBinomial(freq * deviation * library[None, :], 1 / dispersion), obs=counts)

    return model


def gene_priors(curve: Response, prior: Mapping[str, AnyArray]) -> dict[str, dist.Distribution]:
    """The prior of each of a gene's parameters."""
    if "beta_sd" in prior:
        freq, beta = dist.Beta(prior["freq_a"], prior["freq_b"]), dist.Normal(0.0, prior["beta_sd"])
    else:
        freq = dist.LogNormal(jnp.log(prior["freq_median"]), prior["freq_sd"])
        less_one = AffineTransform(-1.0, 1.0, domain=dist.constraints.positive)
        beta = dist.TransformedDistribution(dist.LogNormal(0.0, prior["effect_sd"]), less_one)
    own = {name: dist.Uniform() if name in curve.positions else dist.Normal() for name in curve.parameters}
    dispersion = dist.LogNormal(jnp.log(prior["dispersion_median"]), prior["dispersion_sd"])
    return own | ({"beta": beta} if own else {}) | {"dispersion": dispersion, "freq": freq}
