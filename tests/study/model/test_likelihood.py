import numpy as np
import pytest
from scipy import interpolate, special, stats

from pyvalid.study.cells.passes import tally_counts
from pyvalid.study.model.likelihood import LOG_DELTA, dispersion_table, joint_likelihood, mean_likelihood
from pyvalid.study.model.splines import Splines
from tests.subjects import study

COUNTS = study(genes=8, conditions="A B".split(), cells=200, depth=[1, 5])
SIZES = COUNTS.cell_table["size"].to_numpy()
TALLY = tally_counts(COUNTS.matrix, np.repeat([0, 1], 200), size_factors=SIZES, most_strays=0).tally


def scipy_likelihood(log_mu, log_delta):
    size, mean = np.exp(-log_delta)[..., None], np.exp(log_mu)[..., None] * SIZES.reshape(2, 200)
    return stats.nbinom.logpmf(COUNTS.matrix.toarray().reshape(8, 2, 200), size, size / (size + mean)).sum(axis=-1)


def test_the_joint_likelihood_is_scipys_up_to_a_constant():
    rng = np.random.default_rng(0)
    log_mu, log_delta = TALLY.log_mu + rng.normal(0, 0.2, (5, 8, 2)), rng.normal(-1, 1, (5, 8, 2))
    difference = joint_likelihood(TALLY, TALLY.log_mu)(log_mu, log_delta) - scipy_likelihood(log_mu, log_delta)
    assert np.ptp(difference, axis=0).max() < 0.05


def test_the_likelihood_of_the_mean_is_scipys_near_its_peak():
    log_delta = np.full((8, 2), -0.5)
    log_mu = TALLY.log_mu + np.linspace(-0.2, 0.2, 5)[:, None, None]
    difference = mean_likelihood(TALLY, TALLY.log_mu, log_delta)(log_mu) - scipy_likelihood(log_mu, log_delta)
    assert np.ptp(difference, axis=0).max() < 0.02


def test_the_table_of_log_delta_has_the_mean_integrated_out():
    log_mu, near = TALLY.log_mu + np.linspace(-0.8, 0.8, 81)[:, None, None], LOG_DELTA[8:20]
    exact = np.stack([special.logsumexp(scipy_likelihood(log_mu, np.full((8, 2), x)), axis=0) for x in near], axis=-1)
    table = dispersion_table(TALLY)[..., 8:20]
    difference = (table - table.max(axis=-1, keepdims=True)) - (exact - exact.max(axis=-1, keepdims=True))
    assert np.abs(difference[table > -10]).max() < 0.02


def test_splines_are_scipys_within_the_grid_and_never_rise_beyond():
    grid, values = np.linspace(-1, 2, 7), np.random.default_rng(0).normal(size=(4, 7))
    points = np.linspace(-1, 2, 50)
    expected = interpolate.CubicSpline(grid, values.T, bc_type="natural")(points)
    splines = Splines(grid, values)
    assert splines(np.tile(points[:, None], 4)) == pytest.approx(expected)
    assert (splines(np.full(4, -9.0)) <= values[:, 0] + 1e-12).all()
    assert (splines(np.full(4, 9.0)) <= values[:, -1] + 1e-12).all()
