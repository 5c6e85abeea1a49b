import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse

import pyvalid
from pyvalid import Fit, InputError
from pyvalid.checks.calls.scores import MARGIN, judge_split, rate_limits
from pyvalid.cli import main
from pyvalid.engines import gibbs
from tests.fits import made_up_fit

QUICK = {"jobs": 1, "progress": False, "false_alarm": 0.001, "sims": 6, "splits": 1, "changed": 0.2}


@pytest.fixture(scope="module")
def fit():
    return made_up_fit(pyvalid.simulate_groups(genes=300, cells=100, batches=2, seed=1), 0, draws=200)


@pytest.fixture(scope="module")
def remembering():
    """gibbs, with each fit kept for the other tests."""
    fits = {}

    def engine(model, counts, settings):
        key = settings.seed, counts.matrix.data.tobytes()
        if key not in fits:
            fits[key] = gibbs.sample(model, counts, replace(settings, chains=2, draws=300))
        return fits[key]

    return engine


def test_the_default_calls_keep_their_promise(fit, remembering):
    result = pyvalid.check_calls(fit, engine=remembering, **QUICK)
    blocks = result.blocks
    assert "fail" not in set(blocks["verdict"])
    assert blocks.loc["mean", "verdict"] == "pass"
    assert (blocks["power"] > 0.3).all()
    assert (blocks["split_calls"] <= 3).all() and (blocks["split_tested"] > 250).all()
    for test in blocks.index:
        assert result.curves.loc[(test, 0.05), "calls"] == blocks.loc[test, "calls"]
        by_fold = result.power.loc[test].groupby("fold")["power"].mean()
        assert by_fold[2] < by_fold[4]


def test_an_overconfident_engine_fails(fit, remembering):
    def overconfident(model, counts, settings):
        honest = remembering(model, counts, settings)
        draws = {name: honest.draws[name].values for name in model.parameters}
        for name in ("mu", "delta", "epsilon"):
            middle = np.median(draws[name], axis=(0, 1))
            draws[name] = middle + (draws[name] - middle) / 5
        return Fit.from_arrays(draws, model, counts, honest.run, convergence=honest.convergence)

    result = pyvalid.check_calls(fit, engine=overconfident, **QUICK)
    assert result.verdict == result.blocks.loc["residual", "verdict"] == "fail"
    assert result.blocks.loc["residual", "split_calls"] > 10
    assert "residual test" in result.advice


def test_real_cells_that_the_model_does_not_describe_fail(fit, remembering):
    """Three cells of each gene have counts that no simulation from the fit would give."""
    matrix, rng = fit.counts.matrix.toarray(), np.random.default_rng(0)
    for row in matrix[:150]:
        row[rng.choice(len(row), 3, replace=False)] = 30 * (1 + row.max())
    spoilt = replace(fit, counts=replace(fit.counts, matrix=sparse.csr_array(matrix)))
    result = pyvalid.check_calls(spoilt, engine=remembering, **QUICK)
    assert result.blocks.loc["mean", "fdr_low"] < 0.05
    assert (result.verdict, result.blocks.loc["mean", "verdict"]) == ("fail", "fail")
    assert "random halves" in result.headline and "doublets" in result.advice


def test_changes_below_the_threshold_are_false_calls(fit, remembering):
    blocks = pyvalid.check_calls(fit, engine=remembering, mean_fold=4, change_prior="basics", efdr=0.3, **QUICK).blocks
    assert blocks.loc["mean", "calls"] > 0
    assert (blocks.loc["mean", "fdr"], blocks.loc["mean", "power"]) == (1, 0)


def test_short_chains_and_no_changes_are_inconclusive_in_a_whole_report(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    options = f"--sims 2 --splits 0 --draws 10 --changed 0 --jobs 1 --strict --out {tmp_path / 'out'}"
    run = CliRunner().invoke(main, ["check-calls", str(tmp_path / "fit.nc"), *options.split()], catch_exceptions=False)
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (run.exit_code, summary["verdict"], summary["parameters"]["mean"]["fdr"]) == (3, "inconclusive", None)
    assert "more --draws" in run.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fit.nc", "out"]


def test_trials_take_the_genes_and_cells_asked_for():
    seen = []

    def engine(model, counts, settings):
        seen.append((counts, model))
        truth = model.draw_prior(counts, np.random.default_rng(0))
        return made_up_fit(replace(simulation, model=model, counts=counts, truth=truth), settings.seed, draws=50)

    simulation = pyvalid.simulate(genes=30, cells=22, spikes=0, batches=2, regression=False)
    source = made_up_fit(simulation, 0, draws=20)
    result = pyvalid.check_calls(source, engine=engine, genes=12, cells=50, **QUICK | {"sims": 2})
    assert list(result.blocks.index) == ["mean", "dispersion"]
    assert [counts.matrix.shape for counts, _ in seen] == [(12, 50)] * 4 + [(12, 11)] * 2
    halves = [counts for counts, _ in seen[4:]]
    assert set(halves[0].cells) | set(halves[1].cells) == set(simulation.counts.cells)
    assert [sorted(np.bincount(half.batch_codes)) for half in halves] == [[5, 6], [5, 6]]
    assert len({model.priors.constraint for _, model in seen}) == 6


@pytest.mark.parametrize("spread", [0.0, 0.5])
def test_the_limits_seldom_exclude_the_true_rate(spread):
    """Limits of exactly 1% would miss the bound in 0.1% of runs.

    Where trials differ in their rates the limits are approximate, and are held to twice their level.
    """
    rng = np.random.default_rng(0)
    calls = rng.poisson(150, (4000, 8))
    false = rng.binomial(calls, 0.05 * rng.uniform(1 - spread, 1 + spread, calls.shape))
    low, high = np.array([rate_limits(*pair, 0.01) for pair in zip(false, calls, strict=True)]).T
    assert max((low > 0.05).mean(), (high < 0.05).mean()) < (0.02 if spread else 0.015)
    assert np.median(high) < MARGIN * 0.05  # and yet they are narrow enough for a pass
    assert rate_limits(np.zeros(8), np.zeros(8), 0.01) == (0, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sims": 1}, "`sims`"),
        ({"cells": 1}, "`cells`"),
        ({"cells": 10**9}, "past the limit"),
        ({"efdr": 5}, "`efdr`"),
        ({"mean_fold": 0}, "mean_fold"),
        ({"batch": "x"}, "no option called 'batch'"),
    ],
)
def test_bad_options_are_refused_before_any_fit(fit, options, message):
    with pytest.raises(InputError, match=message):
        pyvalid.check_calls(fit, engine=lambda *_: pytest.fail("a fit was started"), **options)


def test_a_split_that_tested_nothing_does_not_pass():
    assert [judge_split(0, tested, 0.01) for tested in (0, 1, 100)] == ["inconclusive", "inconclusive", "pass"]
