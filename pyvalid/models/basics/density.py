"""BASiCS's log posterior in JAX, but for the genes' likelihood, in the coordinates that the engines move in.

Positive parameters are on the log scale, Jacobians included. In place of s stands its z-score under a Laplace
approximation to its conditional given nu and theta, which removes the funnel between s and theta.
Every function gives one value for each slot of the Layout, up to a constant, and zero for padding.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import special

from pyvalid.data.counts import Counts
from pyvalid.models.backend import jax_setup  # noqa: F401
from pyvalid.models.backend.layout import Layout
from pyvalid.models.basics.spec import BasicsSpec
from pyvalid.models.basics.trend import AnyArray, trend

# Below this, s equals nu to within rounding and theta no longer changes anything but its own prior.
_LEAST_LOG_THETA = -40.0
# Where theta is large the conditional of log s has a flat top, and Laplace's sd would be far too wide.
_LEAST_CURVATURE = 0.05
_SCALARS = (
    *("s2_mu", "s2_delta", "a_delta", "b_delta", "a_s", "b_s", "a_theta", "b_theta"),
    *("s2_beta", "eta", "a_sigma2", "b_sigma2"),
)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Density:
    """One data set and its resolved priors. All numbers are traced, so changing a prior compiles nothing."""

    spikes: bool = field(metadata={"static": True})
    regression: bool = field(metadata={"static": True})
    gene_mask: Array
    cell_mask: Array
    prior: dict[str, Array]
    spike_total: Array
    molecules: Array
    membership: Array
    """(batch, cell) indicators."""
    batch_size: Array

    @classmethod
    def build(cls, model: BasicsSpec, counts: Counts, layout: Layout) -> Self:
        priors, n_genes = model.priors, len(counts.genes)
        prior = {name: np.float64(getattr(priors, name)) for name in _SCALARS} | {
            "mu_mu": layout.by_gene(np.full(n_genes, priors.mu_mu)),
            "p_phi": layout.by_cell(np.full(len(counts.cells), priors.p_phi)),
        }
        if not model.spikes:
            pinned = model.pinned(n_genes)
            prior |= {"constraint": np.float64(priors.constraint), "pinned": layout.by_gene(pinned / pinned.sum())}
            prior |= {"pinned_genes": np.float64(pinned.sum()), "pinned_mu_mu": prior["pinned"] @ prior["mu_mu"]}
        if model.regression:
            prior |= {"locations": priors.locations, "width": np.float64(priors.width)}
        else:
            heights = [
                -0.5 * np.log(2 * np.pi * priors.s2_delta),
                priors.a_delta * np.log(priors.b_delta) - special.gammaln(priors.a_delta),
            ]
            prior["mixture"] = special.xlogy(1, [1 - model.contamination, model.contamination]) + heights
        arrays = (
            layout.by_gene(np.ones(n_genes)),
            layout.by_cell(np.ones(len(counts.cells))),
            prior,
            layout.by_cell(counts.spike_counts.sum(axis=0)),
            np.float64(counts.molecules.sum()),
            layout.by_cell(counts.batch_codes == np.arange(len(counts.batches))[:, None]),
            np.bincount(counts.batch_codes, minlength=len(counts.batches)).astype(float),
        )
        return cls(model.spikes, model.regression, *arrays)

    def with_genes(self, change: Callable[[AnyArray], AnyArray]) -> Self:
        """With a change, such as a slice, made to each array whose last axis is the genes'."""
        prior = {name: change(self.prior[name]) for name in ("mu_mu", "pinned") if name in self.prior}
        return replace(self, gene_mask=change(self.gene_mask), prior=self.prior | prior)

    def with_cells(self, change: Callable[[AnyArray], AnyArray]) -> Self:
        arrays = {name: change(getattr(self, name)) for name in ("cell_mask", "spike_total", "membership")}
        return replace(self, **arrays, prior=self.prior | {"p_phi": change(self.prior["p_phi"])})

    def mu_prior(self, log_mu: Array) -> Array:
        return -self.gene_mask * (log_mu - self.prior["mu_mu"]) ** 2 / (2 * self.prior["s2_mu"])

    def trend(self, log_mu: Array, beta: Array) -> Array:
        return trend(log_mu, beta, self.prior["locations"], self.prior["width"])

    def delta_prior(self, residual: Array, log_sigma2: Array) -> Array:
        """``residual`` is epsilon with the regression, and log delta itself without."""
        if self.regression:
            return self.epsilon_prior(residual, log_sigma2)
        prior, log_delta = self.prior, residual
        log_normal = prior["mixture"][0] - log_delta**2 / (2 * prior["s2_delta"])
        gamma = prior["mixture"][1] + log_gamma_density(log_delta, prior["a_delta"], prior["b_delta"])
        return self.gene_mask * jnp.logaddexp(log_normal, gamma)

    def epsilon_prior(self, epsilon: Array, log_sigma2: Array) -> Array:
        """Student's t, which is the Normal with lambda integrated out."""
        eta = self.prior["eta"]
        spread = jnp.log1p(epsilon**2 * (jnp.exp(-log_sigma2) / eta))
        return -self.gene_mask * (log_sigma2 + (eta + 1) * spread) / 2

    def regression_gamma(self, beta: Array) -> tuple[Array, Array]:
        """Shape and rate of 1 / sigma2 given beta alone."""
        prior = self.prior
        return prior["a_sigma2"] + len(beta) / 2, prior["b_sigma2"] + beta @ beta / (2 * prior["s2_beta"])

    def regression_prior(self, beta: Array, log_sigma2: Array) -> Array:
        """beta's and sigma2's together."""
        return log_gamma_density(-log_sigma2, *self.regression_gamma(beta))

    def theta_prior(self, log_theta: Array) -> Array:
        """With the normalising constants of p(nu | s, theta) in the batch's cells, which ``capture`` leaves out."""
        held = jnp.maximum(log_theta, _LEAST_LOG_THETA)
        shape = jnp.exp(-held)
        # For a large shape Stirling's series avoids the cancellation.
        height = jnp.where(shape > 1e3, -(held + np.log(2 * np.pi)) / 2 - 1 / (12 * shape), _height(shape))
        return self.batch_size * height + log_gamma_density(log_theta, self.prior["a_theta"], self.prior["b_theta"])

    def log_s(self, log_nu: Array, s_score: Array, log_theta: Array) -> Array:
        centre, sd = s_laplace(log_nu, log_theta @ self.membership, self.prior["a_s"], self.prior["b_s"])
        return centre + sd * s_score

    def capture(self, log_nu: Array, s_score: Array, log_theta: Array) -> Array:
        """The priors of nu and s, and the likelihood of the cell's spike-ins."""
        log_theta = jnp.maximum(log_theta, _LEAST_LOG_THETA) @ self.membership
        centre, sd = s_laplace(log_nu, log_theta, self.prior["a_s"], self.prior["b_s"])
        log_s = centre + sd * s_score
        total = jnp.exp(-log_theta) * _bend(log_nu - log_s)
        total += log_gamma_density(log_s, self.prior["a_s"], self.prior["b_s"]) + jnp.log(sd)
        if self.spikes:
            total += log_gamma_density(log_nu, self.spike_total, self.molecules)
        return jnp.where(self.cell_mask > 0, total, 0.0)


