"""NUTS for a program whose genes are independent: each has its own step size, mass matrix and length of run."""

import math
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray
from numpyro.infer.hmc import hmc

from pyvalid.data.counts import Counts
from pyvalid.engines.chains import CHAINS, Draws, allocate
from pyvalid.engines.lanes import InLanes, LaneRunner, Tree, put, random_keys, take
from pyvalid.engines.positions import Space
from pyvalid.engines.settings import Settings
from pyvalid.models.model import Model, Program
from pyvalid.posterior.convergence import Convergence
from pyvalid.posterior.fit import Fit, Run
from pyvalid.support.errors import EngineError, some

_WARMUP = 200
_STRIDE = 50
_DRAWS_PER_ESS = 4
# A gene that has not converged goes on, with its draws this many iterations apart.
_LONGER = (3, 9, 27)
_JUMPS_TRIED = 6


def sample_plainly(model: Model, counts: Counts, settings: Settings) -> Fit:
    """NumPyro's defaults, as in the second paper: the model's own coordinates, a blind start, and no jumps."""
    program = model.program(counts)
    return sample_genes(model, counts, settings, program.natural or program, time.perf_counter(), plain=True)


def sample_genes(
    model: Model, counts: Counts, settings: Settings, program: Program, began: float, *, plain: bool = False
) -> Fit:
    n_genes, n_chains = len(counts.genes), settings.chains or CHAINS
    strides = math.ceil((_WARMUP if settings.warmup is None else settings.warmup) / _STRIDE)
    length = settings.draws or max(_STRIDE, math.ceil(_DRAWS_PER_ESS * settings.min_ess / n_chains))
    start, advance = _compile(program.model, tuple(model.parameters), program.rough, strides * _STRIDE, plain)
    draws = allocate({name: np.empty((1, n_genes), np.float32) for name in model.parameters}, n_chains, length)
    gene = np.repeat(np.arange(n_genes), n_chains)
    divergences, thins = np.zeros(n_genes, dtype=int), np.full(n_genes, settings.thin or 1)

    with LaneRunner("plain nuts" if plain else "nuts", model, counts, settings) as runner:
        runner.expect(2 * len(gene), "warming up")
        keys = random_keys(settings.generators(1)[0], len(gene))
        state = start(runner, program, gene, (take(dict(program.start), gene), keys))
        if (broken := ~np.isfinite(state.potential_energy)).any():
            names = some(counts.genes[np.unique(gene[broken])])
            raise EngineError(f"The log density of {names} is not finite where NUTS starts. Check the priors.")
        state, _ = advance(runner, program, gene, state, strides)

        def sample(genes: NDArray, note: str) -> None:
            lanes = np.flatnonzero(np.isin(gene, genes))
            runner.expect(len(lanes) * math.ceil(length / _STRIDE), note)
            moving, divergences[genes] = take(state, lanes), 0
            for first in range(0, length, _STRIDE):
                moving, (values, diverged) = advance(runner, program, gene[lanes], moving, int(thins[genes[0]]))
                divergences[genes] += diverged.reshape(len(genes), -1).sum(axis=1)
                for name, block in values.items():
                    block = block.reshape(len(genes), n_chains, -1).transpose(1, 2, 0)
                    draws[name][:, first : first + _STRIDE, genes] = block[:, : length - first]
            put(state, lanes, moving)

        sample(np.arange(n_genes), "sampling")
        convergence = Convergence.of(draws, min_ess=settings.min_ess, workers=settings.workers)
        for factor in _LONGER if settings.draws is None else ():
            if len(slow := np.flatnonzero(convergence.unconverged_genes(draws))):
                thins[slow] = factor * (settings.thin or 1)
                sample(slow, f"sampling on for {len(slow):,} genes")
                _update(convergence, draws, slow)

    affected = counts.genes[divergences > 0.01 * n_chains * length * thins]
    run = Run(
        engine="nuts",
        seed=settings.seed,
        warmup=strides * _STRIDE,
        thin=settings.thin or 1,
        seconds=time.perf_counter() - began,
        notes=(f"Over 1% of NUTS's trajectories diverged for {some(affected)}, so it may have missed a tail there.",)
        * (len(affected) > 0),
        details={"divergences": int(divergences.sum()), "gene_thin": thins.tolist()},
    )
    return Fit.from_arrays(draws, model, counts, run, convergence=convergence)


def _update(convergence: Convergence, draws: Draws, genes: NDArray) -> None:
    fresh = Convergence.of({name: block[:, :, genes] for name, block in draws.items()}, min_ess=convergence.min_ess)
    put((convergence.ess, convergence.rhat), genes, (fresh.ess, fresh.rhat))


@lru_cache(maxsize=16)
def _compile(
    model: Callable[..., None], names: tuple[str, ...], rough: tuple[str, ...], warmup: int, plain: bool
) -> tuple[InLanes, InLanes]:
    """Start a chain; and advance it by a stride of draws, each a given number of iterations after the last."""
    tuning = {} if plain else {"step_size": 0.3, "dense_mass": True, "max_tree_depth": 6, "target_accept_prob": 0.85}

    def start(args: tuple[Any, ...], own: Tree, _: Tree) -> Any:
        space, (scatter, key) = Space(model, args), jax.random.split(own[1])
        position = jax.random.uniform(scatter, (space.size,), minval=-2, maxval=2) + (0 if plain else space.at(own[0]))
        return hmc(space.energy)[0](position, warmup, rng_key=key, **tuning)

    def advance(args: tuple[Any, ...], state: Any, thin: Array) -> Any:
        space = Space(model, args)
        initialise, step = hmc(space.energy)
        initialise(state.z, warmup, rng_key=state.rng_key, **tuning)  # only for its side effect: to set up `step`

        def iterate(_: int, carry: tuple[Any, Array]) -> tuple[Any, Array]:
            state = step(carry[0] if plain or not rough else _jump(space, rough, carry[0]))
            return state, carry[1] + state.diverging

        def draw(state: Any, _: None) -> Any:
            state, diverged = lax.fori_loop(0, thin, iterate, (state, jnp.zeros((), int)))
            return state, (state.z, diverged)

        state, (positions, diverged) = lax.scan(draw, state, length=_STRIDE)
        values = jax.vmap(space.values)(positions)
        return state, ({name: values[name].astype(jnp.float32) for name in names}, diverged)

    return InLanes(start), InLanes(advance)


def _jump(space: Space, rough: tuple[str, ...], state: Any) -> Any:
    """Choose between the rough sites' values and fresh ones from their prior, by likelihood. This step is exact."""
    key, proposing = jax.random.split(state.rng_key)
    places = space.places(rough)
    uniform = jax.random.uniform(proposing, (_JUMPS_TRIED + 1, len(places) + 1), minval=1e-12)
    positions = jnp.tile(state.z, (_JUMPS_TRIED + 1, 1)).at[1:, places].set(jax.scipy.special.logit(uniform[1:, 1:]))
    energies = jnp.append(state.potential_energy, jax.vmap(space.energy)(positions[1:]))
    log_weight = -energies - jax.scipy.stats.logistic.logpdf(positions[:, places]).sum(axis=1)
    position = positions[jnp.nanargmax(log_weight - jnp.log(-jnp.log(uniform[:, 0])))]
    energy, gradient = jax.value_and_grad(space.energy)(position)
    return state._replace(z=position, potential_energy=energy, z_grad=gradient, rng_key=key)
