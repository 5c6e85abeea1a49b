"""One posterior, ready to sweep, and the chains that sweep it."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.engines.chains import Chain
from pyvalid.engines.gibbs.cells import CellNoise
from pyvalid.engines.gibbs.dragging import DragNoise, drag_steps
from pyvalid.engines.gibbs.genes import GeneNoise
from pyvalid.engines.gibbs.moves import Target
from pyvalid.engines.gibbs.regression import RegressionNoise, regression_steps
from pyvalid.engines.gibbs.rounds import Memory, Noise, Repeats, rounds
from pyvalid.engines.gibbs.schedule import Schedule
from pyvalid.engines.gibbs.state import State
from pyvalid.engines.gibbs.tuning import Tuning
from pyvalid.models.backend.blocks import Room, place, reserved, widened
from pyvalid.models.backend.layout import Layout
from pyvalid.models.backend.programs import compiled, on_device
from pyvalid.models.basics.density import Density
from pyvalid.models.basics.guess import Guess
from pyvalid.models.basics.model import Basics
from pyvalid.models.model import Values
from pyvalid.models.tiled_likelihood import TiledLikelihood

# The most steps of one kind in a call, and the most that pass over all the genes or cells if they fill their room.
_MOST_STEPS, _STEPS_WHEN_FULL = 256, 36


@dataclass(eq=False)
class _Desk:
    """The arrays of one call at a time. They hold nothing that the next call needs."""

    lane: int
    shapes: Any
    inputs: tuple[State, Noise]
    memory: Memory


# Desks that no call is using. Making one takes longer than a fit of small data, so they outlast their fit.
_idle: list[_Desk] = []
_lanes = itertools.count()


class Sampler:
    """Chains share it. Only warm-up changes it, by ``tune``."""

    def __init__(self, model: Basics, counts: Counts, guess: Guess, layout: Layout, schedule: Schedule, room: Room):
        self.model, self.counts, self.schedule, self.room = model, counts, schedule, room
        self.layout = layout = room.padded(layout)
        self._to_genes, self._to_cells = partial(widened, length=room.genes), partial(widened, length=room.cells)
        self._to_batches = partial(widened, length=room.batches)
        density = Density.build(model, counts, layout).with_genes(self._to_genes)
        density = replace(
            density,
            membership=self._to_batches(density.membership.T).T,
            batch_size=self._to_batches(density.batch_size),
        )
        self._data = density.with_cells(self._to_cells), TiledLikelihood.of(counts.matrix, layout, room)
        self._in_lane: dict[int, tuple[Callable[..., Memory], Any]] = {}
        self.tune(Tuning.first(guess, model, layout))
        inputs = self._input_shapes(State.at(guess, model, layout))
        self._shapes = inputs, Memory.shapes(room, inputs[0])

    @classmethod
    def build(cls, model: Basics, counts: Counts, guess: Guess) -> Self:
        layout = Layout.choose(counts.matrix, guess.log_kappa, guess.kappa_sd).quickened(counts.matrix)
        return cls(model, counts, guess, layout, Schedule.of(layout), Room.of(layout, len(counts.batches)))

    def tune(self, tuning: Tuning) -> None:
        self.tuning, plan = tuning, self.schedule
        drags, regressions = (f(plan, tuning) if self.model.regression else 0 for f in (drag_steps, regression_steps))
        counts = plan.rounds, plan.cell_steps, drags, plan.sweeps, regressions, plan.gene_steps
        self._repeats = Repeats(*map(np.int32, counts))
        wide = tuning.with_genes(self._to_genes).with_cells(self._to_cells)
        wide = wide._replace(theta=tuning.theta.with_units(self._to_batches))
        self._wide_tuning, self._targets = wide, dict[int, Target]()

    def _ready(self, desk: _Desk) -> tuple[Callable[..., Memory], Target]:
        """The program and its constant arrays, in a lane that one call at a time has to itself."""
        if (lane := desk.lane) not in self._targets:
            program, data = self._in_lane.get(lane) or (None, on_device(self._data, lane))
            self._targets[lane] = target = Target._make([*data, on_device(self._wide_tuning, lane)])
            program = program or compiled(rounds, desk.memory, target, self._repeats, *desk.inputs, lane=lane)
            self._in_lane[lane] = program, data
        return self._in_lane[lane][0], self._targets[lane]

    def advance(self, state: State, rng: np.random.Generator) -> tuple[State, State]:
        """The state after one call's sweeps, and those after each sweep, stacked along a first axis."""
        layout, sweeps, batches = self.layout, self.schedule.stride, len(self.counts.batches)
        with self._desk() as desk:
            jax.tree.map(place, (state, self._noise(rng)), desk.inputs)
            program, target = self._ready(desk)
            work, history = desk.memory = program(desk.memory, target, self._repeats, *desk.inputs)
            sizes = [layout.genes] * 3 + [layout.cells] * 3
            last = [_first(values, size) for values, size in zip(work.genes[:3] + work.cells[:3], sizes, strict=True)]
            each = [
                _first(rows, sweeps * size).reshape(sweeps, size) for rows, size in zip(history, sizes, strict=False)
            ]
            theta, beta, sigma2 = (np.array(values)[:sweeps] for values in history[6:])
        shared = theta[:, :batches], beta, sigma2
        return State._make([*last, *(values[-1] for values in shared)]), State._make([*each, *shared])

    def _noise(self, rng: np.random.Generator) -> Noise:
        priors, tuning, room = self.model.priors, self.tuning, self.room
        rounds, cell_steps, drags, sweeps, regressions, gene_steps = map(int, self._repeats)
        phi_prior = np.full(len(self.counts.cells), priors.p_phi).sum()
        cells = CellNoise.draw(rng, rounds, rounds * cell_steps, room, phi_prior, tuning)
        genes = GeneNoise.draw(rng, rounds * sweeps * gene_steps, room.gene_block, tuning)
        if not self.model.regression:
            return Noise(cells, genes, None, None)
        drag = DragNoise.draw(rng, rounds * drags, self.schedule, tuning)
        return Noise(
            cells, genes, drag, RegressionNoise.draw(rng, rounds * regressions, room.gene_block, priors, tuning)
        )

    def _input_shapes(self, state: State) -> tuple[State, Noise]:
        room = self.room

        def of_noise(values: NDArray) -> jax.ShapeDtypeStruct:
            """Those with three axes have an item for each block."""
            blocks = max(room.genes // room.gene_block, room.cells // room.cell_block)
            items = _MOST_STEPS if values.ndim < 3 else max(_STEPS_WHEN_FULL * blocks, 3 * self.schedule.stride)
            return jax.ShapeDtypeStruct((items, *values.shape[1:]), values.dtype)

        shapes = [(room.genes,)] * 3 + [(room.cells,)] * 3 + [(room.batches,), state.beta.shape, ()]
        start = State(*(jax.ShapeDtypeStruct(shape, float) for shape in shapes))
        return start, jax.tree.map(of_noise, self._noise(np.random.default_rng(0)))

    @contextmanager
    def _desk(self) -> Iterator[_Desk]:
        """One that is idle, or else a new one. One whose call fails is dropped, as is one of other shapes."""
        try:
            desk = _idle.pop()
        except IndexError:
            desk = None
        if desk is None or (desk.shapes is not self._shapes and desk.shapes != self._shapes):
            inputs, memory = jax.tree.map(lambda each: reserved(each.shape, each.dtype), self._shapes)
            lane = next(_lanes) if desk is None else desk.lane
            desk = _Desk(lane, self._shapes, inputs, on_device(memory, lane))
        desk.shapes = self._shapes
        yield desk
        _idle.append(desk)


def _first(values: jax.Array, size: int) -> NDArray:
    """A copy of the first values, which leaves the array free to be written again."""
    return np.asarray(values).reshape(-1)[:size].copy()


@dataclass(eq=False)
class GibbsChain(Chain):
    sampler: Sampler

    def strides(self) -> Iterator[State]:
        """Endless runs of consecutive states."""
        while True:
            self.state, history = self.sampler.advance(self.state, self.rng)
            yield history

    def __iter__(self) -> Iterator[Values]:
        sampler = self.sampler
        return (history.values(sampler.model, sampler.counts, sampler.layout) for history in self.strides())
