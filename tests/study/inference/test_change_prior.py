import numpy as np
import pytest
from scipy import stats

from pyvalid.study.inference.change_prior import _mixture_weights, beyond, interval_edges, learn_densities


@pytest.mark.parametrize(("genes", "sharpness"), [(1, 1), (30, 20), (5000, 0.1), (5000, 20)])
def test_the_mixture_weights_are_the_best(genes, sharpness):
    """The objective is concave, so they are if a step of expectation-maximisation would leave them as they are."""
    centres = np.random.default_rng(0).exponential(4, (genes, 1))
    likelihood = np.exp(-sharpness * np.abs(centres - np.arange(41)[None, :]))
    weights = _mixture_weights(likelihood)
    members = weights * (likelihood.T @ (1 / (likelihood @ weights))) + np.array([10, *[1 / 41] * 40])
    np.testing.assert_allclose(members / members.sum(), weights, rtol=0.01)


def test_a_gene_whose_interval_holds_zero_is_not_certain_because_all_the_others_rise():
    edges, estimates = interval_edges(0.4), np.append(np.random.default_rng(0).uniform(2, 6, 5000), 3.8)
    sds = np.append(np.full(5000, 0.3), 2.0)
    likelihood = np.diff(stats.norm.cdf(edges, estimates[:, None], sds[:, None]))
    prob = beyond(likelihood * learn_densities(likelihood[None], edges), edges, 0.4)[0]
    assert prob[:-1].min() > 0.999
    assert 0.8 < prob[-1] < 0.98
