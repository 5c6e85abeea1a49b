"""Does a change make cells noisier overall? The samples' shifts of log delta have a mixed model of their own:

    shift_s = X_s beta + lambda (log depth_s) + random effects + error_s.

Real counts seem noisier when there are fewer of them, so a change in depth alone is not taken for one in noise.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from pyvalid.study.design.matrix import Design
from pyvalid.study.model.mixed import Conditional, Regression, Sites

# The scales have a prior that is even in the log, which makes this nearly a t test.
_LEAST_SCALE, _GREATEST_SCALE, _SCALES = 0.01, 3.0, (25, 25, 12)
_CHANGE_SD = 10.0
# The prior sd of lambda. Thinning real cells gives about -0.15, and negative binomial counts would give 0.
_DEPTH_SD = 0.12


def noise_posterior(design: Design, shifts: NDArray, errors: NDArray, depth: NDArray | float) -> Conditional:
    """That of beta at each point of a grid of scales, given each sample's shift, its standard error, and its log depth.

    An effect that has no degrees of freedom is left out, so with one sample a side only the errors count.
    """
    grid = np.log(np.geomspace(_LEAST_SCALE, _GREATEST_SCALE, _SCALES[min(len(design.freedom), 3) - 1]))
    scales = np.array(list(product(*(grid if freedom else grid[:1] for freedom in design.freedom))))
    regression = Regression(
        offset=np.zeros((1, len(shifts))),
        matrix=np.column_stack([design.matrix, np.broadcast_to(depth, len(shifts))])[None],
        covariance=linalg.block_diag(_CHANGE_SD**2 * design.correlation, _DEPTH_SD**2)[None],
        effects=design.random_effects,
        centre=scales,
        spread=np.zeros(scales.shape[1]),
    )
    return Conditional(regression, Sites(errors[None] ** -2.0, (shifts / errors**2)[None]), np.zeros_like(scales))


def overall_change(normal: Conditional, weights: NDArray, probabilities: NDArray) -> NDArray[np.float64]:
    """Quantiles of weights' beta, under that posterior."""
    mean, variance = normal.coefficients[:, :-1] @ weights, normal.covariance[:, :-1, :-1] @ weights @ weights
    shares, sd = special.softmax(normal.log_evidence), np.sqrt(variance)[:, None]
    # Bisection, on the mixture's distribution function.
    found, step = np.zeros(len(probabilities)), np.abs(mean).max() + 8 * sd.max()
    for halvings in range(1, 30):
        below = shares @ special.ndtr((found[None, :] - mean[:, None]) / sd)
        found += np.where(below < probabilities, step, -step) / 2**halvings
    return found
