"""NUTS for a whole program: a few chains, which run until they have converged."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import jax
import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.engines import CHAINS
from pyvalid.engines.chains import Chain, Runner, Sampled
from pyvalid.engines.nuts.kernel import Kernel, Tuning
from pyvalid.engines.settings import Settings
from pyvalid.models.backend.jax_setup import compiler_options
from pyvalid.models.backend.tracing import exclusive
from pyvalid.models.model import Model, Values
from pyvalid.models.program import Program
from pyvalid.support.errors import EngineError

_WARMUP = 300
_STRIDE = 10
_STARTS_TRIED = 100


def sample(model: Model, counts: Counts, settings: Settings, program: Program) -> Sampled:
    warmup = math.ceil((_WARMUP if settings.warmup is None else settings.warmup) / _STRIDE) * _STRIDE
    tuning = Tuning(step_size=0.2, target_accept_prob=program.acceptance)
    start, advance = _compile(Kernel(program.model, tuple(model.parameters), warmup, _STRIDE, tuning))
    args, generators = jax.device_put(program.args), settings.generators(settings.chains or CHAINS)
    with Runner("nuts", model, counts, settings) as runner:
        runner.expect(warmup * len(generators), "warming up")
        starts = [_finite_start(partial(start, args), program, rng) for rng in generators]
        advance(args, starts[0])  # compile once, ahead of the threads
        chains = [_Chain((at, 0), rng, partial(advance, args)) for at, rng in zip(starts, generators, strict=True)]

        def warm_up(chain: _Chain) -> Values:
            for _ in islice(chain, warmup // _STRIDE):
                runner.tick(_STRIDE)
            chain.state = chain.state[0], 0
            return {}

        runner.map(lambda i: runner.stretch(i, chains[i], warmup, partial(warm_up, chains[i])), range(len(chains)))
        draws, thin, convergence = runner.collect(chains, per_ess=4)
    divergences = sum(int(chain.state[1]) for chain in chains)
    return draws, convergence, {"warmup": warmup, "thin": thin, "details": {"divergences": divergences}}


def _finite_start(start: Callable[[Any], Any], program: Program, rng: np.random.Generator) -> Any:
    """As NumPyro does, try random positions until the log density and its gradient are finite."""
    for _ in range(_STARTS_TRIED):
        state = start((dict(program.start), jax.random.PRNGKey(rng.integers(2**31))))
        if np.isfinite(state.potential_energy) and np.isfinite(state.z_grad).all():
            return state
    raise EngineError(
        f"The model's log density is not finite at any of {_STARTS_TRIED} places where NUTS could start. "
        "Check the priors, and any covariates for missing values."
    )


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
def _compile(kernel: Kernel) -> list[Callable[..., Any]]:
    return [jax.jit(exclusive(each), compiler_options=compiler_options()) for each in (kernel.start, kernel.advance)]
