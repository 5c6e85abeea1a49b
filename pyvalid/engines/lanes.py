"""Running one function for many independent genes, a fixed number of lanes at a time.

A batch stays in the processor's cache, and one compiled program serves any number of genes, so cost is linear in them.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from pyvalid.engines.chains import Runner
from pyvalid.models.jax_setup import compiler_options
from pyvalid.models.model import Program

LANES = 16

type Tree = Any


def take(tree: Tree, rows: NDArray | slice | None) -> Tree:
    """These rows of every array. None adds an axis instead."""
    return jax.tree.map(lambda values: values[rows], tree)


def put(tree: Tree, rows: NDArray, new: Tree) -> None:
    jax.tree.map(lambda values, replacement: values.__setitem__(rows, replacement), tree, new)


def random_keys(rng: np.random.Generator, count: int) -> NDArray[np.uint32]:
    return rng.integers(2**32, size=(count, 2), dtype=np.uint32)


class InLanes:
    """Compiles ``function(args, own, common)``, where ``args`` are those of a program's model for one lane.

    A program whose genes are not independent is a single unit, and its lanes run one at a time.
    """

    def __init__(self, function: Callable[[tuple[Any, ...], Tree, Tree], Tree]) -> None:
        def batch(shared: tuple[Any, ...], genes: tuple[Any, ...], own: Tree, common: Tree) -> Tree:
            if not genes:
                return take(function(shared, jax.tree.map(lambda values: values[0], own), common), np.newaxis)
            return jax.vmap(lambda gene, own: function((*shared, *gene), own, common))(genes, own)

        # Higher levels take longer to compile, and run no faster.
        self._batch = jax.jit(batch, compiler_options=compiler_options() | {"xla_backend_optimization_level": 1})

    def __call__(self, runner: Runner, program: Program, units: NDArray, own: Tree, common: Tree = ()) -> Tree:
        """One lane for each of ``units``. ``own`` and the result have a row for each lane."""
        width = LANES if program.independent else 1

        def arguments(start: int) -> tuple[Any, ...]:
            rows = np.minimum(np.arange(start, start + width), len(units) - 1)
            return program.args, take(program.independent, units[rows]), take(own, rows), common

        # NumPyro's handlers are global, so tracing must be over before the threads start.
        compiled = self._batch.lower(*arguments(0)).compile()
        result = jax.tree.map(lambda out: np.empty((len(units), *out.shape[1:]), out.dtype), compiled.out_info)

        def run(start: int) -> None:
            rows = np.arange(start, min(start + width, len(units)))
            put(result, rows, take(jax.tree.map(np.asarray, compiled(*arguments(start))), slice(len(rows))))
            runner.tick(len(rows))

        runner.map(run, range(0, len(units), width))
        return result
