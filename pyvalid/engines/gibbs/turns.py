"""Metropolis decisions that depend on each other only through a running total.

Each row of ``moves`` is a margin and a change to the total. A move is accepted if its margin, plus the rise in
``height`` of the total, is positive.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

type Height = Callable[[Array], Array]


def decide_in_turn(height: Height, total: Array, moves: Array) -> tuple[Array, Array]:
    """The last total and the decisions, as if they were taken one by one.

    Such a loop is slow, so all are decided again, given the last decisions, until none changes. Every pass settles at
    least one more from the front, and in practice a few passes settle all.
    """
    margin, change = moves.T

    def totals(accept: Array) -> Array:
        return total + jnp.concatenate([jnp.zeros(1), jnp.where(accept, change, 0.0)]).cumsum()

    def decide(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        before = totals(carry[0])[:-1]
        accept = margin + height(before + change) > height(before)
        return accept, (accept != carry[0]).any()

    accept, _ = lax.while_loop(lambda carry: carry[1], decide, (margin > 0, jnp.array(True)))
    return totals(accept)[-1], accept
