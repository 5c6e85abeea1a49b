"""A study's commands replace no input and no result of their own, and say what they left out."""

import json
from pathlib import Path

import anndata
import pandas as pd
import pytest
from click.testing import CliRunner

import pyvalid
from pyvalid.cli import main
from tests.subjects import study

DESIGN = "--condition condition --subject donor --jobs 1 --quiet"


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counts = study(genes=30, cells=20)
    data = anndata.AnnData(counts.matrix.T.tocsr(), counts.cell_table, pd.DataFrame(index=counts.genes))
    data.write_h5ad("counts.h5ad")
    return data


def test_force_does_not_replace_a_library_that_a_sheet_names(data):
    donors = data.obs["donor"].unique()
    for donor in donors:
        data[data.obs["donor"] == donor].copy().write_h5ad(f"{donor}.h5ad")
    pd.DataFrame({"sample": donors, "path": [f"{donor}.h5ad" for donor in donors]}).to_csv("sheet.csv", index=False)
    before = Path("s0.h5ad").read_bytes()
    done = run(f"compare sheet.csv {DESIGN} --save s0.h5ad --force")
    assert (done.exit_code, "which is an input" in done.stderr, Path("s0.h5ad").read_bytes()) == (2, True, before)


def test_force_does_not_replace_the_counts_of_a_saved_study():
    assert run(f"compare counts.h5ad {DESIGN} --save study.nc").exit_code == 0
    assert "which is an input" in run("compare study.nc --save counts.h5ad --force").stderr
    assert run("compare study.nc --into counts.h5ad").exit_code == 0
    assert "basics_mean_call" in anndata.read_h5ad("counts.h5ad").var


def test_the_table_by_sample_does_not_replace_one_of_the_report():
    done = run(f"compare counts.h5ad {DESIGN} --out out --per-sample out/samples.csv --force")
    assert (done.exit_code, "has its own samples.csv" in done.stderr) == (2, True)
    assert "gene" not in pd.read_csv("out/samples.csv")
    assert run(f"compare counts.h5ad {DESIGN} --out out --per-sample out/each.csv --force").exit_code == 0
    assert "per-sample" not in json.loads(Path("out/summary.json").read_text())["provenance"]["command"]


def test_a_comparison_notes_that_it_left_the_spike_ins_out(data):
    data.var_names = [*data.var_names[:-2], "ERCC-00002", "ERCC-00003"]
    result = pyvalid.compare(data, condition="condition", subject="donor", progress=False)
    assert len(result["mean"]) == 28 and any("spike-ins" in note for note in result.provenance.notes)
