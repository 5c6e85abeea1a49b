import numpy as np
import pytest
from scipy import stats

from pyvalid.models.negative_binomial import draw

CASES = [(0.02, 3.0), (0.7, 0.4), (4.5, 1e-300), (4.5, 6.0), (1.0, 30.0), (60.0, 0.2), (0.5, 500.0)]


@pytest.mark.parametrize(("mean", "delta"), CASES)
def test_counts_are_negative_binomial_into_the_far_tail(mean, delta):
    """Each case is drawn beside the others, so rows of both methods are mixed. False alarms: 0.1% over all."""
    means, deltas = np.array([(100, 1), (mean, delta), (0.1, 1)]).T[:, :, None]
    counts = draw(means * np.ones(200_000), deltas, np.random.default_rng(0), invert=True)[1]
    law = stats.nbinom(1 / delta, 1 / (1 + mean * delta)) if delta > 1e-9 else stats.poisson(mean)
    tops = np.unique(law.isf(np.geomspace(0.9, 2e-4, 15)))
    expected = np.diff(law.cdf(tops), prepend=0, append=1) * len(counts)
    found = np.bincount(np.searchsorted(tops, counts), minlength=len(expected))
    assert stats.chisquare(found, expected).pvalue > 1e-3 / len(CASES)


def test_the_largest_uniform_ends_and_no_mean_gives_no_count():
    class Largest:
        def __getattr__(self, name):
            return getattr(np.random.default_rng(0), name)

        def random(self, shape):
            return np.full(shape, 1 - 2**-53)

    means = np.linspace(0, 4, 50)[None]
    counts = draw(means, np.array([[2.0]]), Largest(), invert=True)
    assert counts[0, 0] == 0
    assert (counts[0, 1:] > stats.nbinom.isf(1e-12, 0.5, 1 / (1 + 2 * means[0, 1:]))).all()
