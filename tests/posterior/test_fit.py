import pytest

import pyvalid
from tests.fits import made_up_fit


def test_chains_too_short_to_diagnose_are_refused():
    with pytest.raises(pyvalid.InputError, match="at least 4 draws in each chain"):
        made_up_fit(pyvalid.simulate(genes=3, cells=3), 0, draws=1)
