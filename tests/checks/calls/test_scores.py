import numpy as np
import pytest

from pyvalid.analysis.calls.changes import Thresholds
from pyvalid.checks.calls.scores import MARGIN, Scores, judge_split, rate_limits


def test_a_call_is_false_in_the_wrong_direction_or_below_the_threshold():
    record = {"called": np.ones(4, bool), "change": np.array([1, -1, 1, 1]), "truth": np.log([3, 3, 1.2, 1])}
    record |= {"prob": np.ones(4), "unmixed": np.zeros(4, bool)}
    scores = Scores.of(
        [{f"mean_{name}": each for name, each in record.items()} | {"count": np.ones(4)}], "mean", Thresholds()
    )
    assert (scores.row(0.01)["fdr"], scores.found) == pytest.approx((3 / 4, 1 / 3))


@pytest.mark.parametrize("spread", [0.0, 0.5])
def test_the_limits_seldom_exclude_the_true_rate(spread):
    """Limits of exactly 1% would miss the bound in 0.1% of runs.

    Where trials differ in their rates the limits are approximate, and are held to twice their level.
    """
    rng = np.random.default_rng(0)
    calls = rng.poisson(150, (4000, 8))
    false = rng.binomial(calls, 0.05 * rng.uniform(1 - spread, 1 + spread, calls.shape))
    low, high = np.array([rate_limits(*pair, 0.01) for pair in zip(false, calls, strict=True)]).T
    assert max((low > 0.05).mean(), (high < 0.05).mean()) < (0.02 if spread else 0.015)
    assert np.median(high) < MARGIN * 0.05  # and yet they are narrow enough for a pass
    assert rate_limits(np.zeros(8), np.zeros(8), 0.01) == (0, 1)


def test_a_split_that_tested_nothing_does_not_pass():
    assert [judge_split(0, tested, 0.01) for tested in (0, 1, 100)] == ["inconclusive", "inconclusive", "pass"]
