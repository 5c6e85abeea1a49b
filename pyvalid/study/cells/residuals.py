"""A cell's residual: how far its count of a gene lies from what the model expects of it, in sds.

    r = (x - m) / sqrt(m + delta m^2),  cut off at LIMIT

This is the Pearson residual of the negative binomial. It is linear in the count, so the covariance of two genes'
residuals is that of their expression, and counting noise adds nothing to it. The limit keeps one stray count, or one
count of a rare gene, from outweighing many cells.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.support.threads import slices

LIMIT = 5.0
_VALUES_AT_ONCE = 2**21


def residuals(counts: NDArray, mean: NDArray, delta: NDArray) -> NDArray[np.float32]:
    """Of counts that have this mean and over-dispersion. The three arrays broadcast together."""
    mean, delta = np.asarray(mean, np.float32), np.asarray(delta, np.float32)
    found = np.subtract(counts, mean, dtype=np.float32)
    found /= np.sqrt(mean * (1 + delta * mean) + np.float32(1e-12))
    return found.clip(-LIMIT, LIMIT, out=found)


def stream_residuals(
    chunks: Iterable[sparse.csr_array],
    sample: NDArray[np.integer],
    size_factors: NDArray,
    mu: NDArray,
    delta: NDArray,
    log_factors: Callable[[NDArray[np.intp]], NDArray] | None = None,
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float32]]]:
    """The positions of some cells and their (gene, cell) residuals, a few million values at a time.

    ``chunks`` are (cell, gene) counts of consecutive cells, each of which has a ``sample`` and a size factor. Cells
    whose sample is -1 are passed over. ``mu`` is (gene, sample), and ``delta`` broadcasts to that. ``log_factors``
    gives what the covariates of some cells add to their (gene, cell) log means.
    """
    start, mu = 0, mu.astype(np.float32)
    delta = np.broadcast_to(delta.astype(np.float32), mu.shape)
    for chunk in chunks:
        rows = np.flatnonzero(sample[start : start + chunk.shape[0]] >= 0)
        for part in slices(len(rows), len(mu), values=_VALUES_AT_ONCE):
            cells = start + rows[part]
            mean = mu[:, sample[cells]] * size_factors[cells].astype(np.float32)[None, :]
            if log_factors is not None:
                mean *= np.exp(log_factors(cells))
            yield cells, residuals(chunk[rows[part]].toarray().T, mean, delta[:, sample[cells]])
        start += chunk.shape[0]
