"""The compiled parts of variational inference, each for one unit: a gene, or a whole program."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array, lax
from numpyro import handlers
from numpyro.infer import SVI, Trace_ELBO, init_to_median
from numpyro.optim import Adam

from pyvalid.engines import INITS
from pyvalid.engines.lanes import InLanes, Tree
from pyvalid.engines.positions import Space
from pyvalid.engines.vi.guides import Guide, Params
from pyvalid.models.basics.trend import AnyArray
from pyvalid.models.program import GENE_LOG_DENSITY

STRIDE = 50


class OptimiserState(NamedTuple):
    """An optimisation after a window of steps. Between kernels its arrays are NumPy's, with a row for each lane."""

    adam: Any
    key: Array
    rate: AnyArray
    last: Params
    average: Params
    """The guide's parameters after the window's last step, and averaged over it."""
    loss: AnyArray
    loss_error: AnyArray
    """The window's mean of minus the ELBO, and its standard error."""
    movement: Array
    """How far the average guide is from the last window's, in its own sds."""


class Kernels(NamedTuple):
    start: dict[str, InLanes]
    """One for each way to initialise."""
    optimise: InLanes
    draw: InLanes


@lru_cache(maxsize=16)
def kernels(
    model: Callable[..., None],
    names: tuple[str, ...],
    groups: tuple[tuple[str, tuple[str, ...]], ...],
    multimodal: tuple[str, ...],
    structured: bool,
) -> Kernels:
    def set_up(args: tuple[Any, ...]) -> tuple[Space, Guide]:
        space = Space(model, args, [site for _, sites in groups for site in sites])
        return space, Guide.over(space, [sites for _, sites in groups], structured)

    def starter(init: str) -> InLanes:
        def start(args: tuple[Any, ...], own: Tree, _: Tree) -> OptimiserState:
            (space, guide), (known, key, scatter, place) = set_up(args), own
            choosing, key = jax.random.split(key)
            reach = 2.0 if init == "uniform" else scatter
            position = reach * jax.random.uniform(choosing, (space.size,), minval=-1, maxval=1)
            if init in ("estimate", "median"):
                position += space.at(known if init == "estimate" else init_to_median, choosing)
            if len(places := space.places(multimodal)):
                elsewhere = jax.scipy.special.logit(place)
                position = position.at[places].set(jnp.where(scatter > 0, elsewhere, position[places]))
            params, nothing = guide.first(position), jnp.full((), jnp.inf, float)
            return OptimiserState(Adam(0.0).init(params), key, nothing, params, params, nothing, nothing, nothing)

        return InLanes(start)

    def optimise(args: tuple[Any, ...], before: OptimiserState, common: Tree) -> OptimiserState:
        """A window of Adam steps up the ELBO, E_q[log p(z, counts) - log q(z)], which is down KL(q || posterior).

        Each step differentiates one draw z = push(params, noise). There is no test of acceptance, so the result is the
        nearest guide to the posterior and not the posterior. A step whose loss is not finite is skipped.
        """
        (space, guide), (steps, plain) = set_up(args), common
        optimiser = Adam(before.rate, b2=jnp.where(plain, 0.999, 0.99))
        svi = _svi(space, guide, before.last, optimiser, plain)
        state = svi.init(before.key)._replace(optim_state=before.adam)

        def step(_: int, carry: Any) -> Any:
            state, total, sums = carry
            state, loss = svi.stable_update(state)
            sums += jnp.where(jnp.isfinite(loss), jnp.array([1, loss, loss**2]), 0)
            return state, jax.tree.map(jnp.add, total, svi.get_params(state)), sums

        zero = jax.tree.map(jnp.zeros_like, before.last)
        state, total, (count, losses, squares) = lax.fori_loop(0, steps, step, (state, zero, jnp.zeros(3)))
        average = jax.tree.map(lambda values: values / steps, total)
        loss = jnp.where(count > steps / 2, losses / count, jnp.inf)
        error = jnp.sqrt(jnp.maximum(squares / count - loss**2, 0) / count)
        movement = _movement(guide, before.average, average)
        return OptimiserState(
            state.optim_state, state.rng_key, before.rate, svi.get_params(state), average, loss, error, movement
        )

    def draw(args: tuple[Any, ...], own: Tree, genes_only: Array) -> Tree:
        """A stride of draws, with log p - log q of the whole unit and of each gene in it."""
        (space, guide), (params, key) = set_up(args), own
        gene_sites = dict(groups).get("gene", ())
        moves = jnp.where(genes_only, np.isin(np.arange(space.size), space.places(gene_sites)), True)

        def one(noise: Array) -> Tree:
            position = guide.push(params, noise * moves)
            values, log_q = space.values(position), guide.log_density(params, position)
            ratios = {"unit": -space.energy(position) - log_q.sum()}
            if gene_sites and GENE_LOG_DENSITY in values:
                ratios["gene"] = values[GENE_LOG_DENSITY] - guide.split(log_q)[list(dict(groups)).index("gene")].sum(0)
            return {name: values[name].astype(jnp.float32) for name in names}, ratios

        return lax.map(one, _normal(key, (STRIDE, space.size)))

    return Kernels({init: starter(init) for init in INITS}, InLanes(optimise), InLanes(draw))


def _normal(key: Array, shape: tuple[int, ...]) -> Array:
    return jax.random.normal(key, shape, jnp.float32).astype(float)


def _svi(space: Space, guide: Guide, first: Params, optimiser: Adam, plain: Array) -> SVI:
    def target() -> None:
        position = numpyro.sample("position", dist.Normal().expand([space.size]).to_event(1).mask(False))
        with handlers.block():
            energy = space.energy(position)
        numpyro.factor("posterior", -energy)

    def approximation() -> None:
        params = {name: numpyro.param(name, value) for name, value in first.items()}
        position = guide.push(params, _normal(numpyro.prng_key(), (space.size,)))
        # Without the score term (Roeder et al. 2017) the gradient's noise vanishes as the guide becomes exact.
        held = jax.tree.map(lambda values: jnp.where(plain, values, lax.stop_gradient(values)), params)
        numpyro.sample("position", dist.Delta(position, guide.log_density(held, position).sum(), event_dim=1))

    return SVI(target, approximation, optimiser, Trace_ELBO())


def _movement(guide: Guide, old: Params, new: Params) -> Array:
    """The root-mean-square shift of draws made from the same noise, in the kind of block where it is largest."""
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (2, len(new["loc"])))
    shifts = jax.vmap(lambda noise: guide.push(new, noise) - guide.push(old, noise))(np.concatenate([probes, -probes]))
    squares = (shifts**2).mean(axis=0) * jnp.exp(-2 * new["log_scale"])
    return jnp.sqrt(jnp.array([part.mean() for part in guide.split(squares)]).max())
