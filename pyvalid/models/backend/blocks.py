"""Work on data of any size with arrays of one shape, so that one compiled program serves them all.

XLA needs to know every shape, but not how often a loop runs. So each array has room for far more than the data, and the
program loops over as many blocks of a fixed size as the data fill. The rest of the room is never read.
"""

import math
import mmap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pyvalid.models.backend import jax_setup  # noqa: F401
from pyvalid.models.backend.layout import Layout

TILE = 256
"""No block of a CPU is longer, so none that starts within the data ends more than this far past them."""
# The room for genes or cells, batches and nodes. Data that need more double it, which takes another program.
_SLOTS, _BATCHES, _NODES = 2**15, 16, 48


class Block(NamedTuple):
    """Consecutive positions along one axis."""

    number: Any
    start: Any
    size: int

    @property
    def positions(self) -> Array:
        return self.start + jnp.arange(self.size, dtype=jnp.int32)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Blocks:
    """A range of positions, cut into blocks. Only their size is compiled in."""

    size: int = field(metadata={"static": True})
    single: bool = field(metadata={"static": True})
    """Whether there is known to be exactly one, which needs no loop."""
    count: Array
    start: Array

    def __getitem__(self, number: Any) -> Block:
        return Block(number, self.start + number * self.size, self.size)

    def only_if(self, condition: Array) -> Self:
        """These blocks, or none."""
        return replace(self, single=False, count=jnp.where(condition, self.count, 0))

    def fold[Carry](self, step: Callable[[Block, Carry], Carry], first: Carry) -> Carry:
        if self.single:
            return step(self[np.int32(0)], first)
        return lax.fori_loop(np.int32(0), self.count, lambda number, carry: step(self[number], carry), first)

    def each(self, work: Callable[[Block], object]) -> None:
        """Do work that writes its results."""

        def step(block: Block, _: None) -> None:
            work(block)

        self.fold(step, None)

    def add(self, term: Callable[[Block], Array], *shape: int, kind: DTypeLike = float) -> Array:
        """The sum of an array of this shape from each block."""
        return self.fold(lambda block, total: total + term(block), jnp.zeros(shape, kind))

    def sum(self, values: Callable[[Block], Array]) -> Array:
        """The sum of a value for each position."""
        return self.add(values, self.size).sum()

    def sums(self, values: Callable[[Block], Sequence[Array]], count: int) -> list[Array]:
        """Several such sums in one pass."""

        def step(block: Block, totals: list[Array]) -> list[Array]:
            return [total + more for total, more in zip(totals, values(block), strict=True)]

        return [total.sum() for total in self.fold(step, [jnp.zeros(self.size)] * count)]


def view(arrays: Any, *blocks: Block) -> Any:
    """The part of each array, or reference to one, whose last axes are in these blocks."""

    def part(array: Any) -> Array:
        if isinstance(array, jax.Ref):
            return array[_index(blocks)]
        lead = array.shape[: array.ndim - len(blocks)]
        starts = [np.int32(0)] * len(lead) + [block.start for block in blocks]
        return lax.dynamic_slice(array, starts, (*lead, *(each.size for each in blocks)), allow_negative_indices=False)

    return jax.tree.map(part, arrays)


def read(references: Any, *blocks: Block) -> Any:
    """Like ``view``, but a copy. To keep old values, XLA would otherwise copy the whole of an array that changes."""
    return lax.optimization_barrier(view(references, *blocks))


def write(references: Any, values: Any, *blocks: Block) -> None:
    for reference, value in zip(*map(jax.tree.leaves, (references, lax.optimization_barrier(values))), strict=True):
        reference[_index(blocks)] = value.astype(reference.dtype)


def _index(blocks: Sequence[Block]) -> tuple[Any, ...]:
    return ..., *(jax.ds(block.start, block.size) for block in blocks)


def reserved(shape: Sequence[int], kind: DTypeLike = float) -> NDArray:
    """Zeros that take no memory until they are written, and that JAX on a CPU uses without a copy."""
    size = math.prod(shape)
    try:
        pages = mmap.mmap(-1, max(size, 1) * np.dtype(kind).itemsize, access=mmap.ACCESS_COPY)
    except OSError as error:  # They do take address space, which `ulimit -v` limits.
        raise MemoryError from error
    return np.frombuffer(pages, kind, size).reshape(shape)


def place(values: ArrayLike, room: NDArray) -> NDArray:
    """``room``, with ``values`` at the start of each axis."""
    room[tuple(map(slice, np.shape(values)))] = values
    return room


def widened(values: ArrayLike, length: int) -> NDArray:
    """The values, with zeros to make their last axis this long."""
    values = np.asarray(values)
    return place(values, reserved((*values.shape[:-1], length), values.dtype))


def doubled(usual: int, needed: int) -> int:
    """``usual``, doubled as often as it takes."""
    return usual << (max(needed - 1, 0) // usual).bit_length()


@dataclass(frozen=True)
class Room:
    """The shapes that a program is compiled for."""

    genes: int
    cells: int
    batches: int
    nodes: int
    gene_block: int = 128
    cell_block: int = 64
    tight: bool = False
    """Whether each axis is one block that fits the data. A GPU needs that, as it is slow at loops."""

    @classmethod
    def of(cls, layout: Layout, batches: int) -> Self:
        if jax.default_backend() != "cpu":
            return cls.fitting(layout, batches)
        genes, cells = (doubled(_SLOTS, size) + TILE for size in (layout.genes, layout.cells))
        return cls(genes, cells, doubled(_BATCHES, batches), doubled(_NODES, layout.nodes))

    @classmethod
    def fitting(cls, layout: Layout, batches: int) -> Self:
        return cls(layout.genes, layout.cells, batches, max(layout.nodes, 1), layout.genes, layout.cells, tight=True)

    def padded(self, layout: Layout) -> Layout:
        """The layout with as few slots as whole blocks allow."""
        if self.tight:
            return layout
        gridded = _multiple(max(int(layout.slot.max()) + 1 - layout.direct, 0), 16)
        genes, cells = _multiple(layout.genes, self.gene_block), _multiple(layout.direct + gridded, self.cell_block)
        return replace(layout, genes=genes, cells=cells)

    def blocks(self, length: int, size: int, start: int = 0) -> Blocks:
        """Those that cover this many positions."""
        size = max(length, 1) if self.tight else size
        return Blocks(size, self.tight and length > 0, np.int32(-(-length // size)), np.int32(start))

    def holding(self, usual: int, needed: int) -> int:
        """The length of an array that must hold ``needed`` items."""
        return max(needed, 1) if self.tight else doubled(usual, needed)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Table:
    """A matrix of any shape. Its blocks of columns stand one below another, so that each tile is in one piece."""

    stacked: Array
    height: Array

    @classmethod
    def of(cls, matrix: NDArray, rows: Blocks, columns: Blocks, room: Room, usual_entries: int) -> Self:
        """Zeros fill whatever part of the blocks the matrix does not."""
        height, width = int(rows.count) * rows.size, columns.size
        length = room.holding(usual_entries // width, max(height * int(columns.count), rows.size))
        stacked = reserved((length, width), matrix.dtype)
        for number in range(int(columns.count) if height else 0):
            place(matrix[:height, number * width : (number + 1) * width], stacked[number * height :])
        return cls(stacked, np.int32(height))

    def tile(self, rows: Block, columns: Block) -> Array:
        start = columns.number * self.height + rows.number * rows.size
        return lax.dynamic_slice_in_dim(self.stacked, start, rows.size, allow_negative_indices=False)


def _multiple(size: int, step: int) -> int:
    return -(-size // step) * step
