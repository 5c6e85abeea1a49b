from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import pyvalid
from pyvalid.models.basics.reweighting import Response, _PriorChange
from pyvalid.models.basics.trend import design_matrix

CHANGES = [
    (True, {"mu_mu": 1.0, "s2_mu": 3.0, "eta": 9}),
    (True, {"k": 5, "basis_width": 2.0}),
    (False, {"s2_delta": 2.0, "a_delta": 2.0, "b_delta": 3.0}),
]


def prior_draws(**options):
    simulation, rng = pyvalid.simulate(genes=20, cells=10, **options), np.random.default_rng(0)
    model, counts = simulation.model, simulation.counts
    values = [model.draw_prior(counts, rng) for _ in range(50)]
    return model, {name: np.array([each[name] for each in values]) for name in model.parameters}, counts


def log_prior(model, log_mu, delta, trend, sigma2):
    priors = model.priors
    total = stats.norm.logpdf(log_mu, priors.mu_mu, np.sqrt(priors.s2_mu))
    if model.regression:
        return total + stats.t.logpdf(np.log(delta), priors.eta, trend, np.sqrt(sigma2)[:, None])
    normal = stats.lognorm.pdf(delta, np.sqrt(priors.s2_delta))
    gamma = stats.gamma.pdf(delta, priors.a_delta, scale=1 / priors.b_delta)
    return total + np.log((1 - model.contamination) * normal + model.contamination * gamma)


def trend(model, log_mu, beta):
    if model.regression:
        return np.array(
            [
                b @ design_matrix(x, model.priors.locations, model.priors.width)
                for x, b in zip(log_mu, beta, strict=True)
            ]
        )


@pytest.mark.parametrize(("regression", "priors"), CHANGES)
def test_the_weights_are_the_ratio_of_the_priors(regression, priors):
    model, draws, counts = prior_draws(regression=regression)
    other = replace(model.with_priors(priors), contamination=0.0 if regression else 0.3)
    change = _PriorChange(model, other, draws, counts)
    response = Response(0.1, 0.0, -0.2 * regression, np.linspace(-0.3, 0.3, change.new_beta.shape[1]))
    found, moved = change.apply(response, slice(None))
    log_mu, sigma2 = np.log(draws["mu"]), draws.get("sigma2", 1)
    new_trend = trend(other, log_mu, change.new_beta + response.beta)
    expected = log_prior(other, log_mu + 0.1, draws["delta"], new_trend, sigma2 * np.exp(-0.2))
    expected -= log_prior(model, log_mu, draws["delta"], trend(model, log_mu, change.beta), sigma2)
    np.testing.assert_allclose(found - found[0], expected - expected[0], atol=1e-8)
    if regression:
        np.testing.assert_allclose(moved["epsilon"], np.log(draws["delta"]) - new_trend, atol=1e-8)


@pytest.mark.parametrize("spikes", [10, 0])
@pytest.mark.parametrize("regression", [True, False])
def test_the_same_priors_move_nothing_even_in_wrong_draws(spikes, regression):
    """Draws from the prior are no posterior, and a gene may have no delta, as in BASiCS's own chains."""
    model, draws, counts = prior_draws(spikes=spikes, regression=regression)
    for name in draws.keys() & {"delta", "epsilon"}:
        draws[name][:, 3] = np.nan
    log_weights, moved = model.reweighting(model, draws, counts)(slice(2, 9))
    np.testing.assert_allclose(log_weights, 0, atol=1e-9)
    for name, values in moved.items():
        np.testing.assert_allclose(values, draws[name][:, 2:9])


def test_priors_that_act_through_the_cells_and_other_variants_take_a_fit():
    model, draws, counts = prior_draws()
    for other in (model.with_priors({"b_s": 3}), replace(model, regression=False), replace(model, spikes=False)):
        assert model.reweighting(other, draws, counts) is None
