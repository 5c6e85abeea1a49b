"""A perturbation model written plainly in NumPyro: the statement that the fast likelihood is tested against."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpy.typing import NDArray
from numpyro.distributions.transforms import AffineTransform

from pyvalid.models import jax_setup  # noqa: F401
from pyvalid.models.basics.trend import AnyArray
from pyvalid.models.perturbation.responses import Response
from pyvalid.models.perturbation.spec import PerturbationSpec


def plain_model(model: PerturbationSpec, observed: NDArray) -> None:
    """The joint distribution of a resolved model's parameters and the counts (gene, cell)."""
    priors = {name: jnp.full(len(observed), value) for name, value in model.priors.items()}
    with numpyro.plate("gene", len(observed)):
        own = {name: numpyro.sample(name, prior)[:, None] for name, prior in gene_priors(model.curve, priors).items()}
    freq, dispersion = own.pop("freq"), own.pop("dispersion")
    deviation = model.curve.shape(jnp.asarray(model.p)[None, :], **own)
    if "floor" in priors:
        deviation = jnp.maximum(deviation, priors["floor"][:, None])
    mean = freq * deviation * jnp.asarray(model.sizes)[None, :]
    numpyro.sample("counts", dist.NegativeBinomial2(mean, 1 / dispersion), obs=observed)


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
