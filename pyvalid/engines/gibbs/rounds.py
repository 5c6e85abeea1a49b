"""The sampler's one compiled program: some rounds of every step, on data of any size."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax

from pyvalid.engines.gibbs.cells import CellNoise, update_cells
from pyvalid.engines.gibbs.dragging import DragNoise, drag_beta
from pyvalid.engines.gibbs.genes import GeneNoise, OfCells, step_genes
from pyvalid.engines.gibbs.moves import Cells, Genes, Shared, Target, Work, copy, item
from pyvalid.engines.gibbs.regression import RegressionNoise, relax_sigma2, update_regression
from pyvalid.engines.gibbs.state import State
from pyvalid.models.backend.blocks import Block, Blocks, Room, view, write
from pyvalid.models.tiled_likelihood import Space

MOST_SWEEPS = 32
"""In one call."""
# As many for data that fill their room.
_SWEEPS_WHEN_FULL = 12


class Repeats(NamedTuple):
    """How often each loop runs."""

    rounds: Any
    cell_steps: Any
    drag_steps: Any
    sweeps: Any
    regression_steps: Any
    """These four are for a round. Its first sweeps each have one step of the regression."""
    gene_steps: Any
    """In a sweep."""


class Noise(NamedTuple):
    """Every random number of some rounds. Along the first axis, each array has an item for each step and block."""

    cells: CellNoise
    genes: GeneNoise
    drag: DragNoise | None
    regression: RegressionNoise | None


class Memory(NamedTuple):
    """What the program writes. It is handed back for the next call, as new arrays would have to be cleared."""

    work: Work
    history: State
    """The state after each sweep. For genes and cells it has a row for each sweep and block."""

    @classmethod
    def shapes(cls, room: Room, start: State) -> Self:
        def rows(slots: int, block: int, kind: type) -> list[ShapeDtypeStruct]:
            return [ShapeDtypeStruct((max(_SWEEPS_WHEN_FULL * slots // block, MOST_SWEEPS), block), kind)] * 3

        gene, cell = (ShapeDtypeStruct((size,), float) for size in (room.genes, room.cells))
        genes, cells = Genes(*[gene] * 4), Cells(*[cell] * 5)
        shared = (ShapeDtypeStruct((MOST_SWEEPS, *np.shape(values)), float) for values in start[6:])
        history = State(
            *rows(room.genes, room.gene_block, np.float32), *rows(room.cells, room.cell_block, float), *shared
        )
        return cls(Work(genes, cells, genes, cells, cell, Space.shapes(room)), history)


def rounds(memory: Memory, target: Target, repeats: Repeats, start: State, noise: Noise) -> Memory:
    """Run from ``start``. A round updates the cells, and then sweeps the genes one or more times.

    The last state is left in ``work``, and in ``history`` that after each sweep, with its genes in single precision.
    """
    work, history = references = jax.tree.map(jax.new_ref, memory)
    copy(target.genes, start[:3], work.genes[:3])
    copy(target.cells, start[3:6], work.cells[:3])

    def record(shared: Shared, sweep: Array) -> None:
        def rows(blocks: Blocks, values: Any, stored: Any) -> None:
            def row(block: Block) -> None:
                at = Block(0, sweep * blocks.count + block.number, 1), Block(0, np.int32(0), block.size)
                write(stored, tuple(each[None, :] for each in view(values, block)), *at)

            blocks.each(row)

        rows(target.genes, work.genes[:3], history[:3])
        rows(target.cells, work.cells[:3], history[3:6])
        for stored, values in zip(history[6:], shared, strict=True):
            if values.size:  # Without the regression, beta is empty.
                stored[sweep] = values

    def one_round(round_: Array, shared: Shared) -> Shared:
        shared, cells = update_cells(work, shared, target, noise.cells, repeats.cell_steps, round_)
        # Against the cells' average, the likelihood stays valid when the common scale moves.
        likelihood = target.likelihood.of_genes(work.space, lambda at: view(work.cells.log_kappa, at) - cells.level)

        def evaluate(block: Block) -> None:
            genes = view(work.genes, block)
            write(work.genes.likelihood, likelihood(block, genes.log_mu + cells.level, genes.log_delta), block)

        def gene_step(step: Array, carry: tuple[Shared, OfCells]) -> tuple[Shared, OfCells]:
            shared, cells = carry[0], step_genes(work, *carry, likelihood, target, noise.genes, step)
            if target.density.regression:
                normal, uniform = item((noise.genes.normal, noise.genes.uniform), step)
                shared = relax_sigma2(work, shared, target, normal[1], uniform[1])
            return shared, cells

        def sweep(number: Array, carry: tuple[Shared, OfCells]) -> tuple[Shared, OfCells]:
            shared, cells = carry
            if (variates := noise.regression) is not None:
                first = round_ * repeats.regression_steps + (within := number - round_ * repeats.sweeps)
                last = first + (within < repeats.regression_steps)
                shared = lax.fori_loop(
                    first, last, lambda at, old: update_regression(work, old, target, variates, at), shared
                )
            carry = _repeat(number, repeats.gene_steps, gene_step, (shared, cells))
            record(carry[0], number)
            return carry

        target.genes.each(evaluate)
        if (drag := noise.drag) is not None:
            shared = _repeat(
                round_,
                repeats.drag_steps,
                lambda at, old: drag_beta(work, old, cells.level, likelihood, target, drag, at),
                shared,
            )
        return _repeat(round_, repeats.sweeps, sweep, (shared, cells))[0]

    _repeat(jnp.int32(0), repeats.rounds, one_round, Shared(*start[6:]))
    return jax.tree.map(jax.freeze, references)


def _repeat[Carry](outer: Array, times: Array, step: Callable[[Array, Carry], Carry], first: Carry) -> Carry:
    """Take a step some times. Each is told its number, counting those of the earlier turns of the ``outer`` loop."""
    return lax.fori_loop(outer * times, (outer + 1) * times, step, first)
