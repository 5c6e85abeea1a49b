import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import pyvalid
from pyvalid import InputError, crosscheck
from tests.fits import made_up_fit

SIMULATION = pyvalid.simulate(genes=40, cells=24, regression=False)
FIRST = made_up_fit(SIMULATION, 1)


def changed(block, how, seed=2, **options):
    return made_up_fit(SIMULATION, seed, change=lambda name, z: how(z) if name == block else z, **options)


def test_the_same_posterior_passes_and_the_report_says_so(tmp_path):
    result = crosscheck(FIRST, made_up_fit(SIMULATION, 2, chains=2, draws=777))
    result.save(tmp_path / "out")
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["verdict"] == "pass"
    assert {name: block["verdict"] for name, block in summary["parameters"].items()} == dict.fromkeys(
        ["mu", "delta", "phi", "nu", "s", "theta"], "pass"
    )


@pytest.mark.parametrize("block", SIMULATION.model.parameters)
def test_half_an_sd_fails_that_block_alone(block):
    assert crosscheck(FIRST, changed(block, lambda z: z + 0.5)).with_verdict("fail") == [block]


def test_a_wrong_spread_fails():
    result = crosscheck(FIRST, changed("delta", lambda z: 0.75 * z))
    assert result.with_verdict("fail") == ["delta"]
    assert result.blocks.at["delta", "sd_distance"] == pytest.approx(-np.log(0.75), abs=0.02)


def test_a_wrong_shape_with_the_right_mean_and_sd_fails():
    result = crosscheck(FIRST, changed("mu", lambda z: -np.log(special.ndtr(z)) - 1))
    assert "lower tails" in result.blocks.at["mu", "reason"]
    assert result.with_verdict("fail") == ["mu"]


def test_one_wrong_gene_is_named():
    result = crosscheck(FIRST, changed("mu", lambda z: z + 0.7 * (np.arange(40) == 16)))
    assert list(result.parameters["mu"].query("differs").index) == ["gene_17"]
    assert "'gene_17'" in result.blocks.at["mu", "reason"]
    assert result.verdict == "fail"


@pytest.mark.parametrize("how", [lambda z: z.cumsum(axis=1) / 10 + 3, lambda z: z * np.nan, lambda z: 0 * z])
def test_a_chain_without_a_usable_error_is_neither_pass_nor_fail(how, tmp_path):
    result = crosscheck(FIRST, changed("phi", how, engine="slow"))
    assert (result.verdict, result.with_verdict("inconclusive")) == ("inconclusive", ["phi"])
    assert "slow has not converged" in result.blocks.at["phi", "reason"]
    assert result.save(tmp_path / "out").exists()


@pytest.mark.parametrize("value", [np.nan, 50.0])
def test_one_missing_or_stuck_gene_withholds_the_pass(value):
    result = crosscheck(FIRST, changed("mu", lambda z: np.where(np.arange(40) == 3, value, z)))
    assert (result.verdict, result.with_verdict("inconclusive")) == ("inconclusive", ["mu"])
    assert "1 of 40 ('gene_4')" in result.blocks.at["mu", "reason"]


def test_a_fit_is_not_compared_with_itself():
    with pytest.raises(InputError, match="share their draws"):
        crosscheck(FIRST, FIRST)


def test_short_runs_are_inconclusive():
    result = crosscheck(*(made_up_fit(SIMULATION, seed, draws=25, common=0.5) for seed in (3, 4)))
    assert result.blocks.at["mu", "verdict"] == result.verdict == "inconclusive"


@pytest.mark.parametrize("runs", [40, pytest.param(600, marks=pytest.mark.long)])
def test_error_rates_hold_at_the_margin_with_correlated_errors(runs):
    """The hardest case: slow chains, a shared scale, and a true difference that lies along it and on the margin."""
    options = {"rho": 0.6, "common": 0.5, "draws": 400}
    verdicts = [
        crosscheck(
            made_up_fit(SIMULATION, 2 * run, **options), changed("mu", lambda z: z + 0.15, 2 * run + 1, **options)
        )
        for run in range(runs)
    ]
    assert sum(result.verdict == "fail" for result in verdicts) <= stats.binom.isf(5e-4, runs, 0.01)
    assert sum("mu" in result.with_verdict("pass") for result in verdicts) <= stats.binom.isf(5e-4, runs, 0.05)


def test_fits_of_different_problems_are_refused_by_name():
    model = replace(SIMULATION.model, priors=SIMULATION.model.priors.updated({"b_s": 35}))
    with pytest.raises(InputError, match="b_s is 20.0 in the first and 35.0 in the second"):
        crosscheck(FIRST, replace(FIRST, model=model))
    with pytest.raises(InputError, match="differ in the counts"):
        crosscheck(FIRST, replace(FIRST, counts=replace(FIRST.counts, matrix=2 * FIRST.counts.matrix)))
    with pytest.raises(InputError, match=r"number of genes \(40 against 3\)"):
        crosscheck(FIRST, replace(FIRST, counts=FIRST.counts.select(genes=np.arange(3))))
