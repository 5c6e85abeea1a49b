"""Whether importance ratios can be trusted: Pareto k-hat (Vehtari et al. 2024), by ArviZ."""

import numpy as np
from numpy.typing import NDArray

from pyvalid.posterior.fit import Fit

K_HAT_LIMIT = 0.7
_LEAST_DRAWS = 100
_LEAST_TAIL = 20


def pareto_k(log_ratios: NDArray) -> NDArray[np.floating]:
    """k-hat of each row of log p - log q. It is NaN where the draws are too few, not finite, or tied at the top."""
    from arviz_stats.base import array_stats

    k_hat = np.full(len(log_ratios), np.nan)
    usable = np.isfinite(log_ratios).all(axis=1) & (log_ratios.shape[1] >= _LEAST_DRAWS)
    # ArviZ raises an error for all the rows if one has a flat tail.
    usable &= (log_ratios == log_ratios.max(axis=1, keepdims=True)).sum(axis=1) < _LEAST_TAIL
    if usable.any():
        with np.errstate(all="ignore"):
            # ArviZ expects log-likelihoods, and negates them.
            k_hat[usable] = array_stats.psislw(-log_ratios[usable])[1]
    return k_hat


def gene_k_hat(fit: Fit) -> NDArray[np.floating]:
    """Each gene's k-hat as a VI fit recorded it, or NaN."""
    return np.array(fit.run.details.get("gene_k_hat") or [np.nan] * len(fit.counts.genes), dtype=float)
