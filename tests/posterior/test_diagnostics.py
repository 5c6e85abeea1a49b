import arviz_stats
import numpy as np
import pytest
from scipy.signal import lfilter

from pyvalid.posterior.convergence import Convergence
from pyvalid.posterior.diagnostics import bulk_ess_and_rhat
from pyvalid.posterior.summaries import highest_density


@pytest.mark.parametrize("shape", [(4, 7), (2, 50), (3, 501)])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_ess_and_rhat_equal_arviz_with_ties_and_any_autocorrelation(shape, kind):
    rng = np.random.default_rng(0)
    chains = [lfilter([1], [1, -rho], rng.normal(size=shape)) for rho in np.linspace(-0.9, 0.999, 25)]
    draws = (np.round(np.stack(chains, axis=-1) * 8) / 8).astype(kind)
    ess, rhat = bulk_ess_and_rhat(draws)
    np.testing.assert_allclose(ess, arviz_stats.ess(draws, chain_axis=0, draw_axis=1), rtol=1e-4)
    np.testing.assert_allclose(rhat, arviz_stats.rhat(draws, chain_axis=0, draw_axis=1), rtol=1e-5)


def test_doubles_that_use_every_bit_and_repeat_as_the_cells_do_agree_with_arviz():
    """The two draws beside the median are equally far from it, and rounding decides whether they tie for R-hat."""
    draws = np.random.default_rng(0).normal(size=(4, 200, 25)).repeat(3, axis=1)
    ess, rhat = bulk_ess_and_rhat(draws)
    np.testing.assert_allclose(ess, arviz_stats.ess(draws, chain_axis=0, draw_axis=1), rtol=1e-4)
    np.testing.assert_allclose(rhat, arviz_stats.rhat(draws, chain_axis=0, draw_axis=1), rtol=1e-3)


def test_values_that_differ_only_in_their_last_bits_keep_their_ranks():
    steps = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=(4, 300, 5)), axis=1)
    whole = np.round(100 * steps)
    np.testing.assert_allclose(bulk_ess_and_rhat(1.5 + whole * 2.0**-52)[0], bulk_ess_and_rhat(whole)[0])


@pytest.mark.parametrize("prob", [0.1, 0.5, 0.51, 0.89, 0.999])
@pytest.mark.parametrize("size", [4, 100, 333])
def test_intervals_equal_arviz(size, prob):
    draws = np.random.default_rng(0).gamma(2, size=(50, size))
    np.testing.assert_array_equal(
        np.transpose(highest_density(np.sort(draws), prob)), arviz_stats.hdi(draws, prob=prob)
    )


@pytest.mark.parametrize("fault", ["constant", "missing", "infinite", "shifted", "wider"])
def test_one_bad_parameter_among_many_is_not_converged(fault):
    draws = np.random.default_rng(0).normal(size=(4, 500, 300)).astype(np.float32)
    assert Convergence.of({"x": draws}, min_ess=400).converged
    one = draws[:, :, 7]
    match fault:
        case "constant":
            one[:] = 1
        case "missing" | "infinite":
            one[2, 3] = np.nan if fault == "missing" else np.inf
        case "shifted":
            one[0] += 1
        case "wider":
            one[0] *= 3
    convergence = Convergence.of({"x": draws}, min_ess=400)
    assert np.flatnonzero(convergence.unconverged("x")).tolist() == [7]
    assert str(convergence).startswith("NOT CONVERGED: x (1 of 300")


def test_the_rhat_limit_allows_for_the_number_of_parameters():
    draws = lfilter([1], [1, -2 / 3], np.random.default_rng(0).normal(size=(4, 550, 2000)), axis=1)[:, 50:]  # ESS 400
    convergence = Convergence.of({"x": draws}, min_ess=400)
    assert 1.01 < convergence.rhat["x"].max() < convergence.rhat_limit < 1.07
