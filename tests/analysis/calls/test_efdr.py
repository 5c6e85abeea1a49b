import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyvalid import InputError
from pyvalid.analysis.calls.efdr import Rule


def test_genes_that_all_fall_short_are_not_called():
    """BASiCS calls all of these, at an EFDR of 0.3."""
    found = Rule(0.05).call(np.full(50, 0.7))
    assert not found.called.any()
    assert (found.tested, found.efnr) == (50, pytest.approx(0.7))
    assert np.isnan(found.efdr)


def test_a_list_exactly_at_the_bound_is_called():
    found = Rule(0.05).call(np.array([0.95, np.nan, 1.0, 0.9, 0.8, 0.2]))
    assert found.called.tolist() == [True, False, True, True, False, False]
    assert (found.tested, found.least_prob, found.efdr, found.efnr) == pytest.approx((5, 0.9, 0.05, 0.5))


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.lists(st.sampled_from([np.nan, *np.arange(20, 41) / 40]), max_size=30), st.floats(0.001, 0.4))
def test_the_list_is_the_longest_within_the_bound(probabilities, efdr):
    prob = np.array(probabilities)
    lists = [prob >= level for level in prob[prob > 2 / 3]]
    allowed = [among for among in lists if round((1 - prob[among]).mean(), 12) <= efdr]
    np.testing.assert_array_equal(Rule(efdr).call(prob).called, max(allowed, key=sum, default=prob > 1))


@pytest.mark.parametrize("options", [{"efdr": 5}, {"efdr": np.nan}, {"min_prob": 0.3}])
def test_bad_rules_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Rule(**{"efdr": 0.1} | options)
