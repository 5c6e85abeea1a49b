import numpy as np
import pytest
from scipy import stats

from pyvalid import Counts
from pyvalid.checks.calls.planting import Planter


@pytest.mark.parametrize("what", ["means", "dispersions"])
def test_planted_counts_follow_the_negative_binomial_that_was_asked_for(what):
    """The false-alarm rate is 0.1%."""
    rng, size = np.random.default_rng(0), 20_000
    folds, delta, sample = np.array([4, 1, 1 / 3, 2]), np.array([0.3, 1, 0.1, 2]), np.arange(size) % 2
    means, factors, first = rng.uniform(0.5, 20, (4, 2)), rng.lognormal(0, 0.3, size), np.arange(size) < size // 2
    mean, shape, ratio = means[:, sample] * factors, 1 / delta[:, None], folds[:, None]
    counts = Counts.from_arrays(rng.poisson(rng.gamma(shape, mean / shape)), batch=sample)
    planted = getattr(Planter(counts, means, factors, delta), f"change_{what}")(folds, first, rng).toarray()
    if what == "means":
        mean = mean * np.where(first, ratio, 1 / ratio) ** 0.5
    else:
        shape = shape / np.maximum(np.where(first, ratio, 1 / ratio), 1)
    expected = stats.nbinom(shape, shape / (shape + mean))
    uniform = expected.cdf(planted) - rng.random(planted.shape) * expected.pmf(planted)
    assert stats.kstest(uniform, "uniform", axis=1).pvalue.min() > 1e-3 / 4
    np.testing.assert_array_equal(planted[1], counts.matrix.toarray()[1])