def log_gamma_density(log_x: Array, shape: Array, rate: Array) -> Array:
    """Log density of log x where x is Gamma(shape, rate), less its normalising constant."""
    return shape * log_x - rate * jnp.exp(log_x)


def s_laplace(log_nu: AnyArray, log_theta: AnyArray, a_s: AnyArray, b_s: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Mode and sd of log s given nu and theta, for NumPy or JAX arrays. nu / s at the mode solves a quadratic."""
    xp = log_nu.__array_namespace__()
    log_theta = xp.maximum(log_theta, _LEAST_LOG_THETA)
    theta = xp.exp(log_theta)
    linear, log_constant = 1 - a_s * theta, log_theta + log_nu + xp.log(b_s)
    root = xp.sqrt(linear**2 + 4 * xp.exp(log_constant))
    log_larger = xp.log((root + xp.abs(linear)) / 2)
    gap = xp.where(linear > 0, log_larger, log_constant - log_larger)
    return log_nu - gap, 1 / xp.sqrt(root / theta + _LEAST_CURVATURE)


def _bend(x: Array) -> Array:
    """x + 1 - exp(x). Near 0 its series avoids the cancellation."""
    series = -(x**2) * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120)))
    return jnp.where(jnp.abs(x) < 3e-3, series, x + 1 - jnp.exp(x))


def _height(shape: Array) -> Array:
    return shape * jnp.log(shape) - shape - lax.lgamma(shape)
