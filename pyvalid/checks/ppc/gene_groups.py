"""A posterior's predictions for a few genes at a time, so that the work stays in the cache and memory stays flat."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import batched, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.engines.settings import Settings
from pyvalid.models import negative_binomial
from pyvalid.models.model import Model, Values
from pyvalid.posterior.fit import Fit
from pyvalid.replicates.job import generator
from pyvalid.support.errors import InputError
from pyvalid.support.progress import progress_bar
from pyvalid.support.threads import map_threads

# How many counts are worked on at once.
_AT_ONCE = 2**16
# Small data are still split this far, for the threads. The split must not depend on them, or the results would.
_LEAST_GROUPS = 4
# Each group reports on every cell, which would be most of the work if it had fewer genes than this.
_LEAST_GENES = 8


def divisible(model: Model) -> bool:
    """Whether some genes can be predicted without the rest. A user's own model may tie them in any way."""
    return model.select(np.arange(1)) is not None


@dataclass(frozen=True, eq=False)
class GeneGroup:
    """Some genes' model and counts, and their part of some posterior draws."""

    genes: NDArray[np.intp]
    model: Model
    counts: Counts
    draws: list[Values]
    invert: bool = False
    """Whether to simulate by the quick draw from ``predict``, in place of the model's own simulator."""

    @classmethod
    def of(cls, fit: Fit, genes: NDArray[np.intp], draws: list[Values]) -> Self:
        """The genes at these positions, or every gene if the model cannot take them apart."""
        if (model := fit.model.select(genes)) is None:
            return cls(np.arange(len(fit.counts.genes)), fit.model, fit.counts, draws)
        axes = {name: block.dims.index("gene") for name, block in model.parameters.items() if "gene" in block.dims}
        parts: list[Values] = [
            {**all_, **{name: all_[name].take(genes, axes[name]) for name in axes}} for all_ in draws
        ]
        return cls(genes, model, fit.counts.select(genes=genes), parts)

    def replicates(self, rng: np.random.Generator) -> Iterator[NDArray[np.float64]]:
        """Simulated counts (draw, gene, cell), for a few draws at a time."""
        if self.invert:
            for batch in batched(self.draws, max(1, _AT_ONCE // int(np.prod(self.counts.matrix.shape)))):
                means, deltas = zip(*(self.model.predict(values, self.counts) for values in batch), strict=True)
                yield negative_binomial.draw(np.stack(means), np.stack([*map(np.atleast_2d, deltas)]), rng, invert=True)
        else:
            for values in self.draws:
                yield self.model.draw_counts(values, self.counts, rng).matrix.toarray()[None].astype(float)

    def is_negative_binomial(self) -> bool:
        """Whether the model's own simulator is a draw from ``predict``, for which the quicker draw can stand."""
        if not self.model.is_negative_binomial:
            return False
        plain = negative_binomial.draw(*self.model.predict(self.draws[0], self.counts), generator(0, 0))
        own = self.model.draw_counts(self.draws[0], self.counts, generator(0, 0))
        return np.array_equal(plain, own.matrix.toarray())


def over_groups[Found](
    fit: Fit, function: Callable[[GeneGroup, np.random.Generator], Found], draws: int, settings: Settings
) -> Iterator[Found]:
    """Apply a function to each group with evenly spaced draws, in order, on threads that do not change the result."""
    chosen, (genes, cells) = spaced_draws(fit, draws), fit.counts.matrix.shape
    count = max(_LEAST_GROUPS, -(-genes // max(_LEAST_GENES, _AT_ONCE // cells))) if divisible(fit.model) else 1
    ranges = [np.arange(*ends) for ends in pairwise(np.unique(np.arange(count + 1) * genes // count))]

    invert = GeneGroup.of(fit, ranges[0], chosen[:1]).is_negative_binomial()

    def apply(index: int) -> Found:
        return function(
            replace(GeneGroup.of(fit, ranges[index], chosen), invert=invert), generator(settings.seed, index)
        )

    with progress_bar("ppc", show=settings.progress) as advance:
        for done, found in enumerate(map_threads(apply, range(len(ranges))), 1):
            advance(done, len(ranges))
            yield found


def spaced_draws(fit: Fit, count: int) -> list[Values]:
    """Evenly spaced draws from all the chains."""
    length = fit.draws.sizes["draw"]
    positions = np.linspace(0, fit.draws.sizes["chain"] * length - 1, count).astype(int)
    return [_completed(fit, fit.values(*divmod(position, length))) for position in positions]


def _completed(fit: Fit, values: Values) -> Values:
    """Stand the block's median in for a value that the engine left out, as BASiCS does for a rare gene's delta."""
    for name in (name for name, block in values.items() if np.isnan(block).all()):
        raise InputError(f"The fit by {fit.run.engine} has no values of {name}, so it predicts nothing.")
    return {name: np.nan_to_num(v, nan=np.nanmedian(v)) if np.isnan(v).any() else v for name, v in values.items()}
