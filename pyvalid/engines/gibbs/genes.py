"""Updates of the genes, given the cells."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pyvalid.engines.gibbs.moves import Genes, Shared, Target, Work, choose, copy, item, move_mu, positive
from pyvalid.engines.gibbs.proposals import propose
from pyvalid.engines.gibbs.tuning import Tuning, gene_coordinates
from pyvalid.models.backend.blocks import Block, read, view, write
from pyvalid.models.basics.density import Density

type GeneLikelihood = Callable[[Block, Array, Array], Array]
"""Each gene's, as a function of its block, of log mu plus the average log kappa, and of log delta."""


class GeneNoise(NamedTuple):
    step: Array
    normal: Array
    uniform: Array

    @classmethod
    def draw(cls, rng: np.random.Generator, steps: int, block: int, tuning: Tuning) -> Self:
        return cls(tuning.genes.noise(rng, steps, block), rng.standard_normal((steps, 2)), rng.random((steps, 2)))


class OfCells(NamedTuple):
    """What the genes' steps keep of the cells."""

    level: Array
    """Their average log kappa."""
    capture: Array
    """The sum of ``Density.capture``."""


def step_genes(
    work: Work,
    shared: Shared,
    cells: OfCells,
    likelihood: GeneLikelihood,
    target: Target,
    noise: GeneNoise,
    step: Array,
) -> OfCells:
    """Step every gene's (mu, delta), with the random numbers of this ``step``."""

    def prior(genes: Genes, density: Density) -> Array:
        return density.mu_prior(genes.log_mu) + density.delta_prior(genes.log_delta - genes.trend, shared.log_sigma2)

    def step_all(block: Block, genes: Genes, level: Array, tilt: Array | float) -> tuple[Genes, Array]:
        """A Metropolis-Hastings step of each gene by itself, since the genes are independent given the rest.

        The target is p(counts | mu, delta) p(log mu) p(log delta | mu) mu^tilt. ``propose`` moves log mu plus the
        average log kappa, and log delta less ``following`` times the trend. That map has a Jacobian of 1, so

            log r = change in [log likelihood + log priors + tilt log mu] + log q(old) - log q(new).

        It also gives how much each gene's log priors rose.
        """
        density, tuning = target.of_genes(block)
        bits = item(noise.step, step * target.genes.count + block.number)
        (product, own_part), threshold = propose(gene_coordinates(genes, level, tuning.following), tuning.genes, bits)
        proposed = move_mu(genes, product - level, shared.beta, density)
        log_delta = own_part + tuning.following * proposed.trend
        proposed = proposed._replace(log_delta=log_delta, likelihood=likelihood(block, product, log_delta))
        rise = prior(proposed, density) - prior(genes, density)
        log_ratio = proposed.likelihood - genes.likelihood + rise + tilt * (proposed.log_mu - genes.log_mu)
        accept = positive((log_ratio - threshold) * density.gene_mask)
        return choose(accept, (proposed, rise), (genes, jnp.zeros_like(rise)))

    def step_pinned() -> OfCells:
        """A step of every gene that keeps the mean of log mu pinned, as the model without spike-ins requires.

        The target is the posterior times the density of an auxiliary offset u ~ N(0, 1 / precision). Adding u to every
        log mu and taking it from every log nu gives a free state, with no constraint and the same likelihood.

        The proposal is ``step_all`` on the free state, which is then shifted back onto the constraint by its new
        offset. ``step_all`` is reversible for its own target, in which the genes are independent. So the whole is
        accepted or rejected by the change in the log of the true target over that one:

            log r = change in [log p(mu, delta | pinned) - log p(mu, delta | free) + log p(nu, s | pinned)
                               - precision u^2 / 2 - tilt u].

        Any tilt is valid. This one cancels the part of the bracket that is linear in u, so that r stays near 1.
        """
        known, log_theta = target.density.prior, shared.log_theta
        gene_precision = known["pinned_genes"] / known["s2_mu"]
        precision = jnp.maximum(gene_precision, target.density.batch_size.sum() * known["a_s"])
        offset = item(noise.normal, step)[0] / jnp.sqrt(precision)

        def pull(block: Block) -> Array:
            """Single precision is enough for the tilt."""
            each = view(work.cells, block)
            exact = target.of_cells(block)[0], each.log_nu - offset, each.s_score, log_theta
            density, *rest = jax.tree.map(lambda values: values.astype(jnp.float32), exact)
            s = jnp.exp(density.log_s(*rest))
            return jnp.where(density.cell_mask > 0, known["a_s"] - known["b_s"] * s, 0.0)

        tilt = gene_precision * (known["constraint"] - known["pinned_mu_mu"]) + target.cells.sum(pull)

        def step_free(block: Block) -> list[Array]:
            density, genes = target.of_genes(block)[0], read(work.genes, block)
            freed = move_mu(genes, genes.log_mu + offset, shared.beta, density)
            moved, rise = step_all(block, freed, cells.level - offset, tilt * density.prior["pinned"])
            write(work.new_genes, moved, block)
            return [density.prior["pinned"] * moved.log_mu, prior(genes, density) + rise]

        mean, before = target.genes.sums(step_free, 2)
        new_offset = mean - known["constraint"]
        shift = new_offset - offset

        def pin(block: Block) -> Array:
            density, moved = target.of_genes(block)[0], read(work.new_genes, block)
            proposed = move_mu(moved, moved.log_mu - new_offset, shared.beta, density)
            write((work.new_genes.log_mu, work.new_genes.trend), (proposed.log_mu, proposed.trend), block)
            return prior(proposed, density)

        def capture(block: Block) -> Array:
            each = view(work.cells, block)
            return target.of_cells(block)[0].capture(each.log_nu + shift, each.s_score, log_theta)

        def shift_cells(block: Block) -> None:
            scale = work.cells.log_kappa, work.cells.log_nu
            write(scale, tuple(each + shift for each in read(scale, block)), block)

        moved = OfCells(cells.level + shift, target.cells.sum(capture))
        log_ratio = target.genes.sum(pin) - before + moved.capture - cells.capture
        log_ratio -= precision * (new_offset**2 - offset**2) / 2 + tilt * shift
        accept = log_ratio > jnp.log(item(noise.uniform, step)[0])
        copy(target.genes.only_if(accept), work.new_genes, work.genes)
        target.cells.only_if(accept).each(shift_cells)
        return choose(accept, moved, cells)

    if not target.density.spikes:
        return step_pinned()
    target.genes.each(lambda at: write(work.genes, step_all(at, read(work.genes, at), cells.level, 0.0)[0], at))
    return cells
