import numpy as np
import pytest

from pyvalid.analysis import draws
from pyvalid.posterior.summaries import median
from pyvalid.support.threads import slices


@pytest.mark.parametrize("size", [1, 2, 7, 600, 601])
def test_medians_are_numpys_even_with_missing_and_infinite_values(size):
    values = np.random.default_rng(0).normal(size=(5, size)).astype(np.float32)
    values[0, 0], values[1, -1], values[2, 0] = np.nan, np.nan, np.inf
    np.testing.assert_array_equal(median(values), np.median(values.astype(float), axis=1))


@pytest.mark.parametrize("which", [slice(3, 9), np.array([5, 3, 4, 7]), np.array([39, 0, 20])])
def test_rows_are_those_asked_for_in_their_order(made_up, which):
    np.testing.assert_array_equal(draws.rows(made_up, "mu", which), draws.pooled(made_up, "mu").T[which])


def test_many_pieces_are_joined_in_order(made_up, monkeypatch):
    monkeypatch.setattr(draws, "slices", lambda size, width: slices(size, width, values=1))
    np.testing.assert_array_equal(draws.medians(made_up, "mu"), median(draws.pooled(made_up, "mu").T))
