"""How long an R engine will take, from a short pilot run."""

import time
from collections.abc import Callable

import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.engines.r.chains import Length, call_chains, chain_arguments, check_memory, using_r
from pyvalid.engines.settings import Settings
from pyvalid.models.basics.model import Basics

_PILOT_ITERATIONS = 3_300
_PILOT_WORK = 2e7  # entries times iterations: a second or two


def time_chains(model: Basics, counts: Counts, settings: Settings, *, patched: bool) -> float:
    """Seconds that ``run_chains`` will take, from a pilot on the workers that will run it. It leaves them warm."""
    length = Length.of(settings)
    check_memory(counts, length, settings)
    side_by_side = min(length.chains, settings.workers)
    iterations = min(int(_PILOT_WORK / np.prod(counts.matrix.shape)), _PILOT_ITERATIONS)
    fixed, each = pilot(model, counts, iterations, chains=side_by_side, patched=patched)
    return -(-length.chains // side_by_side) * (fixed + each * length.iterations)


def pilot(
    model: Basics,
    counts: Counts,
    iterations: int,
    *,
    chains: int,
    patched: bool,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[float, float]:
    """The seconds that a chain spends outside its loop, and on each iteration, timed between its progress lines."""
    thin = max(2, iterations // 11)  # BASiCS prints a line at every second stored draw
    length = Length(chains, burn=thin, draws=10, thin=thin)
    marks: list[list[tuple[int, float]]] = [[] for _ in range(chains)]
    with using_r():
        arguments = chain_arguments(model, counts, Settings(progress=True), length, patched)
        results = call_chains(arguments, chains, lambda chain, iteration: marks[chain].append((iteration, clock())))
    # The first iterations are left out, since R is still compiling the patched sampler's loop.
    spans = [np.subtract(seen[-1], seen[len(seen) // 4]) for seen in marks]
    each = max(seconds / done for done, seconds in spans)
    return max(0.0, *(result["seconds"].item() - each * length.iterations for result in results)), each
