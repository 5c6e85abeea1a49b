"""With Normal likelihoods and priors the posteriors are exact, so the probabilities have a known standard to meet."""

import numpy as np
import pytest
from scipy import stats

import pyvalid
from pyvalid.analysis.calls.efdr import Rule
from pyvalid.analysis.differential.learned import Marginal, _likelihood, change_probabilities
from pyvalid.posterior.convergence import Convergence
from pyvalid.posterior.fit import Fit, Run
from tests.fits import made_up_fit

THRESHOLD = np.log(1.5)


def exact_fit(observed, sd, rng, draws):
    """Log delta was observed with a known sd, under its prior Normal(0, 0.5)."""
    simulation = pyvalid.simulate(genes=len(observed), cells=2, regression=False)
    variance = 1 / (1 / sd**2 + 1 / 0.5)
    arrays = {name: np.broadcast_to(value, (1, draws, *value.shape)) for name, value in simulation.truth.items()}
    arrays["delta"] = np.exp(rng.normal(variance * observed / sd**2, np.sqrt(variance), (1, draws, len(observed))))
    run = Run(engine="exact", seed=None, warmup=0, thin=1, seconds=0)
    return Fit.from_arrays(arrays, simulation.model, simulation.counts, run, convergence=Convergence({}, {}, 1, 1))


def test_the_likelihood_of_a_change_has_the_prior_divided_out():
    rng, observed, sd = np.random.default_rng(0), np.array([[1.0, -1.2], [0.1, -0.7]]), np.array([0.3, 0.1])
    sides = [Marginal.of(exact_fit(values, sd, rng, 200_000), "delta") for values in observed]
    edges = np.linspace(-20, 20, 201)
    found = _likelihood(sides, (np.arange(2), np.arange(2)), 0.25, edges).cumsum(axis=1)
    exact = stats.norm.cdf(edges[None, 1:], (observed[0] - observed[1] - 0.25)[:, None], np.sqrt(2) * sd[:, None])
    # The posteriors' own difference is shrunk, and would be out by 0.12 in the first gene.
    np.testing.assert_allclose(found, exact, atol=0.01)


@pytest.mark.parametrize("share", [0.0, 0.05, 0.3, 1.0])
def test_false_calls_keep_to_the_efdr_however_many_genes_change(share):
    """Changes lie on both sides of the threshold. Each case has a false-alarm rate of at most 0.025%."""
    rng, size = np.random.default_rng(1), 3000
    change = rng.normal(0, 1, size) * (rng.random(size) < share)
    middle, sd = rng.normal(0, np.sqrt(0.5), size), rng.uniform(0.05, 0.5, size)
    fits = [exact_fit(rng.normal(middle + side * change / 2, sd), sd, rng, 500) for side in (1, -1)]
    up, down = change_probabilities(fits, "delta", (np.arange(size), np.arange(size)), 0.0, THRESHOLD)
    called = Rule(0.05).call(np.maximum(up, down)).called
    false = (np.where(up > down, change, -change) < THRESHOLD)[called]
    assert stats.binom.sf(false.sum() - 1, len(false), 0.05) > 2.5e-4
    assert called[np.abs(change) > THRESHOLD + 8 * sd].all()


@pytest.mark.parametrize("change", [3.0, 60.0])
def test_one_clear_change_among_many_genes_is_found(change):
    rng, observed, sd = np.random.default_rng(2), np.zeros(500), np.full(500, 0.1)
    observed[0] = change
    fits = exact_fit(observed, sd, rng, 200), exact_fit(0 * observed, sd, rng, 200)
    up, down = change_probabilities(fits, "delta", (np.arange(500), np.arange(500)), 0.0, THRESHOLD)
    assert up[0] > 0.999
    assert max(up[1:].max(), down.max()) < 0.01


@pytest.mark.parametrize("contamination", [0.0, 0.3, 1.0])
def test_the_mixture_prior_is_the_models(contamination):
    priors = {"a_delta": 2.0, "b_delta": 3.0, "s2_delta": 0.7}
    simulation = pyvalid.simulate(genes=3, regression=False, contamination=contamination, priors=priors)
    x = np.linspace(-4, 2, 9)
    normal, gamma = stats.norm.pdf(x, 0, np.sqrt(0.7)), stats.loggamma.pdf(x, 2, -np.log(3))
    found = Marginal.of(made_up_fit(simulation, 0, draws=5), "delta").log_prior(x)
    np.testing.assert_allclose(np.exp(found), (1 - contamination) * normal + contamination * gamma)
