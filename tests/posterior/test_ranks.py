import numpy as np
import pytest
from scipy import signal, stats

from pyvalid.posterior.exchange import exchange_test
from pyvalid.posterior.ranks import UNRANKED, Ranks, ecdf_difference, gamma, gamma_p_value, histograms, rank_block


def normal_ranks(rng, sims, *, genes=20, draws=20, shared=0.0, memory=0.0, width=1.0, shift=0.0):
    """Normal posteriors, whose parameters share a part of their variance and whose draws may remember the last."""
    size = (sims, 1 + draws)
    values = np.sqrt(1 - shared) * rng.standard_normal((*size, genes)) + np.sqrt(shared) * rng.standard_normal(
        (*size, 1)
    )
    values[:, 2:] *= np.sqrt(1 - memory**2)
    values[:, 1:] = shift + width * signal.lfilter([1], [1, -memory], values[:, 1:], axis=1)
    return Ranks(*map(np.array, zip(*(rank_block(each, rng) for each in values), strict=True)))


def test_rank_counts_the_draws_below_the_truth_and_skips_missing_values():
    values = np.array([[2.5, 0, 1], [1, 1, np.nan], [2, 2, 2], [3, 3, 3], [4, 4, 4]])
    assert rank_block(values, np.random.default_rng(0))[0].tolist() == [2, 0, UNRANKED]


def test_ties_are_broken_uniformly():
    ranks, _, _ = rank_block(np.ones((10, 5000)), np.random.default_rng(0))
    assert stats.chisquare(np.bincount(ranks)).pvalue > 1e-3


@pytest.mark.parametrize("hits", [14, 20, 28])
def test_tail_is_close_to_the_exact_one_for_skewed_terms(hits):
    statistics = np.zeros((40, 10))
    statistics[np.arange(40), (np.arange(40) >= hits).astype(int)] = 1
    exact = stats.binom(40, 0.1)
    assert 2 * exact.sf(hits) < exchange_test(statistics)[1] < 2 * exact.sf(hits - 1)


def test_tail_at_the_edge_is_exact_and_constants_say_nothing():
    assert exchange_test(np.tile(np.arange(10.0), (3, 1)))[1] == pytest.approx(2e-3)
    assert exchange_test(np.ones((5, 10))) == (0, 1)


def test_pooled_p_values_are_uniform_although_parameters_are_dependent():
    rng = np.random.default_rng(1)
    found = [normal_ranks(rng, 20, shared=0.8).pooled for _ in range(200)]
    for pattern in found[0]:
        assert stats.kstest([each[pattern][1] for each in found], "uniform").pvalue > 1e-3 / 3


def test_autocorrelation_at_the_ess_rule_is_not_taken_for_narrowness():
    # Thinning to as many draws as the ESS leaves a correlation of exp(-2).
    ranks = normal_ranks(np.random.default_rng(2), 400, genes=400, memory=np.exp(-2))
    assert exchange_test(ranks.scores[:, 1])[1] < 1e-6
    assert ranks.pooled["width"][1] > 1e-3


@pytest.mark.parametrize(("shift", "width"), [(0.2, 1), (0, 0.8), (0, 1.25), (-1, 1)])
def test_the_size_of_a_fault_is_estimated(shift, width):
    ranks = normal_ranks(np.random.default_rng(3), 200, genes=200, shift=shift, width=width)
    assert ranks.shift_and_width == pytest.approx((shift, width), abs=0.025)  # over 4 standard errors


@pytest.mark.parametrize("shift", [-2, -20])
def test_a_large_shift_is_not_called_narrowness(shift):
    assert normal_ranks(np.random.default_rng(5), 100, shift=shift).reading(1e-3) == "too low"


def test_gamma_follows_its_definition():
    ranks = np.array([0, 0, 1, 3, 3, 3, 4])
    below, null = np.array([(ranks < i).sum() for i in range(1, 5)]), stats.binom(7, np.arange(1, 5) / 5)
    assert gamma(histograms(ranks[None], 4))[0] == pytest.approx(2 * min(*null.cdf(below), *null.sf(below - 1)))


def test_band_and_p_value_have_their_level():
    samples = np.random.default_rng(4).integers(0, 20, (500, 100))
    bands = (ecdf_difference(ranks, 19, 0.9) for ranks in samples)
    outside = sum(((curve < low - 1e-9) | (curve > high + 1e-9)).any() for curve, low, high in bands)
    for count in (outside, sum(gamma_p_value(ranks, 19) < 0.1 for ranks in samples)):
        assert stats.binomtest(int(count), 500, 0.1).pvalue > 1e-3 / 2
