"""``validate``, and the cross-checks against real BASiCS that it rests on. False alarms: 1% or less."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import bridge
import pyvalid
from pyvalid import Settings, crosscheck
from pyvalid.checks.validate.comparisons import Part, recorded_example
from pyvalid.cli import main
from pyvalid.engines import gibbs, nuts
from pyvalid.engines.r import stock as basics

BLOCKS = ["mu", "delta", "phi", "nu", "s", "theta"]


@pytest.mark.parametrize("live", [False, pytest.param(True, marks=[pytest.mark.basics, pytest.mark.long])])
def test_a_long_basics_chain_agrees_with_both_engines_on_all_six_blocks(live):
    theirs = recorded_example()
    if live:
        theirs = basics.sample(theirs.model, theirs.counts, Settings(seed=1, warmup=20_000, draws=2_000, thin=300))
    for engine in (gibbs, nuts):
        ours = engine.sample(theirs.model, theirs.counts, Settings())
        assert crosscheck(ours, theirs, false_alarm=1e-3).with_verdict("pass") == BLOCKS


def test_against_a_run_of_the_papers_length_phi_is_inconclusive():
    theirs = pyvalid.load_fit(Path(__file__).parents[2] / "recorded" / "paper_length.nc")
    result = crosscheck(gibbs.sample(theirs.model, theirs.counts, Settings()), theirs)
    assert result.blocks.at["phi", "verdict"] == result.verdict == "inconclusive"


def test_without_r_the_example_uses_the_recorded_chain_and_says_so(no_r, tmp_path):
    result = CliRunner().invoke(main, ["validate", "--strict", "--out", str(tmp_path)], catch_exceptions=False)
    assert result.exit_code == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["verdict"], summary["r"], list(summary["parameters"])) == ("pass", "recorded", BLOCKS)
    assert summary["comparisons"]["basics"]["verdict"] == "pass"
    assert summary["audit"]["verdict"] == "pass"
    assert all(summary["questions"][key]["verdict"] for key in ("fit", "basics", "ppc", "sensitivity", "vi"))
    assert not Path(f"{tmp_path}.checkpoint").exists()
    assert "recorded from real BASiCS" in result.stdout
    assert "recorded from real BASiCS" in (tmp_path / "report.html").read_text()
    assert pyvalid.load_fit(tmp_path / "fit.nc").converged


def test_without_r_other_data_get_the_jax_side_and_a_plain_statement(no_r):
    result = pyvalid.validate(priors={"a_s": 2}, checks=False, progress=False)  # not the problem that was recorded
    assert (result.verdict, result.comparisons.stock) == ("pass", None)
    assert "R did not run" in repr(result)


@pytest.mark.parametrize("shared_by_nuts", [False, True], ids=["in the sampler", "in the density"])
def test_a_fault_planted_in_gibbs_turns_it_red(no_r, monkeypatch, shared_by_nuts):
    def drop_the_jacobian_of_mu(engine):
        sample = engine.sample

        def faulty(model, counts, settings):
            wrong = replace(model, priors=model.priors.updated({"mu_mu": model.priors.mu_mu - model.priors.s2_mu}))
            return replace(sample(wrong, counts, settings), model=model)

        monkeypatch.setattr(engine, "sample", faulty)

    for engine in [gibbs, nuts][: 1 + shared_by_nuts]:
        drop_the_jacobian_of_mu(engine)
    result = pyvalid.validate(checks=False, progress=False)
    assert (result.verdict, result.block_verdicts["mu"]) == ("fail", "fail")
    assert result.comparisons.nuts.verdict == ("pass" if shared_by_nuts else "fail")
    assert result.audit.blocks.at["mu", "reading"] == "too low"


def test_a_fit_that_has_not_converged_does_not_pass(no_r):
    assert pyvalid.validate(draws=60, checks=False, progress=False).verdict == "inconclusive"


@pytest.mark.basics
def test_a_known_fault_of_basics_does_not_turn_it_red(capsys):
    simulation = pyvalid.simulate(genes=60, cells=14, spikes=0, batches=2)
    result = pyvalid.validate(simulation, regression=False, r_genes=25, checks=False)
    assert (result.verdict, result.comparisons.stock_verdict) == ("pass", "fail")
    assert f"25 of {len(result.fit.counts.genes)} genes" in result.sample
    messages = capsys.readouterr().err
    assert messages.index("The R side will take about") < messages.index("basics: ")


def test_the_sample_keeps_each_genes_own_prior():
    counts = pyvalid.simulate(genes=50, cells=30).counts
    model = pyvalid.Basics.from_options(spikes=True, priors={"mu_mu": np.arange(50) / 10})
    part = Part.choose(model, counts, genes=10, cells=20, seed=0)
    assert part.counts.matrix.shape == (10, 20)
    np.testing.assert_array_equal(part.model.priors.mu_mu, counts.genes.get_indexer(part.counts.genes) / 10)


@pytest.mark.long
@pytest.mark.basics
def test_on_the_grun_sample_basics_agrees_on_mu_and_delta(shared_data):
    counts = shared_data / "grun2014" / "counts.h5ad"
    result = pyvalid.validate(counts, where={"condition": "2i"}, batch="batch", checks=False, progress=False)
    assert result.verdict == "pass"
    assert {"mu", "delta"} <= set(result.comparisons.control.with_verdict("pass"))


@pytest.fixture
def interrupted_in_r(monkeypatch):
    """Ctrl-C arrives as R is about to start."""

    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(bridge, "installation", interrupt)


def test_ctrl_c_while_r_runs_keeps_the_finished_fit(interrupted_in_r, tmp_path):
    result = CliRunner().invoke(main, ["validate", "--min-ess", "100", "--out", str(tmp_path / "report")])
    kept = tmp_path / "report.checkpoint" / "fit.nc"
    assert result.exit_code == 130
    assert f"The finished fit is kept in {kept}" in result.stderr
    assert pyvalid.load_fit(kept).converged


def test_in_python_the_interrupt_carries_the_fit(monkeypatch):
    def interrupt(fit):
        raise KeyboardInterrupt

    monkeypatch.setattr("pyvalid.checks.validate.run.audit", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        pyvalid.validate(progress=False)
    assert caught.value.fit.converged


def test_an_option_of_vi_is_refused_where_no_vi_runs():
    with pytest.raises(pyvalid.InputError, match="guide"):
        pyvalid.validate(guide="mean-field", checks=False, progress=False)


def test_the_answers_are_the_same_whether_or_not_the_comparisons_run_meanwhile(no_r, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    beside, in_turn = (pyvalid.validate(min_ess=100, checks=False, progress=False, jobs=jobs) for jobs in (None, 1))
    for ours, theirs in zip(beside.comparisons.nuts.fits, in_turn.comparisons.nuts.fits, strict=True):
        assert ours.draws.identical(theirs.draws)
