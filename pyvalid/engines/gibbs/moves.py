"""Pieces that the gene and the cell updates share."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from pyvalid.engines.gibbs.state import State
from pyvalid.models.basics.density import Density


def choose[Tree](accept: Array, proposed: Tree, current: Tree) -> Tree:
    """Take ``proposed`` where ``accept`` holds."""
    return jax.tree.map(lambda new, old: old if new is old else jnp.where(accept, new, old), proposed, current)


def positive(margin: Array) -> Array:
    """``margin > 0``, worked out once. XLA would otherwise work the margin out again for each array that it decides."""
    return lax.optimization_barrier(margin) > 0


def move_mu(state: State, log_mu: Array, density: Density) -> State:
    """Set mu, and keep the trend in step with it."""
    return state._replace(log_mu=log_mu, trend=density.trend(log_mu, state.beta) if density.regression else state.trend)


def shift_scale(state: State, shift: Array, density: Density) -> State:
    """Multiply every mu by exp(shift) and divide every nu by it, which leaves the genes' likelihood as it was."""
    return move_mu(state, state.log_mu + shift, density)._replace(
        log_kappa=state.log_kappa - shift, log_nu=state.log_nu - shift
    )
