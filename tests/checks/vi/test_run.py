import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import pyvalid
from pyvalid import InputError
from pyvalid.checks.vi.correlations import compare_correlations
from pyvalid.cli import main
from tests.doses import fitted
from tests.fits import made_up_fit

SIMULATION = pyvalid.simulate(genes=40, cells=24, regression=False)


def check(change=None, *, rho=0.3, seed=0):
    mcmc = made_up_fit(SIMULATION, 2 * seed, rho=rho)
    return pyvalid.vi_check(mcmc, vi=made_up_fit(SIMULATION, 2 * seed + 1, engine="vi", change=change))


def test_an_exact_fit_passes():
    results = [check(seed=seed) for seed in range(10)]
    # Each may fail 1% of the time, so three or more would be a false alarm of 0.01%.
    assert sum(result.verdict != "pass" for result in results) < 3
    assert set(results[0].genes["vi"]) == {"safe"}


@pytest.mark.parametrize(
    ("fault", "reading", "verdicts"),
    [(lambda z: 0.8 * z, "too narrow", ["pass", "fail"]), (lambda z: z + 0.25, "biased", ["fail", "pass"])],
)
def test_a_fault_is_put_down_to_its_block_and_quantity(fault, reading, verdicts):
    result = check(lambda name, z: fault(z) if name == "delta" else z)
    assert result.with_verdict("fail") == ["delta"]
    assert list(result.blocks.loc["delta", ["estimate", "uncertainty"]]) == verdicts
    assert result.blocks.loc["delta", "reading"].startswith(reading)


def test_a_fault_outside_the_genes_is_reported_but_not_in_the_verdict():
    result = check(lambda name, z: 0.5 * z if name == "theta" else z)
    assert (result.verdict, result.with_verdict("fail")) == ("pass", ["theta"])
    assert "Outside the verdict" in result.headline
    assert "Use MCMC for theta" in result.advice


def test_a_gene_whose_chains_diverged_is_not_safe():
    mcmc = made_up_fit(SIMULATION, 0)
    run = replace(mcmc.run, details={"gene_divergences": [9] + [0] * 39})
    mcmc = pyvalid.Fit.from_arrays(mcmc.draws, mcmc.model, mcmc.counts, run)
    result = pyvalid.vi_check(mcmc, vi=made_up_fit(SIMULATION, 1, engine="vi"))
    assert (result.verdict, result.genes["vi"].tolist()) == ("inconclusive", ["unclear"] + ["safe"] * 39)
    assert "diverges" in result.advice


def test_one_bad_gene_is_named_without_condemning_its_block():
    result = check(lambda name, z: z * np.where(np.arange(40) == 6, 0.5, 1) if name == "mu" else z)
    assert list(result.genes.index[result.genes["vi"] == "unsafe"]) == ["gene_7"]
    assert result.blocks.loc["mu", "verdict"] == "pass"


def test_unconverged_mcmc_is_never_a_pass():
    result = check(rho=0.995)
    assert (result.verdict, set(result.genes["vi"])) == ("inconclusive", {"unclear"})
    assert "not converged" in result.headline


@pytest.mark.parametrize("width", [np.nan, 0])
def test_one_missing_or_stuck_gene_withholds_its_blocks_pass(width):
    result = check(lambda name, z: z * np.where(np.arange(40) == 6, width, 1) if name == "mu" else z)
    # Rounding decides whether a constant has no sd to compare, or one that is far too small.
    assert list(result.blocks.query("in_verdict and verdict != 'pass'").index) == ["mu", "correlations"]
    assert list(result.genes.index[result.genes["vi"] != "safe"]) == ["gene_7"]


def test_an_average_that_a_constraint_fixes_is_no_untested_pair():
    def pinned(seed, **options):
        return made_up_fit(
            SIMULATION, seed, change=lambda name, z: z - (name == "mu") * z.mean(-1, keepdims=True), **options
        )

    result = pyvalid.vi_check(pinned(0), vi=pinned(1, engine="vi"), false_alarm=1e-3)
    assert result.blocks.loc["other correlations", "verdict"] == "pass"
    assert result.correlations["p_missed"].notna().all()


def correlated(seed, r, **options):
    """log mu and log delta of the first five genes have the correlation ``r``."""
    seen, weight = {}, r * (np.arange(40) < 5)

    def change(name, z):
        seen[name] = z
        return weight * seen["mu"] + np.sqrt(1 - weight**2) * z if name == "delta" else z

    return made_up_fit(SIMULATION, seed, change=change, **options)


