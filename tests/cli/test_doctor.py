"""Each broken set-up is made for real, in the environment of a new process."""

import os
import subprocess
import sys

import pytest


def doctor(*arguments, before="", **environment):
    code = f"{before}\nfrom pyvalid.cli import main\nmain()"
    environment = {name: value for name, value in os.environ.items() if name != "R_HOME"} | environment
    command = [sys.executable, "-c", code, "doctor", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def r_that_says(folder, version, stream=1):
    (folder / "R").write_text(f"#!/bin/sh\necho 'R version {version} (2025-01-01)' >&{stream}\n")
    (folder / "R").chmod(0o755)
    return str(folder)


def test_no_r(tmp_path):
    result = doctor("--strict", PATH=str(tmp_path))
    assert result.returncode == 3
    assert "R was not found.\nInstall R 4.2 or later" in result.stdout


def test_a_wrong_r_home(tmp_path):
    result = doctor(R_HOME=str(tmp_path))
    assert result.returncode == 0
    assert f"R_HOME is {tmp_path}, but there is no R there" in result.stdout


@pytest.mark.parametrize(
    ("r", "stream", "wanted"), [("4.2.2", 1, "'rpy2-rinterface<3.6.6'"), ("4.5.0", 2, "'rpy2>=3.6.7'")]
)
def test_no_rpy2_names_the_one_for_this_r(tmp_path, r, stream, wanted):
    """R prints its version on standard output, except on Windows."""
    hide = "import bridge.discovery as d; d._package_version = lambda name: None"
    output = doctor(before=hide, PATH=r_that_says(tmp_path, r, stream)).stdout
    assert "rpy2 is not installed" in output
    assert wanted in output


@pytest.mark.rpy2
def test_an_rpy2_that_does_not_load(tmp_path):
    (tmp_path / "rpy2.py").write_text("raise ImportError('undefined symbol: R_getVar')")
    output = doctor(PYTHONPATH=os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])).stdout
    assert "does not work with R" in output
    assert "undefined symbol: R_getVar" in output
    assert "pip install --force-reinstall" in output


@pytest.mark.rpy2
def test_no_basics(tmp_path):
    (tmp_path / "profile").write_text(".libPaths(character(), include.site = FALSE)\n")
    output = doctor(R_PROFILE_USER=str(tmp_path / "profile")).stdout
    if "Every engine can run" in output:
        pytest.skip("BASiCS is in R's own library, which cannot be hidden")
    assert "The R package BASiCS is not installed" in output
    assert 'BiocManager::install("BASiCS")' in output


@pytest.mark.basics
def test_a_working_set_up():
    result = doctor("--strict")
    assert result.returncode == 0
    assert "not found" not in result.stdout
