"""Running one function for many independent genes, a fixed number of lanes at a time.

A batch stays in the processor's cache, and one compiled program serves any number of genes, so cost is linear in them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.engines.chains import Runner
from pyvalid.engines.resuming import Resumable
from pyvalid.engines.settings import Settings
from pyvalid.models.backend.jax_setup import compiler_options
from pyvalid.models.backend.tracing import exclusive
from pyvalid.models.model import Model, Values
from pyvalid.models.program import Program

LANES = 16
# Batches between checkpoints.
_STRETCH = 256

type Tree = Any


def take(tree: Tree, rows: Any) -> Tree:
    """These rows of every array. None adds an axis instead."""
    return jax.tree.map(lambda values: values[rows], tree)


def put(tree: Tree, rows: NDArray, new: Tree) -> None:
    jax.tree.map(lambda values, replacement: values.__setitem__(rows, replacement), tree, new)


def random_keys(rng: np.random.Generator, count: int) -> NDArray[np.uint32]:
    return rng.integers(2**32, size=(count, 2), dtype=np.uint32)


class LaneRunner(Runner):
    """A run in lanes keeps its state and random keys outside them, so a checkpoint needs only their results."""

    def __init__(self, engine: str, model: Model, counts: Counts, settings: Settings) -> None:
        super().__init__(engine, model, counts, settings)
        self._place = Resumable((), np.random.default_rng(0))

    def next_stretch(self, lanes: int, run: Callable[[], Values]) -> Values:
        """The result of ``run``, which ticks as it goes. A checkpoint may hold it already."""
        return self.stretch("lanes", self._place, lanes, run)


class InLanes:
    """Compiles ``function(args, own, common)``, where ``args`` are those of a program's model for one lane.

    A program whose genes are not independent is a single unit, and its lanes run one at a time.
    """

    def __init__(self, function: Callable[[tuple[Any, ...], Tree, Tree], Tree]) -> None:
        def batch(shared: tuple[Any, ...], genes: tuple[Any, ...], own: Tree, common: Tree) -> Tree:
            if not genes:
                return take(function(shared, jax.tree.map(lambda values: values[0], own), common), np.newaxis)
            return jax.vmap(lambda gene, own: function((*shared, *gene), own, common))(genes, own)

        self._batch = jax.jit(exclusive(batch), compiler_options=compiler_options())

    def __call__(self, runner: LaneRunner, program: Program, units: NDArray, own: Tree, common: Tree = ()) -> Tree:
        """One lane for each of ``units``. ``own`` and the result have a row for each lane."""
        width = LANES if program.independent else 1

        def arguments(start: int) -> tuple[Any, ...]:
            rows = np.minimum(np.arange(start, start + width), len(units) - 1)
            return program.args, take(program.independent, units[rows]), take(own, rows), common

        # Compile once, ahead of the threads.
        compiled = self._batch.lower(*arguments(0)).compile()
        leaves, shape = jax.tree.flatten(compiled.out_info)

        def batch(start: int) -> list[NDArray]:
            used = min(width, len(units) - start)
            found = [np.asarray(leaf)[:used] for leaf in jax.tree.leaves(compiled(*arguments(start)))]
            runner.tick(used)
            return found

        def stretch(starts: range) -> Values:
            parts = zip(*runner.map(batch, starts), strict=True)
            return {f"leaf{at}": np.concatenate(part) for at, part in enumerate(parts)}

        result = [np.empty((len(units), *leaf.shape[1:]), leaf.dtype) for leaf in leaves]
        for first in range(0, len(units), _STRETCH * width):
            last = min(first + _STRETCH * width, len(units))
            found = runner.next_stretch(last - first, partial(stretch, range(first, last, width)))
            for at, whole in enumerate(result):
                whole[first:last] = found[f"leaf{at}"]
        return jax.tree.unflatten(shape, result)
