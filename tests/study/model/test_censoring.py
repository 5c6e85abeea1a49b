import numpy as np
import pytest
from scipy import stats

from pyvalid.study.model.censoring import DEBRIS, log_stray, stray_terms

MEAN, DELTA = (each.ravel() for each in np.meshgrid([0.05, 1, 20, 900], [0.01, 0.3, 3, 30]))
COUNTS = stats.nbinom(1 / DELTA, 1 / (1 + DELTA * MEAN))
pytestmark = pytest.mark.parametrize("debris", [False, True])


@pytest.mark.parametrize("tail", [0.02, 1e-3, 1e-9])
def test_the_likelihood_is_scipys_tail_and_that_of_debris(tail, debris):
    cap = COUNTS.isf(tail) + 1
    wanted = pytest.approx(np.log(COUNTS.sf(cap - 1) + DEBRIS * debris), abs=0.01)
    assert log_stray(cap, MEAN, DELTA, COUNTS.logpmf(cap), debris) == wanted
    assert stray_terms(cap, MEAN, DELTA, debris)[0] + COUNTS.logpmf(cap) == wanted


def test_a_cap_below_the_mean_has_scipys_tail_too(debris):
    cap = np.ceil(MEAN / 2)
    wanted = np.log(COUNTS.sf(cap - 1) + DEBRIS * debris)
    assert log_stray(cap, MEAN, DELTA, COUNTS.logpmf(cap), debris) == pytest.approx(wanted, abs=0.01)


def test_the_expected_count_is_that_of_the_tail_or_if_it_is_debris_the_mean(debris):
    cap = COUNTS.isf(1e-3) + 1
    shown = DELTA * MEAN < 100
    beyond = COUNTS.sf(cap + np.arange(2000)[:, None]).sum(axis=0) / COUNTS.sf(cap - 1)
    own = COUNTS.sf(cap - 1) / (COUNTS.sf(cap - 1) + DEBRIS * debris)
    found = cap + stray_terms(cap, MEAN, DELTA, debris)[1]
    assert found[shown] == pytest.approx((own * (cap + beyond) + (1 - own) * MEAN)[shown], rel=1e-3)
