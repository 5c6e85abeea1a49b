"""One Metropolis-Hastings proposal for every block: many independent units of a few coordinates each.

Each unit has a centre and a covariance, fitted in warm-up. At each step it takes, at random, an independent draw of
that shape or a random-walk step of random length (which works even where the fit is poor). Either is a valid kernel
by itself. The independent draws are logistic, and now and then far wider, to reach long tails.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

# The share of independent draws of each width. Each is three times the next.
_WIDTHS = {9: 0.01, 3: 0.04, 1: 0.95}
# A logistic of this scale is the closest to a standard Normal.
_LOGISTIC = 0.58
_SHORTEST_WALK, _LONGEST_WALK = 0.1, 2.5
_FIRST_WALK_SHARE, _LEAST_WALK_SHARE = 0.3, 0.05
# A refit counts the previous covariance as this many draws, which keeps a unit that did not move from freezing.
_PRIOR_DRAWS = 4
# Fences stand this many interquartile ranges outside the quartiles, which are found from about this many draws.
_FENCE, _QUARTILE_DRAWS = 3.0, 48


class Proposal(NamedTuple):
    centre: NDArray
    """(coordinate, unit)"""
    factor: NDArray
    """(coordinate, coordinate, unit) lower Cholesky factor of the covariance."""
    walk_share: NDArray

    @classmethod
    def diagonal(cls, centre: Sequence[NDArray], sd: Sequence[NDArray]) -> Self:
        return cls(np.array(centre), np.eye(len(sd))[:, :, None] * np.array(sd), np.array(_FIRST_WALK_SHARE))

    def refit(self, draws: Sequence[NDArray]) -> Self:
        """Fit to each coordinate's (draw, unit) history. The more draws, the less need for random walks.

        The scatter is about the old centre, which widens the proposal along the way that a unit is still travelling.
        """
        gaps = [_fenced(values) - old.astype(values.dtype) for values, old in zip(draws, self.centre, strict=True)]
        centre = self.centre + [gap.mean(axis=0, dtype=float) for gap in gaps]
        scatter = np.array([[np.einsum("du,du->u", one, other, dtype=float) for one in gaps] for other in gaps]).T
        previous = np.einsum("acu,bcu->uab", self.factor, self.factor)
        weight = len(draws[0]) + _PRIOR_DRAWS
        factor = np.linalg.cholesky((scatter + _PRIOR_DRAWS * previous) / weight).transpose(1, 2, 0)
        walk_share = np.clip(10 / weight, _LEAST_WALK_SHARE, _FIRST_WALK_SHARE)
        return type(self)(centre, np.ascontiguousarray(factor), np.array(walk_share))

    def with_units(self, change: Callable[[NDArray], NDArray]) -> Self:
        """With a change, such as a slice, made to each array whose last axis is the units'."""
        return self._replace(centre=change(self.centre), factor=change(self.factor))

    def noise(self, rng: np.random.Generator, steps: int, block: int) -> NDArray:
        """Random bits for each block of units in each of some steps.

        They come from NumPy, which is faster at this than XLA and compiles nothing.
        """
        shape = (steps * -(-self.centre.shape[1] // block), len(self.centre) + 2, block)
        size = math.prod(shape)
        return rng.bit_generator.random_raw((size + 1) // 2).view(np.uint32)[:size].reshape(shape)


def _fenced(draws: NDArray) -> NDArray:
    """Pull in the outliers of (draw, unit) values. One trip far into a tail would make a proposal far too wide."""
    if len(draws) < 2 * _QUARTILE_DRAWS:  # Early in warm-up the far draws are the way to the posterior.
        return draws
    ordered = np.sort(draws[:: len(draws) // _QUARTILE_DRAWS].T.copy())
    low, high = ordered[:, len(ordered.T) // 4], ordered[:, -1 - len(ordered.T) // 4]
    return np.clip(draws, low - _FENCE * (high - low), high + _FENCE * (high - low))


def propose(current: Sequence[Array], proposal: Proposal, noise: Array) -> tuple[list[Array], Array]:
    """New coordinates x', and each unit's log acceptance threshold, log u + log q(x') - log q(x) with u uniform.

    A unit's move is accepted if log p(x') - log p(x) exceeds its threshold. q is the density of the independent draws.
    A random walk is symmetric, so its threshold is log u.
    """
    # Single precision puts the threshold within 1e-5 for a unit that is within 30 sds of its centre.
    kind, accept = (_uniform(noise[row]) for row in (0, 1))
    share = jnp.asarray(proposal.walk_share, jnp.float32)
    walk = kind < share
    scale = _SHORTEST_WALK + (_LONGEST_WALK - _SHORTEST_WALK) * (kind / share) ** 3
    edge = share
    for width, part in _WIDTHS.items():
        scale, edge = jnp.where(kind >= edge, width, scale), edge + part * (1 - share)
    new_scores = [scale * jnp.log(_uniform(noise[row]) / _uniform(~noise[row])) for row in range(2, len(noise))]

    proposed: list[Array] = []
    old_scores: list[Array] = []
    for row, value in enumerate(current):
        factor = [proposal.factor[row, column] * _LOGISTIC for column in range(row + 1)]
        explained = sum(factor[column] * old_scores[column] for column in range(row))
        old_scores.append(((value - proposal.centre[row] - explained) / factor[row]).astype(jnp.float32))
        step = sum(factor[column] * new_scores[column] for column in range(row + 1))
        proposed.append(jnp.where(walk, value, proposal.centre[row]) + step)
    (new_tail, new_rest), (old_tail, old_rest) = _density(new_scores), _density(old_scores)
    threshold = jnp.log(accept * jnp.where(walk, 1, new_rest / old_rest)) + jnp.where(walk, 0, new_tail - old_tail)
    # Joined to the target's arithmetic, this would make one loop too large for XLA to vectorise.
    return lax.optimization_barrier((proposed, threshold.astype(float)))


def _uniform(bits: Array) -> Array:
    return (bits.astype(jnp.float32) + 0.5) / 2.0**32


def _density(scores: Sequence[Array]) -> tuple[Array, Array]:
    """That of the independent draws, as exp(a) b. Its widest tail is in a, so b never underflows.

    A logistic of scale w has the density t / (w (1 + t)^2) at z, where t = exp(-|z| / w).
    """
    logs = [-jnp.abs(score) / max(_WIDTHS) for score in scores]
    tails = [jnp.exp(log) for log in logs]
    rest, relative = jnp.zeros((), jnp.float32), jnp.ones((), jnp.float32)
    for width, share in _WIDTHS.items():
        rest += share / width ** len(scores) * relative / math.prod([1 + tail for tail in tails]) ** 2
        relative, tails = relative * math.prod(tails) ** 2, [tail**3 for tail in tails]
    return jnp.asarray(sum(logs)), rest
