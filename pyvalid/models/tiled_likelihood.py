"""The likelihood of ``models.likelihood``, a block of genes or cells at a time, for data of any size in one program.

A gridded cell's log kappa is a point z in [-1, 1], and the term that is interpolated is a series in the Chebyshev
polynomials T_k(z). So the genes need the sums over cells of count times T_k(z), and the cells need the sums over genes
of count times the series' coefficients. Those are the two products of ``backend.products``.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, Ref, ShapeDtypeStruct, lax
from scipy import sparse

from pyvalid.models import interpolation, likelihood
from pyvalid.models.backend.blocks import Block, Blocks, Room, Table, place, read, view, widened, write
from pyvalid.models.backend.layout import DIGITS, Layout
from pyvalid.models.backend.logarithms import log1p
from pyvalid.models.backend.products import Axes, Gridded, times

# The usual room for the entries of each table, and for the nodes in log k.
_DIRECT, _RISING, _RISING_NODES = 2**23, 2**21, 256
# Cells that are evaluated directly are taken this many at a time. A Layout has a multiple of it.
_DIRECT_CELLS = 8

type PerSlot = Callable[[Block], Array]


class Space(NamedTuple):
    """Arrays to work in. Those of one call of ``of_genes`` or ``of_cells`` hold until the next call of either."""

    at_nodes: Any
    """(node, gene)"""
    by_gene: Any
    """(degree, gene)"""
    by_cell: Any
    """(degree, cell)"""
    digits: Any
    genes: Any
    """1 / delta and delta mu."""
    direct: Any
    """A value for each cell that is evaluated directly."""

    @classmethod
    def shapes(cls, room: Room) -> Self:
        sizes = (room.nodes, room.genes), (room.nodes, room.genes), (room.nodes, room.cells)
        digits = DIGITS * room.nodes, max(room.genes, room.cells)
        genes, direct = ShapeDtypeStruct((2, room.genes), float), ShapeDtypeStruct((room.cells,), float)
        tables = [ShapeDtypeStruct(size, float) for size in sizes]
        return cls._make([*tables, ShapeDtypeStruct(digits, np.int8), genes, direct])


class Rising(NamedTuple):
    """The sum over cells and over 0 < k < x of log(1 + k delta).

    A block of genes whose counts are all small takes it term by term, which needs fewer logarithms than interpolation.
    """

    at: Array
    """The values of k: first the nodes, then 1, 2, 3 and so on."""
    weight: Table
    rows: Blocks
    first: Array
    length: Array
    """For each block of genes, where its values of k start and how many it has."""

    @classmethod
    def of(cls, matrix: sparse.csr_array, genes: Blocks, room: Room) -> Self:
        nodes, weight = likelihood.rising_table(matrix, spare=room.tight)
        size, n_genes = len(nodes), matrix.shape[0]
        capped = np.minimum(matrix.data, size + 2)
        histogram = sparse.csr_array((np.ones(matrix.nnz), capped, matrix.indptr), shape=(n_genes, size + 3)).toarray()
        over = histogram[:, :1:-1].cumsum(axis=1)[:, ::-1].T  # how many cells have more than 1, 2, ... size + 1
        terms = widened((over > 0).sum(axis=0), int(genes.count) * genes.size).reshape(-1, genes.size).max(axis=1)
        exact = (terms <= size) & (not room.tight)
        weight = np.where(exact.repeat(genes.size)[:n_genes], over[:size], weight)
        at, rows = np.append(nodes, np.arange(1, size + 1)), room.blocks(size, 1)
        ranges = (widened(each.astype(np.int32), room.genes) for each in (size * exact, np.where(exact, terms, size)))
        at = widened(at, room.holding(_RISING_NODES, len(at)))
        return cls(at, Table.of(weight, rows, genes, room, _RISING), rows, *ranges)

    def added(self, genes: Block, delta: Array, total: Array) -> Array:
        """``total`` plus the sum for each gene of a block. ``delta`` is one row."""

        def add(rows: Block, total: Array) -> Array:
            return total + (self.weight.tile(rows, genes) * log1p(view(self.at, rows)[:, None] * delta)).sum(axis=0)

        return replace(self.rows, count=self.length[genes.number], start=self.first[genes.number]).fold(add, total)


class TiledLikelihood(NamedTuple):
    """The counts, arranged by a Layout in a Room. Padding holds zeros."""

    direct: Table
    """(cell, gene) counts of the cells that are evaluated directly, which come first."""
    direct_rows: Blocks
    direct_cells: Blocks
    """Those cells, one by one and a few at a time."""
    gridded: Gridded
    gridded_mask: Array
    reach: Array
    """How far each gridded cell's log kappa may move in one step."""
    grid: Array
    """The nodes on [-1, 1]."""
    node_rows: Blocks
    transform: Array
    """(degree, node): from values at the nodes to Chebyshev coefficients."""
    rising: Rising
    gene_total: Array
    gridded_total: Array
    """Each gene's count in the gridded cells."""
    cell_total: Array
    gene_mask: Array

    @classmethod
    def of(cls, matrix: sparse.csr_array, layout: Layout, room: Room) -> Self:
        """Build the tables from (gene, cell) counts."""
        if layout.gene_slot is not None:
            matrix = matrix[np.argsort(layout.gene_slot)]
        gridded, is_gridded = Gridded.of(matrix, layout, room), layout.slot >= layout.direct
        genes, direct = gridded.axes.genes, matrix[:, np.flatnonzero(~is_gridded)].T.toarray().astype(float)
        direct_cells = room.blocks(len(direct), _DIRECT_CELLS)
        transform = interpolation.to_coefficients(layout.nodes) if layout.nodes else np.zeros((0, 0))
        return cls(
            Table.of(direct, direct_cells, genes, room, _DIRECT),
            room.blocks(len(direct), 1),
            direct_cells,
            gridded,
            widened(layout.by_cell(is_gridded), room.cells),
            widened(layout.by_cell(layout.reach), room.cells),
            widened(interpolation.nodes(layout.nodes), room.nodes),
            room.blocks(layout.nodes, 1),
            place(transform, np.zeros((room.nodes, room.nodes))),
            Rising.of(matrix, genes, room),
            widened(matrix.sum(axis=1).astype(float), room.genes),
            widened(matrix @ is_gridded.astype(float), room.genes),
            widened(layout.by_cell(matrix.sum(axis=0)), room.cells),
            widened(np.ones(matrix.shape[0]), room.genes),
        )

    @property
    def axes(self) -> Axes:
        return self.gridded.axes

    def of_genes(self, space: Space, log_kappa: PerSlot) -> Callable[[Block, Array, Array], Array]:
        """Fix the cells, and give each gene's log-likelihood as a function of its block, log mu and log delta."""
        axes, (centre, radius) = self.axes, self._window(log_kappa)
        self.direct_cells.each(lambda cells: write(space.direct, jnp.exp(log_kappa(cells)), cells))

        def polynomials(cells: Block) -> None:
            points, mask = jnp.clip((log_kappa(cells) - centre) / radius, -1, 1), view(self.gridded_mask, cells)

            def recur(degrees: Block, pair: tuple[Array, Array]) -> tuple[Array, Array]:
                rows = []
                for _ in range(degrees.size):
                    rows.append(pair[1])
                    pair = pair[1], 2 * points * pair[1] - pair[0]
                write(space.by_cell, jnp.stack(rows), degrees, cells)
                return pair

            axes.degrees.fold(recur, (mask * points, mask))  # T_-1 is T_1

        def total(degrees: Block, found: Array) -> Array:
            each = axes.cells.add(lambda cells: view(space.by_cell, degrees, cells), degrees.size, axes.cells.size)
            return lax.dynamic_update_slice(found, each.sum(axis=1), [degrees.start])

        def moments(degrees: Block, genes: Block) -> Array:
            first = degrees.positions[:, None] == 0
            return jnp.where(first, view(self.gridded_total, genes)[None, :], view(space.by_gene, degrees, genes))

        axes.cells.only_if(axes.nodes > 0).each(polynomials)
        self.gridded.over_cells(space.by_cell, space.by_gene, space.digits)
        self._transform(self.transform.T, moments, space.at_nodes)
        cells_at_nodes = axes.degrees.fold(total, jnp.zeros_like(self.grid)) @ self.transform
        kappa_at_nodes = jnp.exp(centre + radius * self.grid)

        def log_likelihood(genes: Block, log_mu: Array, log_delta: Array) -> Array:
            terms = likelihood.exponentials(log_mu, log_delta, view(self.gene_mask, genes))
            delta, size, scaled = (each[None, :] for each in lax.optimization_barrier(terms))

            def direct(rows: Block, total: Array) -> Array:
                logs = log1p(view(space.direct, rows)[:, None] * scaled)
                return total - ((self.direct.tile(rows, genes) + size) * logs).sum(axis=0)

            def gridded(rows: Block, total: Array) -> Array:
                weights = view(space.at_nodes, rows, genes) + view(cells_at_nodes, rows)[:, None] * size
                return total - (weights * log1p(view(kappa_at_nodes, rows)[:, None] * scaled)).sum(axis=0)

            total = self.rising.added(genes, delta, view(self.gene_total, genes) * log_mu)
            return self.node_rows.fold(gridded, self.direct_rows.fold(direct, total))

        return log_likelihood

    def of_cells(
        self, space: Space, log_mu: PerSlot, log_delta: PerSlot, near: PerSlot
    ) -> Callable[[PerSlot], Callable[[Block], Array]]:
        """Fix the genes. Give a function from log kappa to each block of cells' log-likelihood, up to a constant.

        It is minus infinity for a gridded cell that has gone further from ``near`` than any cell's reach.
        """
        axes, (centre, radius) = self.axes, self._window(near)
        kappa_at_nodes = jnp.exp(centre + radius * self.grid)

        def at_nodes(genes: Block) -> None:
            _, size, scaled = likelihood.exponentials(log_mu(genes), log_delta(genes), view(self.gene_mask, genes))
            write(space.genes, jnp.stack([size, scaled]), genes)
            scaled = read(space.genes, genes)[1:]
            self.node_rows.each(
                lambda rows: write(space.at_nodes, log1p(view(kappa_at_nodes, rows)[:, None] * scaled), rows, genes)
            )

        def of_sizes(degrees: Block, found: Array) -> Array:
            def term(genes: Block) -> Array:
                return view(space.by_gene, degrees, genes) * view(space.genes, genes)[:1]

            each = axes.genes.add(term, degrees.size, axes.genes.size)
            return lax.dynamic_update_slice(found, each.sum(axis=1), [degrees.start])

        axes.genes.each(at_nodes)
        self._transform(self.transform, lambda rows, genes: view(space.at_nodes, rows, genes), space.by_gene)
        self.gridded.over_genes(space.by_gene, space.by_cell, space.digits)
        shared = axes.degrees.fold(of_sizes, jnp.zeros_like(self.grid))

        def series(cells: Block, points: Array) -> Array:
            """By Clenshaw's recurrence, from the last degree down. The constant term is left out."""

            def recur(rows: Block, pair: tuple[Array, Array]) -> tuple[Array, Array]:
                rows = self.node_rows[self.node_rows.count - 1 - rows.number]
                coefficients = view(space.by_cell, rows, cells) + view(shared, rows)[:, None]
                for row in reversed(range(rows.size)):
                    pair = (
                        jnp.where(rows.start + row > 0, coefficients[row], 0) + 2 * points * pair[0] - pair[1],
                        pair[0],
                    )
                return pair

            last, before = self.node_rows.fold(recur, (jnp.zeros_like(points), jnp.zeros_like(points)))
            return last - points * before

        def given(log_kappa: PerSlot) -> PerSlot:
            def direct(cells: Block) -> None:
                kappa = lax.optimization_barrier(jnp.exp(log_kappa(cells)))[:, None]

                def term(genes: Block) -> Array:
                    size, scaled = view(space.genes, genes)
                    return (self.direct.tile(cells, genes) + size[None, :]) * log1p(kappa * scaled[None, :])

                write(space.direct, axes.genes.add(term, cells.size, axes.genes.size).sum(axis=1), cells)

            def log_likelihood(cells: Block) -> Array:
                own = log_kappa(cells)
                points = (own - centre) / radius
                value = jnp.where(jnp.abs(points) <= 1, series(cells, points), jnp.inf)
                rest = jnp.where(cells.positions < self.direct.height, view(space.direct, cells), 0.0)
                return view(self.cell_total, cells) * own - jnp.where(view(self.gridded_mask, cells) > 0, value, rest)

            self.direct_cells.each(direct)
            return log_likelihood

        return given

    def _window(self, log_kappa: PerSlot) -> tuple[Array, Array]:
        """The centre and the radius of the interval in log kappa that the gridded cells can reach."""

        def widen(cells: Block, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            own, (mask, reach) = log_kappa(cells), view((self.gridded_mask, self.reach), cells)
            return (
                jnp.where(mask > 0, jnp.minimum(ends[0], own - reach), ends[0]),
                jnp.where(mask > 0, jnp.maximum(ends[1], own + reach), ends[1]),
            )

        far = jnp.full(self.axes.cells.size, jnp.inf)
        low, high = self.axes.cells.fold(widen, (far, -far))
        low, high = jnp.where(self.axes.nodes > 0, jnp.stack([low.min(), high.max()]), jnp.array([-1.0, 1.0]))
        return (low + high) / 2, (high - low) / 2

    def _transform(self, matrix: Array, values: Callable[[Block, Block], Array], result: Ref) -> None:
        """Set ``result`` to a square ``matrix`` times (degree or node, gene) values."""
        axes = self.axes

        def of_rows(rows: Block) -> None:
            def of_genes(genes: Block) -> None:
                def term(inner: Block) -> Array:
                    return times(view(matrix, rows, inner), axes.used(values(inner, genes), inner))

                write(result, axes.degrees.add(term, rows.size, genes.size), rows, genes)

            axes.genes.each(of_genes)

        axes.degrees.each(of_rows)
