"""Chains recorded from real BASiCS against gibbs. These run without R."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import pyvalid
from pyvalid.checks.crosscheck.departures import design_gap
from pyvalid.engines.fitting import find_engine
from pyvalid.support.errors import some

RECORDED = Path(__file__).parents[2] / "recorded"


@cache
def fits(name):
    recorded = pyvalid.load_fit(RECORDED / f"{name}.nc")
    return recorded, find_engine("gibbs")(recorded.model, recorded.counts, pyvalid.Settings())


def test_a_run_of_the_papers_length_is_explained_by_slow_phi():
    check = pyvalid.crosscheck(*fits("paper_length"))
    assert check.blocks.loc["phi", "verdict"] == "inconclusive"
    (cause,) = check.known_causes
    assert "slow phi" in cause


def test_the_regression_is_explained_by_the_stale_design_matrix(tmp_path):
    check = pyvalid.crosscheck(*fits("steep_trend"))
    assert check.blocks.loc["epsilon", "verdict"] == "fail"
    (cause,) = [cause for cause in check.known_causes if "stale design matrix" in cause]
    differing = check.parameters["epsilon"].query("differs")["mean_difference"].abs()
    assert repr(differing.idxmax()) in cause
    check.save(tmp_path / "report")
    assert "stale design matrix" in (tmp_path / "report/report.html").read_text()


def test_a_chain_too_short_to_compare_is_not_said_to_depart():
    stock, exact = fits("steep_trend")
    short = {name: block.values[:, :20] for name, block in stock.draws.items()}
    check = pyvalid.crosscheck(pyvalid.Fit.from_arrays(short, stock.model, stock.counts, stock.run), exact)
    assert check.blocks.loc["epsilon", "verdict"] == "inconclusive"
    assert not any("stale" in cause for cause in check.known_causes)


def test_only_stock_basics_has_a_gap_in_epsilon():
    stock, exact = fits("regression")
    assert design_gap(exact, exact.model).max() < 1e-4 < 0.05 < np.nanmax(design_gap(stock, stock.model))


def test_genes_that_basics_leaves_out_of_the_regression_are_named():
    stock, exact = fits("no_spikes_regression")
    rare = stock.counts.genes[(stock.counts.matrix > 0).sum(axis=1) < 2]
    assert pyvalid.crosscheck(stock, exact).known_causes[-1].endswith(f"fewer than 2 cells: {some(rare)}.")


def test_no_spike_ins_is_explained_by_the_reference_genes():
    stock, exact = fits("no_spikes")
    check = pyvalid.crosscheck(exact, stock)
    assert check.blocks.loc["mu", "verdict"] == "fail"
    (cause,) = [cause for cause in check.known_causes if "reference gene" in cause]
    assert repr(check.parameters["mu"]["sd_difference"].idxmin()) in cause


@pytest.mark.parametrize("engine", ["gibbs", "basics"])
def test_a_fault_that_is_not_basics_gets_no_excuse(engine):
    _, exact = fits("regression")
    shifted = replace(
        exact, draws=exact.draws.assign(mu=exact.draws["mu"] * 1.5), run=replace(exact.run, engine="nuts")
    )
    check = pyvalid.crosscheck(replace(exact, run=replace(exact.run, engine=engine)), shifted)
    assert check.verdict == "fail"
    assert check.known_causes == []
