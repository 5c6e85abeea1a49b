"""Runs in lanes resume from a checkpoint. Killing a process is tested with the chains, whose files these share."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pyvalid
from pyvalid.analysis.perturb import run as perturb
from pyvalid.cli import main
from pyvalid.engines import lanes, resuming
from pyvalid.engines.settings import Settings
from pyvalid.models.perturbation.responses import RESPONSES
from tests.doses import SIMULATION, model


class Stretches:
    """Counts those that are computed, and interrupts the one after ``most``."""

    def __init__(self):
        self.computed, self.most = 0, None

    def restart(self, most=None):
        computed, self.computed, self.most = self.computed, 0, most
        return computed


@pytest.fixture
def stretches(monkeypatch, tmp_path):
    watch, usual = Stretches(), lanes.LaneRunner.map

    def counted(runner, *work):
        if watch.computed == watch.most:
            raise KeyboardInterrupt
        watch.computed += 1
        return usual(runner, *work)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(resuming, "SECONDS_BEFORE_SAVING", 0)
    monkeypatch.setattr(lanes.LaneRunner, "map", counted)
    return watch


@pytest.mark.parametrize("engine", ["vi", "nuts"])
def test_an_interrupted_fit_resumes_to_the_same_draws(stretches, monkeypatch, engine):
    def fit(**options):
        return pyvalid.fit(SIMULATION.counts, model=model("linear"), engine=engine, draws=60, progress=False, **options)

    whole = fit()
    monkeypatch.setattr(lanes, "_STRETCH", 1)
    stretches.restart(most=12)
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint="kept")
    next(Path("kept").glob("*/*-3.npz")).write_bytes(b"cut short")
    stretches.restart()
    resumed = fit(checkpoint="kept", jobs=1)
    afterwards = stretches.restart()
    assert resumed.draws.equals(whole.draws) and resumed.run.details == whole.run.details
    assert not Path("kept").exists()
    fit()
    assert afterwards == stretches.restart() - 11


def test_perturb_repeats_no_finished_work_and_keeps_it_until_the_report_is_written(stretches, monkeypatch):
    def run(out):
        options = f"perturb doses.h5ad --dose dose --library library --responses linear --min-ess 50 --out {out}"
        return CliRunner().invoke(main, options.split(), catch_exceptions=False)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(perturb, "gene_k_hat", lambda fit: 1.0 * (fit.counts.genes == "linear_up_11"))
    SIMULATION.save("doses.h5ad")
    assert run("whole").exit_code == 0
    total = stretches.restart()
    stretches.restart(most=total - 2)  # in NUTS's refit, after both models' VI
    assert run("resumed").exit_code == 130
    stretches.restart()
    with monkeypatch.context() as patch:
        patch.setattr("pyvalid.report.page.Page.write", full_disk)
        assert run("resumed").exit_code == 2
    assert stretches.restart() == 2
    assert "Resuming" in run("resumed").stderr
    assert stretches.restart() == 0
    whole, resumed = (pd.read_csv(f"{out}/estimates.csv") for out in ("whole", "resumed"))
    assert resumed.equals(whole) and set(whole["engine"]) == {"vi", "nuts"}
    assert sorted(path.name for path in Path().iterdir()) == ["doses.h5ad", "resumed", "whole"]


def one_stretch(response, value):
    """A run that gives ``value`` unless its checkpoint has another, and is interrupted before it can discard that."""
    settings = Settings(checkpoint="kept")
    with suppress(KeyboardInterrupt), lanes.LaneRunner("vi", model(response), SIMULATION.counts, settings) as runner:
        runner.expect(1, "")
        found = runner.next_stretch(1, lambda: {"value": np.array(value)})["value"]
        raise KeyboardInterrupt
    return found


def test_an_edited_shape_does_not_resume_the_old_ones_work(stretches, monkeypatch):
    assert [one_stretch("linear", value) for value in (1, 2)] == [1, 1]
    monkeypatch.setitem(RESPONSES, "linear", replace(RESPONSES["linear"], shape=RESPONSES["exponential"].shape))
    assert one_stretch("linear", 3) == 3


def test_short_runs_save_their_work_once_the_whole_job_is_long(monkeypatch, tmp_path):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(resuming, "time", clock)
    assert [one_stretch("nothing", value) for value in (1, 2)] == [1, 2]
    clock.monotonic = lambda: resuming.SECONDS_BEFORE_SAVING
    assert [one_stretch("linear", value) for value in (3, 4)] == [3, 3]
