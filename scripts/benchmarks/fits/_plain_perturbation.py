"""The second paper's study as a plain NumPyro script, with its authors' settings: the baseline of vi.py.

Usage: _plain_perturbation.py DATA.npz WARMUP DRAWS. It prints each model's least bulk ESS as JSON.
"""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from arviz_stats.base import array_stats
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, init_to_median
from numpyro.infer.autoguide import AutoDiagonalNormal


def model(response: str, counts: np.ndarray, p: np.ndarray) -> None:
    """``counts`` is (cell, gene) and ``p`` is (cell, 1)."""
    library = counts.sum(axis=1, keepdims=True)
    mean, variance = (counts / library).mean(axis=0), (counts / library).var(axis=0)
    strength = mean * (1 - mean) / variance - 1
    with numpyro.plate("gene", counts.shape[1]):
        freq = numpyro.sample("freq", dist.Beta(mean * strength, (1 - mean) * strength))
        dispersion = numpyro.sample("dispersion", dist.LogNormal(np.log(0.5), 0.5))
        deviation = jnp.ones(())
        if response != "nothing":
            beta = numpyro.sample("beta", dist.Normal(0, np.maximum(np.log(5 * variance / mean**2), 0.1)))
            effect = p if response == "linear" else jax.nn.sigmoid(50 * (p - numpyro.sample("gamma", dist.Uniform())))
            deviation = jnp.maximum(1 + beta * effect, 0.1)
        with numpyro.plate("cell", len(counts)):
            numpyro.sample("counts", dist.NegativeBinomial2(library * freq * deviation, 1 / dispersion), obs=counts)


def main() -> None:
    data, least_ess = np.load(sys.argv[1]), {}
    for response in ("nothing", "linear", "switch"):
        args = response, data["counts"].T, data["p"][:, None]
        mcmc = MCMC(NUTS(model), num_warmup=int(sys.argv[2]), num_samples=int(sys.argv[3]), progress_bar=False)
        mcmc.run(jax.random.key(0), *args)
        draws = mcmc.get_samples(group_by_chain=True).values()
        least_ess[response] = min(
            float(array_stats.ess(np.moveaxis(block, 2, 0)).min()) for block in map(np.asarray, draws)
        )
        guide = AutoDiagonalNormal(model, init_loc_fn=init_to_median)
        fitted = SVI(model, guide, numpyro.optim.Adam(0.01), Trace_ELBO()).run(
            jax.random.key(1), 2000, *args, progress_bar=False
        )
        jax.block_until_ready(guide.sample_posterior(jax.random.key(2), fitted.params, sample_shape=(2000,)))
        print(
            f"Plain NumPyro has fitted {response}, to an ESS of {least_ess[response]:.0f}.", file=sys.stderr, flush=True
        )
    print(json.dumps(least_ess))


if __name__ == "__main__":
    main()
