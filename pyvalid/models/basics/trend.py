"""The regression of log delta on log mu. The same code serves NumPy and JAX arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyvalid.support.threads import slices

type AnyArray = Any

# Values that ``residuals`` works on at once, which stay in the processor's cache.
_AT_ONCE = 2**15


def design_matrix(log_mu: AnyArray, locations: AnyArray, width: AnyArray) -> AnyArray:
    """(coefficient, gene): a row of ones, log mu, then one Gaussian radial basis function for each location."""
    xp = log_mu.__array_namespace__()
    row = log_mu[None, :]
    bases = xp.exp(-0.5 * ((row - locations[:, None]) / width) ** 2)
    return xp.concat([xp.ones_like(row), row, bases])


def trend(log_mu: AnyArray, beta: AnyArray, locations: AnyArray, width: AnyArray) -> AnyArray:
    """``beta @ design_matrix`` with two exponentials a gene, however many bases there are.

    Evenly spaced Gaussians are one Gaussian times the powers of one exponential, so their sum is a polynomial.
    It is expanded about the nearer end, which keeps every power in range.
    """
    xp = log_mu.__array_namespace__()
    size = len(locations)
    spacing = (locations[1] - locations[0]) / width
    upper = log_mu > (locations[0] + locations[-1]) / 2
    inward = xp.where(upper, locations[-1] - log_mu, log_mu - locations[0]) / width
    total = xp.zeros_like(log_mu)
    ratio = xp.exp(spacing * (inward - spacing * (size - 1.5)))
    for step in range(size - 1, -1, -1):
        # ``ratio`` is basis number ``step`` over the one before it.
        total += xp.where(upper, beta[size + 1 - step], beta[2 + step])
        if step:
            total *= ratio
            ratio *= xp.exp(spacing**2)
    return beta[0] + beta[1] * log_mu + total * xp.exp(-0.5 * inward**2)


def residuals(mu: NDArray, delta: NDArray, beta: NDArray, locations: NDArray, width: float) -> NDArray:
    """epsilon, from (..., gene) draws of mu and delta and (..., coefficient) draws of beta, in delta's precision.

    Each value depends on its own draw alone, to the last bit, so a saved fit can leave them out and get them back.
    """
    kind, scale = np.promote_types(delta.dtype, np.float32), np.sqrt(0.5) / width
    found = np.empty(delta.shape, kind)
    mu, delta, beta, flat = (values.reshape(-1, values.shape[-1]) for values in (mu, delta, beta.astype(kind), found))
    for rows in slices(len(flat), flat.shape[1], values=_AT_ONCE):
        with np.errstate(all="ignore"):
            log_mu = np.log(mu[rows], dtype=kind)
            flat[rows] = np.log(delta[rows], dtype=kind) - beta[rows, :1] - beta[rows, 1:2] * log_mu
            log_mu *= kind.type(scale)
            for column, location in enumerate((locations * scale).astype(kind), 2):
                basis = log_mu - location
                basis *= location - log_mu
                np.exp(basis, out=basis)
                basis *= beta[rows, column, None]
                flat[rows] -= basis
    return found
