"""Engine ``gibbs``: an exact Metropolis-within-Gibbs sampler for BASiCS.

docs/methods/samplers.md explains its design.
"""

import time
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.engines import CHAINS, MIN_ESS
from pyvalid.engines.chains import Runner
from pyvalid.engines.gibbs.sampler import GibbsChain, Sampler
from pyvalid.engines.gibbs.state import State
from pyvalid.engines.memory import require_fit_memory
from pyvalid.engines.settings import Settings
from pyvalid.models.basics.guess import Guess
from pyvalid.models.basics.model import Basics
from pyvalid.models.model import Model, Values
from pyvalid.posterior.fit import Fit, Run
from pyvalid.support.errors import EngineError, InputError

# Warm-up refits the proposals after each of these twelfths of its sweeps, from all chains' draws in that part.
_WINDOWS = np.array([1, 1, 2, 3, 5])
# Of a long window, this many sweeps a chain are enough to fit to.
_MOST_REMEMBERED = 250


def sample(model: Model, counts: Counts, settings: Settings) -> Fit:
    """Sample the posterior of a resolved BASiCS model."""
    if not isinstance(model, Basics):
        raise InputError("The engine gibbs fits BASiCS only. Use the engine nuts for other models.")
    require_fit_memory("gibbs", model, counts, settings)
    began = time.perf_counter()
    with Runner("gibbs", model, counts, settings) as runner:
        chains, warmup = _warm_up(model, counts, settings, runner)
        draws, thin, convergence = runner.collect(chains, per_ess=chains[0].sampler.schedule.draws_per_ess)
    run = Run(engine="gibbs", seed=settings.seed, warmup=warmup, thin=thin, seconds=time.perf_counter() - began)
    return Fit.from_arrays(draws, model, counts, run, convergence=convergence)


def _warm_up(model: Basics, counts: Counts, settings: Settings, runner: Runner) -> tuple[list[GibbsChain], int]:
    guess, generators = Guess.of(model, counts), settings.generators(settings.chains or CHAINS)
    for _ in range(3):
        sampler = Sampler.build(model, counts, guess)
        layout, schedule = sampler.layout, sampler.schedule
        chains = [GibbsChain(State.at(guess.scattered(model, rng), model, layout), rng, sampler) for rng in generators]
        # Tuning pays in proportion to the run that follows it, but each chain needs its own time to settle.
        usual = max(schedule.warmup * min(1, settings.min_ess / MIN_ESS) // len(chains), schedule.warmup // CHAINS)
        asked = usual if settings.warmup is None else settings.warmup
        ends = np.ceil(asked * _WINDOWS.cumsum() / (_WINDOWS.sum() * schedule.stride))
        windows = [int(strides) for strides in np.diff(ends, prepend=0) if strides]
        runner.expect(sum(windows) * schedule.stride * len(chains), "warming up")
        history = None
        for strides in windows:
            history = _run_window(chains, strides, runner)
            sampler.tune(sampler.tuning.refit(history, model))
        if history is None:
            return chains, 0
        kappa = (history.log_kappa - sampler.tuning.average_log_kappa(history))[:, layout.slot]
        if layout.suits(counts.matrix, kappa.mean(axis=0), kappa.std(axis=0)):
            return chains, sum(windows) * schedule.stride
        # The first estimates were too far out for the interpolation grid, so start again from better ones.
        last = {name: values[-1] for name, values in history.values(model, counts, layout).items()}
        guess = replace(guess.moved_to(last, model, counts), kappa_sd=np.maximum(guess.kappa_sd, kappa.std(axis=0)))
    raise EngineError("The cells' size factors did not settle in warm-up. Give a longer `warmup`.")


def _run_window(chains: list[GibbsChain], strides: int, runner: Runner) -> State:
    """Advance every chain, and stack their latest states."""
    stride = chains[0].sampler.schedule.stride

    def advance(chain: GibbsChain) -> Values:
        kept: deque[State] = deque(maxlen=_MOST_REMEMBERED // stride)
        for history in islice(chain.strides(), strides):
            kept.append(history)
            runner.tick(stride)
        return _stack(kept)._asdict()

    def run(index: int) -> State:
        return State(**runner.stretch(index, chains[index], strides * stride, partial(advance, chains[index])))

    return _stack(runner.map(run, range(len(chains))))


def _stack(histories: Iterable[State]) -> State:
    return State(*map(np.concatenate, zip(*histories, strict=True)))
