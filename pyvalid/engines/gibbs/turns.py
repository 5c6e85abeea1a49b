"""Metropolis decisions that depend on each other only through a running total.

Each row of ``moves`` is a margin and a change to the total. A move is accepted if its margin, plus the rise in
``height`` of the total, is positive. Both ways of working that out give the last total and the same decisions.
"""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from pyvalid.engines.gibbs.moves import choose

type Height = Callable[[Array], Array]


def decide_in_turn(height: Height, total: Array, moves: Array) -> tuple[Array, Array]:
    return lax.platform_dependent(total, moves, cpu=partial(one_by_one, height), default=partial(all_at_once, height))


def one_by_one(height: Height, total: Array, moves: Array) -> tuple[Array, Array]:
    def decide(running: tuple[Array, Array], move: Array) -> tuple[tuple[Array, Array], Array]:
        moved = running[0] + move[1]
        accept = move[0] + (raised := height(moved)) > running[1]
        return choose(accept, (moved, raised), running), accept

    (total, _), accept = lax.scan(decide, (total, height(total)), moves)
    return total, accept


def all_at_once(height: Height, total: Array, moves: Array) -> tuple[Array, Array]:
    """For a GPU, where a long loop is slow: decide all again, given the last decisions, until none changes.

    Every pass settles at least one more from the front, and in practice a few passes settle all.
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
