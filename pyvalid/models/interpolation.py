"""Chebyshev interpolation of log(1 + exp(x)), the only function that the likelihood applies to the whole matrix.

It is analytic within pi of the real line, so the error falls geometrically with the number of nodes.
"""

import numpy as np
from numpy.typing import NDArray

from pyvalid.models.basics.trend import AnyArray

TOLERANCE = 1e-3
"""Bound on the error in any one gene's or cell's log-likelihood, were all its entries' errors to add up."""


def nodes(size: int) -> NDArray[np.floating]:
    """Chebyshev nodes of the first kind on [-1, 1]."""
    return np.cos((np.arange(size) + 0.5) * np.pi / size)


def basis(points: AnyArray, size: int) -> AnyArray:
    """(node, point): each node's Lagrange polynomial at points in [-1, 1], in barycentric form."""
    at = nodes(size)[:, None]
    weights = (-1.0) ** np.arange(size)[:, None] * np.sqrt(1 - at**2)
    terms = weights / (points[None, :] - at + 1e-150)  # a point on a node must not divide by zero
    return terms / terms.sum(axis=0, keepdims=True)


def polynomials(size: int) -> NDArray[np.floating]:
    """(degree, node): the Chebyshev polynomials at the nodes."""
    return np.polynomial.chebyshev.chebvander(nodes(size), size - 1).T


def to_coefficients(size: int) -> NDArray[np.floating]:
    """(degree, node): the matrix that turns values at the nodes into Chebyshev coefficients."""
    return polynomials(size) * np.where(np.arange(size), 2, 1)[:, None] / size


def coefficient_size(width: float, degrees: NDArray) -> NDArray[np.floating]:
    """How large the function's Chebyshev coefficients are over an interval of this width."""
    return 4 / degrees * np.exp(-np.arcsinh(2 * np.pi / max(width, 1e-3)) * degrees)


def nodes_needed(width: float, mass: float) -> int:
    """How many nodes keep the error within TOLERANCE over an interval of this width, summed over ``mass`` counts."""
    sizes = np.arange(2, 2000)
    return int(sizes[np.argmax(mass * coefficient_size(width, sizes) < TOLERANCE)])