def test_just_the_planted_correlations_are_missed():
    table = compare_correlations(correlated(0, 0.5, rho=0.5), correlated(1, 0), 1e-3)
    assert sorted(table.loc[table["missed"], "name"]) == [f"gene_{number}" for number in range(1, 6)]
    assert not compare_correlations(correlated(0, 0.5, rho=0.5), correlated(1, 0.5), 1e-3)["missed"].any()


def test_the_correlation_test_allows_for_autocorrelation_and_for_many_tests():
    fits = [(correlated(2 * seed, 0.5, rho=0.8), correlated(2 * seed + 1, 0.5)) for seed in range(20)]
    alarms = sum(compare_correlations(*pair, 0.05)["p_missed"].min() < 0.05 for pair in fits)
    assert alarms <= stats.binom.isf(1e-3, len(fits), 0.05)  # false alarms: 0.1%


def test_the_mean_field_guide_is_caught_and_the_structured_one_is_not(tmp_path):
    mcmc = fitted("linear", "nuts")
    narrow = pyvalid.vi_check(mcmc, guide="mean-field", progress=False)
    assert narrow.blocks.loc["beta", "reading"].startswith("too narrow")
    assert narrow.with_verdict("fail") == ["freq", "beta", "correlations"]
    assert narrow.correlations.loc[0, ["first", "second"]].tolist() == ["freq", "beta"]

    fit, out = mcmc.save(tmp_path / "nuts.nc"), tmp_path / "out"
    assert CliRunner().invoke(main, ["vi-check", str(fit), "--out", str(out), "--strict"]).exit_code == 0
    assert json.loads((out / "summary.json").read_text())["parameters"]["beta"]["verdict"] == "pass"
    assert len(pd.read_csv(out / "genes.csv")) == 30
    assert pd.read_csv(out / "decisions.csv")["both"].sum() >= 20


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (made_up_fit(SIMULATION, 0, engine="vi", draws=4), {}, "itself by VI"),
        (made_up_fit(SIMULATION, 0, draws=4), {"regression": True}, "leave out `regression`"),
        (made_up_fit(SIMULATION, 0, draws=4), {"vi": made_up_fit(pyvalid.simulate(), 0, draws=4)}, "different data"),
        (made_up_fit(SIMULATION, 0, draws=4), {"vi": made_up_fit(SIMULATION, 0, draws=4)}, "share their draws"),
        (SIMULATION, {"engine": "vi"}, "MCMC engine"),
        (SIMULATION, {"library": "total"}, "needs `dose`"),
    ],
)
def test_bad_input_is_named(source, options, message):
    with pytest.raises(InputError, match=message):
        pyvalid.vi_check(source, **options)


def test_a_fit_with_missing_draws_still_gives_a_report(tmp_path):
    mcmc = made_up_fit(SIMULATION, 0, change=lambda name, z: z * np.nan if name == "theta" else z)
    result = pyvalid.vi_check(mcmc, vi=made_up_fit(SIMULATION, 1, engine="vi"))
    assert result.blocks.loc["theta", "verdict"] == "inconclusive"
    assert result.save(tmp_path / "out").exists()


@pytest.mark.basics
def test_it_runs_against_live_basics():
    result = pyvalid.vi_check(SIMULATION, engine="basics", regression=False, chains=2, progress=False)
    assert "Against basics" in result.headline
    assert result.blocks.loc[["mu", "delta"], "estimate"].tolist() == ["pass", "pass"]


@pytest.mark.long
@pytest.mark.parametrize("spikes", [10, 0])
def test_on_basics_the_structured_guide_keeps_the_widths_that_the_mean_field_one_loses(spikes):
    mcmc = pyvalid.fit(pyvalid.simulate(spikes=spikes), progress=False)
    narrow, sound = (
        pyvalid.vi_check(mcmc, guide=guide, progress=False).blocks for guide in ("mean-field", "structured")
    )
    assert narrow.loc["beta", "uncertainty"] == "fail"
    assert sound.loc[["mu", "delta", "nu"], "verdict"].tolist() == ["pass"] * 3


@pytest.mark.long
def test_the_structured_guide_has_the_right_widths_on_real_data(shared_data):
    options = {"where": {"condition": "2i"}, "batch": "batch", "progress": False}
    blocks = pyvalid.vi_check(shared_data / "grun2014" / "counts.h5ad", **options).blocks
    assert blocks.loc[["mu", "delta"], "sd_ratio"].between(0.9, 1.1).all()
