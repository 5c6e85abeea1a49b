"""The sweep, compiled once, and the chains that run it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pyvalid.data.counts import Counts
from pyvalid.engines.chains import Chain
from pyvalid.engines.gibbs.cells import CellNoise, update_cells
from pyvalid.engines.gibbs.dragging import DragNoise, drag_beta
from pyvalid.engines.gibbs.genes import GeneNoise, update_genes
from pyvalid.engines.gibbs.regression import RegressionNoise, update_regression
from pyvalid.engines.gibbs.schedule import Schedule
from pyvalid.engines.gibbs.state import State
from pyvalid.engines.gibbs.tuning import Tuning
from pyvalid.models.backend.jax_setup import compiler_options
from pyvalid.models.backend.layout import Layout
from pyvalid.models.basics.density import Density
from pyvalid.models.basics.guess import Guess
from pyvalid.models.basics.model import Basics
from pyvalid.models.model import Values


class SweepNoise(NamedTuple):
    regression: RegressionNoise | None
    genes: GeneNoise


class Noise(NamedTuple):
    """Every random number of some rounds."""

    cells: CellNoise
    level: Array
    drag: DragNoise | None
    sweeps: SweepNoise


def rounds(state: State, density: Density, tuning: Tuning, noise: Noise) -> tuple[State, State]:
    """Run as many rounds as there is noise for. Give the last state, and that after each sweep, its genes in float32.

    A round updates the cells, which takes both passes over the matrix, and then sweeps the genes one or more times.
    """

    def one_round(state: State, noise: Noise) -> tuple[State, State]:
        state = update_cells(state, density, tuning, noise.cells, noise.level)
        cell_level = tuning.average_log_kappa(state)
        # Against the cells' average, the likelihood stays valid when the common scale moves.
        likelihood = density.likelihood.of_genes(state.log_kappa - cell_level)
        current = likelihood(state.log_mu + cell_level, state.log_delta)
        if noise.drag is not None:
            of_delta = partial(likelihood, state.log_mu + cell_level)
            state, current = drag_beta(state, current, of_delta, density, tuning, noise.drag)

        def sweep(carry: tuple[State, Array], noise: SweepNoise) -> tuple[tuple[State, Array], State]:
            state, current = carry
            if (variates := noise.regression) is not None:
                state = lax.cond(
                    variates.due, lambda old: update_regression(old, density, variates), lambda old: old, state
                )
            state, current = update_genes(state, current, likelihood, density, tuning, noise.genes)
            narrow = {name: getattr(state, name).astype(jnp.float32) for name in ("log_mu", "log_delta", "trend")}
            return (state, current), state._replace(**narrow)

        (state, _), history = lax.scan(sweep, (state, current), noise.sweeps)
        return state, history

    state, history = lax.scan(one_round, state, noise)
    return state, State(*(lax.collapse(values, 0, 2) for values in history))


@cache
def _compiled_rounds() -> Any:
    return jax.jit(rounds, compiler_options=compiler_options())


@dataclass(eq=False)
class Sampler:
    """One posterior, ready to sweep. Chains share it; only warm-up replaces its tuning."""

    model: Basics
    counts: Counts
    layout: Layout
    density: Density
    tuning: Tuning
    schedule: Schedule

    @classmethod
    def build(cls, model: Basics, counts: Counts, guess: Guess) -> Self:
        layout = Layout.choose(counts.matrix, guess.log_kappa, guess.kappa_sd).quickened(counts.matrix)
        density, tuning = Density.build(model, counts, layout), Tuning.first(guess, model, layout)
        return cls(model, counts, layout, density, tuning, Schedule.of(layout))

    def noise(self, rng: np.random.Generator) -> Noise:
        priors, tuning, plan, regression = self.model.priors, self.tuning, self.schedule, self.model.regression
        concentration = np.full(len(self.counts.cells), priors.p_phi).sum()
        return Noise(
            CellNoise.draw(rng, (plan.rounds, plan.cell_steps), concentration, tuning),
            tuning.level.noise(rng, (plan.rounds,)),
            DragNoise.draw(rng, plan, tuning) if regression else None,
            SweepNoise(
                RegressionNoise.draw(rng, plan, priors, tuning) if regression else None,
                GeneNoise.draw(rng, (plan.rounds, plan.sweeps, plan.gene_steps), tuning),
            ),
        )

    def compile(self, state: State) -> None:
        """Compile ahead of the chains, which would otherwise each do it."""
        _compiled_rounds()(state, self.density, self.tuning, self.noise(np.random.default_rng(0)))


@dataclass(eq=False)
class GibbsChain(Chain):
    sampler: Sampler

    def strides(self) -> Iterator[State]:
        """Endless runs of consecutive states, under the sampler's present tuning."""
        sampler, tuning = self.sampler, jax.device_put(self.sampler.tuning)
        while True:
            self.state, history = _compiled_rounds()(self.state, sampler.density, tuning, sampler.noise(self.rng))
            yield jax.tree.map(np.asarray, history)

    def __iter__(self) -> Iterator[Values]:
        sampler = self.sampler
        return (history.values(sampler.model, sampler.counts, sampler.layout) for history in self.strides())
