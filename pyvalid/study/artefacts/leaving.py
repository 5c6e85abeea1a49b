"""Whether to leave a group's foreign cells out.

They make false calls of a change only if the conditions differ in them. Where they are many and the conditions are
alike, leaving them out would cost a comparison cells and gain it nothing, so it keeps them. A little evidence of a
difference is enough to leave them out, since that is the safe side.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.study.artefacts.screening import Screened
from pyvalid.study.design.matrix import Change
from pyvalid.study.design.samples import Arrangement

# Below this share, foreign cells cost too little to keep.
_FEW = 0.03
# The conditions may differ if their shares are this many standard errors apart, a bound that is kept within these gaps.
_ERRORS, _GAPS = 1.5, (0.005, 0.04)


def sample_weights(change: Change) -> NDArray[np.float64]:
    """The contrast as a weighted sum over the samples."""
    return change.signs @ (change.samples / np.maximum(change.samples.sum(axis=1, keepdims=True), 1))


def should_leave_out(found: Screened, arranged: Arrangement) -> bool:
    """``arranged`` is of a group that holds the cells that were screened, the foreign ones among them."""
    design, sample = arranged.design, arranged.sample[found.cells]
    cells = np.bincount(sample[sample >= 0], minlength=len(design.subjects))
    if not design.changes or len(found.foreign) < _FEW * len(found.cells) or not cells.all():
        return True
    theirs = arranged.sample[found.foreign["cell"].to_numpy()]
    shares, subject = (
        np.bincount(theirs[theirs >= 0], minlength=len(cells)) / cells,
        pd.factorize(np.array(design.subjects))[0],
    )
    return any(_may_differ(shares, sample_weights(change), subject) for change in design.every_change.values())


def _may_differ(shares: NDArray, weights: NDArray, subject: NDArray) -> bool:
    gap = abs(shares @ weights)
    if np.allclose(np.bincount(subject, weights), 0):  # Each subject is compared with itself.
        parts = np.bincount(subject, weights * shares)[np.unique(subject[weights != 0])]
        variance = parts.var() * len(parts) ** 2 / max(len(parts) - 1, 1)
    else:
        variance = sum(side.var() / max(len(side) - 1, 1) for side in (shares[weights > 0], shares[weights < 0]))
    return bool(gap > np.clip(_ERRORS * np.sqrt(variance), *_GAPS))
