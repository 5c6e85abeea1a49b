import json
import re
import subprocess
import sys
from dataclasses import replace

import anndata
import pandas as pd
import pytest
from click.testing import CliRunner

import pyvalid
from pyvalid.cli import main
from tests.fits import made_up_fit

ODD_NAMES = ["=1+1", "<script>alert(1)</script>", r"$\frac$", "Gène, 5'"]


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Two fits in which the oddly named genes stand out, so that every table and figure shows them."""
    monkeypatch.chdir(tmp_path)
    simulation = pyvalid.simulate(genes=30, cells=20, batches=2)
    names = pd.Index([*ODD_NAMES, *simulation.counts.genes[4:]], name="gene")
    simulation = replace(simulation, counts=replace(simulation.counts, genes=names))
    simulation.save("data.h5ad")
    made_up_fit(simulation, 0, draws=100).save("wild.nc")
    simulation.truth["mu"][:4] *= 30
    simulation.truth["epsilon"][:4] += 5
    made_up_fit(simulation, 1, draws=100).save("mutant.nc")


def test_differential_names_the_groups_and_keeps_names_as_text(tmp_path):
    result = run(
        "differential mutant.nc wild.nc --change-prior basics --mean-fold 2 --efdr 0.01 --out out --into data.h5ad"
    )
    assert re.search(r"of \d+ tested: 4 in mean", result.stdout)
    assert pd.read_csv("out/mean.csv", index_col="gene")["call"].iloc[:4].to_dict() == dict.fromkeys(
        ["'=1+1", *ODD_NAMES[1:]], "higher in mutant"
    )
    assert ODD_NAMES[1] not in (tmp_path / "out" / "report.html").read_text()
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (summary["efdr"], summary["tests"]["mean"]["fold"]) == (0.01, 2)
    assert list(anndata.read_h5ad("data.h5ad").var["basics_mean_call"].iloc[:4]) == ["higher in mutant"] * 4


def test_variable_replaces_nothing_unasked(tmp_path):
    assert "4 highly" in run("variable mutant.nc --rule basics --high 3 --out out --into data.h5ad").stdout
    assert {"genes.csv", "shares.csv", "trend.csv", "variable.png"} <= {path.name for path in tmp_path.glob("out/*")}
    before = (tmp_path / "data.h5ad").read_bytes()
    for options in (
        "--out out --into data.h5ad --key new",
        "--into data.h5ad",
        "--into wild.nc",
        "--out new.h5ad",
        "--efdr 10",
    ):
        result = run(f"variable mutant.nc {options}")
        assert (result.exit_code, result.stderr[:6]) == (2, "Error:")
    assert (tmp_path / "data.h5ad").read_bytes() == before
    assert run("variable mutant.nc --by share --into data.h5ad --force").exit_code == 0


def test_variable_takes_counts_without_loading_what_a_fit_needs(tmp_path):
    data = anndata.read_h5ad("data.h5ad")
    data.var["symbol"] = [f"Sym{number}" for number in range(data.n_vars)]
    del data.var["molecules"]  # Only a fit needs the spike-ins' amounts.
    data.write_h5ad("plain.h5ad")
    line = "variable plain.h5ad --subject batch --out out --into plain.h5ad".split()
    code = f"import sys, pyvalid.cli; pyvalid.cli.main({line}, standalone_mode=False); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "2 samples" in printed and {"jax", "scipy.stats", "pyvalid.posterior.fit"}.isdisjoint(printed.split())
    assert pd.read_csv("out/genes.csv", index_col="gene").loc["gene_9", "symbol"] == "Sym8"
    assert "basics_epsilon" in anndata.read_h5ad("plain.h5ad").var


def test_denoise_needs_somewhere_to_write_and_leaves_the_counts_readable():
    assert run("denoise wild.nc").exit_code == 2
    before = pyvalid.read_counts("data.h5ad")
    assert run("denoise wild.nc --no-rates --into data.h5ad").exit_code == 0
    layers = anndata.read_h5ad("data.h5ad").layers
    assert "basics_counts" in layers and "basics_rates" not in layers
    assert pyvalid.read_counts("data.h5ad").difference(before) is None


def test_simulate_makes_two_conditions_with_their_truth():
    assert run("simulate --genes 20 --cells 10 --changed 0.2 --fold 5 --out two.h5ad").exit_code == 0
    data = anndata.read_h5ad("two.h5ad")
    assert data.obs["condition"].value_counts().to_dict() == {"control": 5, "treated": 5}
    assert data.var["true_mean_fold"].value_counts().to_dict() == {1: 16, 5: 2, 0.2: 2}


def test_into_finds_an_earlier_run_before_the_work_and_a_later_clash_costs_no_report(tmp_path):
    data = anndata.read_h5ad("data.h5ad")
    data.layers["basics_rates"] = data.X.copy()
    data.write_h5ad("data.h5ad")
    late = run("denoise wild.nc --out out --into data.h5ad")
    assert (late.exit_code, (tmp_path / "out" / "denoised.h5ad").exists()) == (2, True)
    assert run("differential mutant.nc wild.nc --into data.h5ad").exit_code == 0
    for line in "differential absent.nc absent.nc", "compare absent.h5ad --subject a --condition b":
        assert "already has 'basics_" in run(f"{line} --into data.h5ad").stderr
