import jax
import numpy as np
import pytest
from scipy import stats

from pyvalid.engines.gibbs.proposals import Proposal, propose

UNITS = 200_000


@pytest.mark.parametrize("walk_share", [0.05, 0.9])
@pytest.mark.parametrize("size", [1, 3])
def test_steps_keep_a_long_tailed_target_that_the_proposal_fits_badly(size, walk_share):
    """False alarms: 0.1% over the four cases."""
    rng, target = np.random.default_rng(0), stats.t(3)
    factor = np.tril(np.full((size, size), 0.4))[:, :, None] * np.ones(UNITS)
    proposal = Proposal(np.full((size, UNITS), 0.7), factor, np.array(walk_share))
    start = now = target.rvs((size, UNITS), random_state=rng)
    for noise in proposal.noise(rng, 15, UNITS):
        proposed, threshold = jax.jit(propose)(list(now), proposal, noise)
        log_ratio = 2 * (np.log1p(now**2 / 3) - np.log1p(np.square(proposed) / 3)).sum(axis=0)
        now = np.where(log_ratio > np.asarray(threshold), proposed, now)
    assert (now != start).mean() > 0.5
    assert min(stats.kstest(row, target.cdf).pvalue for row in now) > 1e-3 / 12
    far_before, far_after = (np.abs(values).max(axis=0) > 6 for values in (start, now))
    assert stats.binomtest((far_after & ~far_before).sum(), (far_after ^ far_before).sum()).pvalue > 1e-3 / 12


def test_a_refit_is_wide_along_the_way_that_a_unit_has_travelled():
    draws = np.random.default_rng(0).normal(size=(2, 500, 1)) + np.array([10.0, 0])[:, None, None]
    moved = Proposal.diagonal([np.zeros(1)] * 2, [np.ones(1)] * 2).refit(list(draws))
    np.testing.assert_allclose(np.sqrt((moved.factor**2).sum(axis=1)).ravel(), [10, 1], rtol=0.15)
    np.testing.assert_allclose(moved.refit(list(draws)).factor[0, 0], 1.3, rtol=0.15)


def test_one_trip_far_into_a_tail_does_not_widen_the_proposal():
    draws = np.random.default_rng(0).normal(size=(240, 50))
    draws[100:112] = -100
    fitted = Proposal.diagonal([np.zeros(50)], [np.ones(50)]).refit([draws])
    assert fitted.factor.max() < 2
