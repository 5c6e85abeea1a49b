import numpy as np
import pytest
from scipy import sparse
from scipy.interpolate import CubicSpline

from pyvalid.study.artefacts.depth import _thinned, allow_for_depth
from pyvalid.study.cells.passes import tally_counts
from pyvalid.study.model.likelihood import LOG_DELTA, dispersion_table

SAMPLE = np.repeat(np.arange(4), 1500)


def tally(depths):
    """Fifty genes that are negative binomial, and fifty in which one cell in twenty is six times as high."""
    rng, factors = np.random.default_rng(0), np.asarray(depths)[SAMPLE]
    rates = 3 * rng.gamma(4, 1 / 4, (100, len(SAMPLE)))
    rates[50:] *= np.where(rng.random((50, len(SAMPLE))) < 0.05, 6, 1)
    return tally_counts(sparse.csr_array(rng.poisson(rates * factors)), SAMPLE, size_factors=factors).tally


def test_the_offsets_are_what_depth_does_to_the_estimate_of_delta():
    found = allow_for_depth(tally([1, 1, 0.1, 0.1]))
    # The likelihood of each kind of gene on each side, pooled over its genes and samples.
    pooled, grid = dispersion_table(found).reshape(2, 50, 2, 2, -1).sum(axis=(1, 3)), np.linspace(-3, 2, 501)
    seeming = np.diff(grid[CubicSpline(LOG_DELTA, pooled, axis=-1)(grid).argmax(axis=-1)])[:, 0]
    allowed = (found.log_diluted @ np.array([-0.5, -0.5, 0.5, 0.5])).reshape(2, 50).mean(axis=1)
    assert seeming[1] > 0.3
    assert allowed == pytest.approx(seeming, abs=0.2)  # four standard errors


def test_thinning_keeps_the_factorial_moments_of_small_and_of_huge_counts():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.geomspace(0.1, 1e5, 20)[:, None] * rng.gamma(2, 0.5, (20, 200)))
    whole = tally_counts(sparse.csr_array(counts), np.arange(200) // 100, size_factors=np.ones(200)).tally
    np.testing.assert_allclose(_thinned(whole, 0.2).pairs, 0.2**2 * whole.pairs, rtol=1e-5)


def test_samples_of_like_depth_get_none():
    assert not allow_for_depth(tally([1, 1.2, 0.9, 0.8])).log_diluted.any()
