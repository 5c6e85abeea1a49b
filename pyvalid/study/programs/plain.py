"""The model with programs, as a plain NumPyro program. Run forwards, it is also the simulator.

For gene i and a cell j of sample s, with size factor k and programs p,

    x_ij ~ NegBin(mean k_j mu_is exp(sum_p [L_ip sigma_sp f_jp - (L_ip sigma_sp)^2 / 2]), own delta_i),   f_jp ~ N(0,
    1).

So mu is the gene's mean whatever the programs do. With v = sum_p (L_ip sigma_sp)^2, its whole over-dispersion in the
sample is (1 + own delta) exp(v) - 1. ``programs`` estimates the same quantities in stages, far more quickly.
"""

from functools import partial

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from pyvalid.models.custom.data import Data
from pyvalid.models.custom.model import NumPyroModel
from pyvalid.support.options import check_whole, public


@public()
def program_model(programs: int = 1, *, sample: str = "batch", size_factors: str = "size_factor") -> NumPyroModel:
    """The model behind ``programs``, for ``fit``, the checks and simulation. It suits small studies.

    Parameters
    ----------
    programs
        How many there are. The counts do not decide their order, their signs or their common scale, so judge a fit by
        ``own_delta`` and ``shared``, which is the v of each gene in each sample.
    sample, size_factors
        The columns of the cell table that hold each cell's sample and its size factor.

    Returns
    -------
    NumPyroModel
        To give as ``model``.
    """
    check_whole("programs", programs, least=1)
    return NumPyroModel(partial(_program, programs, sample, size_factors))


def _program(programs: int, sample: str, size_factors: str, data: Data) -> None:
    (genes, cells), own, samples = data["counts"].shape, data[sample], data["n_levels"][sample]
    with numpyro.plate("gene", genes):
        level = numpyro.sample("level", dist.Normal(0, 1.5))
        delta = numpyro.sample("own_delta", dist.LogNormal(-1, 1))
        between = numpyro.sample("between", dist.Normal(0, 0.3).expand([samples]).to_event(1))
        loadings = numpyro.sample("loadings", dist.Normal(0, 0.5).expand([programs]).to_event(1))
    with numpyro.plate(sample, samples):
        sigma = numpyro.sample("sigma", dist.LogNormal(0, 0.5).expand([programs]).to_event(1))
    with numpyro.plate("cell", cells):
        scores = numpyro.sample("scores", dist.Normal(0, 1).expand([programs]).to_event(1))
    shared = numpyro.deterministic("shared", loadings**2 @ sigma.T**2)
    log_mu = level[:, None] + between
    mean = data[size_factors][None, :] * jnp.exp((log_mu - shared / 2)[:, own] + loadings @ (sigma[own] * scores).T)
    numpyro.sample("counts", dist.NegativeBinomial2(mean, 1 / delta[:, None]), obs=data["counts"])
