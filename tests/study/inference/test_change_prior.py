import numpy as np
import pytest

from pyvalid.study.inference.change_prior import _mixture_weights


@pytest.mark.parametrize(("genes", "sharpness"), [(1, 1), (30, 20), (5000, 0.1), (5000, 20)])
def test_the_mixture_weights_are_the_best(genes, sharpness):
    """The objective is concave, so they are if a step of expectation-maximisation would leave them as they are."""
    centres = np.random.default_rng(0).exponential(4, (genes, 1))
    likelihood = np.exp(-sharpness * np.abs(centres - np.arange(41)[None, :]))
    weights = _mixture_weights(likelihood)
    members = weights * (likelihood.T @ (1 / (likelihood @ weights))) + np.array([10, *[1 / 41] * 40])
    np.testing.assert_allclose(members / members.sum(), weights, rtol=0.01)
