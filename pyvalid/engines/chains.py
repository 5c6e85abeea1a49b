"""Running JAX chains side by side until they have converged."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain as one_after_another
from typing import Self

import numpy as np
import psutil
from numpy.typing import NDArray

from pyvalid.engines.settings import Settings
from pyvalid.errors import EngineError, InputError
from pyvalid.models.model import Values
from pyvalid.posterior.convergence import Convergence
from pyvalid.progress import progress_bar

CHAINS = 4
# A run that has not converged stops at this many iterations, over all chains, for each unit of ESS that was asked.
_CAP_PER_ESS = 150
# Past this size a growing run is thinned instead, though never to fewer draws than its ESS needs.
_STORED_BYTES = 400e6
_LEAST_DRAWS_PER_ESS = 5
_FEW_PARAMETERS = 200

type Draws = dict[str, NDArray]


class Runner:
    """Threads for the chains (JAX releases the interpreter's lock), their progress bar, and their interruption."""

    def __init__(self, engine: str, settings: Settings) -> None:
        self._engine, self._settings = engine, settings
        self._stop = threading.Event()
        self._done = self._total = 0

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self._advance = self._stack.enter_context(progress_bar(self._engine, show=self._settings.progress))
        self._pool = self._stack.enter_context(ThreadPoolExecutor(self._settings.workers))
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._stack.close()

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(self._pool.map(function, items))

    def expect(self, iterations: int, note: str) -> None:
        """Start a phase of this many iterations over all chains."""
        self._done, self._total = 0, max(iterations, 1)
        self._advance(0, self._total, note)

    def tick(self, iterations: int, note: str) -> None:
        """Count iterations. In a chain's thread, this is where an interrupted run ends."""
        if self._stop.is_set():
            raise CancelledError
        self._done += iterations
        self._advance(min(self._done, self._total), self._total, note)

    def collect(self, chains: Sequence[Iterable[Values]], *, per_ess: float) -> tuple[Draws, int, Convergence]:
        """Draws (chain, draw, ...), their thinning and their diagnostics.

        Each chain yields endless runs of consecutive draws. The first look is after ``per_ess`` draws for each unit
        of the ESS that was asked. Every decision depends on the draws alone, so the result does on the seed alone.
        """
        settings, streams = self._settings, [iter(chain) for chain in chains]
        thin, note = settings.thin or 1, "sampling"
        length = settings.draws or max(50, math.ceil(per_ess * settings.min_ess / len(chains)))
        cap = max(length, math.ceil(_CAP_PER_ESS * settings.min_ess / len(chains))) * thin
        draws: Draws = {}
        while True:
            draws = self._extend(draws, streams, length, thin, note)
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
        min_ess, workers = self._settings.min_ess, self._settings.workers
        small = {name: block for name, block in draws.items() if block[0, 0].size <= _FEW_PARAMETERS}
        if not final and small and sum(block[0, 0].size for block in draws.values()) > 10 * _FEW_PARAMETERS:
            first = Convergence.of(small, min_ess=min_ess, workers=workers)
            if not first.least_ess >= min_ess:
                return first
        self._advance(1, 1, "checking convergence")
        return Convergence.of(draws, min_ess=min_ess, workers=workers)

    def _extend(self, old: Draws, streams: list[Iterator[Values]], length: int, thin: int, note: str) -> Draws:
        start = next(iter(old.values())).shape[1] if old else 0
        self.expect((length - start) * thin * len(streams), note)
        firsts = self.map(next, streams)
        draws = _allocate(firsts[0], len(streams), length)
        for name in list(old):
            draws[name][:, :start] = old.pop(name)

        def fill(index: int) -> None:
            filled, skip = start, thin - 1
            for run in one_after_another([firsts[index]], streams[index]):
                size = len(next(iter(run.values())))
                rows = range(skip, size, thin)[: length - filled]
                for name, values in run.items():
                    draws[name][index, filled : filled + len(rows)] = kept = values[rows.start : rows.stop : thin]
                    if np.isnan(kept).any():
                        raise EngineError(f"The engine {self._engine} drew NaN for {name}. Check the priors.")
                filled, skip = filled + len(rows), (skip - size) % thin
                self.tick(size, note)
                if filled >= length:
                    return

        self.map(fill, range(len(streams)))
        return draws


def _allocate(like: Values, chains: int, length: int) -> Draws:
    needed, memory = chains * length * sum(values[0].nbytes for values in like.values()), psutil.virtual_memory().total
    if needed > memory / 2:
        raise InputError(
            f"{chains} chains of {length:,} draws need {needed / 1e9:,.1f} GB, over half of this machine's "
            f"{memory / 1e9:.0f} GB. Store fewer --draws, with --thin if they must span a long run."
        )
    return {name: np.empty((chains, length, *values.shape[1:]), values.dtype) for name, values in like.items()}
