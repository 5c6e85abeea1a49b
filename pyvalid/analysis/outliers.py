"""Genes whose over-dispersion is the work of one cell.

Droplet data hold lone high counts, from doublets and ambient RNA, that no negative binomial would give. They raise
delta with great confidence, in whichever group the cell happens to be.
"""

import numpy as np
from numpy.typing import NDArray

from pyvalid.analysis.draws import cell_scale, in_pieces, pooled
from pyvalid.posterior.fit import Fit

ONE_CELL = "its variation rests on one cell"
_LEAST_COUNT = 4


def rests_on_one_cell(fit: Fit) -> NDArray[np.bool_]:
    """Whether one count of 4 or more makes up most of a gene's sum of x (x - 1) / kappa, which is what shows delta."""
    kappa = in_pieces(lambda at: cell_scale(fit, "nu", cells=at).mean(axis=0), *pooled(fit, "nu").shape[::-1])
    pairs = fit.counts.matrix.astype(float)
    large = pairs.data >= _LEAST_COUNT
    pairs.data *= (pairs.data - 1) / kappa[pairs.indices]
    total = pairs.sum(axis=1)
    pairs.data *= large
    return pairs.max(axis=1).toarray() > total / 2
