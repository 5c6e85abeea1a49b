import numpy as np
import pytest
from scipy import stats

from pyvalid.study.model.mixed import Conditional, Noise, Regression, Sites


@pytest.mark.parametrize("subjects", [None, [0, 0, 1, 2, 2, 2]])
def test_the_solution_is_that_of_dense_algebra(subjects):
    rng, members = np.random.default_rng(0), subjects and np.eye(3)[subjects]
    matrix, offset, covariance = rng.normal(size=(6, 2)), rng.normal(size=6), np.array([[2, 0.5], [0.5, 1]])
    effects = 2 if subjects else 1
    regression = Regression(
        offset[None], matrix[None], covariance[None], members, np.zeros((1, effects)), np.ones(effects)
    )
    precision, observed, scores = rng.uniform(0.5, 5, 6), rng.normal(size=6), rng.normal(size=(2, 1, effects))
    sites = Sites(*(np.tile(each, (2, 1, 1)) for each in (precision, precision * observed)))
    normal, evidence = Conditional(regression, sites, scores), []
    for node, scales in enumerate(regression.scales(scores)[:, 0]):
        prior = matrix @ covariance @ matrix.T + scales[0] ** 2 * np.eye(6)
        prior += scales[1] ** 2 * members @ members.T if subjects else 0
        inverse = np.linalg.inv(total := prior + np.diag(1 / precision))
        posterior = prior - prior @ inverse @ prior
        evidence.append(stats.multivariate_normal(offset, total).logpdf(observed))
        assert normal.mean[node, 0] == pytest.approx(offset + prior @ inverse @ (observed - offset))
        assert normal.variance[node, 0] == pytest.approx(np.diag(posterior))
        assert normal.coefficients[node, 0] == pytest.approx(covariance @ matrix.T @ inverse @ (observed - offset))
        assert normal.cross[node, 0] == pytest.approx((np.eye(6) - prior @ inverse) @ matrix @ covariance)
        assert normal.slope[node, 0] == pytest.approx(inverse @ (observed - offset))
        assert normal.curvature(node, np.ones(1)) == pytest.approx(inverse)
        assert normal.curvature_along(node, np.eye(6)[None]) == pytest.approx(inverse)
        # A draw is linear in its noise, so unit noises give a square root of the covariance.
        units = Noise(*np.split(np.eye(11)[:, None, None], [2, 5], axis=-1))
        root = normal.draw(units)[1][:, node, 0] - normal.mean[node, 0]
        assert root.T @ root == pytest.approx(posterior)
    assert np.diff(normal.log_evidence[:, 0]) == pytest.approx(np.diff(evidence))
