"""Does the condition make cells noisier overall? A small mixed model of the samples' shifts of log delta answers."""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyvalid.study.design.matrix import Design
from pyvalid.study.model.mixed import Conditional, Regression, Sites

# The shifts' scales have a prior that is even in the log, which makes this nearly a t test.
_LOG_SCALES = np.log(np.geomspace(0.01, 3, 25))
_CHANGE_SD = 10.0
# Fewer counts alone make cells seem noisier: thinning real cells to a share p raises delta by about p to minus this.
_DEPTH_POWER = 0.15


def overall_changes(design: Design, shifts: NDArray, errors: NDArray, probabilities: NDArray) -> NDArray[np.float64]:
    """(contrast, probability) posterior quantiles of each level's change in shift, given the shifts' standard errors.

    An effect that has no degrees of freedom is left out, so with one sample a side only the errors count.
    """
    grids = [_LOG_SCALES if freedom else _LOG_SCALES[:1] for freedom in design.freedom]
    scales = np.array(list(product(*grids)))
    regression = Regression(
        offset=np.zeros((1, len(shifts))),
        matrix=design.matrix[None],
        covariance=_CHANGE_SD**2 * design.correlation[None],
        membership=design.membership,
        centre=scales,
        spread=np.zeros(scales.shape[1]),
    )
    normal = Conditional(regression, Sites(errors[None] ** -2.0, (shifts / errors**2)[None]), np.zeros_like(scales))
    weights, changes = special.softmax(normal.log_evidence), slice(1, len(design.levels))
    mean = normal.coefficients[:, changes, None]
    sd = np.sqrt(np.einsum("...pp->...p", normal.covariance))[:, changes, None]
    # Bisection, on the mixture's distribution function.
    found, step = np.zeros((mean.shape[1], len(probabilities))), 8 * _CHANGE_SD * np.sqrt(design.correlation[1, 1])
    for halvings in range(1, 40):
        below = np.tensordot(weights, special.ndtr((found - mean) / sd), 1)
        found += np.where(below < probabilities, step, -step) / 2**halvings
    return found


def depth_allowance(design: Design, depths: NDArray) -> NDArray[np.float64]:
    """(contrast, 2): what to add to the ends of each interval, so that a change in the samples' depth is no call."""
    change = np.linalg.lstsq(design.matrix, np.log(depths))[0][1 : len(design.levels)]
    return _DEPTH_POWER * np.column_stack([np.minimum(change, 0), np.maximum(change, 0)])
