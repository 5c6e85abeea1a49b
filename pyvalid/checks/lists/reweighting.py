"""``prob`` from draws under the wide prior, with its Monte Carlo error.

The learned prior has most of its mass at no change. So a borderline call's prob turns on the posterior's far tail, near
0, where a chain seldom goes. A second chain is therefore tilted towards 0, and its draws are weighed back (umbrella
sampling). The posterior that is being checked shapes the tilt, but any tilt gives the same answer in the long run.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from pyvalid.checks.lists.gene_list import Floats, GeneList

# A tilt flattens this share of the fall in log density on the way to 0, and of no greater fall than this.
_FLATTENED, _DEEPEST = 0.9, 14.0
_KNOTS = 24
_EVEN = (np.arange(4000) + 0.5) / 4000


class Tilt(NamedTuple):
    """A term of the log density: a broken line in u, a weighted sum of the coefficients of the mean or of delta."""

    of_mean: Floats
    of_dispersion: Floats
    points: Floats
    heights: Floats

    @classmethod
    def level(cls, coefficients: int) -> Self:
        """One that changes nothing."""
        return cls(np.zeros(coefficients), np.zeros(coefficients), np.arange(_KNOTS, dtype=float), np.zeros(_KNOTS))

    @classmethod
    def towards_zero(cls, of: GeneList, gene: int) -> Self:
        """For a test of the mean or of the residual over-dispersion, whose change is u but for what genes share."""
        held, weights = of.evidence.marginal.select(np.array([gene])), of.change.weights
        points, log_density = held.points[0], held.log_density[0].astype(float)
        knots = np.sort(np.linspace(0, points[log_density.argmax()], _KNOTS))
        fall = np.minimum(log_density.max() - np.interp(knots, points, log_density), _DEEPEST)
        is_mean = of.test == "mean"
        return cls(weights * is_mean, weights * (not is_mean), knots - of.shared[gene], _FLATTENED * fall)

    def at(self, u: Floats) -> Floats:
        return np.interp(u, self.points, self.heights)


def reweighted(of: GeneList, gene: int, changes: Floats, tilt: Tilt | None = None) -> tuple[float, Floats]:
    """``prob`` by importance sampling, and each draw's influence on it.

    At each node prob = mean(w 1) / mean(w), where 1 marks a draw beyond the threshold, so a draw's influence is
    w (1 - prob) / mean(w). The standard error is the sd of that over the root of its effective sample size.
    """
    weights, beyond = of.weights(changes, gene)
    if tilt is not None:
        weights *= np.exp(-tilt.at(changes - of.shared[gene]))[None, :]
    weights /= weights.mean(axis=1, keepdims=True)
    at_nodes = (weights * beyond).mean(axis=1, keepdims=True)
    return float(of.evidence.probabilities @ at_nodes[:, 0]), of.evidence.probabilities @ (
        weights * (beyond - at_nodes)
    )


def expected_sd(of: GeneList, gene: int, tilt: Tilt | None = None) -> float:
    """The sd of the influence if the study's posterior is right. A chain that missed the tail would show too little."""
    held = of.evidence.marginal.select(np.array([gene]))
    if tilt is not None:
        held = replace(held, log_density=held.log_density + tilt.at(held.points - of.shared[gene]))
    return float(reweighted(of, gene, held.quantiles(_EVEN)[0], tilt)[1].std())
