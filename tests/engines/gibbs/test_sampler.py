import math
import re
from dataclasses import replace

import jax
import numpy as np
import pytest

import pyvalid
from pyvalid.engines.gibbs import dragging, sampler
from pyvalid.engines.gibbs.sampler import Sampler
from pyvalid.engines.gibbs.state import State
from pyvalid.models import negative_binomial
from pyvalid.models.backend import layout, programs
from pyvalid.models.backend.blocks import Room, doubled
from pyvalid.models.basics.guess import Guess
from pyvalid.models.basics.trend import design_matrix

BOTH = pytest.mark.parametrize("spikes", [0, 5])


def started(spikes, genes=150, cells=140, **options):
    counts = pyvalid.simulate(genes=genes, cells=cells, spikes=spikes, batches=2, **options).counts
    model = pyvalid.Basics(spikes=bool(spikes)).resolve(counts)
    guess = Guess.of(model, counts)
    built = Sampler.build(model, counts, guess)
    return built, State.at(guess, model, built.layout)


@BOTH
def test_the_likelihood_and_trend_that_a_sweep_hands_on_are_those_of_its_state(spikes, monkeypatch):
    """A stale one biases the next sweep of the round, by too little for the quick joint test to see."""
    monkeypatch.setattr(dragging, "_SLOW", 1.0)
    built, start = started(spikes)
    state, _ = built.advance(start, np.random.default_rng(0))
    carried = built.layout.of_genes(np.array(sampler._idle[-1].memory.work.genes.likelihood), 150)
    mu, delta = (built.layout.of_genes(values, 150)[:, None] for values in state[:2])
    counts, kappa = built.counts.matrix.toarray(), state.log_kappa[built.layout.slot]
    true = negative_binomial.log_mass(counts, np.exp(mu + kappa), np.exp(delta)).sum(axis=1)
    # It leaves out the terms that depend on the counts and the cells alone.
    left_out = counts @ (kappa - built.tuning.average_log_kappa(state)) - np.vectorize(math.lgamma)(counts + 1).sum(1)
    assert built._repeats.drag_steps > 0
    trend = state.beta @ design_matrix(mu[:, 0], built.model.priors.locations, built.model.priors.width)
    np.testing.assert_allclose(built.layout.of_genes(state.trend, 150), trend, rtol=0, atol=1e-9)
    np.testing.assert_allclose(carried + left_out, true, rtol=0, atol=1e-3)


@BOTH
@pytest.mark.parametrize("large_matrix", [0, math.inf])
def test_what_another_fit_left_in_the_memory_changes_nothing(spikes, large_matrix, monkeypatch):
    monkeypatch.setattr(layout, "_LARGE_MATRIX", large_matrix)
    built, start = started(spikes, cells=210)
    assert bool(built.layout.digits) == (not large_matrix)
    clean = built.advance(start, np.random.default_rng(0))
    desk = sampler._idle[-1]
    desk.memory = programs.on_device(
        jax.tree.map(lambda old: np.full(old.shape, np.nan if old.dtype.kind == "f" else 77, old.dtype), desk.memory),
        desk.lane,
    )
    for each in jax.tree.leaves(desk.inputs[1]):
        each[:5000] = np.nan if each.dtype.kind == "f" else 77
    np.testing.assert_equal(built.advance(start, np.random.default_rng(0)), clean)


def test_data_of_other_sizes_compile_nothing(monkeypatch):
    def fit(genes, cells, batches):
        counts = pyvalid.simulate(genes=genes, cells=cells, batches=batches, priors={"mu_mu": 0.0}).counts
        return pyvalid.fit(counts, chains=1, warmup=24, draws=12, progress=False)

    events = []

    def listen(event, seconds, **_):
        events.append(event)

    fit(30, 12, 1)
    loaded = programs._program.cache_info().misses
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        for sizes in [(5000, 40, 2), (700, 900, 9)]:
            assert np.isfinite(fit(*sizes).draws["mu"]).all()
        assert (events, programs._program.cache_info().misses) == ([], loaded)
        jax.jit(lambda x: x + 1)(0.0)
        assert any("compile" in event for event in events)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


@BOTH
def test_the_program_never_copies_or_clears_a_whole_room(spikes, monkeypatch):
    """That would be right, but would take longer than a sweep."""
    made, program = [], programs._program
    monkeypatch.setattr(programs, "_program", lambda *key: made.append(program(*key)) or made[-1])
    built, start = started(spikes)
    built.advance(start, np.random.default_rng(0))
    room = built.room
    whole = re.findall(rf"(\S+) = \w+\[[\d,]*{room.genes}\]\S* (?:copy|fusion)\(", made[0][0].as_text())
    assert whole and [name for name in whole if not re.search("update.slice", name)] == []


def test_calls_at_the_same_time_have_threads_of_their_own_and_give_the_same_draws():
    built, start = started(0)
    alone = built.advance(start, np.random.default_rng(0))
    with built._desk() as busy:
        beside = built.advance(start, np.random.default_rng(0))
        assert programs._device(sampler._idle[-1].lane).client is not programs._device(busy.lane).client
    np.testing.assert_equal(beside, alone)


def test_data_past_the_usual_room_get_a_larger_one():
    assert [doubled(16, size) for size in (0, 16, 17, 32, 33, 64, 65)] == [16, 16, 32, 32, 64, 64, 128]
    small = started(0)[0]
    larger = Room.of(replace(small.layout, genes=40_000, cells=70_000, nodes=50), 17)
    assert (larger.genes > 40_000, larger.cells > 70_000, larger.nodes, larger.batches) == (True, True, 96, 32)


@pytest.mark.long
@BOTH
def test_the_single_blocks_of_a_gpu_give_the_same_posterior(spikes, monkeypatch):
    data = pyvalid.simulate(genes=150, cells=210, spikes=spikes, batches=2)
    monkeypatch.setattr(layout, "_LARGE_MATRIX", 0)
    usual = pyvalid.fit(data, progress=False)
    monkeypatch.setattr(Room, "of", Room.fitting)
    tight = pyvalid.fit(data, seed=1, progress=False)
    assert pyvalid.crosscheck(usual, tight, false_alarm=1e-3).verdict == "pass"
