import pytest

import pyvalid
from tests.fits import made_up_fit


@pytest.fixture(scope="package")
def groups():
    return pyvalid.simulate_groups(genes=300, cells=400, batches=2, changed=0.1, seed=1)


@pytest.fixture(scope="package")
def fitted(groups):
    """Both conditions, with the same seed, as a user who sets none gets them."""
    return [
        pyvalid.fit(groups, where={"condition": condition}, no_filter=True, draws=300, progress=False)
        for condition in ("treated", "control")
    ]


@pytest.fixture(scope="package")
def small():
    return pyvalid.simulate(genes=40, cells=30, spikes=3, batches=2, seed=2)


@pytest.fixture(scope="package")
def made_up(small):
    return made_up_fit(small, 0, draws=100)
