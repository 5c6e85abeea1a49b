import numpy as np
import pytest

from pyvalid.study.cells.sizes import mode_between, mode_of_ratios, sample_factors

TREATED = np.arange(8) >= 4


def totals_with(folds, seed=0):
    """Samples of one true depth, in which the first genes rise by these folds."""
    rng = np.random.default_rng(seed)
    mean = rng.lognormal(4, 1, (1000, 1)) * rng.lognormal(0, 0.15, (1000, 8))
    mean[: len(folds), TREATED] *= np.asarray(folds)[:, None]
    return rng.poisson(mean).astype(float)


def scaled_exposure(totals):
    return totals.sum(axis=0) * sample_factors(totals, totals.sum(axis=0))


@pytest.mark.parametrize("changed", [0, 300, 600])
def test_unchanged_genes_set_the_scale_while_they_are_the_largest_group(changed):
    exposure = scaled_exposure(totals_with(np.resize([2, 4, 8], changed)))
    np.testing.assert_allclose(exposure / exposure.mean(), 1, atol=0.04)


@pytest.mark.parametrize(("changed", "in_doubt"), [(0, False), (250, False), (480, True)])
def test_two_groups_of_like_size_leave_the_offset_in_doubt(changed, in_doubt):
    totals = totals_with(np.full(changed, 3))
    mode = mode_between(totals, scaled_exposure(totals), TREATED, ~TREATED)
    assert mode.in_doubt == in_doubt
    assert mode.centre == pytest.approx(0, abs=0.04)
    assert not changed or abs(mode.rival) == pytest.approx(np.log(3), abs=0.1)


def test_noisy_ratios_count_little():
    ratios, variances = np.repeat([0.31, 1.5], [40, 60]), np.repeat([0.0, 1.0], [40, 60])
    assert mode_of_ratios(ratios).centre == pytest.approx(1.5)
    assert mode_of_ratios(ratios, variances).centre == pytest.approx(0.31, abs=0.01)


@pytest.mark.parametrize("totals", [np.ones((1, 1)), np.ones((5, 3)), np.zeros((4, 2)), np.eye(3)])
def test_samples_that_do_not_differ_keep_their_scale(totals):
    np.testing.assert_allclose(sample_factors(totals, np.ones(totals.shape[1])), 1)
