"""Sums of log(1 + x), which are most of the likelihood's work.

On a CPU, plain arithmetic gives these logarithms to the same accuracy as XLA's own, in under half the time.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pyvalid.models.backend import jax_setup  # noqa: F401

_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
# Added to the bits of a number, this carries into the exponent exactly when the mantissa is sqrt(2) or more.
_CARRY = int(np.float64(1).view(np.int64) - np.sqrt(0.5).view(np.int64))
# The first term that is left out is below 1e-15 of the sum.
_TERMS = 9


def log1p(x: Array) -> Array:
    """log(1 + x) for x from 0 to 1e300.

    Write 1 + x = 2^e (1 + f), with 1 + f within a factor of sqrt(2) of 1. With s = f / (2 + f),

        log(1 + x) = e log 2 + 2 (s + s^3 / 3 + s^5 / 5 + ...).
    """
    biased = lax.shift_right_logical(lax.bitcast_convert_type(1 + x, jnp.int64) + _CARRY, np.int64(_MANTISSA_BITS))
    shrink = lax.bitcast_convert_type((2 * _EXPONENT_BIAS - biased) << _MANTISSA_BITS, jnp.float64)
    f = x * shrink + (shrink - 1)  # x itself where e is 0, so a small x loses no digits
    s, series = f / (2 + f), jnp.asarray(2 / (2 * _TERMS - 1))
    for term in range(_TERMS - 2, -1, -1):
        series = series * (s * s) + 2 / (2 * term + 1)
    return s * series + (biased.astype(jnp.int32) - _EXPONENT_BIAS) * np.log(2)


type Weights = tuple[Array, Array | None, Array | None]
"""A (row, column) table, plus the outer product of two vectors if they are given."""


@jax.custom_jvp
def column_sums(weights: Weights, rows: Array, columns: Array) -> Array:
    """For each column c, the sum over r of weights[r, c] log(1 + rows[r] columns[c])."""
    return lax.platform_dependent(weights, rows, columns, cpu=_row_by_row, default=_all_rows)


@column_sums.defjvp
def _differentiate(values: Any, changes: Any) -> Any:
    return jax.jvp(_all_rows, values, changes)


def _all_rows(weights: Weights, rows: Array, columns: Array) -> Array:
    table, by_row, by_column = weights
    if by_row is not None and by_column is not None:
        table = table + by_row[:, None] * by_column[None, :]
    return (table * jnp.log1p(rows[:, None] * columns[None, :])).sum(axis=0)


def _row_by_row(weights: Weights, rows: Array, columns: Array) -> Array:
    table, by_row, by_column = weights

    def add(total: Array, row: tuple[Array, Array | None, Array]) -> tuple[Array, None]:
        weight, extra, factor = row
        return total + (weight if extra is None else weight + extra * by_column) * log1p(factor * columns), None

    return lax.scan(add, jnp.zeros_like(columns), (table, by_row, rows))[0]
