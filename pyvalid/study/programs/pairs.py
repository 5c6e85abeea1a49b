"""The co-expression of pairs of genes in each sample.

Counting noise weakens the correlation r of two genes' residuals by the factor a_i a_i', where a^2 = delta m / (1 +
delta m) is the share of a gene's variance that is not counting noise. With g_s that factor in sample s over its usual
value, E r_s = g_s rho, and rho depends neither on depth nor on the genes' means.

Dividing r_s by g_s would blow up the noise of a sample that has few counts of a gene. So rho is estimated by least
squares in each kind of sample, such as a level of the condition, and a sample's value is that plus r_s - g_s rho.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyvalid.study.cells.subset import Subset

# Where a kind of sample has far fewer counts than usual, the correction stops here. Its error still grows.
_LEAST_GAIN = 0.3
# A gene's variance in a sample is taken as at least this share of its usual one. Two genes that a sample hardly has
# would otherwise be perfectly correlated there.
_LEAST_VARIANCE = 0.5


class Correlations(NamedTuple):
    values: NDArray[np.float32]
    """(pair, sample) correlations of residuals, as they would be at the group's usual depth and means."""
    errors: NDArray[np.float64]
    """The samples' standard errors, for genes that are independent."""
    attenuation: NDArray[np.float64]
    """Each pair's a_i a_i' at that usual depth."""
    members: NDArray[np.float32]
    """(sample, kind) indicators."""
    gains: NDArray[np.float32]
    """(pair, kind): the root mean square of g. The error of a kind's rho is that of its values over this."""

    def widening(self, weights: NDArray) -> NDArray[np.float64]:
        """(row, pair): the error of a sum with (row, sample) ``weights``, over what the ``errors`` alone give."""
        shares = (weights * self.errors[None, :]) ** 2 @ self.members
        return np.sqrt(shares @ self.gains.T**-2 / shares.sum(axis=1, keepdims=True))


def correlations(
    cells: Subset, delta: NDArray, first: NDArray[np.intp], second: NDArray[np.intp], kind: NDArray[np.intp]
) -> Correlations:
    """Of the pairs of genes ``first`` and ``second``, net of depth.

    ``delta`` has a value for every gene, and ``kind`` a number for every sample.
    """
    genes, places = np.unique([first, second], return_inverse=True)
    residuals, gains = cells.net_of_depth(cells.residuals(genes, delta)), cells.gains(genes, delta)
    squares, freedom = cells.total(residuals**2), np.maximum(cells.sizes - 2, 1).astype(np.float32)
    least = _LEAST_VARIANCE * np.outer(squares.sum(axis=1), freedom / freedom.sum())
    residuals /= cells.spread(np.sqrt(np.maximum(squares, least)) + np.float32(1e-6))
    usual = gains @ cells.sizes / len(cells.sample)
    gains = (gains / usual[:, None]).astype(np.float32)
    values, gain = np.empty((len(first), len(cells.sizes)), np.float32), gains[places[0]] * gains[places[1]]
    few = len(first) < len(genes) ** 2 / 50
    for sample, run in enumerate(cells.runs):
        own = residuals[:, run]
        values[:, sample] = np.vecdot(own[places[0]], own[places[1]]) if few else (own @ own.T)[places[0], places[1]]

    members = (kind[:, None] == np.unique(kind)[None, :]).astype(np.float32)
    average = members * freedom[:, None] / (freedom @ members)[None, :]
    typical = np.sqrt(gain**2 @ average)
    seen = (gain * values) @ average / typical
    values += (seen / np.maximum(typical, _LEAST_GAIN)) @ members.T - gain * ((seen / typical) @ members.T)
    attenuation = (usual * np.sqrt(delta[genes]))[places].prod(axis=0)
    return Correlations(values, freedom.astype(float) ** -0.5, attenuation, members, typical)
