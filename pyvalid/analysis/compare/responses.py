"""Subjects that were each measured at several values of a quantity, such as a dose, and respond in their own ways.

The model gives a gene one slope, and takes what is left in each sample to be independent. If subjects have slopes of
their own, that counts every sample as a replicate of the slope. So each subject's slope b_j is estimated apart, and

    b_j ~ Normal(slope, v_j + tau^2),    log tau ~ Normal, with a centre and an sd that all genes share.

Given tau, the slope has the variance 1 / sum_j 1 / (v_j + tau^2). The model's posterior is widened to that where it is
narrower, and averaged over the posterior of tau.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import optimize, special

from pyvalid.study.design.matrix import Design

_TAU, _SPREADS = np.geomspace(0.003, 8, 32), (0.6, 0.75, 0.9)
# A gene's scatter about its subjects' own lines is pulled towards the average gene's, by this many degrees of freedom.
_POOLED_FREEDOM = 4


def has_own_slopes(design: Design) -> bool:
    """With two samples a subject, the sample effects already hold the differences between their slopes."""
    sizes = pd.Series(design.subjects).value_counts()
    return design.per is not None and sizes.max() > 2 and (sizes > 1).sum() > 1


class Widening(NamedTuple):
    """(gene, tau) factors on the sd of the slope, and their probabilities."""

    factors: NDArray[np.float64]
    weights: NDArray[np.float64]

    @classmethod
    def of(cls, design: Design, values: NDArray, variances: NDArray) -> Self:
        """From (gene, sample) estimates of log mu or log delta."""
        slopes, errors, modelled = _own_slopes(design, values, 1 / variances)
        precisions: NDArray = 1 / (errors[:, None, :] + _TAU[None, :, None] ** 2)
        total: NDArray = precisions.sum(axis=-1)
        deviations: NDArray = slopes[:, None, :] - (np.matvec(precisions, slopes) / total)[..., None]
        twice: NDArray = (np.log(precisions) - precisions * deviations**2).sum(axis=-1) - np.log(total)
        likelihood: NDArray = special.softmax(twice / 2, axis=1) + 1e-100
        distances: NDArray = np.vstack([np.log(_TAU[:, None] / _TAU[None, :]) / spread for spread in _SPREADS])
        priors: NDArray = special.softmax(-(distances**2) / 2, axis=1)
        evidence: NDArray = likelihood @ priors.T  # (gene, prior)
        support: NDArray = special.softmax(np.log(evidence).sum(axis=0))
        weights: NDArray = likelihood * ((support[None, :] / evidence) @ priors)
        return cls(np.sqrt(np.maximum(1 / total / modelled[:, None], 1)), weights)

    def of_interval(self) -> float:
        """By how much the first gene's 95% interval grows."""
        factors, weights, z = self.factors[0], self.weights[0], special.ndtri(0.975)
        return optimize.brentq(lambda by: weights @ special.ndtr(z * by / factors) - 0.975, 0.5, 2 * factors.max())


def _own_slopes(design: Design, values: NDArray, weights: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """(gene, subject) slopes by weighted least squares, their variances, and that of a slope common to all."""
    members: NDArray = pd.get_dummies(np.array(design.subjects)).to_numpy(float)
    sloped: NDArray = members[:, members.sum(axis=0) > 1]

    def centred(each: NDArray) -> NDArray:
        means: NDArray = (weights * each) @ members / (weights @ members)
        return each - means @ members.T

    x, y = centred(design.values[None, :] / (2 * design.values.std())), centred(values)
    xx, xy, yy = ((weights * first * second) @ sloped for first, second in [(x, x), (x, y), (y, y)])
    squares, freedom = (yy - xy**2 / xx).sum(axis=1), sloped.sum() - 2 * sloped.shape[1]
    scatter: NDArray = (squares + _POOLED_FREEDOM * squares.mean() / freedom) / (freedom + _POOLED_FREEDOM)
    return xy / xx, scatter[:, None] / xx, 1 / xx.sum(axis=1)
