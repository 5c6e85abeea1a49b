import json
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats

import pyvalid
from pyvalid.checks.experiment import prior_design
from pyvalid.data.counts import Counts
from pyvalid.engines import gibbs
from pyvalid.models.backend import programs
from pyvalid.replicates.runner import Replicates
from pyvalid.support.errors import EngineError, InputError
from tests.conjugate import FAULTS, QUIET, GammaPoisson, as_fit, design, diverging, exact


def calibrate(engine, **options):
    defaults = {"sims": 60, "rank_draws": 20, "false_alarm": 1e-3, "model": GammaPoisson(), "like": design(), **QUIET}
    return pyvalid.sbc(engine=engine, **defaults | options)


def test_an_exact_engine_passes_and_its_report_is_whole(tmp_path):
    result = calibrate(exact)
    result.save(tmp_path / "out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["verdict"] == "pass"
    assert list(summary["parameters"]) == ["mu", "log_likelihood"]
    assert (tmp_path / "out/contraction.png").exists()
    ranks = pd.read_csv(tmp_path / "out/ranks.csv", index_col=0)
    np.testing.assert_array_equal(ranks["mu[gene_7]"], result.ranks["mu"].values[:, 6])


@pytest.mark.parametrize(
    ("engine", "reading"),
    [
        (FAULTS["narrow"], "too narrow"),
        (FAULTS["shifted"], "too high"),
        (partial(exact, width=1.25), "too wide"),
        (partial(exact, shift=-0.2), "too low"),
    ],
)
def test_a_fault_is_named(engine, reading):
    result = calibrate(engine, like=design(genes=60))
    assert result.verdict == "fail"
    assert f"{reading} for" in result.headline
    assert result.blocks.loc["mu", "reading"] == reading


@pytest.mark.parametrize("fault", ["prior", "half the cells"])
def test_only_the_log_likelihood_shows_that_data_were_ignored(fault):
    assert calibrate(FAULTS[fault]).miscalibrated == ["log_likelihood"]


def test_a_few_short_fits_withhold_a_pass_but_do_not_hide_a_fault():
    def sometimes_slow(model, counts, settings, **fault):
        return exact(model, counts, settings, memory=0.95 * (settings.seed % 5 == 0), **fault)

    assert calibrate(partial(sometimes_slow, cells=0.0), most_growth=1).verdict == "fail"
    assert calibrate(sometimes_slow, most_growth=1).verdict != "pass"


def test_one_wrong_gene_among_many_is_named():
    result = calibrate(partial(exact, shift=2.0 * (np.arange(600) == 4)), like=design(600, 4), draws=100)
    assert result.parameters.query("miscalibrated").index.tolist() == [("mu", "gene_5")]
    assert result.blocks.loc["mu", "verdict"] == "fail"


def test_a_slow_engine_is_run_again_until_it_meets_the_rule():
    result = calibrate(partial(exact, memory=0.9), like=design(4), sims=50, draws=100)
    assert (result.simulations["reruns"] > 0).all()
    assert (result.simulations["least_ess_mu"] >= 20).all()
    assert result.verdict == "pass"


def test_too_little_information_is_never_a_pass():
    capped = calibrate(partial(exact, memory=0.99), like=design(4), draws=50, most_growth=2)
    assert capped.simulations["iterations"].max() == 100
    assert capped.verdict == calibrate(exact, sims=10).verdict == "inconclusive"
    assert "ESS below 20" in capped.headline


@pytest.mark.parametrize(
    "engine", [partial(exact, shift=np.where(np.arange(30) < 5, np.nan, 0)), partial(exact, width=0.0)]
)
def test_draws_that_are_missing_or_stuck_are_never_a_pass(engine, tmp_path):
    result = calibrate(engine, most_growth=1)
    assert result.verdict == "inconclusive"
    assert result.save(tmp_path / "out").exists()


def test_one_gene_without_draws_withholds_its_blocks_pass():
    row = calibrate(partial(exact, shift=np.where(np.arange(30) == 4, np.nan, 0))).blocks.loc["mu"]
    assert (row["verdict"], row["reading"]) == ("inconclusive", "3.33% of values missing")


def test_a_design_past_the_limit_of_a_simulation_is_refused():
    with pytest.raises(InputError, match="past the limit"):
        calibrate(exact, like=Counts.from_arrays(sparse.csr_array((20_000, 20_000), dtype=int)))


@pytest.mark.parametrize(("error", "verdict"), [(InputError, "pass"), (ZeroDivisionError, "inconclusive")])
def test_failed_fits_are_shown_and_only_refusals_are_harmless(error, verdict):
    def engine(model, counts, settings):
        if counts.matrix.sum() % 4 == 0:
            raise error("no luck")
        return exact(model, counts, settings)

    result = calibrate(engine, sims=100)
    assert result.verdict == verdict
    assert len(result.tables["failures"]) == 100 - len(result.simulations) > 0
    assert "no luck" in result.page().facts[-1]


def test_divergences_are_always_told_and_more_than_a_few_withhold_a_pass():
    result = calibrate(partial(diverging, one_in=3), like=design(3), sims=100)
    counts = result.simulations["divergences"]
    assert set(counts) == {0, 95}
    assert set(result.blocks["reading"]) == {"too many divergent fits"}
    assert result.page().summary["divergent_fits"] == (counts > 0).sum()
    kept = [*counts.index[counts == 0], counts.idxmax()]
    few = replace(result, runs=Replicates({index: result.runs.records[index] for index in kept}, {}))
    assert few.verdict == "pass"
    assert f"In 1 of {len(kept)} fits some trajectories diverged" in few.headline


def test_contraction_and_z_scores_match_the_conjugate_posterior():
    """log mu has the variance trigamma(shape), and the counts add their total to the shape."""
    result = calibrate(exact, like=design(100, 2), sims=100)
    totals = stats.nbinom(4, 1 / 3)
    expected = 1 - totals.expect(lambda total: special.polygamma(1, 4 + total)) / special.polygamma(1, 4)
    table = result.parameters.loc["mu"]
    assert table["contraction"].mean() == pytest.approx(expected, abs=0.035)  # 4 standard errors, and a bias of 0.01
    assert table["z_sd"].mean() == pytest.approx(np.sqrt(1.05 * 19 / 17), rel=0.05)  # Student's t, from 20 draws
    assert calibrate(FAULTS["prior"], sims=30).blocks.loc["mu", "contraction"] < 0.15
    assert calibrate(partial(exact, shift=1.0), sims=10).parameters.loc["mu", "z_mean"].mean() > 0.75


def test_an_engine_that_returns_something_else_is_told_so():
    with pytest.raises(EngineError, match="gave a dict"):
        calibrate(lambda *_: {}, sims=2)
    with pytest.raises(EngineError, match="NaN for every parameter"):
        calibrate(partial(exact, shift=np.nan), sims=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sims": 0}, "`sims`"),
        ({"sims": 10**9}, "`sims`"),
        ({"rank_draws": 2}, "`rank_draws`"),
        ({"min_ess": 5}, "`min_ess` of at least"),
        ({"ess_for": ["theta"]}, "the blocks are mu"),
        ({"false_alarm": 0}, "false.alarm"),
        ({"genes": 5}, "leave out `genes`"),
        ({"regression": False}, "not both"),
        ({"gens": 5}, "no option called 'gens'"),
        ({"draws": 10, "most_growth": 1, "sims": 2}, "more `draws`"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        calibrate(exact, **options)


def test_dropped_cells_keep_their_own_truth():
    options = {"preset": "paper", "regression": False}
    whole, kept = (
        prior_design(drop_empty_cells=drop, **options).draw(np.random.default_rng(0)) for drop in (False, True)
    )
    assert 2 <= len(kept.counts.cells) < len(whole.counts.cells) == 50
    expected = pd.Series(whole.truth["nu"], whole.counts.cells)[kept.counts.cells]
    np.testing.assert_array_equal(kept.truth["nu"], expected)


def test_gibbs_shows_the_papers_theta_without_compiling_for_each_size():
    programs.forget()
    result = pyvalid.sbc(sims=30, preset="paper", regression=False, drop_empty_cells=True, warmup=200, **QUIET)
    assert result.blocks.loc["theta", "mean_rank"] > 0.5
    assert result.blocks.loc["theta", "p_pooled"] < 0.01
    assert len(result.simulations[["genes", "cells"]].drop_duplicates()) >= 20
    assert programs._program.cache_info().misses == 1


def test_like_imitates_the_depth_and_range_of_a_fit(tmp_path):
    source = pyvalid.simulate(regression=False, priors={"b_s": 400, "mu_mu": 5})
    path = pyvalid.fit(source, regression=False, chains=1, draws=100, progress=False).save(tmp_path / "fit.nc")
    imitation = prior_design(like=path)
    made = np.mean([imitation.draw(np.random.default_rng(seed)).counts.matrix.sum(axis=1) for seed in range(30)], 0)
    real = imitation.like.matrix.sum(axis=1)
    assert 0.7 < made.sum() / real.sum() < 1.4
    assert stats.spearmanr(made, real).statistic > 0.9
    assert len(pyvalid.sbc(sims=2, like=path, **QUIET).simulations) == 2
    with pytest.raises(InputError, match="cannot go with `like`"):
        pyvalid.sbc(like=path, drop_empty_cells=True)


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS)
def test_power_over_independent_runs(fault):
    verdicts = [
        calibrate(FAULTS[fault], sims=200, rank_draws=50, false_alarm=0.01, seed=seed).verdict for seed in range(20)
    ]
    print(fault, verdicts.count("fail"), "of 20")
    assert verdicts.count("fail") >= 18


@pytest.mark.long
@pytest.mark.parametrize("faults", [("narrow", "shifted"), ("prior", "half")], ids=["distorted", "ignoring"])
def test_power_against_faults_planted_in_gibbs(faults):
    """200 simulations for each fault, resampled. Without spike-ins, half the cells can be ignored exactly."""
    fits = {}

    def distorted(model, counts, settings, width=1.0, shift=0.0):
        if (key := counts.digest()) not in fits:
            fits[key] = gibbs.sample(model, counts, settings)
        logs = {name: np.log(fits[key].draws[name].values, dtype=float) for name in model.parameters}
        moments = {name: (block.mean(axis=(0, 1)), block.std(axis=(0, 1))) for name, block in logs.items()}
        draws = {name: np.exp(m + width * (logs[name] - m) + shift * sd) for name, (m, sd) in moments.items()}
        return as_fit(draws, model, counts)

    def prior(model, counts, settings):
        rng = np.random.default_rng(settings.seed)
        draws = [model.draw_prior(counts, rng) for _ in range(200)]
        return as_fit({name: np.array([[each[name] for each in draws]]) for name in model.parameters}, model, counts)

    def half(model, counts, settings):
        fit, rng = (
            gibbs.sample(model, counts.select(cells=np.arange(25)), settings),
            np.random.default_rng(settings.seed),
        )
        draws = {name: fit.draws[name].values for name in model.parameters}
        s = rng.gamma(model.priors.a_s, 1 / model.priors.b_s, draws["s"].shape)
        rest = {"s": s, "nu": np.maximum(rng.gamma(1 / draws["theta"], s * draws["theta"]), 1e-300)}
        return as_fit(draws | {name: np.concatenate([draws[name], rest[name]], axis=2) for name in rest}, model, counts)

    engines = {
        "narrow": partial(distorted, width=0.8),
        "shifted": partial(distorted, shift=0.2),
        "prior": prior,
        "half": half,
    }
    rng = np.random.default_rng(0)
    for name in faults:
        result = pyvalid.sbc(sims=200, engine=engines[name], preset="paper", spikes=0, regression=False, **QUIET)
        records = list(result.runs.records.values())
        resampled = [dict(enumerate(records[i] for i in rng.integers(len(records), size=200))) for _ in range(50)]
        caught = sum(replace(result, runs=Replicates(each, {})).verdict == "fail" for each in resampled)
        print(f"{name}: {caught} of 50 resamples; least p {result.blocks['p_pooled'].min():.1g}. {result.headline}")
        assert caught >= 45
