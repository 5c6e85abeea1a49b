"""The co-expression of pairs of genes in each sample.

Counting noise weakens the correlation of two genes' residuals by the factor a_i a_i', where a^2 = delta m / (1 + delta
m) is the share of a gene's variance that is not counting noise. Dividing by that would give the correlation of their
expression. Each sample's correlation is rescaled to the factor of the whole group, so that it does not depend on the
sample's depth or on the genes' means there.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyvalid.study.cells.subset import Subset

# Where two genes have far fewer counts than usual, the correction stops here, or their noise would swamp the other
# samples.
_LEAST_GAIN = 0.3


class Correlations(NamedTuple):
    values: NDArray[np.float32]
    """(pair, sample) correlations of residuals, as they would be at the group's usual depth and means."""
    errors: NDArray[np.float64]
    """The samples' standard errors, for genes that are independent."""
    attenuation: NDArray[np.float64]
    """Each pair's a_i a_i' at that usual depth."""


def correlations(cells: Subset, delta: NDArray, first: NDArray[np.intp], second: NDArray[np.intp]) -> Correlations:
    """Of the pairs of genes ``first`` and ``second``, net of depth. ``delta`` has a value for every gene."""
    genes, places = np.unique([first, second], return_inverse=True)
    residuals, gains = cells.net_of_depth(cells.residuals(genes, delta)), cells.gains(genes, delta)
    residuals /= cells.spread(np.sqrt(cells.total(residuals**2)) + np.float32(1e-6))
    usual = gains @ cells.sizes / len(cells.sample)
    gains /= usual[:, None]
    values = np.empty((len(first), len(cells.sizes)), np.float32)
    for sample, run in enumerate(cells.runs):
        own, gain = residuals[:, run], gains[places, sample].prod(axis=0)
        few = len(first) < len(genes) ** 2 / 50
        products = np.vecdot(own[places[0]], own[places[1]]) if few else (own @ own.T)[places[0], places[1]]
        values[:, sample] = products / np.maximum(gain, _LEAST_GAIN)
    errors = np.maximum(cells.sizes - 2, 1) ** -0.5 / np.median(gains, axis=0) ** 2
    return Correlations(values, errors, (usual * np.sqrt(delta[genes]))[places].prod(axis=0))
