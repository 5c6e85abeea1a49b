"""One Metropolis-Hastings proposal for every block: many independent units of a few coordinates each.

Each unit has a centre and a covariance, fitted in warm-up. At each step it takes, at random, an independent draw from
a Student t of that shape, the same three times as wide (to reach long tails), or a random-walk step of random length
(which works even where the fit is poor). Each of the three is a valid kernel by itself.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

_WALK_SHARE = 0.12
_WIDE_SHARE = 0.08
_WIDE_SCALE = 3.0
_SHORTEST_WALK, _LONGEST_WALK = 0.1, 2.5
# The t has 4 degrees of freedom. This scale gives the best acceptance on a Normal target of the fitted covariance.
_T_SCALE = 0.92
# A refit counts the previous covariance as this many draws, which keeps a unit that did not move from freezing.
_PRIOR_DRAWS = 4


class Proposal(NamedTuple):
    centre: NDArray
    """(coordinate, unit)"""
    factor: NDArray
    """(coordinate, coordinate, unit) lower Cholesky factor of the covariance."""

    @classmethod
    def diagonal(cls, centre: Sequence[NDArray], sd: Sequence[NDArray]) -> Self:
        return cls(np.array(centre), np.eye(len(sd))[:, :, None] * np.array(sd))

    def refit(self, draws: Sequence[NDArray]) -> Self:
        """Fit to each coordinate's (draw, unit) history."""
        centre = np.array([values.mean(axis=0) for values in draws], dtype=float)
        centred = np.array([values - mean for values, mean in zip(draws, centre, strict=True)])
        scatter = np.einsum("adu,bdu->uab", centred, centred)
        previous = np.einsum("acu,bcu->uab", self.factor, self.factor)
        covariance = (scatter + _PRIOR_DRAWS * previous) / (len(draws[0]) + _PRIOR_DRAWS)
        return type(self)(centre, np.ascontiguousarray(np.linalg.cholesky(covariance).transpose(1, 2, 0)))


class StepNoise(NamedTuple):
    """The random numbers of one step. They come from NumPy, which is faster at this than XLA and compiles nothing."""

    normal: Array
    uniform: Array

    @classmethod
    def draw(cls, rng: np.random.Generator, repeats: tuple[int, ...], proposal: Proposal) -> Self:
        size, units = proposal.centre.shape
        return cls(rng.standard_normal((*repeats, size, units)), rng.random((*repeats, 4, units)))  # type: ignore[arg-type]


def propose(current: Sequence[Array], proposal: Proposal, noise: StepNoise) -> tuple[list[Array], Array]:
    """New coordinates, and for each unit the rise in log density that it must exceed to be accepted."""
    kind, first, second, accept = (noise.uniform[row] for row in range(4))
    walk = kind < _WALK_SHARE
    walk_scale = _SHORTEST_WALK * jnp.exp(kind * (np.log(_LONGEST_WALK / _SHORTEST_WALK) / _WALK_SHARE))
    scale = jnp.where(walk, walk_scale, jnp.where(kind < _WALK_SHARE + _WIDE_SHARE, _WIDE_SCALE, _T_SCALE))
    stretch = jnp.sqrt(-2 / jnp.log(first * second))  # 4 over a chi-squared on 4 degrees of freedom
    new_scores = [noise.normal[row] * stretch for row in range(len(current))]

    proposed: list[Array] = []
    old_scores: list[Array] = []
    for row, value in enumerate(current):
        factor = [proposal.factor[row, column] * scale for column in range(row + 1)]
        explained = sum(factor[column] * old_scores[column] for column in range(row))
        old_scores.append((value - proposal.centre[row] - explained) / factor[row])
        step = sum(factor[column] * new_scores[column] for column in range(row + 1))
        proposed.append(jnp.where(walk, value, proposal.centre[row]) + step)

    old, new = (4 + sum(score**2 for score in scores) for scores in (old_scores, new_scores))
    return proposed, jnp.log(accept) + jnp.where(walk, 0.0, (4 + len(current)) / 2 * jnp.log(old / new))
