"""Pieces that the gene and the cell updates share."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from pyvalid.engines.gibbs.tuning import Tuning
from pyvalid.models.backend.blocks import Block, Blocks, read, view, write
from pyvalid.models.basics.density import Density
from pyvalid.models.tiled_likelihood import Space, TiledLikelihood


class Genes(NamedTuple):
    """The genes' part of a State, and their likelihood. It holds a block's values, or references to all."""

    log_mu: Any
    log_delta: Any
    trend: Any
    likelihood: Any


class Cells(NamedTuple):
    """The same for the cells, with the terms of their density that the steps reuse."""

    log_kappa: Any
    log_nu: Any
    s_score: Any
    likelihood: Any
    capture: Any


class Shared(NamedTuple):
    """The rest of a State."""

    log_theta: Array
    beta: Array
    log_sigma2: Array


class Work(NamedTuple):
    """References to the arrays that the steps change in place."""

    genes: Genes
    cells: Cells
    new_genes: Genes
    new_cells: Cells
    """Proposals, until it is known whether they are accepted."""
    margin: Any
    """By how much each cell's proposal would be."""
    space: Space


class Target(NamedTuple):
    """A posterior, and the proposals for it."""

    density: Density
    likelihood: TiledLikelihood
    tuning: Tuning

    @property
    def genes(self) -> Blocks:
        return self.likelihood.axes.genes

    @property
    def cells(self) -> Blocks:
        return self.likelihood.axes.cells

    def of_genes(self, block: Block) -> tuple[Density, Tuning]:
        """Those of one block."""
        cut = partial(_cut, block)
        return self.density.with_genes(cut), self.tuning.with_genes(cut)

    def of_cells(self, block: Block) -> tuple[Density, Tuning]:
        cut = partial(_cut, block)
        return self.density.with_cells(cut), self.tuning.with_cells(cut)


def _cut(block: Block, array: Array) -> Array:
    return view(array, block)


def item[Tree](noise: Tree, index: Array) -> Tree:
    """One item from each array of random numbers."""
    return jax.tree.map(
        partial(lax.dynamic_index_in_dim, index=index, keepdims=False, allow_negative_indices=False), noise
    )


def choose[Tree](accept: Array, proposed: Tree, current: Tree) -> Tree:
    """Take ``proposed`` where ``accept`` holds."""
    return jax.tree.map(lambda new, old: old if new is old else jnp.where(accept, new, old), proposed, current)


def positive(margin: Array) -> Array:
    """``margin > 0``, worked out once. XLA would otherwise work the margin out again for each array that it decides."""
    return lax.optimization_barrier(margin) > 0


def copy[Tree](blocks: Blocks, source: Tree, destination: Tree) -> None:
    blocks.each(lambda block: write(destination, read(source, block), block))


def move_mu(genes: Genes, log_mu: Array, beta: Array, density: Density) -> Genes:
    """Set mu, and keep the trend in step with it."""
    return genes._replace(log_mu=log_mu, trend=density.trend(log_mu, beta) if density.regression else genes.trend)
