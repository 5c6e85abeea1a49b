import json

import pytest
from click.testing import CliRunner

import pyvalid
from pyvalid.cli import main

RUN = "--no-regression --chains 1 --jobs 1 --quiet"


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(main, line.split())


def summary(tmp_path):
    return json.loads((tmp_path / "out/summary.json").read_text())


def test_sbc_is_strict_and_clears_its_own_checkpoint(invoke, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert invoke(f"sbc --sims 2 {RUN} --strict --out=~/out").exit_code == 3  # a shell leaves this ~ as it is
    assert summary(tmp_path)["parameters"]["theta"]["verdict"] == "inconclusive"
    assert [file.name for file in tmp_path.glob("[!.]*")] == ["out"]


def test_a_partial_run_resumes_only_with_its_own_settings(invoke):
    assert invoke(f"sbc --sims 1 {RUN} --checkpoint out.partial").exit_code == 0
    refused = invoke(f"sbc --sims 2 {RUN} --prior a_s=3 --out out")
    assert refused.exit_code == 2
    assert "a_s was 10.0 and is now 3.0" in refused.stderr
    assert (
        "resuming with 1 of 2 done" in invoke(f"sbc --sims 2 {RUN} --out out".replace("--quiet", "--progress")).stderr
    )


def test_recovery(invoke, tmp_path):
    assert invoke(f"recovery --sims 2 --replicates 2 --draws 100 {RUN} --out out").exit_code == 0
    assert summary(tmp_path)["parameters"]["delta"]["coverage_89"] > 0.7


def test_sensitivity_and_ppc(invoke, tmp_path):
    source = pyvalid.simulate(regression=False)
    source.save("counts.h5ad")
    assert (
        invoke(f"sensitivity counts.h5ad --vary s2_delta=0.01 --replicates 1 --draws 400 {RUN} --out out").exit_code
        == 0
    )
    assert summary(tmp_path)["parameters"]["delta"]["verdict"] == "fail"
    assert invoke("sensitivity counts.h5ad --vary s2_delta=wide").exit_code == 2
    pyvalid.fit(source, regression=False, chains=1, draws=100, progress=False).save("fit.nc")
    done = invoke("ppc fit.nc --compare fit.nc --draws 30 --entry gene_1 cell_2 --out out --force")
    assert "about equally well" in done.stdout
    assert summary(tmp_path)["comparison"]["elpd_difference"] == 0
