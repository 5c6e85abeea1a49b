"""The two products of the count matrix with Chebyshev series, which are the likelihood's only passes over it.

Most counts fit in a byte, and processors multiply bytes several times faster than doubles. So for large data the other
factor is written in base 256, and the digits are multiplied in exact integer arithmetic. The coefficients of a series
fall geometrically, so the late ones need only a digit. Genes with larger counts stay in double precision.

Each product reads and writes (degree, gene or cell) arrays by reference, a tile at a time. Degree 0 is not worked out.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, Ref, lax
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.models.backend.blocks import TILE, Block, Blocks, Room, Table, read, view, widened, write
from pyvalid.models.backend.layout import DIGITS, Layout

# The largest magnitude that four digits from -128 to 127 hold, with either sign.
_FULL_SCALE = 127 * 256 ** (DIGITS - 1)
# A tile of a product in doubles is 4 x 8 times 8 x 32. Of those tried, this shape was the quickest.
_ROWS, _INNER, _COLUMNS = 4, 8, 32
# Digits are multiplied this many at a time, and those left over go with the last. Fewer cost nearly as much.
_MANY_DIGITS, _MOST_DIGITS = 32, 48
# The usual room for counts.
_BYTES, _DOUBLES = 2**27, 2**24


class Axes(NamedTuple):
    """The blocks in which the rows and columns of those arrays are taken."""

    genes: Blocks
    cells: Blocks
    degrees: Blocks
    nodes: Array
    """How many degrees there are."""

    @classmethod
    def of(cls, layout: Layout, room: Room) -> Self:
        genes, cells = room.blocks(layout.genes, room.gene_block), room.blocks(layout.cells, room.cell_block)
        return cls(genes, cells, room.blocks(layout.nodes, _ROWS), np.int32(layout.nodes))

    def used(self, values: Array, degrees: Block) -> Array:
        """A tile of values, with zeros in the rows past the last degree."""
        return jnp.where(degrees.positions[:, None] < self.nodes, values, 0.0)


def times(left: Array, right: Array) -> Array:
    """``left @ right``. Small ones are written out, since XLA then compiles the loops around them into one kernel."""
    if len(right) > _INNER:
        return left @ right
    return sum((left[:, at, None] * right[None, at] for at in range(1, len(right))), left[:, :1] * right[:1])


class Doubles(NamedTuple):
    """Counts of any size, as the right factor of one product."""

    counts: Table
    rows: Blocks
    columns: Blocks

    @classmethod
    def of(cls, counts: NDArray, room: Room, starts: tuple[int, int]) -> Self:
        rows, columns = map(room.blocks, counts.shape, (_INNER, _COLUMNS), starts)
        return cls(Table.of(counts, rows, columns, room, _DOUBLES), rows, columns)

    def multiply(self, factor: Ref, degrees: Blocks, result: Ref) -> None:
        """Add ``factor`` times the counts to ``result``."""

        def of_tile(degrees: Block, columns: Block) -> None:
            def add(rows: Block, total: Array) -> Array:
                return total + times(view(factor, degrees, rows), self.counts.tile(rows, columns).astype(float))

            write(result, self.rows.fold(add, read(result, degrees, columns)), degrees, columns)

        self.columns.each(lambda columns: degrees.each(lambda rows: of_tile(rows, columns)))


class Digits(NamedTuple):
    """Which digits of the left factor are multiplied."""

    total: Array
    degree: Array
    shift: Array
    """The power of two that each stands for."""
    runs: tuple[Blocks, Blocks]

    @classmethod
    def of(cls, layout: Layout, room: Room) -> Self:
        """The first digit of ``layout.digits[0]`` degrees, the second of ``layout.digits[1]``, and so on."""
        degree = np.array([each + 1 for count in layout.digits for each in range(count)], np.int32)
        shift = np.repeat(8 * (DIGITS - 1 - np.arange(len(layout.digits))), layout.digits).astype(np.uint32)
        last = _MOST_DIGITS if len(degree) >= _MOST_DIGITS and len(degree) % _MANY_DIGITS == 16 else 0
        runs = room.blocks(len(degree) - last, _MANY_DIGITS), room.blocks(last, _MOST_DIGITS, len(degree) - last)
        return cls(
            np.int32(len(degree)), widened(degree, DIGITS * room.nodes), widened(shift, DIGITS * room.nodes), runs
        )


class Gridded(NamedTuple):
    """The counts of the cells whose likelihood is interpolated."""

    axes: Axes
    by_cell: Doubles
    """(cell, gene) counts of the genes that stay in double precision, which come first."""
    by_gene: Doubles
    """Their transpose."""
    small: Table
    """(cell, gene) bytes, with zeros for those genes."""
    small_cells: Blocks
    small_genes: Blocks
    digits: Digits

    @classmethod
    def of(cls, matrix: sparse.csr_array, layout: Layout, room: Room) -> Self:
        """Arrange (gene, cell) counts, whose rows are in the order of their slots."""
        gridded, large = (
            slice(layout.direct, layout.slot.max() + 1),
            layout.large_genes if layout.digits else matrix.shape[0],
        )
        kind = np.float32 if matrix.data.max(initial=0) < 2**24 else float  # Either holds them exactly.
        doubles, small = layout.dense(matrix[:large], large, kind)[gridded], np.zeros((0, 0), np.int8)
        if layout.digits:
            small = layout.dense(matrix, layout.genes, np.int8)[gridded]
            small[:, :large] = 0
        cells, genes = room.blocks(len(small), TILE, layout.direct), room.blocks(small.shape[1], TILE)
        return cls(
            Axes.of(layout, room),
            Doubles.of(doubles, room, (layout.direct, 0)),
            Doubles.of(doubles.T, room, (0, layout.direct)),
            Table.of(small, cells, genes, room, _BYTES),
            cells,
            genes,
            Digits.of(layout, room),
        )

    def over_cells(self, by_cell: Ref, by_gene: Ref, digits: Ref) -> None:
        """Set ``by_gene`` to ``by_cell`` times the (cell, gene) counts. ``digits`` is space to work in."""
        self._clear(by_gene, self.axes.genes, after=by_cell)
        self.by_cell.multiply(by_cell, self.axes.degrees, by_gene)
        self._times_bytes(by_cell, by_gene, digits, over_genes=False)

    def over_genes(self, by_gene: Ref, by_cell: Ref, digits: Ref) -> None:
        """Set ``by_cell`` to ``by_gene`` times the (gene, cell) counts."""
        self._clear(by_cell, self.axes.cells, after=by_gene)
        self.by_gene.multiply(by_gene, self.axes.degrees, by_cell)
        self._times_bytes(by_gene, by_cell, digits, over_genes=True)

    def _clear(self, result: Ref, columns: Blocks, after: Ref) -> None:
        """XLA would be free to do this before the last use of the old values, and so would copy them all.

        A condition that always holds, but that it must work out from ``after``, fixes the order.
        """
        zeros, degrees = jnp.zeros((self.axes.degrees.size, columns.size)), self.axes.degrees
        degrees.only_if(~(after[0, 0] < after[0, 0])).each(
            lambda rows: columns.each(lambda at: write(result, zeros, rows, at))
        )

    def _times_bytes(self, factor: Ref, result: Ref, digits: Ref, *, over_genes: bool) -> None:
        """Add ``factor`` times the small counts to ``result``."""
        filled = self.axes.genes if over_genes else self.axes.cells
        inner, columns = (self.small_genes, self.small_cells) if over_genes else (self.small_cells, self.small_genes)

        def cut(number: Array, units: Array) -> Array:
            """Write one row of digits, and note what each is worth."""
            degree, shift = Block(0, self.digits.degree[number], 1), self.digits.shift[number]
            top = filled.fold(
                lambda at, top: jnp.maximum(top, jnp.abs(view(factor, degree, at))), jnp.zeros((1, filled.size))
            )
            unit = jnp.maximum(top.max(), 1e-200) / _FULL_SCALE
            scale = lax.optimization_barrier(1 / unit)

            def of_block(at: Block) -> None:
                # With 128 added in every place, each byte less 128 is a signed digit. To drop some is to round.
                raised = (view(factor, degree, at) * scale + 128 * (256**DIGITS - 1) // 255).astype(jnp.uint32)
                write(
                    digits, ((raised >> shift & 255).astype(jnp.int32) - 128).astype(jnp.int8), Block(0, number, 1), at
                )

            filled.each(of_block)
            return units.at[number].set(unit * (1 << shift))

        worth = lax.fori_loop(np.int32(0), self.digits.total, cut, jnp.zeros(len(digits)))

        def multiply(run: Block, columns: Block) -> None:
            def term(rows: Block) -> Array:
                tile = self.small.tile(columns, rows) if over_genes else self.small.tile(rows, columns)
                axes = ((1,), (int(over_genes),)), ((), ())
                return lax.dot_general(view(digits, run, rows), tile, axes, preferred_element_type=jnp.int32)

            totals = inner.add(term, run.size, columns.size, kind=jnp.int32)

            def gather(row: Array, _: None) -> None:
                degree = Block(0, self.digits.degree[run.start + row], 1)
                more = worth[run.start + row] * lax.dynamic_slice_in_dim(totals, row, 1)
                write(result, read(result, degree, columns) + more, degree, columns)

            lax.fori_loop(np.int32(0), jnp.minimum(run.size, self.digits.total - run.start), gather, None)

        for runs in self.digits.runs:
            runs.each(lambda run: columns.each(lambda at: multiply(run, at)))
