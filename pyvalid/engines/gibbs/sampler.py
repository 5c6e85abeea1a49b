"""The sweep, compiled once, and the chains that run it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from pyvalid.data.counts import Counts
from pyvalid.engines.chains import Chain
from pyvalid.engines.gibbs.cells import CellNoise, update_cells
from pyvalid.engines.gibbs.dragging import DragNoise
from pyvalid.engines.gibbs.genes import GeneNoise, update_genes
from pyvalid.engines.gibbs.proposals import StepNoise
from pyvalid.engines.gibbs.regression import RegressionNoise, update_regression
from pyvalid.engines.gibbs.state import State
from pyvalid.engines.gibbs.tuning import Tuning
from pyvalid.models.basics import Basics
from pyvalid.models.density import Density
from pyvalid.models.guess import Guess
from pyvalid.models.jax_setup import compiler_options
from pyvalid.models.layout import Layout
from pyvalid.models.model import Values


class Noise(NamedTuple):
    """Every random number of some sweeps."""

    genes: GeneNoise
    drag: DragNoise | None
    regression: RegressionNoise | None
    cells: CellNoise
    level: StepNoise


def sweeps(state: State, density: Density, tuning: Tuning, noise: Noise) -> tuple[State, State]:
    """Run as many sweeps as there is noise for. Give the last state, and every state with its genes in float32."""

    def sweep(state: State, noise: Noise) -> tuple[State, State]:
        state = update_genes(state, density, tuning, noise.genes, noise.drag)
        if noise.regression is not None:
            state = update_regression(state, density, noise.regression)
        state = update_cells(state, density, tuning, noise.cells, noise.level)
        narrow = {name: getattr(state, name).astype(jnp.float32) for name in ("mu", "delta", "trend")}
        return state, state._replace(**narrow)

    return lax.scan(sweep, state, noise)


@cache
def _compiled_sweeps() -> Any:
    return jax.jit(sweeps, compiler_options=compiler_options())


@dataclass(eq=False)
class Sampler:
    """One posterior, ready to sweep. Chains share it; only warm-up replaces its tuning."""

    model: Basics
    counts: Counts
    layout: Layout
    density: Density
    tuning: Tuning

    @classmethod
    def build(cls, model: Basics, counts: Counts, guess: Guess) -> Self:
        layout = Layout.choose(counts.matrix, guess.kappa, guess.kappa_sd).quickened(counts.matrix)
        return cls(model, counts, layout, Density.build(model, counts, layout), Tuning.first(guess, model, layout))

    @property
    def small(self) -> bool:
        """Whether a sweep is so quick that the cost of a call matters."""
        return self.layout.genes + self.layout.cells < 1000

    @property
    def stride(self) -> int:
        """Sweeps in one call. Large data take few, so that their noise stays in the processor's cache."""
        return 20 if self.small else 5

    def noise(self, rng: np.random.Generator) -> Noise:
        priors, stride, tuning = self.model.priors, self.stride, self.tuning
        sizes = len(self.counts.genes), self.layout.genes
        return Noise(
            GeneNoise.draw(rng, stride, tuning),
            DragNoise.draw(rng, stride, tuning) if self.model.regression else None,
            RegressionNoise.draw(rng, stride, priors, *sizes) if self.model.regression else None,
            CellNoise.draw(rng, stride, np.full(len(self.counts.cells), priors.p_phi).sum(), tuning),
            StepNoise.draw(rng, (stride,), tuning.level),
        )

    def compile(self, state: State) -> None:
        """Compile ahead of the chains, which would otherwise each do it."""
        _compiled_sweeps()(state, self.density, self.tuning, self.noise(np.random.default_rng(0)))


@dataclass(eq=False)
class GibbsChain(Chain):
    sampler: Sampler

    def strides(self) -> Iterator[State]:
        """Endless runs of consecutive states, under the sampler's present tuning."""
        sampler, tuning = self.sampler, jax.device_put(self.sampler.tuning)
        while True:
            self.state, history = _compiled_sweeps()(self.state, sampler.density, tuning, sampler.noise(self.rng))
            yield jax.tree.map(np.asarray, history)

    def __iter__(self) -> Iterator[Values]:
        sampler = self.sampler
        return (history.values(sampler.model, sampler.counts, sampler.layout) for history in self.strides())
