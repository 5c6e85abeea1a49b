import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats
from scipy.signal import lfilter

import pyvalid
from pyvalid import Counts, InputError, Settings, crosscheck
from pyvalid.cli import main
from pyvalid.engines import chains, gibbs, nuts, resuming
from pyvalid.engines.nuts.kernel import Tuning
from pyvalid.models.backend import layout
from pyvalid.models.basics.guess import Guess
from pyvalid.models.simulation import Simulation, blank_design, simulation_model
from tests.variants import VARIANTS


def simulated(variant, genes=25, cells=14):
    """Sizes that share the joint test's compiled programs."""
    model, rng = simulation_model(**VARIANTS[variant]), np.random.default_rng(0)
    like = blank_design(model, rng, genes=genes, cells=cells, spikes=4 * model.spikes, batches=2)
    return model, Simulation.draw(model, like, rng).counts


@pytest.mark.parametrize("variant", VARIANTS)
def test_gibbs_agrees_with_nuts(variant, monkeypatch):
    model, counts = simulated(variant)
    ours = gibbs.sample(model, counts, Settings(min_ess=800))
    # At its usual step NUTS diverges now and then on such small data, and a reference must not.
    monkeypatch.setattr(nuts.joint, "Tuning", lambda **given: Tuning(**given | {"target_accept_prob": 0.95}))
    theirs = nuts.sample(model, counts, Settings(min_ess=800))
    assert ours.converged and theirs.converged
    assert crosscheck(ours, theirs, false_alarm=1e-3).verdict == "pass"
    if model.spikes:
        np.testing.assert_allclose(ours.draws["phi"].mean("cell"), 1, rtol=1e-12)
    else:
        np.testing.assert_allclose(np.log(ours.draws["mu"]).mean("gene"), model.priors.constraint, atol=1e-6)


@pytest.mark.parametrize("fault", [{"a_s": 1.0}, {"s2_delta": 1.6}], ids=["dropped Jacobian", "wrong prior variance"])
def test_a_planted_fault_does_not_agree_with_nuts(fault):
    model, counts = simulated("spikes")
    faulty = gibbs.sample(replace(model, priors=model.priors.updated(fault)), counts, Settings())
    assert crosscheck(replace(faulty, model=model), nuts.sample(model, counts, Settings())).verdict == "fail"


def test_two_default_fits_pass():
    model, counts = simulated("spikes-regression")
    assert crosscheck(*(gibbs.sample(model, counts, Settings(seed=seed)) for seed in (1, 2))).verdict == "pass"


def test_the_grid_gives_the_direct_posterior_even_after_a_poor_first_guess(monkeypatch):
    counts = pyvalid.simulate(genes=120, cells=60, spikes=0, regression=False, seed=1).counts
    model = pyvalid.Basics(spikes=False, regression=False).resolve(counts)
    direct, guess, built = gibbs.sample(model, counts, Settings(seed=1)), Guess.of(model, counts), []
    build = gibbs.Sampler.build
    monkeypatch.setattr(layout, "SMALL_MATRIX", 0)
    monkeypatch.setattr(Guess, "of", lambda *_: replace(guess, kappa_sd=guess.kappa_sd / 4))
    monkeypatch.setattr(gibbs.Sampler, "build", lambda *given: built.append(build(*given)) or built[-1])
    gridded = gibbs.sample(model, counts, Settings(seed=2))
    assert len(built) > 1 and built[-1].layout.nodes > 0
    assert crosscheck(direct, gridded, false_alarm=1e-3).verdict == "pass"


@pytest.mark.parametrize("engine", [gibbs, nuts])
def test_draws_depend_on_the_seed_alone(engine):
    model, counts = simulated("spikes")
    one, two, other = (
        engine.sample(model, counts, Settings(draws=33, thin=3, chains=3, jobs=jobs, seed=seed))
        for jobs, seed in [(1, 5), (2, 5), (2, 6)]
    )
    assert one.draws["mu"].shape == (3, 33, 25)
    assert one.draws.identical(two.draws)
    assert not one.draws.equals(other.draws)
    assert "NOT CONVERGED" in repr(one)


def test_two_groups_fitted_with_one_seed_have_independent_draws():
    model, counts = simulated("spikes")
    other = replace(counts, matrix=counts.matrix[:, np.r_[1, 0, 2:14]])
    a, b = (pyvalid.fit(each, model=model, no_filter=True, progress=False).flat("delta") for each in (counts, other))
    a, b = (stats.zscore(np.log(draws).reshape(-1, 25)) for draws in (a, b))
    assert abs((a * b).mean()) < 0.05  # over ten standard errors; shared random numbers give over 0.5


