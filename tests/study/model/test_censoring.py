import numpy as np
import pytest
from scipy import stats

from pyvalid.study.model.censoring import expected_excess, log_tail, tail_ratio

MEAN, DELTA = (each.ravel() for each in np.meshgrid([0.05, 1, 20, 900], [0.01, 0.3, 3, 30]))
COUNTS = stats.nbinom(1 / DELTA, 1 / (1 + DELTA * MEAN))


@pytest.mark.parametrize("tail", [0.02, 1e-3, 1e-9])
def test_the_tail_is_scipys(tail):
    cap = COUNTS.isf(tail) + 1
    assert log_tail(cap, MEAN, DELTA, COUNTS.logpmf(cap)) == pytest.approx(COUNTS.logsf(cap - 1), abs=0.01)


def test_a_cap_below_the_mean_has_scipys_tail_too():
    cap = np.ceil(MEAN / 2)
    assert log_tail(cap, MEAN, DELTA, COUNTS.logpmf(cap)) == pytest.approx(COUNTS.logsf(cap - 1), abs=0.01)


def test_the_expected_excess_is_the_sum_of_the_tails_beyond():
    cap = COUNTS.isf(1e-3) + 1
    shown = DELTA * MEAN < 100
    beyond = COUNTS.sf(cap + np.arange(2000)[:, None]).sum(axis=0) / COUNTS.sf(cap - 1)
    found = expected_excess(cap, MEAN, DELTA, tail_ratio(cap, MEAN, DELTA))
    assert found[shown] == pytest.approx(beyond[shown], rel=1e-3)
