"""Updates of the cells, of theta and of the common scale, given the genes.

These steps move every log mu alike, if at all, so they keep only that shift and apply it at the end. Meanwhile each
cell holds log kappa plus the genes' average log mu, which the shift leaves as it is.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pyvalid.engines.gibbs.genes import OfCells
from pyvalid.engines.gibbs.moves import Cells, Shared, Target, Work, choose, item, move_mu, positive
from pyvalid.engines.gibbs.proposals import propose
from pyvalid.engines.gibbs.tuning import Tuning, cell_coordinates
from pyvalid.engines.gibbs.turns import decide_in_turn
from pyvalid.models.backend.blocks import Block, Room, read, view, write
from pyvalid.models.basics.density import log_gamma_density


class CellNoise(NamedTuple):
    step: Array
    theta: Array
    uniform: Array
    phi_total: Array
    """Gamma variates for the sum that the Dirichlet divides out."""
    level: Array
    """For each round."""

    @classmethod
    def draw(
        cls, rng: np.random.Generator, rounds: int, steps: int, room: Room, phi_prior: float, tuning: Tuning
    ) -> Self:
        """For this many steps in all. ``phi_prior`` is the sum of the Dirichlet's concentrations."""
        cells, theta = tuning.cells.noise(rng, steps, room.cell_block), tuning.theta.noise(rng, steps, room.batches)
        rest = rng.random((steps, 2)), rng.standard_gamma(phi_prior, steps), tuning.level.noise(rng, rounds, 1)
        return cls(cells, theta, *rest)


class _Carry(NamedTuple):
    log_theta: Array
    shift: Array
    """Of every log mu."""
    delta_prior: Array
    """The part of delta's prior that the shift changes."""


