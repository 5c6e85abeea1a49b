"""The second run of mypy in .ci/run really sees arrays."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DECISION = "pyvalid/analysis/compare/decision.py"
MISUSES = """

def _misuses(evidence: Evidence, values: NDArray[np.float64], mask: NDArray[np.bool_]) -> None:
    judge(evidence, 0.4, values)
    change_prior.beyond(mask, values, 0.4)
    evidence.marginal.points.median()
"""


@pytest.mark.long
def test_a_misused_array_is_caught(tmp_path):
    (shadow := tmp_path / "decision.py").write_text((ROOT / DECISION).read_text() + MISUSES)
    command = [sys.executable, "-m", "mypy", "--config-file=.ci/mypy-arrays.toml", "--shadow-file", DECISION, shadow]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert 'Argument 3 to "judge"' in found
    assert 'Argument 1 to "beyond"' in found
    assert 'has no attribute "median"' in found
