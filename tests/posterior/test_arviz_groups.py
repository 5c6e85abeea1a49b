import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import pyvalid
from pyvalid.support.memory import limited
from tests.conjugate import GammaPoisson, design, exact
from tests.fits import made_up_fit

GENES = ["gene_4", "gene_2"]


@pytest.fixture(scope="module")
def fit():
    return pyvalid.fit(pyvalid.simulate(genes=25, cells=14, batches=2), no_filter=True, progress=False)


@pytest.fixture(scope="module")
def tree(fit):
    return fit.to_arviz(GENES, draws=100)


def test_the_groups_hold_the_models_own_densities_for_the_chosen_genes(fit, tree):
    at = tree.posterior.dataset.isel(chain=1, draw=7)
    observed, priors = tree.observed_data["counts"], fit.model.priors
    np.testing.assert_array_equal(observed, fit.counts.matrix.toarray()[[3, 1]])
    mass = stats.nbinom.logpmf(observed, 1 / at["delta"].values[:, None], 1 / (1 + at.delta * at.mu * at.phi * at.nu))
    np.testing.assert_allclose(tree.log_likelihood["counts"][1, 7], mass, rtol=1e-4)
    density = stats.norm.logpdf(np.log(at["mu"]), priors.mu_mu[[3, 1]], np.sqrt(priors.s2_mu))
    np.testing.assert_allclose(tree.log_prior["mu"][1, 7], density, rtol=1e-4)
    totals = tree.posterior_predictive["counts"].sum("cell")
    assert (abs(totals.mean(["chain", "draw"]) - observed.sum("cell")) < totals.std(["chain", "draw"])).all()


@pytest.mark.filterwarnings("ignore:Estimated shape parameter", "ignore:DataTree.ds is deprecated")
def test_arvizs_own_tools_run(tree):
    loo = az.loo(tree, pointwise=True)
    within = np.log(np.exp(tree.log_likelihood["counts"].astype(float)).mean(["chain", "draw"]))
    assert loo.elpd_i.shape == (2, 14) and 0 < within.sum() - loo.elpd < 14
    assert np.isfinite(az.psense_summary(tree, var_names=["mu"])[["prior", "likelihood"]]).all(axis=None)
    assert az.plot_ppc_dist(tree, kind="ecdf", num_samples=5, backend="matplotlib").viz["figure"].item().axes
    plt.close("all")


def test_only_the_top_level_priors_are_there_to_be_scaled_under_their_parameters_names(fit, tree):
    assert set(tree.log_prior.data_vars) == {"mu", "sigma2", "theta", "s", "phi"}
    assert set(tree.log_conditional_prior.data_vars) == {"beta", "delta", "nu"}
    at = tree.posterior.dataset.isel(chain=0, draw=3)
    theta = at["theta"].values[fit.counts.batch_codes]
    density = stats.gamma.logpdf(at["nu"], 1 / theta, scale=at["s"] * theta)
    np.testing.assert_allclose(tree.log_conditional_prior["nu"][0, 3], density, rtol=1e-4)


def test_without_spike_ins_the_pinned_genes_have_one_finite_prior():
    fit = pyvalid.fit(pyvalid.simulate(genes=25, cells=14, spikes=0, batches=2), draws=10, progress=False)
    density = fit.to_arviz([0]).log_prior["mu"]
    assert density.dims == ("chain", "draw") and np.isfinite(density).all()


def test_a_model_whose_genes_cannot_be_taken_apart_gives_the_chosen_ones():
    model, rng = GammaPoisson(), np.random.default_rng(0)
    counts = model.draw_counts(model.draw_prior(design(), rng), design(), rng)
    tree = exact(model, counts, pyvalid.Settings(draws=5)).to_arviz(GENES, log_prior=False)
    mass = stats.poisson.logpmf(tree.observed_data["counts"], tree.posterior["mu"].values[0, 2, :, None])
    np.testing.assert_allclose(tree.log_likelihood["counts"][0, 2], mass, rtol=1e-3)


def test_what_cannot_be_given_is_refused():
    fit = made_up_fit(pyvalid.simulate(genes=25, cells=14), 0)
    with limited(1e6, "this test"), pytest.raises(pyvalid.InputError, match="Choose some `genes`"):
        fit.to_arviz()
    for options, message in [({"genes": [25]}, "25 genes"), ({"genes": "Sox2"}, "Sox2"), ({"draws": 501}, "1 to 500")]:
        with pytest.raises(pyvalid.InputError, match=message):
            fit.to_arviz(**options)
