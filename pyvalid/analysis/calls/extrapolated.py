"""Changes in mean that only the adjustment for covariates of cells makes.

Slopes are learned within samples, and are then taken as known. Where the conditions differ in a covariate, any error in
a gene's slope is multiplied by that difference, and passes for a change in mean that all the subjects agree on.
"""

import numpy as np
from numpy.typing import NDArray

from pyvalid.study.artefacts.leaving import sample_weights
from pyvalid.study.design.matrix import Change
from pyvalid.study.group import GroupFit

REASON = "only the adjustment for covariates of cells makes it"
# An adjustment that is smaller than this, in natural logs, is not worth doubting.
_LEAST_MADE = 0.1


def made_by_covariates(
    group: GroupFit, change: Change, estimate: NDArray, prob: NDArray, threshold: float
) -> NDArray[np.object_]:
    """For each fitted gene, the reason to withhold its change, if it would else be within the threshold; or ''."""
    reasons, cells = np.full(len(estimate), "", object), group.subset
    if cells is not None and cells.covariates is not None:
        for genes in cells.blocks(np.flatnonzero(prob > 0.5)):
            log_factors = np.log(cells.total(cells.dense(genes)[1]) / cells.total(cells.size_factors)[None, :])
            made = -np.sign(estimate[genes]) * (log_factors @ sample_weights(change))
            reasons[genes[(made > _LEAST_MADE) & (np.abs(estimate[genes]) - made < threshold)]] = REASON
    return reasons
