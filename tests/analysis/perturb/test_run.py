import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import pyvalid
from pyvalid.analysis.perturb import run as perturb
from pyvalid.cli import main
from pyvalid.models import negative_binomial
from pyvalid.models.perturbation.responses import RESPONSES
from tests.doses import SIMULATION, fitted, model

OPTIONS = {"dose": "dose", "library": "library", "progress": False}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    invoke = CliRunner().invoke
    assert invoke(main, ["simulate", "--doses", "--seed", "1", "--out", "doses.h5ad"]).exit_code == 0
    return lambda line: invoke(main, line.split(), catch_exceptions=False)


def test_the_command_finds_the_true_models_and_its_fits_serve_the_checks(run, tmp_path):
    assert run("perturb doses.h5ad --dose dose --engine vi --out found").exit_code == 0
    genes, truth = pd.read_csv("found/genes.csv", index_col="gene").loc[SIMULATION.truth.index], SIMULATION.truth
    assert (genes["best_model"] == truth["model"]).sum() >= 26  # at 98% a gene, false alarms: under 0.1%
    responding = genes["beta"].notna() & truth["beta"].notna()
    assert (np.sign(genes["beta"]) == np.sign(truth["beta"]))[responding].all()
    assert sum(json.loads((tmp_path / "found" / "summary.json").read_text())["best_model"].values()) == 30
    drawn = (tmp_path / "found" / "curves.svg").read_text()
    assert all(f">{gene}: {model}<" in drawn for gene, model in genes["best_model"].items() if model != "nothing")
    misfit = pyvalid.ppc("found/nothing.nc", progress=False)
    assert misfit.verdict == "fail"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--dose amount", "no column 'amount'"),
        ("--dose dose --where dose=100", "No cell has|in every cell"),
        ("--dose dose --responses linear,hill", "no response called 'hill'"),
        ("--dose dose --responses nothing", "Name a response"),
        ("--dose dose --bayes-factor 0.5", "at least 1"),
        ("--dose dose --engine nuts --init median", "--engine vi"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(run, tmp_path, options, message):
    result = run(f"perturb doses.h5ad {options} --out found")
    assert result.exit_code == 2
    assert any(part in result.stderr for part in message.split("|"))
    assert not (tmp_path / "found").exists()


def test_the_screen_reruns_just_the_failures_that_matter(monkeypatch):
    def k_hat(fit):
        """Linear fails for a gene that follows it, and for one that clearly has no response."""
        return np.isin(fit.counts.genes, ["linear_up_11", flat]) * (fit.model.response == "linear")

    before = pyvalid.perturb(SIMULATION.counts, responses="linear", engine="vi", **OPTIONS)
    flat = before.estimates.loc["linear", "log_bayes_factor"].idxmin()
    monkeypatch.setattr(perturb, "gene_k_hat", k_hat)
    after = pyvalid.perturb(SIMULATION.counts, responses="linear", **OPTIONS)
    assert list(after.genes.index[after.genes["engine"] == "nuts"]) == ["linear_up_11"]
    changed = (after.fits["linear"].draws["beta"] != before.fits["linear"].draws["beta"]).any(["chain", "draw"])
    assert list(changed.gene[changed]) == ["linear_up_11"]
    assert after.genes["reliable"].all()

    unscreened = pyvalid.perturb(SIMULATION.counts, responses="linear", engine="vi", **OPTIONS)
    assert list(unscreened.genes.index[~unscreened.genes["reliable"]]) == ["linear_up_11"]
    assert unscreened.page().answers[0].verdict == "inconclusive"


def test_six_genes_without_a_library_are_refused(run, tmp_path):
    assert run("simulate --doses --genes 6 --out few.h5ad").exit_code == 0
    result = run("perturb few.h5ad --dose dose --out found")
    assert result.exit_code == 2
    assert "--library" in result.stderr


def test_a_run_goes_on_where_no_checkpoint_can_be_kept(run, tmp_path, monkeypatch):
    monkeypatch.setattr("pyvalid.engines.resuming.SECONDS_BEFORE_SAVING", 0)
    (tmp_path / "found.checkpoint").write_text("mine")
    result = run("perturb doses.h5ad --dose dose --library library --responses linear --engine vi --out found")
    assert result.exit_code == 0
    assert "cannot be resumed" in result.stderr
    assert (tmp_path / "found.checkpoint").read_text() == "mine"


def test_crosscheck_takes_these_fits():
    assert pyvalid.crosscheck(fitted("linear", "nuts"), fitted("linear", "vi"), false_alarm=1e-3).verdict == "pass"


@pytest.mark.long
def test_recovery_takes_these_models():
    fixed = model("linear", priors={"freq_median": 0.03, "freq_sd": 0.5})
    options = {"sims": 20, "replicates": 2, "false_alarm": 1e-3, "jobs": 1, "progress": False}
    assert pyvalid.recovery(model=fixed, like=SIMULATION.counts, engine="nuts", **options).verdict == "pass"


@pytest.mark.long
def test_each_further_shape_is_chosen_for_its_own_genes(monkeypatch):
    monkeypatch.setitem(RESPONSES, "pulse", None)

    @pyvalid.response(positions=["peak"])
    def pulse(p, beta, peak):
        return 1 + beta * p.__array_namespace__().exp(-200 * (p - peak) ** 2)

    design = model("nothing")
    shapes = {"exponential": 30.0**design.p, "spline": np.exp(2 * np.sin(2 * np.pi * design.p))}
    shapes["pulse"] = pulse(design.p, 4, 0.7)
    mean = np.repeat(list(shapes.values()), 10, axis=0) * design.sizes * 0.01
    matrix = sparse.csr_array(negative_binomial.draw(mean, np.array(0.1), np.random.default_rng(0)))
    result = pyvalid.perturb(replace(SIMULATION.counts, matrix=matrix), responses=["linear", *shapes], **OPTIONS)
    assert list(result.genes["best_model"]) == list(np.repeat(list(shapes), 10))
    assert result.genes["peak"].dropna().between(0.68, 0.72).all()


@pytest.mark.long
def test_a_minority_of_genes_respond_to_dexamethasone(shared_data):
    result = pyvalid.perturb(shared_data / "a549_dexamethasone.h5ad", dose="dose", library="total_umi", progress=False)
    assert result.genes["reliable"].all()
    assert 0 < (result.genes["best_model"] != "nothing").mean() < 0.5
