"""The two families of guide, as maps from standard Normal noise to a program's positions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from pyvalid.engines.positions import Space

type Params = dict[str, Array]

_FIRST_SCALE = 0.1
# Sites that belong to no group are one full-rank block, unless there are more values than this.
_WIDEST = 200
_WIDEST_UNROLLED = 8


@dataclass(frozen=True)
class Guide:
    """position = loc + scale (I + lower) warp(noise). The mean-field guide has neither ``lower`` nor the warp.

    ``lower`` is strictly lower triangular within each gene, each cell and the rest. The warp, Jones and Pewsey's
    sinh-arcsinh, gives each coordinate a skew and a weight of tail.
    """

    blocks: tuple[tuple[int, int], ...]
    """(width, count) of each kind of block, in the order of the position."""
    structured: bool

    @classmethod
    def over(cls, space: Space, groups: Sequence[Sequence[str]], structured: bool) -> Self:
        blocks = [(len(sites), space.sizes[sites[0]]) for sites in groups]
        if rest := space.size - sum(width * count for width, count in blocks):
            blocks.append((rest, 1) if rest <= _WIDEST else (1, rest))
        return cls(tuple(blocks), structured)

    def first(self, position: Array) -> Params:
        params = {"loc": position, "log_scale": jnp.full_like(position, np.log(_FIRST_SCALE))}
        if self.structured:
            params |= {"skew": jnp.zeros_like(position), "tail": jnp.zeros_like(position)}
            params |= {f"lower_{at}": jnp.zeros((width, width, count)) for at, (width, count) in enumerate(self.blocks)}
        return params

    def split(self, flat: Array) -> list[Array]:
        """The (width, count) array of each kind of block."""
        parts = jnp.split(flat, np.cumsum([width * count for width, count in self.blocks])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.blocks, strict=True)]

    def push(self, params: Mapping[str, Array], noise: Array) -> Array:
        if self.structured:
            skew, tail = _shape(params)
            parts = self.split(_sinh((_arcsinh(noise) + skew) * tail))
            noise = jnp.concatenate([(x + _times(_lower(params, at), x)).ravel() for at, x in enumerate(parts)])
        return params["loc"] + jnp.exp(params["log_scale"]) * noise

    def log_density(self, params: Mapping[str, Array], position: Array) -> Array:
        """A term for each coordinate. Those of one block add up to the block's log density."""
        noise, log_slope = (position - params["loc"]) * jnp.exp(-params["log_scale"]), params["log_scale"]
        if self.structured:
            skew, tail = _shape(params)
            warped = jnp.concatenate([_solve(_lower(params, at), x).ravel() for at, x in enumerate(self.split(noise))])
            noise = _sinh(_arcsinh(warped) / tail - skew)
            log_slope += jnp.log(tail**2 * (1 + warped**2) / (1 + noise**2)) / 2
        return -(noise**2 + np.log(2 * np.pi)) / 2 - log_slope


def _shape(params: Mapping[str, Array]) -> tuple[Array, Array]:
    """Bounded, so that a noisy step cannot make wild draws."""
    skew, tail = (params[name] / jnp.sqrt(1 + params[name] ** 2) / 2 for name in ("skew", "tail"))
    return skew, 1 + tail


# XLA's own sinh and arcsinh guard against cases that cannot arise here, and take longer to compile and to run.
def _sinh(x: Array) -> Array:
    return (jnp.exp(x) - 1 / jnp.exp(x)) / 2


def _arcsinh(x: Array) -> Array:
    return jnp.log(x + jnp.sqrt(1 + x**2))


def _lower(params: Mapping[str, Array], at: int) -> Array:
    lower = params[f"lower_{at}"]
    return lower * (np.tri(len(lower), k=-1)[:, :, None] / np.sqrt(len(lower)))


def _times(lower: Array, x: Array) -> Array:
    return (lower * x[None]).sum(axis=1)


def _solve(lower: Array, y: Array) -> Array:
    """x such that x + lower x = y."""
    if len(y) > _WIDEST_UNROLLED:
        return solve_triangular(lower.transpose(2, 0, 1), y.T[:, :, None], lower=True, unit_diagonal=True)[:, :, 0].T
    for row in range(len(y) - 1):
        y = y - lower[:, row] * y[row][None]
    return y
