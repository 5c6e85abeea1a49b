import numpy as np
import pytest
from scipy import stats

from pyvalid.analysis.compare.noise import overall_changes
from pyvalid.models.samples.design import Design

SHIFTS, ENDS = np.array([0.1, -1.3, 1.4, -0.1, 0.5, -1.0, 1.9, 0.1]), np.array([0.025, 0.975])


@pytest.mark.parametrize(("subjects", "test"), [("abcdefgh", stats.ttest_ind), ("abcdabcd", stats.ttest_rel)])
def test_with_exact_shifts_it_is_nearly_a_t_test(subjects, test):
    found = overall_changes(Design.of([*subjects], [*"xxxxyyyy"]), SHIFTS, np.full(8, 1e-3), ENDS)[0]
    expected = np.array(test(SHIFTS[4:], SHIFTS[:4]).confidence_interval())
    assert found == pytest.approx(expected, abs=0.06 * np.ptp(expected))


def test_with_one_sample_a_side_only_the_errors_count():
    found = overall_changes(Design.of([*"ab"], [*"xy"]), SHIFTS[:2], np.full(2, 0.1), ENDS)[0]
    assert found == pytest.approx(stats.norm.ppf(ENDS, SHIFTS[1] - SHIFTS[0], 0.02**0.5), abs=0.005)
