import os
from pathlib import Path

import pytest

import bridge

os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
# The markers that may not skip under each value of PYVALID_REQUIRE.
REQUIRED = {"": [], "rpy2": ["rpy2"], "basics": ["rpy2", "basics"]}


def pytest_configure():
    if os.environ.get("PYVALID_REQUIRE", "") not in REQUIRED:
        raise pytest.UsageError(f"PYVALID_REQUIRE must be rpy2 or basics, not {os.environ['PYVALID_REQUIRE']!r}.")


def pytest_runtest_setup(item):
    for marker, ability in [("basics", "can_run_basics"), ("rpy2", "can_call_r")]:
        if item.get_closest_marker(marker) and not getattr(found := bridge.installation(), ability):
            if marker in REQUIRED[os.environ.get("PYVALID_REQUIRE", "")]:
                pytest.fail(f"PYVALID_REQUIRE forbids skipping this test. {found.advice}", pytrace=False)
            pytest.skip(found.problem)


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets are not beside this checkout")
    return SHARED_DATA
