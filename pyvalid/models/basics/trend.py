"""The regression of log delta on log mu. The same code serves NumPy and JAX arrays."""

from typing import Any

type AnyArray = Any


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
