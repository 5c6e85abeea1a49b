from functools import partial
from operator import itemgetter

import jax
import numpy as np
import pytest

from pyvalid.engines.gibbs import dragging
from pyvalid.engines.gibbs.genes import update_genes
from pyvalid.engines.gibbs.sampler import Sampler
from pyvalid.engines.gibbs.state import State
from pyvalid.models.basics.guess import Guess
from pyvalid.models.simulation import Simulation, blank_design, simulation_model
from tests.variants import VARIANTS


@pytest.mark.parametrize("variant", ["spikes-regression", "no-spikes-regression"])
def test_the_likelihood_that_a_sweep_hands_on_is_that_of_its_state(variant, monkeypatch):
    """A stale one biases the next sweep of the round, by too little for the quick joint test to see."""
    monkeypatch.setattr(dragging, "_SLOW", 1.0)
    model, rng = simulation_model(**VARIANTS[variant]), np.random.default_rng(0)
    like = blank_design(model, rng, genes=6, cells=6, spikes=2 * model.spikes, batches=2)
    counts = Simulation.draw(model, like, rng).counts
    guess = Guess.of(model, counts)
    sampler = Sampler.build(model, counts, guess)
    start, density, tuning = State.at(guess, model, sampler.layout), sampler.density, jax.device_put(sampler.tuning)

    def afresh(state):
        level = tuning.average_log_kappa(state)
        return density.likelihood.of_genes(state.log_kappa - level)(state.log_mu + level, state.log_delta)

    def sweep(noise):
        likelihood = density.likelihood.of_genes(start.log_kappa - tuning.average_log_kappa(start))
        of_delta = partial(likelihood, start.log_mu + tuning.average_log_kappa(start))
        dragged = dragging.drag_beta(start, afresh(start), of_delta, density, tuning, noise.drag)
        state, carried = update_genes(
            *dragged, likelihood, density, tuning, jax.tree.map(itemgetter(0), noise.sweeps.genes)
        )
        return state.beta, carried, afresh(state)

    beta, carried, true = jax.lax.map(sweep, sampler.noise(rng))
    assert (np.asarray(beta) != start.beta).any()
    np.testing.assert_allclose(carried, true, rtol=1e-9, atol=1e-9)
