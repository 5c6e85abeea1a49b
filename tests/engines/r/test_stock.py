import re
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import psutil
import pytest
from scipy import sparse

import bridge
import pyvalid
from pyvalid import Basics, EngineError, InputError, Settings
from pyvalid.engines.r import chains as r_chains
from pyvalid.engines.r import patched as basics_patched
from pyvalid.engines.r import stock as basics
from pyvalid.engines.r import timing as r_timing
from pyvalid.engines.r.chains import Length

SHORT = Settings(chains=1, warmup=20, draws=10, thin=2)
RECORDED = Path(__file__).parents[2] / "recorded"
both_engines = pytest.mark.parametrize("engine", [basics, basics_patched])


def small(**options):
    return pyvalid.simulate(**{"genes": 12, "cells": 8, "batches": 2} | options)


def with_zeros(counts, *, genes=(), cells=()):
    matrix = counts.matrix.toarray()
    matrix[list(genes)] = matrix[:, list(cells)] = 0
    return replace(counts, matrix=sparse.csr_array(matrix))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (2, 10_000, 1_000, 10)),
        ({"thin": 2}, (2, 10_000, 5_000, 2)),
        ({"thin": 1, "warmup": 0, "draws": 7}, (2, 2, 7, 2)),
        ({"thin": 7, "warmup": 100, "draws": 5, "chains": 3}, (3, 105, 5, 7)),
    ],
)
def test_any_settings_become_a_run_that_basics_allows(settings, expected):
    assert Length.of(Settings(**settings)) == Length(*expected)


def test_what_basics_refuses_is_refused_before_r_starts(monkeypatch):
    monkeypatch.delattr(bridge, "installation")
    simulation = small(regression=False)
    model, counts = simulation.model, simulation.counts
    no_spikes = Basics(spikes=False, regression=False).resolve(counts)
    for message, arguments in {
        'engine="basics-patched"': (replace(model, contamination=0.5), counts, SHORT),
        "no gene counts: 'cell_3'": (model, with_zeros(counts, cells=[2]), SHORT),
        "no spike-in counts: 'cell_1'": (model, replace(counts, spike_counts=0 * counts.spike_counts), SHORT),
        "constraint .* 'gene_2'": (no_spikes, with_zeros(counts, genes=[1]), SHORT),
        "at least 3 genes": (model, counts.select(genes=counts.matrix.sum(axis=1).argsort()[-2:]), SHORT),
        "only the BASiCS model": (object(), counts, SHORT),
        "past BASiCS's limit": (model, counts, Settings(draws=10**6, thin=10**4)),
        "would need about": (model, counts, Settings(draws=10**9, thin=2, chains=100)),
    }.items():
        with pytest.raises(InputError, match=message):
            basics.sample(*arguments)


def test_a_missing_basics_names_the_fix(monkeypatch):
    monkeypatch.setattr(bridge, "installation", lambda: bridge.Installation(problem="R was not found.", fix="Get it."))
    with pytest.raises(EngineError, match=r"R was not found\. Get it\."):
        pyvalid.fit(small(), engine="basics", progress=False)


@pytest.mark.basics
@both_engines
@pytest.mark.parametrize("spikes", [10, 0])
@pytest.mark.parametrize("regression", [True, False])
def test_every_variant_runs_under_the_resolved_priors(engine, spikes, regression):
    counts = with_zeros(small(spikes=spikes).counts, genes=[3])
    model = Basics(bool(spikes), regression).resolve(counts)
    fit = engine.sample(model, counts, SHORT)
    assert set(fit.draws) == set(model.parameters)
    assert fit.draws["mu"].shape == (1, 10, 12)
    assert {"R", "rpy2", "BASiCS"} <= fit.run.versions.keys()
    assert bool(fit.run.notes) == (engine is basics and (regression or not spikes))
    rare = (counts.matrix > 0).sum(axis=1) < 2
    assert (np.isnan(fit.draws["delta"]) == (rare & (engine is basics and regression))).all()
    if spikes:
        np.testing.assert_allclose(fit.draws["phi"].mean("cell"), 1)
    else:
        pinned = np.log(fit.draws["mu"].values[..., model.pinned(12)])
        np.testing.assert_allclose(pinned.mean(axis=-1), model.priors.constraint)


