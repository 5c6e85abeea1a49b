import numpy as np
import pandas as pd
import pytest

from pyvalid.reproductions.vi_vs_mcmc import claims, evidence
from pyvalid.reproductions.vi_vs_mcmc import experiments as ways


def estimates(data_sets, *, bias=0.0, lost_down=0):
    """Five genes of each kind in each data set. The paper's NUTS loses the first few that switch down."""
    rng = np.random.default_rng(0)
    rows = [
        {"way": way, "kind": kind, "lost": (way, kind) == (ways.PAPER_NUTS, "switch_down") and gene % 5 < lost_down}
        for way in (ways.PAPER_NUTS, ways.PAPER_VI, ways.REFERENCE, ways.GIVEN)
        for kind in ("linear_up", "linear_down", "switch_up", "switch_down")
        for gene in range(5 * data_sets)
    ]
    return pd.DataFrame(rows).assign(beta=1.0, true_beta=1.0, log2_error=rng.normal(bias, 0.1, len(rows)))


def answers(table):
    return [answer for *_, answer in claims.on_fits(table)]


def test_one_gene_decides_nothing_and_the_same_rate_in_many_does():
    assert answers(estimates(1, lost_down=1))[::2] == [None, None]
    assert answers(estimates(40, lost_down=1))[::2] == [True, True]
    assert answers(estimates(40))[2] is False


@pytest.mark.parametrize(("bias", "answer"), [(0, True), (-1.18, False)])
def test_the_right_sign_is_not_enough_for_linear_to_do_well(bias, answer):
    assert answers(estimates(10, bias=bias))[1] is answer


def test_a_start_that_is_still_moving_is_not_lost():
    early = pd.DataFrame({"gamma": [0.5, 0.5, 0.0, 0.0], "beta": [2, 0.3, -1, -1], "true_gamma": 0.5})
    late = early.assign(gamma=[0.5, 0.5, 0.5, 0.02], beta=[2, 2, 2, -1])
    assert ways.outcomes(early, late).tolist() == [ways.ARRIVED, ways.MOVING, ways.MOVING, ways.STUCK]
    for outcome, answer in {ways.MOVING: True, ways.STUCK: False}.items():
        starts = pd.DataFrame({"median": ways.ARRIVED, "feasible": ways.STUCK, "uniform": [outcome] * 100})
        assert [found for *_, found in claims.on_starts(starts)] == [True, answer]


def test_the_intervals_cover_at_their_level():
    """Each coverage is estimated to within 0.015."""
    rng = np.random.default_rng(0)
    gaps = [evidence.excess(rng.random(50) < 0.3, rng.random(50) < 0.1) for _ in range(200)]
    medians = [evidence.median(rng.normal(size=50)) for _ in range(200)]
    for truth, intervals in [(0.2, gaps), (0, medians)]:
        assert 0.9 < np.mean([low < truth < high for low, high in intervals]) < 1
    assert evidence.within(evidence.median([1, 2, 3]), low=0) is None
