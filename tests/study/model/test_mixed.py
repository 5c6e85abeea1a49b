import numpy as np
import pytest
from scipy import stats

from pyvalid.study.model.effects import Effect
from pyvalid.study.model.mixed import Conditional, Regression, Sites

SUBJECT = Effect("subject", np.array([2, 0, 1, 2, 0, 2]), np.ones(6))
SLOPE = Effect("response", SUBJECT.group, np.array([-1, 0.5, 0, 0.2, -0.5, 0.8]))
VISIT = Effect("visit", np.array([3, 0, 1, 2, 0, 2]), np.ones(6))


@pytest.mark.parametrize("effects", [(), (SUBJECT,), (SLOPE, SUBJECT), (VISIT, SLOPE, SUBJECT)])
def test_the_solution_is_that_of_dense_algebra(effects):
    rng, size = np.random.default_rng(0), 1 + len(effects)
    matrix, offset, covariance = rng.normal(size=(6, 2)), rng.normal(size=6), np.array([[2, 0.5], [0.5, 1]])
    regression = Regression(offset[None], matrix[None], covariance[None], effects, np.zeros((1, size)), np.ones(size))
    precision, observed, scores = rng.uniform(0.5, 5, 6), rng.normal(size=6), rng.normal(size=(2, 1, size))
    sites = Sites(*(np.tile(each, (2, 1, 1)) for each in (precision, precision * observed)))
    normal, evidence = Conditional(regression, sites, scores), []
    for node, scales in enumerate(regression.scales(scores)[:, 0]):
        prior = matrix @ covariance @ matrix.T + scales[0] ** 2 * np.eye(6)
        prior += sum(scale**2 * each.matrix @ each.matrix.T for scale, each in zip(scales[1:], effects, strict=True))
        inverse = np.linalg.inv(total := prior + np.diag(1 / precision))
        posterior = prior - prior @ inverse @ prior
        evidence.append(stats.multivariate_normal(offset, total).logpdf(observed))
        assert normal.mean[node, 0] == pytest.approx(offset + prior @ inverse @ (observed - offset))
        assert normal.variance[node, 0] == pytest.approx(np.diag(posterior))
        assert normal.coefficients[node, 0] == pytest.approx(covariance @ matrix.T @ inverse @ (observed - offset))
        assert np.column_stack(
            [normal.covariance_with(each)[node, 0] for each in np.eye(len(covariance))]
        ) == pytest.approx((np.eye(6) - prior @ inverse) @ matrix @ covariance)
        assert normal.slope[node, 0] == pytest.approx(inverse @ (observed - offset))
        assert normal.curvature(np.eye(6))[node, 0] == pytest.approx(inverse)
        # A draw is linear in its noise, so unit noises give a square root of the covariance.
        ends = np.cumsum([2, *(each.groups for each in effects), 6])
        root = normal.draw(np.split(np.eye(ends[-1])[:, None, None], ends[:-1], axis=-1))[1][:, node, 0]
        assert (root - normal.mean[node, 0]).T @ (root - normal.mean[node, 0]) == pytest.approx(posterior)
    assert np.diff(normal.log_evidence[:, 0]) == pytest.approx(np.diff(evidence))
