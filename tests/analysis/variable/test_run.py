from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, stats

import pyvalid
from pyvalid import InputError
from tests.fits import made_up_fit


def test_false_calls_keep_to_the_efdr(groups, fitted):
    """Each assertion has a false-alarm rate of at most 0.05%."""
    result = pyvalid.variable(fitted[1])
    truth = groups.truth["epsilon"]
    high, low = (
        truth[groups.counts.genes.get_indexer(names)] for names in (result.highly_variable, result.lowly_variable)
    )
    assert min(len(high), len(low)) >= 10
    for false in (high < result.cuts["highly variable"], low > result.cuts["lowly variable"]):
        assert stats.binom.sf(false.sum() - 1, len(false), 0.1) > 5e-4
    assert result.genes.index[0] in result.highly_variable


def test_the_trend_is_what_epsilon_is_measured_from(fitted):
    result = pyvalid.variable(fitted[1])
    genes, trend = result.genes, np.log(result.trend)
    expected = np.interp(np.log(genes["mu"]), np.log(trend.index), trend["delta"])
    assert np.median(np.abs(np.log(genes["delta"]) - genes["epsilon"] - expected)) < 0.02
    assert (trend["low"] < trend["delta"]).all() and (trend["delta"] < trend["high"]).all()


def test_rare_and_unmixed_genes_are_not_tested(small):
    def stuck(name, z):
        if name == "epsilon":
            z[:, :, 1] += 30 * np.arange(1, 5)[:, None]
            z[:, :, 2] = np.nan
        return z

    matrix = small.counts.matrix.toarray() + 1
    matrix[0, 1:] = 0
    rare = replace(small, counts=replace(small.counts, matrix=sparse.csr_array(matrix)))
    result = pyvalid.variable(made_up_fit(rare, 0, draws=100, change=stuck))
    left_out = result.genes[result.genes["call"] == "not tested"]
    assert left_out["reason"].to_dict() == {
        "gene_1": "seen in fewer than 2 cells",
        "gene_2": "too few effective draws",
        "gene_3": "too few effective draws",
    }
    assert left_out["prob_high"].isna().all()
    assert "has not converged" in result.page().advice


def test_a_batch_is_not_confused_with_one_whose_name_starts_alike():
    simulation = pyvalid.simulate(genes=5, cells=40, batches=10)
    simulation.truth["s"][simulation.counts.batch == "10"] *= 1e6
    shares = pyvalid.variable(made_up_fit(simulation, 0, draws=20), min_ess=0).shares
    assert shares["batch 10", "shot_noise"].abs().max() < 0.02 < shares["batch 1", "shot_noise"].max()


@pytest.mark.parametrize(("theta", "by"), [(0.01, "share"), (30.0, "share-from-nu")])
def test_shares_do_not_follow_a_theta_that_the_prior_has_inflated(theta, by):
    simulation = pyvalid.simulate(genes=20, regression=False)
    simulation.truth["theta"][:] = theta
    result = pyvalid.variable(made_up_fit(simulation, 0, draws=100))
    assert (result.by, result.trend) == (by, None)
    assert "depend on theta" in result.page().advice
    assert ("--prior b_s=" in result.page().advice) == (by != "share")
    scope = "overall" if by == "share" else "from nu"
    np.testing.assert_allclose(
        result.genes["biological_share"].sort_index(), result.shares[scope, "biological"].sort_index()
    )
    with pytest.raises(InputError, match="no regression"):
        pyvalid.variable(result.fit, by="epsilon")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "delta"}, "`by` is one of"),
        ({"percentile": 90}, "`percentile` must"),
        ({"by": "share", "high": 60}, "share between 0 and 1"),
        ({"high": -3.0}, "above the high one"),
        ({"high": 1, "low": 0, "percentile": 0.8}, "plays no part"),
    ],
)
def test_bad_thresholds_are_refused(made_up, options, message):
    with pytest.raises(InputError, match=message):
        pyvalid.variable(made_up, **options)
