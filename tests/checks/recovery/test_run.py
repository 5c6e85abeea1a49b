from functools import partial

import arviz_stats
import numpy as np
import pytest
from scipy import stats

import pyvalid
from pyvalid.checks.recovery.estimates import compare_estimates, point_estimates
from tests.conjugate import FAULTS, QUIET, GammaPoisson, design, diverging, exact


def recover(engine, **options):
    defaults = {"replicates": 3, "draws": 400, "false_alarm": 1e-3, "like": design(genes=80), **QUIET}
    return pyvalid.recovery(engine=engine, model=GammaPoisson(), **defaults | options)


@pytest.fixture(scope="module")
def result():
    return recover(exact, replicates=20)


def test_an_exact_engine_passes_with_the_stated_coverage(result):
    assert result.verdict == "pass"
    assert stats.binomtest(round(result.blocks.loc["mu", "coverage_89"] * 1600), 1600, 0.88).pvalue > 1e-3


def test_the_table_is_of_the_first_data_set(result):
    table = result.parameters["mu"]
    np.testing.assert_array_equal(table["truth"], result.simulation.truth["mu"])
    posterior = stats.gamma(4 + result.simulation.counts.matrix.sum(axis=1), scale=1 / 21)
    assert (np.abs(table["mean"] - posterior.mean()) / posterior.std() * 20).max() < stats.norm.isf(1e-3 / 160)
    # The median of n normal draws has an sd of sqrt(pi / 2n).
    assert table["median_spread_sd"].mean() == pytest.approx(np.sqrt(np.pi / 800), rel=0.1)


def test_the_report_has_its_figures(result, tmp_path):
    result.save(tmp_path / "out")
    assert {"intervals.png", "medians.png", "estimates.csv"} <= {file.name for file in (tmp_path / "out").iterdir()}


@pytest.mark.parametrize(
    ("engine", "block", "reading"),
    [
        (FAULTS["narrow"], "mu", "too seldom"),
        (partial(exact, width=1.3), "mu", "too often"),
        (FAULTS["prior"], "log_likelihood", "worse than the truth"),
    ],
)
def test_faults_fail(engine, block, reading):
    found = recover(engine).blocks.loc[block]
    assert found["verdict"] == "fail"
    assert reading in found["reading"]


def test_monte_carlo_error_in_the_intervals_is_no_false_alarm_at_many_genes():
    found = recover(exact, like=design(3000, 3), sims=10, replicates=1, draws=500)
    assert found.blocks.loc["mu", "coverage_50"] < 0.49  # what a plain binomial test would reject
    assert found.verdict == "pass"


def test_too_little_information_is_inconclusive():
    assert recover(exact, sims=3).verdict == recover(exact, draws=40).verdict == "inconclusive"


@pytest.mark.parametrize(("width", "reading"), [(np.nan, "missing draws"), (0, "draws that never move")])
def test_one_missing_or_stuck_gene_withholds_a_pass(width, reading):
    row = recover(partial(exact, width=np.where(np.arange(80) == 4, width, 1))).blocks.loc["mu"]
    assert (row["verdict"], row["reading"]) == ("inconclusive", reading)


def test_a_first_fit_that_succeeds_on_resuming_loses_nothing(tmp_path):
    marker = tmp_path / "failed"

    def engine(*arguments):
        if not marker.exists():
            marker.touch()
            raise MemoryError
        return exact(*arguments)

    runs = [recover(engine, sims=2, checkpoint=tmp_path).runs for _ in range(2)]
    assert [list(each.records) for each in runs] == [[1], [0, 1]]


def test_divergent_fits_withhold_a_pass_and_are_counted():
    found = recover(partial(diverging, one_in=1), sims=10, like=design(5))
    assert set(found.blocks["reading"]) == {"too many divergent fits"}
    assert "In 13 of 13 fits some trajectories diverged" in found.headline
    assert found.page().summary["divergent_fits"] == 13


def test_estimates_of_a_log_normal():
    ordered = stats.lognorm(0.5).ppf((np.arange(4001) + 0.5) / 4001)[None]
    expected = {"median": 1, "geometric_mean": 1, "mean": np.exp(0.125), "mode": np.exp(-0.25)}
    found = {name: value[0] for name, value in point_estimates(ordered, positive=True).items()}
    assert found == pytest.approx(expected, rel=5e-3)
    assert found["mode"] == pytest.approx(arviz_stats.mode(ordered[0], round_to="none"), rel=5e-3)


def test_estimates_are_compared_over_what_was_fitted():
    truth = np.array([[1.0, 2, 4, np.nan]] * 2)
    table = compare_estimates(truth, {"median": 1.1 * truth, "mean": 4 / truth}, positive=True)
    assert table["rank_correlation"].tolist() == pytest.approx([1, -1])
    assert table["within_20_percent"].tolist() == pytest.approx([1, 1 / 3])
    assert table.loc["median", "rms_log_error"] == pytest.approx(np.log(1.1))


@pytest.mark.long
def test_false_alarms_are_near_the_stated_rate():
    options = {"sims": 10, "replicates": 1, "like": design(), "false_alarm": 0.1}
    failed = sum(recover(exact, seed=seed, **options).verdict == "fail" for seed in range(200))
    print(failed, "of 200 fail at a stated 10%")
    assert 0 < failed <= stats.binom.isf(1e-3, 200, 0.1)
