"""What every built-in family gives through the Model protocol."""

import jax
import numpy as np
import pytest
from numpyro import handlers

import pyvalid
from pyvalid.models.model import Model, with_defaults
from pyvalid.models.simulation import Simulation, blank_design, simulation_model
from tests.conjugate import GammaPoisson, design
from tests.fits import made_up_fit
from tests.variants import VARIANTS


def simulation(name):
    rng = np.random.default_rng(1)
    if name in VARIANTS:
        model = simulation_model(**VARIANTS[name])
        like = blank_design(model, rng, genes=5, cells=6, spikes=2 * model.spikes, batches=2)
    else:
        like = pyvalid.simulate_doses(genes=5, cells=30).counts
        model = pyvalid.Perturbation("switch", sizes=np.full(30, 5e3), preset="paper" if name == "paper" else None)
    return Simulation.draw(model.resolve(like), like, rng)


@pytest.mark.parametrize("name", ["spikes", "no-spikes-regression", "doses", "paper"])
def test_the_plain_program_at_a_draws_sites_gives_that_draw_and_its_likelihood(name):
    data = simulation(name)
    model, program = data.model, data.model.plain_program(data.counts, genes=np.array([1, 4]))
    sites = data.truth | {name: site.read(data.truth[site.block]) for name, site in program.sites.items()}
    sites = {
        name: value
        for name, value in sites.items()
        if name not in ["epsilon", *(s.block for s in program.sites.values())]
    }

    @jax.jit
    def run(sites, args):
        trace = handlers.trace(handlers.substitute(program.model, sites)).get_trace(*args)
        return {block: trace[block]["value"] for block in data.truth}, trace["counts"]["fn"].log_prob(
            trace["counts"]["value"]
        )

    values, masses = run(sites, program.args)
    for block, value in data.truth.items():
        np.testing.assert_allclose(values[block], value, rtol=1e-9)
    np.testing.assert_allclose(
        masses, model.pointwise_log_likelihood(data.truth, data.counts)[[1, 4]], rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize("name", ["no-spikes-regression", "paper"])
def test_a_fit_of_some_genes_predicts_what_the_whole_does_for_them(name):
    fit = made_up_fit(simulation(name), 0, draws=20)
    whole = fit.model.pointwise_log_likelihood(fit.values(1, 3), fit.counts)
    for genes, rows in [(slice(1, 3), [1, 2]), ([4, 0], [4, 0]), (fit.counts.genes[[3]], [3])]:
        part = fit.select(genes)
        np.testing.assert_allclose(part.model.pointwise_log_likelihood(part.values(1, 3), part.counts), whole[rows])
        first = next(iter(fit.model.parameters))
        np.testing.assert_array_equal(part.convergence.ess[first], fit.convergence.ess[first][rows])
    with pytest.raises(pyvalid.InputError, match="no gene called.*Sox2"):
        fit.select(["Sox2"])


def test_a_model_that_does_not_subclass_the_protocol_gets_its_defaults():
    model = with_defaults(GammaPoisson(shape=2.0))
    assert isinstance(model, GammaPoisson) and Model in type(model).__mro__
    assert (model.shape, model.select(np.arange(2)), model.default_engine) == (2.0, None, "nuts")
    assert model.with_priors({"rate": "3"}).describe()["priors"] == {"shape": 2.0, "rate": 3.0}
    assert list(model.labels(design())) == ["gene", "cell", "batch"]
