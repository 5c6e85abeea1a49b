"""How much each program varies between the cells of each sample.

In sample s the residuals are r = L_s f + noise, where f are a cell's programs and the noise of each gene is its own.
L_s is the loadings, times each gene's gain in that sample over its usual gain, so neither depth nor a change in mean
passes for a change in f. With A_s the weights that estimate f by least squares,

    Cov(f) = Cov(A_s' r) - A_s' diag(noise) A_s,    noise = Var(r) - diag(L_s Cov(f) L_s').

So it rests only on covariances between different genes. Over all the cells, a program has a variance of about 1.
"""

import numpy as np
from numpy.typing import NDArray

from pyvalid.study.cells.subset import Subset
from pyvalid.study.programs.finding import Programs

_ROUNDS = 4
_LEAST_NOISE = 0.2
# A variance under this is not told from none.
_LEAST_VARIANCE = 0.05


def log_variances(programs: Programs, cells: Subset, delta: NDArray) -> NDArray[np.float64]:
    """(program, sample). An estimate can be below 0, so near its standard error it is bent smoothly towards 0."""
    gains = cells.gains(programs.genes, delta)
    gains /= np.sqrt(gains**2 @ cells.sizes / len(cells.sample))[:, None]
    usual = np.maximum(1 - (programs.loadings**2).sum(axis=1, keepdims=True), _LEAST_NOISE)
    variances, errors = np.empty((2, len(programs), len(cells.sizes)))
    for sample, run in enumerate(cells.runs):
        residuals, freedom = programs.residuals[:, run], max(cells.sizes[sample] - 2, 1)
        loadings = programs.loadings * gains[:, sample, None]
        weights = loadings / usual @ np.linalg.inv(loadings.T @ (loadings / usual))
        scores = weights.T.astype(np.float32) @ residuals
        covariance = observed = scores @ scores.T / freedom
        totals = np.vecdot(residuals, residuals) / freedom
        for _ in range(_ROUNDS):
            noise = weights.T * np.maximum(totals - np.vecdot(loadings @ covariance, loadings), 0)[None, :] @ weights
            covariance = observed - noise
        variances[:, sample], errors[:, sample] = np.diag(covariance), np.diag(noise) * np.sqrt(2 / freedom)
    floor = _LEAST_VARIANCE + errors.mean(axis=1, keepdims=True)
    return np.log(floor) + np.arcsinh(variances / (2 * floor))
