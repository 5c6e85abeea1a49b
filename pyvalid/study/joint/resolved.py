"""Everything that the multi-sample model takes from the data before any gene is fitted."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.study.cells.passes import tally_counts
from pyvalid.study.cells.tally import Tally
from pyvalid.study.design.matrix import Design
from pyvalid.study.model.priors import Priors


@dataclass(frozen=True, eq=False)
class Resolved:
    design: Design
    priors: Priors
    sample: NDArray[np.integer]
    """Each cell's row in the design."""
    factors: NDArray[np.float64]
    """Each cell's size factor."""
    level: NDArray[np.float64]
    """The centre of each gene's prior on log mu."""

    def tally(self, counts: Counts) -> Tally:
        """Of the counts as they are."""
        return tally_counts(counts.matrix, self.sample, size_factors=self.factors, most_strays=0).tally
