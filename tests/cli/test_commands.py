import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pyvalid
from pyvalid.cli import main
from tests.fits import made_up_fit


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_simulate_fit_summarise_and_crosscheck(run, tmp_path):
    assert run("simulate --genes 25 --cells 14 --batches 2 --out counts.h5ad").exit_code == 0
    for seed in (1, 2):
        result = run(f"fit counts.h5ad --batch batch --no-regression --prior a_s=2 --seed {seed} --out {seed}.nc")
        assert "Converged" in result.stdout
    fit = pyvalid.load_fit("1.nc")
    assert (fit.model.priors.a_s, fit.run.seed, fit.draws.sizes["batch"]) == (2, 1, 2)

    assert run("summary 1.nc --out summary --strict").exit_code == 0
    table = pd.read_csv("summary/mu.csv", index_col="gene")
    np.testing.assert_allclose(table["median"], fit.draws["mu"].median(["chain", "draw"]), rtol=1e-6)

    assert run("crosscheck 1.nc 2.nc --out check --strict").exit_code == 0
    assert json.loads((tmp_path / "check" / "summary.json").read_text())["verdict"] == "pass"

    earlier = (tmp_path / "1.nc").read_bytes()
    assert run("fit counts.h5ad --out 1.nc").exit_code == 2
    assert (tmp_path / "1.nc").read_bytes() == earlier
    short = run("fit counts.h5ad --batch batch --no-regression --draws 10 --out 1.nc --force --strict")
    assert (short.exit_code, "NOT CONVERGED" in short.stdout) == (3, True)


def test_a_failed_check_exits_0_unless_strict(run):
    simulation = pyvalid.simulate(genes=5, cells=4)
    made_up_fit(simulation, 1).save("a.nc")
    made_up_fit(simulation, 2, change=lambda _, z: z + 1).save("b.nc")
    assert [run(f"crosscheck a.nc b.nc {flag}").exit_code for flag in ("", "--strict")] == [0, 3]


@pytest.mark.parametrize("command", ["fit", "validate"])
@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("-1", "counts.csv", "-1"),
        ("2.5", "counts.csv", "2.5"),
        ("", "counts.csv", "g2"),
        ("1", "counts.csv --batch plate", "plate"),
        ("1", "absent.csv", "absent.csv"),
        ("1", "counts.csv --contamination 0.5", "--no-regression"),
        ("1", "counts.csv --prior s2_mu=-1", "s2_mu"),
        ("1", "counts.csv --chains 0", "--chains"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(run, tmp_path, command, cell, options, message):
    (tmp_path / "counts.csv").write_text(f"gene,c1,c2,c3\ng1,4,0,7\ng2,3,{cell},5\ng3,1,2,9\n")
    result = run(f"{command} {options} --quiet --out out")
    assert result.exit_code == 2
    assert result.stderr.startswith("Error: ") and len(result.stderr.splitlines()) == 1
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["counts.csv"]


def test_ctrl_c_ends_a_fit_with_a_message_and_no_file(tmp_path):
    pyvalid.simulate(genes=25, cells=14, batches=2).save(tmp_path / "counts.h5ad")
    # A test runner in the background passes on an ignored SIGINT.
    program = "import signal, pyvalid.cli as c; signal.signal(signal.SIGINT, signal.default_int_handler); c.main()"
    line = "fit counts.h5ad --batch batch --no-regression --thin 100000 --draws 100 --out fit.nc"
    with subprocess.Popen(
        [sys.executable, "-c", program, *line.split()],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        next(text for text in process.stderr if "sampling" in text)
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert (process.returncode, "Interrupted" in rest, "Traceback" in rest) == (130, True, False)
    assert [path.name for path in tmp_path.iterdir()] == ["counts.h5ad"]


@pytest.mark.parametrize(
    "line", ["fit counts.csv --out counts.csv", "fit other.csv --cell-table counts.csv --out ./counts.csv"]
)
def test_out_never_replaces_an_input(run, tmp_path, line):
    (tmp_path / "counts.csv").write_text(text := "gene,c1,c2,c3\ng1,4,0,7\ng2,3,1,5\ng3,1,2,9\n")
    result = run(f"{line} --force")
    assert (result.exit_code, "which is an input" in result.stderr) == (2, True)
    assert (tmp_path / "counts.csv").read_text() == text


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
@pytest.mark.parametrize("line", ["--help", "summary fit.nc --out summary"])
def test_a_full_standard_output_gives_one_line_and_loses_no_report(tmp_path, line):
    made_up_fit(pyvalid.simulate(genes=3, cells=3), 0, draws=20).save(tmp_path / "fit.nc")
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "pyvalid", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "Error: Cannot print the result: No space left on device.\n")
    assert (tmp_path / "summary" / "report.html").exists() == ("--out" in line)
