"""Replicated data sets from a posterior, reduced one at a time so that only a few are ever in memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pyvalid.engines.settings import Settings
from pyvalid.errors import InputError
from pyvalid.models import negative_binomial
from pyvalid.models.model import Values
from pyvalid.posterior.fit import Fit
from pyvalid.progress import progress_bar
from pyvalid.replicates.job import generator

UNITS = ("gene", "cell")
STATISTICS = ("mean", "variance", "zeros", "maximum")
ROOTOGRAM_TOP = 30
_PIT_BINS = 20
# Each thread holds about five dense copies of the counts. This keeps them all within about 1.5 GB.
_ENTRIES_IN_FLIGHT = 4e7
_PIT_ROWS = 256


@dataclass(frozen=True, eq=False)
class Predictions:
    """Every array starts with an axis that holds the observed data set and then each replicated one."""

    statistics: dict[str, NDArray]
    """For genes and for cells: (data set, statistic, gene or cell)."""
    frequencies: NDArray
    """How often each count occurs. The last column is ROOTOGRAM_TOP and above."""
    entries: NDArray
    """The counts at some chosen (gene, cell) positions."""
    pit: NDArray
    """The density of the randomised probability integral transform, over equal bins. It has no axis of data sets."""

    @classmethod
    def draw(cls, fit: Fit, draws: int, entries: Sequence[tuple[int, int]], settings: Settings) -> Self:
        observed, at = fit.counts.matrix.toarray(), tuple(np.transpose(entries))
        below, equal = np.zeros((2, *observed.shape), np.uint16)

        def reduce(counts: NDArray) -> tuple[NDArray, ...]:
            frequencies = np.bincount(np.minimum(counts, ROOTOGRAM_TOP).ravel(), minlength=ROOTOGRAM_TOP + 1)
            return *_statistics(counts), frequencies, counts[at]

        def predict(values: Values, rng: np.random.Generator) -> tuple[NDArray, NDArray, tuple[NDArray, ...]]:
            counts = fit.model.draw_counts(values, fit.counts, rng).matrix.toarray()
            return counts < observed, counts == observed, reduce(counts)

        reduced = [reduce(observed)]
        for is_below, is_equal, parts in over_draws(fit, predict, draws, settings):
            below += is_below
            equal += is_equal
            reduced.append(parts)
        genes, cells, frequencies, chosen = map(np.array, zip(*reduced, strict=True))
        pit = _pit(below, equal, len(reduced) - 1, np.random.default_rng(settings.seed))
        return cls({"gene": genes, "cell": cells}, frequencies, chosen, pit)


def over_draws[Found](
    fit: Fit, function: Callable[[Values, np.random.Generator], Found], draws: int, settings: Settings
) -> Iterator[Found]:
    """Apply a function to evenly spaced draws, in order, on threads. A draw's random stream does not depend on them."""
    length = fit.draws.sizes["draw"]
    positions = np.linspace(0, fit.draws.sizes["chain"] * length - 1, draws).astype(int)
    entries = len(fit.counts.genes) * len(fit.counts.cells)
    workers = int(np.clip(_ENTRIES_IN_FLIGHT // entries, 1, settings.workers))

    def apply(index: int) -> Found:
        values = _completed(fit, fit.values(*divmod(positions[index], length)))
        return function(values, generator(settings.seed, index))

    with ThreadPoolExecutor(workers) as pool, progress_bar("ppc", show=settings.progress) as advance:
        for batch in batched(range(draws), workers):
            advance(batch[0], draws)
            yield from pool.map(apply, batch)


def waic_by_gene(fit: Fit, draws: int, settings: Settings) -> NDArray:
    """Each gene's expected log predictive density, by the widely applicable information criterion."""
    observed = fit.counts.matrix.toarray()

    def log_mass(values: Values, _: np.random.Generator) -> NDArray:
        return negative_binomial.log_mass(observed, *fit.model.predict(values, fit.counts))

    pooled, total, squares = np.full(observed.shape, -np.inf), np.zeros(observed.shape), np.zeros(len(observed))
    for mass in over_draws(fit, log_mass, draws, settings):
        np.logaddexp(pooled, mass, out=pooled)
        total += mass
        squares += np.vecdot(mass, mass)
    penalty = (squares - np.vecdot(total, total) / draws) / (draws - 1)
    return (pooled - np.log(draws)).sum(axis=1) - penalty


def _completed(fit: Fit, values: Values) -> Values:
    """Stand the block's median in for a value that the engine left out, as BASiCS does for a rare gene's delta."""
    completed = dict(values)
    for name, block in values.items():
        if (missing := np.isnan(block)).all():
            raise InputError(f"The fit by {fit.run.engine} has no values of {name}, so it predicts nothing.")
        if missing.any():
            completed[name] = np.where(missing, np.nanmedian(block), block)
    return completed


def _statistics(counts: NDArray) -> list[NDArray]:
    real, seen, found = counts.astype(float), counts > 0, []
    for axis, squares in ((1, "ij,ij->i"), (0, "ij,ij->j")):
        size = counts.shape[axis]
        mean = real.sum(axis=axis) / size
        variance = np.maximum(np.einsum(squares, real, real) / size - mean**2, 0)
        found.append(np.array([mean, variance, 1 - seen.sum(axis=axis) / size, real.max(axis=axis)]))
    return found


def _pit(below: NDArray, equal: NDArray, draws: int, rng: np.random.Generator) -> NDArray:
    counts = np.zeros(_PIT_BINS)
    for start in range(0, len(below), _PIT_ROWS):
        rows = slice(start, start + _PIT_ROWS)
        pit = (below[rows] + rng.random(below[rows].shape) * (equal[rows] + 1)) / (draws + 1)
        counts += np.bincount((pit * _PIT_BINS).astype(int).ravel(), minlength=_PIT_BINS)[:_PIT_BINS]
    return counts / counts.mean()
