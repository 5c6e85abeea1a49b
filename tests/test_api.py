"""The public API, as a user's editor, type checker and ``help()`` see it."""

import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pyvalid
from pyvalid.support.options import described

FUNCTIONS = [name for name in pyvalid.__all__ if inspect.isfunction(getattr(pyvalid, name))]
RELEASED = """
Basics Counts EngineError Fit InputError Perturbation NumPyroModel Priors Run Settings check_calls convert crosscheck
denoise differential filter_counts fit inspect load_fit perturb read_counts ppc recovery sbc sensitivity response
simulate simulate_groups simulate_doses summary validate vi_check variable
"""
DOCUMENTED = """
bridge:shut_down pyvalid.checks.verdicts:BlockCheck pyvalid.engines.chains:Chain pyvalid.engines.chains:Runner
pyvalid.replicates.runner:Placement pyvalid.replicates.runner:replicate pyvalid.data.filters:filter_as_paper
pyvalid.reproductions.basics_reliability:reproduce
"""
USER = """import pyvalid
fit = pyvalid.fit("counts.h5ad", chains=2, batch="plate", regression=False)
fit.draws
pyvalid.fitt("counts.h5ad")
pyvalid.fit("counts.h5ad", chain=2)
fit.drawz
pyvalid.fit("counts.h5ad", chains="two")
pyvalid.sbc(simms=10)
"""


@pytest.mark.parametrize("name", [*(f"pyvalid:{name}" for name in RELEASED.split()), *DOCUMENTED.split()])
def test_each_released_name_imports(name):
    assert callable(pkgutil.resolve_name(name))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_help_shows_and_describes_every_option(name):
    function = getattr(pyvalid, name)
    parameters = inspect.signature(function).parameters
    assert [each for each in parameters.values() if each.kind is each.VAR_KEYWORD] == []
    assert sorted(parameters.keys() - described(function).keys()) == []


def test_help_shows_the_defaults_that_apply():
    parameters = inspect.signature(pyvalid.fit).parameters
    assert [parameters[name].default for name in ("min_ess", "min_cells", "progress")] == [400, 2, True]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_misspelt_option_gets_the_nearest(name):
    function = getattr(pyvalid, name)
    right = max(inspect.signature(function).parameters, key=len)
    with pytest.raises(pyvalid.InputError, match=f"Did you mean {right}\\?"):
        function(**{right + right[-1]: 1})


def test_mypy_flags_a_users_mistakes(tmp_path):
    (tmp_path / "user.py").write_text(USER)
    # Checking the libraries too would take minutes, and the types in question are ours.
    flags = "--config-file= --no-site-packages --ignore-missing-imports --follow-imports=silent --cache-dir=/dev/null"
    command = [sys.executable, "-m", "mypy", *flags.split(), tmp_path / "user.py"]
    output = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False).stdout
    assert re.findall(r"user\.py:(\d+): error", output) == ["4", "5", "6", "7", "8"], output
