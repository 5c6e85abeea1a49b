import numpy as np
import pytest

import pyvalid
from tests.subjects import change, study

GENES = 150
IN_B = np.repeat([False, True], 4)
DESIGN = {"condition": "condition", "subject": "donor", "progress": False, "jobs": 1}


def counts_of(**settings):
    """Four subjects against four. Twenty genes change in mean, and twenty others in over-dispersion."""
    changes = {
        "mean_change": change(GENES, range(10), IN_B, 1.2) - change(GENES, range(10, 20), IN_B, 1.2),
        "dispersion_change": change(GENES, range(20, 30), IN_B, 1.6) + change(GENES, range(30, 40), ~IN_B, 1.6),
    }
    return study(genes=GENES, cells=80, conditions=np.where(IN_B, "B", "A"), **changes | settings)


@pytest.fixture(scope="session")
def sound():
    return pyvalid.fit_study(counts_of(), **DESIGN)
