"""Running JAX chains side by side until they have converged."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from pyvalid.data.counts import Counts
from pyvalid.engines.background import abandoned
from pyvalid.engines.resuming import Resumable, Stretches
from pyvalid.engines.settings import Settings
from pyvalid.models.model import Model, Values, derived_blocks
from pyvalid.posterior.convergence import Convergence
from pyvalid.support.errors import EngineError
from pyvalid.support.memory import require_memory
from pyvalid.support.progress import progress_bar
from pyvalid.support.threads import limited
from pyvalid.support.tidying import tidy

# A run that has not converged stops at this many iterations, over all chains, for each unit of ESS that was asked.
_CAP_PER_ESS = 150
# Past this size a growing run is thinned instead, though never to fewer draws than its ESS needs.
_STORED_BYTES = 400e6
_LEAST_DRAWS_PER_ESS = 5
_FEW_PARAMETERS = 200
# Stored draws between checkpoints: a whole number of every engine's calls.
_STRETCH = 120

type Draws = dict[str, NDArray]
type Sampled = tuple[Draws, Convergence, dict[str, Any]]
"""Draws, their diagnostics, and the fields of a Run that say how they were made."""


class Chain(Resumable, ABC):
    @abstractmethod
    def __iter__(self) -> Iterator[Values]:
        """Endless runs of consecutive draws, from the present state on."""


class Runner:
    """Threads for the chains (JAX releases the interpreter's lock), their progress, checkpoints and interruption."""

    def __init__(self, engine: str, model: Model, counts: Counts, settings: Settings) -> None:
        self._stretches = Stretches(engine, model, counts, settings)
        self._engine, self._settings, self._note = engine, settings, ""
        self._diagnosis = partial(Convergence.of, min_ess=settings.min_ess, derived=derived_blocks(model))
        self._stop, self._abandoned = threading.Event(), abandoned.get()
        self._done = self._total = 0

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self._advance = self._stack.enter_context(progress_bar(self._engine, show=self._settings.progress))
        self._stack.enter_context(threadpool_limits(1))  # idle BLAS threads spin, on the cores that the chains need
        self._stack.enter_context(limited(self._settings.jobs))
        # Not ``map_threads``: after an interruption the chains must be told to stop before their pool waits for them.
        self._pool = self._stack.enter_context(ThreadPoolExecutor(self._settings.workers))
        # A Fit and its file need xarray and h5netcdf. They load while the sampler's program does, which is on one core.
        self._pool.submit(import_module, "pyvalid.posterior.netcdf")
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._stop.set()
        self._stack.close()
        if failure is None:
            tidy(self._stretches.discard)

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(self._pool.map(function, items))

    def expect(self, iterations: int, note: str) -> None:
        """Start a phase of this many iterations over all chains."""
        self._done, self._total, self._note = 0, max(iterations, 1), note
        self._advance(0, self._total, note)

    def tick(self, iterations: int) -> None:
        """Count iterations. In a chain's thread, this is where an interrupted run ends."""
        if self._stop.is_set() or (self._abandoned and self._abandoned.is_set()):
            raise CancelledError
        self._done += iterations
        self._advance(min(self._done, self._total), self._total, self._note)

    def stretch(self, name: int | str, chain: Resumable, iterations: int, run: Callable[[], Values]) -> Values:
        """The result of ``run``, which advances a chain and ticks as it goes. A checkpoint may hold it already."""
        result, resumed = self._stretches.stretch(name, chain, run)
        self.tick(iterations * resumed)
        return result

    def collect(self, chains: Sequence[Chain], *, per_ess: float) -> tuple[Draws, int, Convergence]:
        """Draws (chain, draw, ...), their thinning and their diagnostics.

        The first look is after ``per_ess`` draws for each unit of the ESS that was asked.
        Every decision depends on the draws alone, so the result does on the seed alone.
        """
        settings = self._settings
        thin, note = settings.thin or 1, "sampling"
        length = settings.draws or max(50, math.ceil(per_ess * settings.min_ess / len(chains)))
        cap = max(length, math.ceil(_CAP_PER_ESS * settings.min_ess / len(chains))) * thin
        draws: Draws = {}
        while True:
            draws = self._extend(draws, chains, length, thin, note)
            final = settings.draws is not None or (length + 1) * thin > cap
            convergence = self._diagnose(draws, final)
            if final or convergence.converged:
                return draws, thin, convergence
            note = f"sampling on, as the least ESS is {convergence.least_ess:,.0f}"
            growth = np.clip(np.nan_to_num(1.2 * settings.min_ess / convergence.least_ess, nan=3), 1.3, 3)
            draw_bytes = sum(block[:, 0].nbytes for block in draws.values())
            length = min(math.ceil(length * growth), cap // thin)
            while (
                length * draw_bytes > _STORED_BYTES
                and length * len(chains) > 2 * _LEAST_DRAWS_PER_ESS * settings.min_ess
            ):
                draws = {name: block[:, (block.shape[1] + 1) % 2 :: 2] for name, block in draws.items()}
                length, thin = length // 2, 2 * thin

    def _diagnose(self, draws: Draws, final: bool) -> Convergence:
        """Diagnose the small blocks first: they are usually the slowest, and then the large ones can wait."""
        small = {name: block for name, block in draws.items() if block[0, 0].size <= _FEW_PARAMETERS}
        if not final and small and sum(block[0, 0].size for block in draws.values()) > 10 * _FEW_PARAMETERS:
            first = self._diagnosis(small)
            if not first.least_ess >= self._settings.min_ess:
                return first
        self._advance(1, 1, "checking convergence")
        return self._diagnosis(draws)

    def _extend(self, old: Draws, chains: Sequence[Chain], length: int, thin: int, note: str) -> Draws:
        start = next(iter(old.values())).shape[1] if old else 0
        self.expect((length - start) * thin * len(chains), note)
        draws: Draws = {}
        lock = threading.Lock()

        def fill(index: int) -> None:
            for first in range(start, length, _STRETCH):
                size = min(_STRETCH, length - first)
                run = partial(self._take, chains[index], size, thin)
                stretch = self.stretch(index, chains[index], size * thin, run)
                with lock:
                    if not draws:
                        draws.update(allocate(stretch, len(chains), length))
                for name, values in stretch.items():
                    draws[name][index, first : first + size] = values

        self.map(fill, range(len(chains)))
        for name in list(old):
            draws[name][:, :start] = old.pop(name)
        return draws

    def _take(self, chain: Chain, size: int, thin: int) -> Values:
        """The next ``size`` stored draws."""
        parts, done = [], 0
        for run in chain:
            kept = slice((thin - 1 - done) % thin, None, thin)
            parts.append({name: values[kept].copy() if thin > 1 else values for name, values in run.items()})
            done += (count := len(next(iter(run.values()))))
            self.tick(count)
            if done >= size * thin:
                break
        draws = {name: np.concatenate([part[name] for part in parts])[:size] for name in parts[0]}
        if missing := [name for name, values in draws.items() if np.isnan(values).any()]:
            raise EngineError(f"The engine {self._engine} drew NaN for {', '.join(missing)}. Check the priors.")
        return draws


def allocate(like: Values, chains: int, length: int) -> Draws:
    needed = 1.5 * chains * length * sum(values[0].nbytes for values in like.values())
    require_memory(needed, f"{chains} chains of {length:,} draws", "Store fewer `draws`, with `thin` for a long run.")
    return {name: np.empty((chains, length, *values.shape[1:]), values.dtype) for name, values in like.items()}