def test_thinning_keeps_every_nth_sweep():
    model, counts = simulated("spikes")
    every, thinned = (gibbs.sample(model, counts, Settings(draws=210 // thin, thin=thin)) for thin in (1, 7))
    np.testing.assert_array_equal(thinned.flat("nu"), every.flat("nu")[:, 6::7])


class Sticky(chains.Chain):
    """An autoregression whose ESS is 1 in 39 iterations."""

    def __iter__(self):
        while True:
            path = lfilter([1], [1, -0.95], self.rng.normal(size=50), zi=[0.95 * self.state])[0]
            self.state = path[-1]
            yield {"x": path}


@pytest.mark.parametrize(("cap", "converged"), [(150, True), (10, False)])
def test_a_run_grows_until_it_converges_or_meets_the_cap_and_its_storage_is_bounded(monkeypatch, cap, converged):
    monkeypatch.setattr(chains, "_CAP_PER_ESS", cap)
    monkeypatch.setattr(chains, "_STORED_BYTES", 0)
    settings = Settings()
    with chains.Runner("sticky", *simulated("spikes"), settings) as runner:
        draws, thin, convergence = runner.collect([Sticky(0.0, rng) for rng in settings.generators(4)], per_ess=2)
    assert convergence.converged == converged
    assert draws["x"].size <= 10 * 400
    assert 800 < draws["x"].size * thin <= cap * 400


ORDINARY = np.random.default_rng(0).negative_binomial(3, np.linspace(0.05, 0.6, 25)[:, None], (25, 14))
ODD_DATA = {
    "one gene": [[3, 0, 9, 4, 1, 12]],
    "two cells": [[3, 1], [0, 7], [20, 11]],
    "an all-zero gene and an empty cell": [[0, 0, 0, 0], [5, 0, 2, 9], [30, 0, 21, 14]],
    "a count of ten million": ORDINARY + 10**7 * (np.arange(ORDINARY.size).reshape(ORDINARY.shape) == 3),
    "a gene of ten million": np.vstack([ORDINARY, np.random.default_rng(1).integers(10**6, 10**7, 14)]),
}


@pytest.mark.parametrize("spikes", [True, False])
@pytest.mark.parametrize("case", ODD_DATA)
def test_odd_data_with_a_batch_of_one_cell_converge(case, spikes):
    matrix = np.array(ODD_DATA[case])
    size = matrix.shape[1]
    extra = {"spike_counts": np.full((1, size), 40), "molecules": [100.0]} if spikes else {}
    counts = Counts.from_arrays(matrix, batch=["alone"] + ["rest"] * (size - 1), **extra)
    if len(matrix) == 1 and not spikes:
        with pytest.raises(InputError, match="needs two genes"):
            pyvalid.fit(counts, no_filter=True, progress=False)
        return
    fit = pyvalid.fit(counts, no_filter=True, progress=False, min_ess=100, priors={"k": 5})
    assert fit.converged, repr(fit)
    expected = (fit.draws["mu"] * fit.draws["nu"] * fit.draws.get("phi", 1)).sum("cell").values[..., -1]
    assert np.quantile(expected, 0.01) < matrix[-1].sum() < np.quantile(expected, 0.99)


def test_too_many_draws_for_memory_are_refused():
    with pytest.raises(InputError, match="would need about .* GB"):
        gibbs.sample(*simulated("spikes"), Settings(draws=10**10))


@pytest.mark.parametrize("engine", ["gibbs", pytest.param("nuts", marks=pytest.mark.long)])
def test_a_killed_fit_resumes_to_the_same_draws(tmp_path, engine):
    pyvalid.simulate(genes=25, cells=14, batches=2, regression=False).save(tmp_path / "counts.h5ad")
    program = (
        "from pyvalid.engines import resuming as c; c.SECONDS_BEFORE_SAVING = 0; import pyvalid.cli as p; p.main()"
    )
    options = f"fit counts.h5ad --batch batch --no-regression --engine {engine} --draws 2000 --thin 2 --out fit.nc"
    command = [sys.executable, "-c", program, *options.split()]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while not list(tmp_path.glob("fit.nc.checkpoint/*/chain-0-9.npz")):
            assert process.poll() is None
            time.sleep(0.01)
        os.kill(process.pid, signal.SIGKILL)
    assert not (tmp_path / "fit.nc").exists()
    next(tmp_path.glob("fit.nc.checkpoint/*/chain-0-7.npz")).write_bytes(b"cut short")

    assert "Resuming" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    whole = pyvalid.fit(
        tmp_path / "counts.h5ad", batch="batch", regression=False, engine=engine, draws=2000, thin=2, progress=False
    )
    assert pyvalid.load_fit(tmp_path / "fit.nc").draws.equals(whole.draws)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["counts.h5ad", "fit.nc"]


def test_a_fit_that_cannot_be_saved_keeps_its_checkpoint(tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise InputError("No space left on device.")

    counts = pyvalid.simulate(genes=25, cells=14, batches=2, regression=False).save(tmp_path / "counts.h5ad")
    command = ["fit", str(counts), "--batch", "batch", "--no-regression", "--out", str(tmp_path / "fit.nc")]
    monkeypatch.setattr(resuming, "SECONDS_BEFORE_SAVING", 0)
    with monkeypatch.context() as patch:
        patch.setattr(pyvalid.Fit, "save", full_disk)
        assert CliRunner().invoke(main, command).exit_code == 2
    assert "Resuming" in CliRunner().invoke(main, command).output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["counts.h5ad", "fit.nc"]


def test_a_gene_seen_in_two_cells_follows_the_trend_unless_its_counts_make_it_an_outlier():
    matrix = np.random.default_rng(0).negative_binomial(3, np.linspace(0.2, 0.99, 60)[:, None], (60, 300))
    matrix[:2] = 0
    matrix[:2, :2] = [[1, 1], [150, 2]]
    counts = Counts.from_arrays(matrix)
    model = pyvalid.Basics(spikes=False).resolve(counts)
    guess = Guess.of(model, counts)
    guess.log_delta[1] = 7  # about its posterior mean
    sampler = gibbs.Sampler.build(model, counts, guess)
    rare, outlier = sampler.layout.of_genes(sampler.tuning.following, 60)[:2]
    assert outlier < 0.1 and rare > 0.8


def test_a_checkpoint_under_the_home_folder_is_found_again_and_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(resuming, "SECONDS_BEFORE_SAVING", 0)
    kept = resuming.Stretches("any", *simulated("spikes"), Settings(checkpoint="~/kept"))
    runs = [resuming.Resumable((), np.random.default_rng(0)) for _ in range(2)]
    assert [kept.stretch("chain", chain, dict)[1] for chain in runs] == [False, True]
    kept.discard()
    assert not any(tmp_path.iterdir())
