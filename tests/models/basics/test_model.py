import json
from dataclasses import replace

import anndata
import numpy as np
import pytest
from scipy.sparse import csr_array

import pyvalid
from pyvalid import Basics, Counts, InputError


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"s2mu": 1}}, "no prior called 's2mu'.*s2_mu"),
        ({"priors": {"s2_mu": "wide"}}, "must be a number"),
        ({"priors": {"a_s": 0}}, "a_s must lie between"),
        ({"priors": {"mu_mu": "nan"}}, "mu_mu must lie between"),
        ({"priors": {"k": 3}}, "whole number from 4"),
        ({"priors": {"k": 90}}, "basis_width must be at least 1.45"),
        ({"priors": {"c_min": 2, "c_max": 1}}, "must be below"),
        ({"priors": {"s2_delta": 1}}, "plays no part"),
        ({"priors": {"constraint": 1}}, "plays no part"),
        ({"contamination": 0.5}, "regression=False"),
        ({"contamination": 1.5, "regression": False}, "between 0 and 1"),
        ({"preset": "book"}, "no preset"),
    ],
)
def test_impossible_models_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Basics.from_options(spikes=True, **options)


def test_priors_from_the_data_follow_their_formulas():
    matrix = np.array([[400, 800, 400, 800], [100, 200, 100, 200], [0, 0, 0, 0]])
    counts = Counts.from_arrays(matrix, spike_counts=[[500, 1000, 1000, 3000]], molecules=[10_000])
    with_spikes = Basics().resolve(counts).priors
    np.testing.assert_allclose(with_spikes.mu_mu, np.log(np.array([600, 150, 150]) / 0.1) - 0.25, atol=1e-3)
    np.testing.assert_allclose([with_spikes.c_min, with_spikes.c_max], np.log([1500, 6000]), atol=1e-3)
    without = Basics(spikes=False).resolve(counts)
    assert without.priors.constraint == pytest.approx(np.log(300), abs=1e-3)
    assert without.unpinned == (2,)


def test_one_huge_count_does_not_move_the_other_genes_priors():
    counts = pyvalid.simulate(seed=2).counts
    matrix = counts.matrix.toarray()
    matrix[0, 0] = 10**7
    clean, spoilt = (
        Basics().resolve(each).priors.mu_mu for each in (counts, replace(counts, matrix=csr_array(matrix)))
    )
    assert np.abs(clean - spoilt)[1:].max() < 0.1


def test_a_resolved_model_survives_json_and_is_not_resolved_again():
    first, second = (pyvalid.simulate(spikes=0, seed=seed).counts for seed in (1, 2))
    model = Basics(spikes=False).resolve(first)
    copy = Basics.from_description(json.loads(json.dumps(model.describe())))
    assert copy.resolve(second).describe() == model.describe()
    with pytest.raises(InputError, match="100 values, but there are 3 genes"):
        model.resolve(first.select(genes=np.arange(3)))


def test_simulated_counts_have_the_models_moments():
    simulation = pyvalid.simulate(genes=3, cells=2, seed=1)
    rng, model, size = np.random.default_rng(0), simulation.model, 2000
    draws = np.array(
        [model.draw_counts(simulation.truth, simulation.counts, rng).matrix.toarray() for _ in range(size)]
    )
    mean, delta = model.predict(simulation.truth, simulation.counts)
    for observed, expected in [(draws, mean), ((draws - mean) ** 2, mean + delta * mean**2)]:
        z = (observed.mean(axis=0) - expected) / observed.std(axis=0) * np.sqrt(size)
        assert np.abs(z).max() < 4  # about 0.1% over the 12 comparisons


def test_a_saved_simulation_holds_its_truth_and_reads_back(tmp_path):
    simulation = pyvalid.simulate(genes=8, cells=6, spikes=2, batches=2, seed=4)
    path = simulation.save(tmp_path / "s.h5ad")
    saved = anndata.read_h5ad(path)
    np.testing.assert_array_equal(saved.var["true_mu"].iloc[:8], simulation.truth["mu"])
    np.testing.assert_array_equal(saved.obs["true_phi"], simulation.truth["phi"])
    np.testing.assert_array_equal(saved.uns["true_theta"], simulation.truth["theta"])
    assert pyvalid.read_counts(path, batch="batch").difference(simulation.counts) is None


def test_the_default_prior_on_s_is_on_the_scale_of_the_capture_rate_and_a_given_one_stays():
    data = pyvalid.simulate(priors={"b_s": 400, "mu_mu": 6})

    def prior(spikes=True, **options):
        priors = pyvalid.Basics.from_options(spikes=spikes, **options).resolve(data.counts).priors
        return priors.a_s, priors.b_s

    rate = 1 / data.truth["nu"].mean()
    assert prior() == (1, pytest.approx(rate, rel=0.05))
    assert prior(priors={"a_s": 3}) == (3, pytest.approx(3 * rate, rel=0.05))
    assert prior(priors={"b_s": 2}) == (1, 2)
    assert prior(preset="paper") == prior(spikes=False) == (1, 1)
    usual = pyvalid.Basics(spikes=False).resolve(data.counts).priors.constraint
    assert prior(spikes=False, priors={"constraint": usual + np.log(10)}) == (1, 10)


def test_blocks_that_are_given_condition_the_others():
    data = pyvalid.simulate(genes=200, cells=200)
    given = {"theta": np.array([1e-6]), "sigma2": np.array(1e-8), "beta": np.eye(12)[0]}
    drawn = data.model.draw_prior_given(given, data.counts, np.random.default_rng(0))
    np.testing.assert_allclose(drawn["nu"], drawn["s"], rtol=0.01)
    np.testing.assert_allclose(drawn["delta"], np.e, rtol=0.01)
