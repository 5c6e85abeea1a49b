"""The audit of BASiCS fits: exact ones, distorted ones, and chains from real BASiCS. False alarms: 1% or less each."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import pyvalid
from pyvalid import InputError, Settings, audit
from pyvalid.checks.audit.scores import Scores
from pyvalid.cli import main
from pyvalid.engines.fitting import find_engine
from scripts.benchmarks.fits.audit import VARIANTS, caught, distorted, exact_fits

RECORDED = Path(__file__).parents[2] / "recorded"


def recorded(name):
    return pyvalid.load_fit(RECORDED / f"{name}.nc")


@pytest.fixture(scope="module")
def exact():
    theirs = recorded("regression")
    return find_engine("gibbs")(theirs.model, theirs.counts, Settings())


def with_draws(fit, **blocks):
    arrays = {name: block.values for name, block in fit.draws.items()} | blocks
    return pyvalid.Fit.from_arrays(arrays, fit.model, fit.counts, fit.run)


def test_an_exact_fit_passes_and_the_report_says_so(exact, tmp_path):
    arguments = ["audit", str(exact.save(tmp_path / "fit.nc")), "--out", str(tmp_path / "out"), "--strict"]
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    rows = [*exact.model.parameters, "block averages", "log likelihood"]
    assert {name: row["verdict"] for name, row in summary["parameters"].items()} == dict.fromkeys(rows, "pass")
    assert "never visited" in (tmp_path / "out" / "report.html").read_text()


def test_a_small_fault_in_any_block_of_genes_or_cells_fails_that_block(exact):
    found = pd.DataFrame(caught(exact, 0))
    assert len(found) == 12
    assert found["named"].all()


def test_the_statistics_have_the_size_and_sign_of_the_fault(exact):
    narrow = audit(distorted(exact, "delta", width=0.7))
    assert narrow.blocks.at["delta", "reading"] == "too narrow"
    assert narrow.parameters["delta"]["width"].median() == pytest.approx(np.log(0.7), abs=0.05)
    assert narrow.blocks.at["log likelihood", "reading"] == "too high"


def test_draws_under_another_prior_fail(exact):
    """Only theta's prior differs. Given s, that barely moves theta, but it does move theta's own posterior.

    The fault is only half as large again as the margin, so it takes every draw to show it reliably.
    """
    stated = exact.model.with_priors({"a_theta": exact.model.priors.a_theta + 1})
    result = audit(replace(exact, model=stated), draws=0)
    assert result.blocks.loc["theta", ["verdict", "reading"]].tolist() == ["fail", "too low"]


def test_right_marginals_with_the_wrong_dependence_fail(exact):
    """A cell's phi and nu have a correlation of about -0.65, which is lost if they come from different chains."""
    result = audit(with_draws(exact, phi=exact.draws["phi"].values[::-1]))
    assert result.blocks.loc[["phi", "nu"], "reading"].tolist() == ["wrongly correlated"] * 2


def test_a_broken_constraint_or_support_fails(exact):
    scaled = audit(with_draws(exact, phi=1.1 * exact.draws["phi"].values))
    assert scaled.readings("fail") == "inconsistent with the model's equations for phi"
    negative = audit(with_draws(exact, theta=-exact.draws["theta"].values))
    assert negative.readings("fail") == "impossible under the model for theta"


@pytest.mark.parametrize("fault", [np.nan, 1.0], ids=["missing", "stuck"])
def test_a_block_without_usable_draws_is_not_passed(exact, fault, tmp_path):
    result = audit(with_draws(exact, theta=np.full(exact.draws["theta"].shape, fault)))
    assert result.blocks.at["theta", "verdict"] == "inconclusive"
    assert result.save(tmp_path / "out").exists()


@pytest.mark.parametrize(("name", "value", "verdict"), [("mu", -1, "fail"), ("epsilon", np.nan, "inconclusive")])
def test_one_impossible_draw_counts_though_it_is_not_scored(exact, name, value, verdict):
    draws = exact.draws[name].values.copy()
    draws[0, 3, 2] = value
    assert audit(with_draws(exact, **{name: draws})).blocks.at[name, "verdict"] == verdict


def test_divergences_withhold_a_pass(exact):
    result = audit(with_draws(replace(exact, run=replace(exact.run, details={"divergences": 95}))))
    assert result.verdict == "inconclusive"
    assert "diverges" in result.advice


def test_a_short_run_is_inconclusive(exact):
    short = audit(with_draws(exact, **{name: block.values[:, :6] for name, block in exact.draws.items()}))
    assert short.verdict == "inconclusive"


@pytest.mark.parametrize("name", ["no_spikes", pytest.param("patched_half", marks=pytest.mark.long)])
def test_a_sample_of_genes_and_cells_has_the_scores_of_the_whole(name):
    fit = recorded(name)
    whole, part = (Scores.of(fit, genes=size, cells=size, draws=20) for size in (0, 9))
    for key, block in part.blocks.items():
        expected = whole.blocks[key].posterior[..., block.positions]
        if (block.slope < 1).any():  # the others in the sample make up a step
            shares = np.exp(block.coordinate) if key == "phi" else np.ones_like(expected)
            expected = expected - shares / shares.sum(axis=2, keepdims=True) * expected.sum(axis=2, keepdims=True)
        np.testing.assert_allclose(block.posterior, expected, atol=1e-8)
    assert {len(block.positions) for block in part.blocks.values()} == {9, 2}


@pytest.mark.parametrize(
    ("name", "block", "cause"),
    [("regression", "epsilon", "stale design matrix"), ("no_spikes", "mu", "reference gene")],
)
def test_stock_basics_fails_where_it_departs_and_the_cause_is_named(name, block, cause):
    stock = recorded(name)
    result = audit(stock)
    assert block in result.with_verdict("fail")
    assert cause in result.known_causes[0]
    assert audit(replace(stock, run=replace(stock.run, engine="mine"))).known_causes == []


@pytest.mark.parametrize("options", [{"genes": 1}, {"cells": -3}, {"draws": 2.5}, {"margin": 0}, {"false_alarm": 1}])
def test_bad_options_are_refused(exact, options):
    with pytest.raises(InputError, match="must"):
        audit(exact, **options)


@pytest.mark.long
@pytest.mark.parametrize("variant", VARIANTS)
def test_exact_fits_of_every_variant_pass(variant):
    verdicts = [audit(fit).verdict for fit in exact_fits(variant, range(3000, 3008))]
    assert len(verdicts) - verdicts.count("pass") <= stats.binom.isf(1e-3, len(verdicts), 0.01)


@pytest.mark.long
@pytest.mark.basics
@pytest.mark.parametrize(("name", "cause"), [("no_spikes", "reference gene"), ("steep_trend", "stale design matrix")])
def test_live_stock_basics_fails_and_the_patched_sampler_passes(name, cause):
    problem, settings = recorded(name), Settings(chains=1, warmup=2_000, draws=1_000, thin=16, seed=5)
    stock, patched = (
        audit(find_engine(engine)(problem.model, problem.counts, settings)) for engine in ("basics", "basics-patched")
    )
    assert stock.verdict == "fail"
    assert cause in stock.known_causes[0]
    assert patched.verdict == "pass"