def update_cells(
    work: Work, shared: Shared, target: Target, noise: CellNoise, steps: Array, round_: Array
) -> tuple[Shared, OfCells]:
    """Alternate between every cell's (phi, nu, s) and theta. Then, with spike-ins, move the common scale."""
    known, spikes, n_cells = target.density.prior, target.density.spikes, target.density.batch_size.sum()

    def summarise(block: Block) -> list[Array]:
        (density, tuning), log_mu = target.of_genes(block), view(work.genes.log_mu, block)
        return [tuning.gene_weight * log_mu, density.gene_mask * (log_mu - density.prior["mu_mu"]), density.gene_mask]

    average, off_prior, n_genes = target.genes.sums(summarise, 3)

    def mu_prior(shift: Array) -> Array:
        """Its sum over the genes, up to a constant."""
        return -n_genes / known["s2_mu"] / 2 * (off_prior / n_genes + shift) ** 2

    def delta_prior(shift: Array) -> Array:
        def term(block: Block) -> Array:
            density, genes = target.of_genes(block)[0], view(work.genes, block)
            trend = lax.optimization_barrier(density.trend(genes.log_mu + shift, shared.beta))
            return density.epsilon_prior(genes.log_delta - trend, shared.log_sigma2)

        return target.genes.sum(term) if spikes and target.density.regression else jnp.zeros(())

    def product(block: Block) -> Array:
        return view(work.cells.log_kappa, block)

    target.cells.each(lambda block: write(work.cells.log_kappa, product(block) + average, block))
    likelihood = target.likelihood.of_cells(
        work.space,
        lambda block: view(work.genes.log_mu, block) - average,
        lambda block: view(work.genes.log_delta, block),
        product,
    )

    def step_cells(carry: _Carry, step: Array) -> _Carry:
        """A Metropolis-Hastings step of each cell's (log kappa, s score, log nu), from ``propose``.

        Without spike-ins kappa is nu, the cells are independent given the rest, and for each

            log r = change in [log p(counts | kappa) + log p(nu, s | theta)] + log q(old) - log q(new).

        With them the ratio also has the spike-ins' likelihood and the priors of phi and mu (``accept_in_turn``).
        Restoring phi's sum then scales every mu, which moves the trend. The cells' step is reversible for the posterior
        without epsilon's prior, so a last decision accepts it whole with log r = change in log p(epsilon | sigma2).
        """
        level, uniform = average + carry.shift, item(noise.uniform, step)

        def draw(block: Block) -> None:
            coordinates = cell_coordinates(view(work.cells, block), 0.0, spikes)
            bits = item(noise.step, step * target.cells.count + block.number)
            (kappa, s, *nu), threshold = propose(coordinates, target.of_cells(block)[1].cells, bits)
            write((work.new_cells[:3], work.margin), ((kappa, nu[0] if nu else kappa - level, s), -threshold), block)

        target.cells.each(draw)
        fresh = likelihood(lambda block: view(work.new_cells.log_kappa, block))

        def judge(block: Block) -> tuple[Cells, Cells, Array]:
            density, (old, new, margin) = (
                target.of_cells(block)[0],
                read((work.cells, work.new_cells, work.margin), block),
            )
            new = new._replace(
                likelihood=fresh(block), capture=density.capture(new.log_nu, new.s_score, carry.log_theta)
            )
            new = lax.optimization_barrier(new)
            margin += new.likelihood - old.likelihood + new.capture - old.capture
            return old, new, jnp.where(density.cell_mask > 0, margin, -jnp.inf)

        def decide(block: Block) -> None:
            old, new, margin = judge(block)
            write(work.cells, choose(positive(margin), new, old), block)

        if not spikes:
            target.cells.each(decide)
            return carry

        def phi(block: Block) -> Array:
            cells = view(work.cells, block)
            return jnp.where(
                view(target.density.cell_mask, block) > 0, jnp.exp(cells.log_kappa - level - cells.log_nu), 0
            )

        def either_way(values: Array) -> Array:
            return jnp.where(uniform[0] < 0.5, values, values[::-1])

        def accept_in_turn(block: Block, mean: Array) -> Array:
            """Decide each cell's proposal with the sum of phi set free, and give phi's new mean.

            A Dirichlet is independent Gammas over their sum. With that sum drawn, and mu absorbing any change in it,
            the cells are tied only through mu's prior, which depends on one running total. So the costly terms are
            computed for many cells at once, and the decisions are taken one after another, in a random direction to
            keep the step reversible. A cell's turn adds to its log r the change in its own Gamma density, and in
            log p(mu) as a function of phi's mean.
            """
            block = target.cells[jnp.where(uniform[0] < 0.5, block.number, target.cells.count - 1 - block.number)]
            old, new, margin = judge(block)
            before, after = (cells.log_kappa - level - cells.log_nu for cells in (old, new))
            gamma = view(known["p_phi"], block), noise.phi_total[step] / n_cells
            margin += log_gamma_density(after, *gamma) - log_gamma_density(before, *gamma)
            moves = either_way(jnp.stack([margin, (jnp.exp(after) - jnp.exp(before)) / n_cells], axis=1))
            mean, accept = decide_in_turn(lambda mean: mu_prior(carry.shift + jnp.log(mean)), mean, moves)
            write(work.new_cells, choose(either_way(accept), new, old), block)
            return mean

        # phi's mean starts at 1, but rounding must not build up.
        shift = carry.shift + jnp.log(target.cells.fold(accept_in_turn, target.cells.sum(phi) / n_cells))
        proposed = carry._replace(shift=shift, delta_prior=delta_prior(shift))
        accept = proposed.delta_prior - carry.delta_prior > jnp.log(uniform[1])
        target.cells.only_if(accept).each(lambda block: write(work.cells, read(work.new_cells, block), block))
        return choose(accept, proposed, carry)

    def recapture(block: Block, log_theta: Array, shift: Array | float) -> Array:
        """The rise in each cell's capture if log nu falls by ``shift``. The new values wait in ``new_cells``."""
        cells = view(work.cells, block)
        fresh = target.of_cells(block)[0].capture(cells.log_nu - shift, cells.s_score, log_theta)
        write(work.new_cells.capture, fresh, block)
        return read(work.new_cells.capture, block) - cells.capture

    def step_theta(carry: _Carry, step: Array) -> _Carry:
        """A Metropolis-Hastings step of each batch's log theta, from ``propose``, with nu and the s scores fixed.

        log r = change in [log p(log theta) + sum over its cells of log p(nu, s score | theta)] + log q(old) / q(new).
        """
        density = target.density
        (theta,), threshold = propose([carry.log_theta], target.tuning.theta, item(noise.theta, step))

        def by_batch(block: Block) -> Array:
            return jnp.where(view(density.membership, block) > 0, recapture(block, theta, 0.0)[None, :], 0.0)

        change = target.cells.add(by_batch, len(theta), target.cells.size).sum(axis=1)
        accept = change + density.theta_prior(theta) - density.theta_prior(carry.log_theta) > threshold
        accept &= density.batch_size > 0

        def keep(block: Block) -> None:
            new, old = read((work.new_cells.capture, work.cells.capture), block)
            write(work.cells.capture, jnp.where(accept @ view(density.membership, block) > 0, new, old), block)

        target.cells.each(keep)
        return carry._replace(log_theta=jnp.where(accept, theta, carry.log_theta))

    def step_level(carry: _Carry) -> Array:
        """A Metropolis-Hastings step along the ridge (c mu, nu / c), which leaves the genes' likelihood unchanged.

        ``propose`` gives a new average log mu. On the log scale the move is a translation, so there is no Jacobian, and

            log r = change in [log p(mu) + log p(epsilon) + log p(nu, s) + log p(spike counts | nu)]
                    + log q(old) - log q(new).

        It gives log c, or 0 if the step is rejected.
        """
        level = average + carry.shift
        (proposed,), threshold = propose([level[None]], target.tuning.level, item(noise.level, round_))
        move = proposed[0] - level
        log_ratio = target.cells.sum(lambda block: recapture(block, carry.log_theta, move))
        log_ratio += delta_prior(carry.shift + move) - carry.delta_prior
        log_ratio += mu_prior(carry.shift + move) - mu_prior(carry.shift)
        return jnp.where(log_ratio > threshold[0], move, 0.0)

    def begin(block: Block) -> None:
        cells = view(work.cells, block)
        capture = target.of_cells(block)[0].capture(cells.log_nu, cells.s_score, shared.log_theta)
        write(work.cells[3:], (present(block), capture), block)

    present = likelihood(product)
    target.cells.each(begin)
    first = _Carry(shared.log_theta, jnp.zeros(()), delta_prior(jnp.zeros(())))
    last = lax.fori_loop(
        round_ * steps, (round_ + 1) * steps, lambda step, carry: step_theta(step_cells(carry, step), step), first
    )
    move = step_level(last) if spikes else 0.0

    def shift_genes(block: Block) -> None:
        genes = read(work.genes, block)
        genes = move_mu(genes, genes.log_mu + last.shift + move, shared.beta, target.density)
        write((work.genes.log_mu, work.genes.trend), (genes.log_mu, genes.trend), block)

    def end(block: Block) -> list[Array]:
        cells = read(work.cells, block)
        log_kappa = cells.log_kappa - (average + last.shift + move)
        write(work.cells[:2], (log_kappa, cells.log_nu - move), block)
        return [view(target.tuning.cell_weight, block) * log_kappa, cells.capture]

    if spikes:
        target.genes.each(shift_genes)
    return shared._replace(log_theta=last.log_theta), OfCells(*target.cells.sums(end, 2))
