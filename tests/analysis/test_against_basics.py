"""On the same draws, our analyses give real BASiCS's numbers: as it recorded them, and live where it is installed."""

import json

import numpy as np
import pytest

import pyvalid
from scripts.record_analyses import CASES, RECORDED, analyses_in_basics

TESTS = {"Mean": "mean", "Disp": "dispersion", "ResDisp": "residual"}
AS_BASICS = {"offset": "basics", "change_prior": "basics", "min_ess": 0, "labels": ("a", "b")}


def assert_equal(ours, theirs):
    assert np.isfinite(theirs).all()
    np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=0)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def fits(case):
    return [pyvalid.load_fit(RECORDED / f"{case}-{condition}.nc") for condition in ("control", "treated")]


@pytest.fixture(scope="module", params=["recorded", pytest.param("live", marks=pytest.mark.basics)])
def basics(request, case, fits):
    return analyses_in_basics(*fits) if request.param == "live" else json.loads((RECORDED / f"{case}.json").read_text())


@pytest.mark.parametrize("thresholds", ["default", "given"])
def test_probabilities_of_variable_genes(fits, basics, thresholds):
    by = "epsilon" if fits[0].model.regression else "share"
    cuts = {"high": 0.3, "low": 0.1} if thresholds == "given" else {}
    result = pyvalid.variable(fits[0], by=by, rule="basics", min_ess=0, **cuts)
    ours = result.genes.loc[fits[0].counts.genes, ["prob_high", "prob_low"]].to_numpy()
    assert ((ours > 0) & (ours < 1)).any(axis=0).all()
    assert_equal(ours, basics["variable"][thresholds])


def test_variance_shares_overall_and_by_batch(fits, basics):
    assert_equal(
        pyvalid.variable(fits[0], rule="basics").shares.drop(columns="from nu", level="scope"), basics["shares"]
    )


def test_offset_and_tail_probabilities(case, fits, basics):
    result = pyvalid.differential(*fits, **AS_BASICS)
    assert case == "plate" or 5 < result.offset_genes < len(fits[0].counts.genes)
    assert_equal(result.offset, basics["offset"])
    for name, rounded in basics["rounded"].items():
        assert_equal(result[TESTS[name]]["tail_prob"], basics["tails"][TESTS[name]])
        assert_equal(result[TESTS[name]]["tail_prob"].round(3), rounded)
    if (
        "residual" in basics["tails"]
    ):  # The default calls rest on the counts, and keep BASiCS's probability beside them.
        assert_equal(pyvalid.differential(*fits)["residual"]["tail_prob"], basics["tails"]["residual"])
    direction = pyvalid.differential(*fits, mean_fold=1, **AS_BASICS)
    assert_equal(direction["mean"]["tail_prob"], basics["tails"]["direction"])


def test_calls_at_one_probability_threshold(fits, basics):
    result = pyvalid.differential(*fits, efdr=0.99, min_prob=0.7, **AS_BASICS)
    words = {"a+": "higher in a", "b+": "higher in b", "NoDiff": "no call"}
    assert len(result.called("mean"))
    for name, calls in basics["calls"].items():
        assert list(result[TESTS[name]]["call"]) == [words.get(call, "not tested") for call in calls]


def test_denoised_counts_and_rates(fits, basics):
    result = pyvalid.denoise(fits[0], by_batch=False)
    assert_equal(np.vstack([result.counts, result.spike_counts]), basics["counts"])
    assert_equal(result.rates, basics["rates"])
