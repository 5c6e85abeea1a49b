import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import pyvalid
from pyvalid import InputError
from pyvalid.cli import main
from tests.fits import made_up_fit
from tests.subjects import change, study

QUICK = {"jobs": 1, "progress": False, "false_alarm": 0.001, "sims": 2, "splits": 1, "changed": 0.3}


@pytest.fixture(scope="module")
def fit():
    """Of six subjects who differ widely. Only its counts and its model are used."""
    counts = study(genes=200, cells=60, conditions="A" * 6, mean_sd=0.4, dispersion_sd=0.3)
    counts = replace(counts, batch=counts.cell_table["donor"].to_numpy(str))
    return made_up_fit(replace(pyvalid.simulate(genes=200, cells=360, spikes=0, batches=6), counts=counts), 0, draws=10)


def test_compare_keeps_its_promise_whatever_the_real_condition_does():
    real = change(200, range(0, 200, 3), np.arange(8) >= 4, 2.0)
    counts = study(genes=200, conditions=list("AAAABBBB"), mean_change=real, dispersion_change=real[::-1])
    result = pyvalid.check_calls(counts, subject="donor", condition="condition", plan=False, **QUICK | {"sims": 3})
    blocks = result.blocks
    assert "fail" not in set(blocks["verdict"])
    assert blocks.loc["mean", "verdict"] == "pass"
    assert (blocks["power"] > 0.3).all()
    assert (blocks["split_calls"] <= 3).all() and (blocks["split_tested"] > 190).all()
    for test in blocks.index:
        assert result.curves.loc[(test, 0.05), "calls"] == blocks.loc[test, "calls"]
    by_fold = result.power.loc["residual"].groupby("fold")["power"].mean()
    assert by_fold[2] < by_fold[4]
    assert "within each real condition" in " ".join(result.page().facts)


def test_a_rule_that_takes_cells_as_replicates_fails_where_the_default_does_not(fit):
    ours = pyvalid.check_calls(fit, plan=False, **QUICK)
    theirs = pyvalid.check_calls(fit, change_prior="basics", **QUICK)
    assert ours.verdict != "fail" == theirs.verdict == theirs.blocks.loc["mean", "verdict"]
    assert theirs.blocks.loc["mean", "split_calls"] > 10 and theirs.plan.empty


def test_the_report_states_the_size_that_reaches_the_power(fit):
    result = pyvalid.check_calls(fit, subjects=[2, 8], cells=[160, 640], power=0.6, **QUICK | {"changed": 0.3})
    row = result.tables["study-size"].loc["mean"]
    assert result.power_curves["mean"].power(row["subjects"], row["cells"])[0] >= 0.6
    assert f"{row['subjects']:,.0f} subjects a group" in str(result) and result.plot("plan").axes


def test_a_larger_study_has_more_power_in_a_whole_report(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    options = f"--sims 2 --splits 0 --subjects 2 --subjects 12 --cells 600 --changed 0.3 --jobs 1 --out {tmp_path}/out"
    CliRunner().invoke(main, ["check-calls", str(tmp_path / "fit.nc"), *options.split()], catch_exceptions=False)
    few, many = json.loads((tmp_path / "out" / "summary.json").read_text())["plan"]
    assert (few["subjects"], many["subjects"], many["cells"]) == (2, 12, 600)
    assert few["mean"] + 0.2 < many["mean"] and few["residual"] < many["residual"]
    assert {"plan.csv", "plan.png", "power.csv"} <= {path.name for path in tmp_path.glob("out/*")}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fit.nc", "out"]


def test_an_engine_fits_the_real_cells_of_each_group_and_short_chains_are_inconclusive():
    seen = []

    def engine(model, counts, settings):
        seen.append((counts, model))
        truth = model.draw_prior(counts, np.random.default_rng(0))
        return made_up_fit(replace(simulation, model=model, counts=counts, truth=truth), settings.seed, draws=5)

    simulation = pyvalid.simulate(genes=30, cells=22, spikes=0, batches=2, regression=False)
    options = QUICK | {"engine": engine, "change_prior": "basics", "genes": 12, "cells": 50}
    result = pyvalid.check_calls(made_up_fit(simulation, 0, draws=20), **options)
    assert result.blocks["verdict"].to_dict() == dict.fromkeys(["mean", "dispersion"], "inconclusive")
    assert "more --draws" in result.advice
    assert "halved" in " ".join(result.page().facts) and result.plot("false-calls").axes
    assert [counts.matrix.shape for counts, _ in seen] == [(12, 11)] * 10 + [(12, 50)] * 6
    halves = [counts for counts, _ in seen[8:10]]
    assert set(halves[0].cells) | set(halves[1].cells) == set(simulation.counts.cells)
    assert [sorted(np.bincount(half.batch_codes)) for half in halves] == [[5, 6], [5, 6]]
    assert halves[0].matrix.sum() + halves[1].matrix.sum() == result.trials.counts.matrix.sum()
    assert seen[8][1].priors.constraint != seen[9][1].priors.constraint


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sims": 1}, "`sims`"),
        ({"cells": 1}, "`cells`"),
        ({"cells": 10**9}, "past the limit"),
        ({"subjects": 0}, "`subjects`"),
        ({"power": 80}, "`power` is a share"),
        ({"subjects": 4, "plan": False}, "leave out `plan=False`"),
        ({"efdr": 5}, "`efdr`"),
        ({"mean_fold": 0}, "mean_fold"),
        ({"batch": "x"}, "`batch` is for counts"),
    ],
)
def test_bad_options_are_refused_before_any_fit(fit, options, message):
    with pytest.raises(InputError, match=message):
        pyvalid.check_calls(fit, engine=lambda *_: pytest.fail("a fit was started"), **options)


@pytest.mark.parametrize(("options", "message"), [({}, "give `subject`"), ({"draws": 50}, "`draws` is for a fit")])
def test_counts_need_their_subjects_and_no_sampler(fit, options, message):
    with pytest.raises(InputError, match=message):
        pyvalid.check_calls(fit.counts, **options)
