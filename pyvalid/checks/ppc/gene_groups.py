"""A posterior's predictions for a few genes at a time, so that the work stays in the cache and memory stays flat."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched, pairwise

import numpy as np
from numpy.typing import NDArray

from pyvalid.checks.ppc import count_draws
from pyvalid.data.counts import Counts
from pyvalid.engines.settings import Settings
from pyvalid.models.basics.model import Basics
from pyvalid.models.model import Model, Values
from pyvalid.models.perturbation.model import Perturbation
from pyvalid.posterior.fit import Fit
from pyvalid.replicates.job import generator
from pyvalid.support.errors import InputError
from pyvalid.support.progress import progress_bar

# How many counts are worked on at once.
_AT_ONCE = 2**16
# Small data are still split this far, for the threads. The split must not depend on them, or the results would.
_LEAST_GROUPS = 4
# Each group reports on every cell, which would be most of the work if it had fewer genes than this.
_LEAST_GENES = 8
MOST_GROUPS_HELD = 24


def divisible(model: Model) -> bool:
    """Whether some genes can be predicted without the rest. A user's own model may tie them in any way."""
    return type(model) in (Basics, Perturbation)  # a subclass may draw its counts in its own way


@dataclass(frozen=True, eq=False)
class GeneGroup:
    rows: slice
    model: Model
    counts: Counts
    draws: list[Values]

    def predictions(self) -> Iterator[tuple[NDArray, NDArray]]:
        """Means (draw, gene, cell) and over-dispersions (draw, gene, 1), for a few draws at a time."""
        for batch in batched(self.draws, max(1, _AT_ONCE // int(np.prod(self.counts.matrix.shape)))):
            means, deltas = zip(*(self.model.predict(values, self.counts) for values in batch), strict=True)
            yield np.stack(means) if len(means) > 1 else means[0][None], np.stack(deltas)

    def replicates(self, rng: np.random.Generator) -> Iterator[NDArray[np.float64]]:
        """Simulated counts (draw, gene, cell), for a few draws at a time."""
        if divisible(self.model):
            for mean, delta in self.predictions():
                yield count_draws.draw(mean.reshape(-1, mean.shape[2]), delta.reshape(-1, 1), rng).reshape(mean.shape)
        else:
            for values in self.draws:
                yield self.model.draw_counts(values, self.counts, rng).matrix.toarray()[None].astype(float)


def over_groups[Found](
    fit: Fit, function: Callable[[GeneGroup, np.random.Generator], Found], draws: int, settings: Settings
) -> Iterator[Found]:
    """Apply a function to each group with evenly spaced draws, in order, on threads that do not change the result."""
    length, (genes, cells) = fit.draws.sizes["draw"], fit.counts.matrix.shape
    positions = np.linspace(0, fit.draws.sizes["chain"] * length - 1, draws).astype(int)
    chosen = [_completed(fit, fit.values(*divmod(position, length))) for position in positions]
    count = max(_LEAST_GROUPS, -(-genes // max(_LEAST_GENES, _AT_ONCE // cells))) if divisible(fit.model) else 1
    ranges = [slice(*ends) for ends in pairwise(np.unique(np.arange(count + 1) * genes // count))]

    def apply(index: int) -> Found:
        return function(_group(fit, ranges[index], chosen), generator(settings.seed, index))

    with ThreadPoolExecutor(settings.workers) as pool, progress_bar("ppc", show=settings.progress) as advance:
        for batch in batched(range(len(ranges)), MOST_GROUPS_HELD):
            advance(batch[0], len(ranges))
            yield from pool.map(apply, batch)


def _group(fit: Fit, rows: slice, draws: list[Values]) -> GeneGroup:
    if not divisible(fit.model):
        return GeneGroup(rows, fit.model, fit.counts, draws)
    genes = np.arange(rows.start, rows.stop)
    model = fit.model.select(genes) if isinstance(fit.model, Perturbation) else fit.model
    own = [name for name, block in fit.model.parameters.items() if block.dims == ("gene",)]
    parts: list[Values] = [{**values, **{name: values[name][rows] for name in own}} for values in draws]
    return GeneGroup(rows, model, fit.counts.select(genes=genes), parts)


def _completed(fit: Fit, values: Values) -> Values:
    """Stand the block's median in for a value that the engine left out, as BASiCS does for a rare gene's delta."""
    completed = dict(values)
    for name, block in values.items():
        if (missing := np.isnan(block)).all():
            raise InputError(f"The fit by {fit.run.engine} has no values of {name}, so it predicts nothing.")
        if missing.any():
            completed[name] = np.where(missing, np.nanmedian(block), block)
    return completed
