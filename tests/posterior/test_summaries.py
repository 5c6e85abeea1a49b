import numpy as np
import pytest
from arviz_stats.base import array_stats

from pyvalid.posterior.summaries import highest_density


@pytest.mark.parametrize("size", [4, 7, 1000])
@pytest.mark.parametrize("prob", [0.1, 0.5, 0.89, 0.999])
def test_the_shortest_interval_is_arvizs(size, prob):
    ordered = np.sort(np.random.default_rng(0).gamma(2, size=(20, size)))
    np.testing.assert_array_equal(np.transpose(highest_density(ordered, prob)), array_stats.hdi(ordered, prob))
