"""Engine ``nuts``: NumPyro's No-U-Turn sampler on any model's NumPyro program."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import jax
import numpy as np
from jax import lax
from numpyro.infer.hmc import hmc

from pyvalid.data.counts import Counts
from pyvalid.engines.chains import CHAINS, Chain, Runner
from pyvalid.engines.nuts_genes import sample_genes
from pyvalid.engines.positions import Space
from pyvalid.engines.settings import Settings
from pyvalid.models.jax_setup import compiler_options
from pyvalid.models.model import Model, Values
from pyvalid.posterior.fit import Fit, Run
from pyvalid.support.errors import EngineError

_WARMUP = 300
_STRIDE = 10
_TARGET_ACCEPTANCE = 0.85


def sample(model: Model, counts: Counts, settings: Settings) -> Fit:
    """Sample the posterior of a resolved model."""
    began = time.perf_counter()
    program = model.program(counts)
    if program.independent:
        return sample_genes(model, counts, settings, program, began)
    strides = math.ceil((_WARMUP if settings.warmup is None else settings.warmup) / _STRIDE)
    start, advance = _compile(program.model, tuple(model.parameters), strides * _STRIDE)
    args = jax.device_put(program.args)
    generators = settings.generators(settings.chains or CHAINS)
    with Runner("nuts", model, counts, settings) as runner:
        runner.expect(strides * _STRIDE * len(generators), "warming up")
        starts = [start(args, dict(program.start), int(rng.integers(2**31))) for rng in generators]
        if not all(np.isfinite(state.potential_energy) for state in starts):
            raise EngineError("The model's log density is not finite where NUTS starts. Check the priors.")
        advance(args, starts[0])  # compile once, ahead of the threads
        chains = [
            _Chain((state, 0), rng, partial(advance, args)) for state, rng in zip(starts, generators, strict=True)
        ]

        def warm_up(chain: _Chain) -> Values:
            for _ in islice(chain, strides):
                runner.tick(_STRIDE)
            chain.state = chain.state[0], 0
            return {}

        runner.map(
            lambda i: runner.stretch(i, chains[i], strides * _STRIDE, partial(warm_up, chains[i])), range(len(chains))
        )
        draws, thin, convergence = runner.collect(chains, per_ess=4)
    divergences = sum(int(chain.state[1]) for chain in chains)
    run = Run(
        engine="nuts",
        seed=settings.seed,
        warmup=strides * _STRIDE,
        thin=thin,
        seconds=time.perf_counter() - began,
        notes=(f"{divergences:,} of NUTS's trajectories diverged, so it may have missed a tail.",) * (divergences > 0),
        details={"divergences": divergences},
    )
    return Fit.from_arrays(draws, model, counts, run, convergence=convergence)


@dataclass(eq=False)
class _Chain(Chain):
    """Its state is NumPyro's, with a count of divergences."""

    advance: Callable[[Any], Any]

    def __iter__(self) -> Iterator[Values]:
        while True:
            state, (values, diverged) = self.advance(self.state[0])
            self.state = state, self.state[1] + int(np.asarray(diverged).sum())
            yield jax.tree.map(np.asarray, values)


@lru_cache(maxsize=8)
def _compile(model: Callable[..., None], names: tuple[str, ...], warmup: int) -> tuple[Any, Any]:
    """Two programs that take the data as arguments, so that replicates share them: start a chain, and advance it.

    NumPyro's ``MCMC`` class is not used because it starts each chain operation by operation, which takes seconds.
    """

    def begin(initialise: Any, position: Any, key: Any) -> Any:
        return initialise(position, warmup, step_size=0.2, target_accept_prob=_TARGET_ACCEPTANCE, rng_key=key)

    def start(args: Any, known: dict[str, Any], seed: int) -> Any:
        space = Space(model, args)
        scatter, key = jax.random.split(jax.random.PRNGKey(seed))
        position = space.at(known) + jax.random.uniform(scatter, (space.size,), minval=-2, maxval=2)
        return begin(hmc(space.energy)[0], position, key)

    def advance(args: Any, state: Any) -> Any:
        space = Space(model, args)
        initialise, step = hmc(space.energy)
        begin(initialise, state.z, state.rng_key)  # only for its side effect, which is to set up `step`

        def iterate(state: Any, _: None) -> Any:
            state = step(state)
            values = space.values(state.z)
            return state, ({name: values[name] for name in names}, state.diverging)

        return lax.scan(iterate, state, length=_STRIDE)

    return jax.jit(start, compiler_options=compiler_options()), jax.jit(advance, compiler_options=compiler_options())
