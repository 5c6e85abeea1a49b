"""The multi-sample model in NumPyro, in a form that NUTS samples well. ``plain`` states the same posterior.

The likelihood is the Tally's. Each subject's and sample's effect is measured from where its prior and a Normal site
would together put it, so that it is centred where the counts are informative and not where they are not. The sites
change only the speed.

The arguments for one gene may be padded with zeros, to more samples, nodes, entries or stray counts, without changing
its posterior. So genes of different groups can share one compiled program.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammaln

from pyvalid.models.program import Program
from pyvalid.study.cells.tally import Tally
from pyvalid.study.inference.posterior import approximate
from pyvalid.study.joint.plain import Constants, constants, sample_priors
from pyvalid.study.joint.resolved import Resolved
from pyvalid.study.model.censoring import log_stray
from pyvalid.study.model.mixed import Sites

LOG_LIKELIHOOD = "log_likelihood"
"""The site that holds it, without the terms that depend on the counts alone."""


class _Statistics(NamedTuple):
    """A Tally as a JAX tree. The last seven are its histogram's entries and its stray counts."""

    totals: Any
    node_sizes: Any
    node_cells: Any
    node_counts: Any
    row: Any
    value: Any
    cells: Any
    stray_site: Any
    stray_size: Any
    stray_cap: Any
    stray_debris: Any


def program(fixed: Resolved, tally: Tally) -> Program:
    entries, near = tally.histogram.tocoo(), approximate(tally, fixed.design, fixed.priors, fixed.level)
    nodes = tally.node_sizes[:, None, :], tally.node_cells, tally.node_counts
    histogram = entries.row, entries.col.astype(float), entries.data.astype(float)
    statistics = _Statistics(tally.totals, *nodes, *histogram, *tally.strays[:4])
    layers, own = {"mean": near.mean, "dispersion": near.dispersion}, near.dispersion.coefficients[0]
    start = {"mean_coefficient": near.mean.coefficients[0], "dispersion_coefficient": own[:, :-1], "slope": own[:, -1]}
    for name, layer in layers.items():
        start |= {f"{name}_score": layer.centre, f"{name}_samples": np.zeros(tally.totals.shape)}
        for at, effect in enumerate(fixed.design.random_effects, 1):
            start[f"{name}_effect_{at}"] = np.zeros((len(tally.totals), effect.groups))
    sites = {name: layer.average_sites() for name, layer in layers.items()}
    # A coefficient's posterior narrows with its gene's scales, and longer steps now and then diverge there.
    return Program(_model, (constants(fixed), statistics, sites), start, acceptance=0.95)


def _effect(name: str, sd: Array, precision: Array, shift: Array) -> Array:
    """u ~ Normal(0, sd), sampled as e = (u - v shift) / sqrt(v), where v = 1 / (1 / sd^2 + precision).

    If the likelihood of u were the site exp(shift u - precision u^2 / 2), then e would be standard Normal at every sd.
    """
    variance = 1 / (sd**-2 + precision)
    noise = numpyro.sample(name, dist.Normal(jnp.zeros_like(shift)).mask(False))
    effect = variance * shift + jnp.sqrt(variance) * noise
    numpyro.factor(f"{name}_prior", (dist.Normal(0, sd).log_prob(effect) + jnp.log(variance) / 2).sum())
    return effect


def _model(known: Constants, tally: _Statistics, sites: dict[str, Sites]) -> None:
    def layer(name: str, offset: Array) -> Array:
        coefficients, scales = sample_priors(name, getattr(known, name))
        expected, sd, site = offset + coefficients @ known.matrix.T, scales[:, :1], sites[name]
        # A sample's site is a Normal about z, so about a shared effect it has the further variance sd^2.
        share = 1 / (1 + site.precision * sd**2)
        for at, z in reversed([*enumerate(known.effects, 1)]):
            precision, shift = share * site.precision, share * (site.shift - site.precision * expected)
            expected += _effect(f"{name}_effect_{at}", scales[:, at, None], precision @ z**2, shift @ z) @ z.T
        return expected + _effect(f"{name}_samples", sd, site.precision, site.shift - site.precision * expected)

    log_mean = layer("mean", known.level[:, None] + known.log_kept)
    slope = numpyro.sample("slope", dist.Normal(jnp.zeros(len(known.level)), known.slope_sd))
    log_delta = layer("dispersion", known.expected_log_delta(log_mean, slope))
    numpyro.deterministic("mu", jnp.exp(log_mean - known.log_kept))
    mean, delta = jnp.exp(log_mean), known.in_likelihood(numpyro.deterministic("delta", jnp.exp(log_delta)))
    size = 1 / delta.ravel()
    rising = gammaln(tally.value + size[tally.row]) - gammaln(size)[tally.row] - tally.value * jnp.log(size)[tally.row]
    at_nodes = (tally.node_counts + tally.node_cells / delta[None]) * jnp.log1p(tally.node_sizes * (mean * delta)[None])
    counts = tally.cells @ rising + (tally.totals * log_mean).sum() - at_nodes.sum() + _censoring(tally, mean, delta)
    numpyro.factor("counts", numpyro.deterministic(LOG_LIKELIHOOD, counts))


def _censoring(tally: _Statistics, mean: Array, delta: Array) -> Array:
    """The tally has each stray count as if it were its cap. Its own likelihood takes the place of that mass."""
    real = tally.stray_cap > 0
    cap, size_factor = (jnp.where(real, each, 1.0) for each in (tally.stray_cap, tally.stray_size))
    mean, delta = mean.ravel()[tally.stray_site] * size_factor, delta.ravel()[tally.stray_site]
    size, odds = 1 / delta, mean * delta
    # NumPyro's own log mass would take a second longer to compile.
    log_mass = gammaln(cap + size) - gammaln(size) - gammaln(cap + 1) + cap * jnp.log(odds)
    log_mass -= (cap + size) * jnp.log1p(odds)
    return (log_stray(cap, mean, delta, log_mass, tally.stray_debris) - log_mass).sum(where=real)
