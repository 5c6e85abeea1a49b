import numpy as np
from scipy import sparse, stats

from pyvalid.study.cells.residuals import LIMIT, residuals, stream_residuals


def test_a_residual_is_the_count_in_sds_of_its_negative_binomial():
    law = stats.nbinom(1 / 0.4, 1 / (1 + 0.4 * 3.0))
    counts = np.array([0, 2, 9, 500])
    expected = np.minimum((counts - law.mean()) / law.std(), LIMIT)
    np.testing.assert_allclose(residuals(counts, np.full(4, 3.0), np.full(4, 0.4)), expected, rtol=1e-6)


def test_streamed_residuals_do_not_depend_on_the_chunks():
    rng = np.random.default_rng(0)
    sample, sizes = rng.integers(-1, 3, 50), rng.lognormal(0, 0.3, 50)
    mu, delta, counts = rng.gamma(2, size=(7, 3)), rng.gamma(2, 0.2, (7, 1)), rng.poisson(2, (50, 7))
    chunks = [sparse.csr_array(part) for part in np.split(counts, [1, 20, 20])]
    cells, found = zip(*stream_residuals(chunks, sample, sizes, mu, delta), strict=True)
    kept = np.flatnonzero(sample >= 0)
    np.testing.assert_array_equal(np.concatenate(cells), kept)
    expected = residuals(counts[kept].T, mu[:, sample[kept]] * sizes[None, kept], delta)
    np.testing.assert_allclose(np.hstack(found), expected, atol=1e-5)
