"""Distributions for the plain NumPyro programs."""

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammaln, xlogy

from pyvalid.models.backend import jax_setup  # noqa: F401

# Beyond this size the counts are Poisson, and the difference of the gamma functions would be noise.
_LARGEST_SIZE = 1e10


class NegativeBinomial(dist.NegativeBinomial2):
    """NumPyro's, with the textbook log mass. NumPyro's own goes through betaln, which is slow to differentiate."""

    def log_prob(self, value: Array) -> Array:
        value = jnp.asarray(value, float)  # xlogy cannot be differentiated beside integers
        size = jnp.minimum(self.concentration, _LARGEST_SIZE)
        odds = self.concentration / self.rate / size
        choices = gammaln(value + size) - gammaln(size) - gammaln(value + 1.0)
        return choices + xlogy(value, odds) - (value + size) * jnp.log1p(odds)
