import numpy as np
import pytest
from scipy import stats

from pyvalid.study.inference.marginals import Marginals


def normal(mean, sd, prior_sd):
    empty = Marginals(np.array([mean]), np.array([sd]), np.zeros((1, 67)), np.zeros(1), np.array([prior_sd]))
    return Marginals(empty.centre, empty.sd, stats.norm.logpdf(empty.points, mean, sd), np.zeros(1), empty.prior_sd)


def test_quantiles_and_probabilities_of_a_normal():
    found, probabilities = normal(0.7, 0.2, 1.0), np.array([0.001, 0.025, 0.5, 0.9])
    values = stats.norm.ppf(probabilities, 0.7, 0.2)
    assert found.quantiles(probabilities)[0] == pytest.approx(values, abs=0.002)
    assert found.shifted(1.0).below(values + 1)[0] == pytest.approx(probabilities, rel=0.02)
    assert found.discrepancy() < 1e-3


def test_the_likelihood_has_the_prior_divided_out_far_into_the_tail():
    edges = np.array([-20, -0.02, 0.02, 0.4, 1.5, 20])
    # A likelihood N(1.25, 0.5^2) under a prior N(0, 1) gives the posterior N(1, 0.2).
    expected = np.diff(stats.norm.cdf(edges, 1.25, 0.5))
    assert normal(1.0, 0.2**0.5, 1.0).likelihood(edges)[0] == pytest.approx(expected, rel=0.02)
