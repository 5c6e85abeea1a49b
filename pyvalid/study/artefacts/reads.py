"""Recognising counts of reads, as from Smart-seq2, in which one molecule is counted many times.

With UMIs, a gene that is seen in few cells mostly has a count of 1 where it is seen, because that is one molecule.
Without them, the same molecule gives a handful to hundreds of reads.
"""

import numpy as np
from numpy.typing import NDArray

# A gene is sparse if it is seen in at least so many cells, and in at most this share of them.
_FEWEST_CELLS, _SPARSE = 5, 0.3
_FEWEST_GENES = 10
MOST_PER_MOLECULE = 3.0
"""Counts are reads if a sparse gene's usual count is above this. It is about 1.2 with UMIs."""


def counts_per_molecule(totals: NDArray, detected: NDArray, cells: int) -> float:
    """A sparse gene's mean count where it is seen: the lower quartile of such genes. NaN if they are too few to say.

    Markers of rare cells are sparse too, and have high counts with UMIs, so the quartile is taken and not the median.
    """
    sparse = (detected >= _FEWEST_CELLS) & (detected <= _SPARSE * cells)
    return float(np.quantile(totals[sparse] / detected[sparse], 0.25)) if sparse.sum() >= _FEWEST_GENES else np.nan