@pytest.mark.basics
@both_engines
def test_tight_priors_reach_r(engine):
    counts = small().counts
    tight = {"mu_mu": np.linspace(1, 2, 12), "s2_mu": 1e-4, "s2_delta": 1e-4, "a_s": 2e4, "b_s": 1e4}
    priors = tight | {"a_theta": 3e4, "b_theta": 1e4, "p_phi": 1e4 * np.arange(1, 9)}
    model = Basics.from_options(spikes=True, regression=False, priors=priors)
    draws = engine.sample(model, counts, replace(SHORT, warmup=6_000)).draws.mean(["chain", "draw"])
    centres = {"mu": np.exp(tight["mu_mu"]), "delta": 1, "s": 2, "theta": 3, "phi": np.arange(1, 9) / 4.5}
    for name, centre in centres.items():
        np.testing.assert_allclose(draws[name], centre, rtol=0.06, err_msg=name)  # six prior sds


@pytest.mark.basics
@both_engines
def test_draws_depend_on_the_seed_alone(engine):
    simulation = small()
    one, same, other = (
        engine.sample(simulation.model, simulation.counts, replace(SHORT, chains=2, **change)).draws
        for change in [{"jobs": 1}, {"jobs": 2, "progress": True}, {"jobs": 1, "seed": 1}]
    )
    assert one.identical(same)
    assert (one["s"] != other["s"]).all()
    assert (one["s"][0] != one["s"][1]).all()


@pytest.mark.basics
@pytest.mark.parametrize(("engine", "genes"), [(basics, 3), (basics_patched, 2)])
@pytest.mark.parametrize("spikes", [True, False])
def test_the_fewest_genes_two_cells_and_a_silent_spike_in(engine, genes, spikes):
    counts = pyvalid.Counts.from_arrays([[3, 9]] * genes, spike_counts=[[4, 6], [0, 0]], molecules=[10, 0.1])
    assert np.isfinite(engine.sample(Basics(spikes).resolve(counts), counts, SHORT).draws["nu"]).all()


@pytest.mark.basics
def test_killing_r_in_mid_run_gives_a_clear_error_and_a_working_next_call(monkeypatch):
    engine, simulation = basics, small()
    worker = psutil.Process(int(bridge.call("Sys.getpid")[0]))  # the next call takes the same worker
    with monkeypatch.context() as patch:
        patch.setattr(
            r_chains, "PROGRESS_LINE", type("", (), {"match": lambda line: "Iteration" in line and worker.kill()})
        )
        with pytest.raises(EngineError, match=re.compile("killed by SIGKILL.*R's last output:\n  .", re.DOTALL)):
            engine.sample(simulation.model, simulation.counts, Settings(chains=1, thin=20, draws=50_000, progress=True))
    assert engine.sample(simulation.model, simulation.counts, SHORT).draws.sizes["draw"] == 10


@pytest.mark.basics
@both_engines
def test_progress_follows_the_iterations(engine, capsys, monkeypatch):
    monkeypatch.setattr("pyvalid.support.progress._SECONDS_BETWEEN_LINES", -1)
    simulation = small()
    engine.sample(simulation.model, simulation.counts, replace(SHORT, draws=490, progress=True))
    assert ": 50%" in capsys.readouterr().err


def test_the_estimate_scales_the_pilot_to_the_run(monkeypatch):
    monkeypatch.setattr(r_timing, "pilot", lambda *_, **__: (1, 0.001))
    simulation = small()
    seconds = basics.estimate_seconds(simulation.model, simulation.counts, Settings(chains=3, jobs=2))
    assert seconds == pytest.approx(2 * 21)


@pytest.mark.basics
@pytest.mark.parametrize("patched", [False, True])
def test_the_pilot_times_iterations_between_progress_lines(patched):
    simulation = small()
    lines = count()
    _, each = r_timing.pilot(
        simulation.model, simulation.counts, 440, chains=1, patched=patched, clock=lambda: next(lines)
    )
    assert 1 / each == pytest.approx(2 if patched else 80)


@pytest.mark.basics
def test_a_live_chain_agrees_with_the_recorded_one():
    """Both are stock BASiCS without spike-ins, whose target does not depend on the version. False alarms: 0.1%."""
    recorded = pyvalid.load_fit(RECORDED / "no_spikes.nc")
    live = basics.sample(recorded.model, recorded.counts, Settings(chains=1, warmup=2_000, draws=2_000, seed=1))
    assert pyvalid.crosscheck(live, recorded, false_alarm=0.001).verdict == "pass"
