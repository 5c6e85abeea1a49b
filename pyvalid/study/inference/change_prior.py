"""A prior on changes that is learned from all the genes (adaptive shrinkage; Stephens 2017).

The density g of a gene's change is a mixture of uniform densities that start at 0, on either side, with a narrow one
about 0 for no change. Its weights maximise the product over genes of the integral of g times the gene's likelihood.
Changes are natural logs, and everything is worked out on the intervals between ``interval_edges``.
"""

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

# How far each uniform density reaches from 0. The first is on both sides, and means no change.
_REACHES = 0.02 * 2 ** np.arange(0, 10.1, 0.5)
# g is fitted as if this many more genes were unchanged, which makes it cautious where genes are few.
_UNCHANGED_GENES = 10
# The size factors presume that some genes do not change, so g keeps this share for changes of less than this. A gene
# whose Normal interval holds 0 has a Bayes factor under 7, so the other genes cannot then make it certain.
_LEAST_STEADY, _STEADY = 0.1, 0.1
_MOST_STEPS, _TOLERANCE = 200, 1e-6


def interval_edges(threshold: float) -> NDArray[np.float64]:
    """The edges, symmetric about 0, of intervals on which g is constant. The threshold is one of them."""
    cuts = np.unique([*_REACHES, np.clip(threshold, _REACHES[0], _REACHES[-1])])
    return np.concatenate([-cuts[::-1], cuts])


@threadpool_limits.wrap(limits=1)  # the products are small, and BLAS's idle threads would spin
def learn_densities(likelihoods: NDArray[np.float64], edges: NDArray[np.float64]) -> NDArray[np.float64]:
    """(case, interval) values of g, from (case, gene, interval) integrals of the genes' likelihoods of a change.

    The cases are alike, so each starts from the weights of the last.
    """
    lower = np.concatenate([[-_REACHES[0]], -_REACHES[1:], 0 * _REACHES[1:]])[:, None]
    upper = np.concatenate([[_REACHES[0]], 0 * _REACHES[1:], _REACHES[1:]])[:, None]
    overlap = np.diff(np.clip(edges[None, :], lower, upper), axis=1)
    densities = overlap / np.diff(edges)[None, :] / (upper - lower)
    weights = list[NDArray]()
    for likelihood in likelihoods:
        weights.append(_mixture_weights(likelihood @ densities.T, weights[-1] if weights else None))
    found = np.array(weights)
    steady = found @ ((upper - lower) <= _STEADY)
    lacking = np.maximum(_LEAST_STEADY - steady, 0) / np.maximum(1 - steady, 1 - _LEAST_STEADY)
    return (1 - lacking) * (found @ densities) + lacking * densities[:1]


def beyond(masses: NDArray[np.float64], edges: NDArray[np.float64], threshold: float) -> NDArray[np.float64]:
    """(2, ..., gene): the shares of (..., gene, interval) ``masses`` above ``threshold``, and below minus that."""
    above = edges[:-1] >= min(threshold, _REACHES[-2]) if threshold else edges[:-1] > 0
    return np.array([masses @ above, masses @ above[::-1]]) / masses.sum(axis=-1)[None]


def _mixture_weights(likelihood: NDArray, start: NDArray | None = None) -> NDArray:
    """The weights that best explain (gene, component) likelihoods.

    Newton's method on their logs takes tens of steps, where expectation-maximisation takes thousands. They need no
    constraint, because ``gain`` is highest where they sum to 1.
    """
    size, components = likelihood.shape
    extra = np.full(components, 1 / components)
    extra[0] = _UNCHANGED_GENES
    weights, total = np.full(components, 1 / components) if start is None else start, size + extra.sum()

    def gain(weights: NDArray) -> float:
        return np.log(likelihood @ weights).sum() + extra @ np.log(weights) - total * weights.sum()

    # The curvature only steers the steps, so single precision serves it. Likelihoods near its least would be slow.
    rough, reached = np.maximum(likelihood, 1e-15).astype(np.float32), gain(weights)
    for _ in range(_MOST_STEPS):
        inverse = 1 / (likelihood @ weights)
        slope = inverse @ likelihood * weights + extra - total * weights
        scaled = rough * inverse.astype(np.float32)[:, None]
        curvature = scaled.T @ scaled * np.outer(weights, weights)
        step = np.linalg.solve(curvature + np.diag(extra - np.minimum(slope, 0)), slope)
        if slope @ step < _TOLERANCE:  # about twice the log likelihood that is left to gain
            break
        step, before = step / max(1, np.abs(step).max() / 2), reached
        while (reached := gain(weights * np.exp(step))) < before:
            step /= 2
        weights = weights * np.exp(step)
    return weights / weights.sum()
