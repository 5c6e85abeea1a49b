"""Whether a chain holds all the cells and genes that it was fitted to. Published chains are often excerpts."""

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.engines.convert.saved_chain import SavedChain
from pyvalid.posterior.missing_counts import MissingCounts

# A constraint that holds varies between draws by less than this, even if the draws were rounded to a few digits.
_ROUNDING = 1e-3
_MORE_PRECISE = 1.5
# The median squared z-score of a third of the data's score, about the estimate from all of it, is 0.15.
_OFF_CENTRE = 0.1
# With more autocorrelation than this, a short chain's variance may be too small merely because it has not moved.
_MOST_AUTOCORRELATION = 0.7
_FEWEST_DRAWS = 20
_SAMPLE = 300


def left_out(chain: SavedChain, counts: Counts, s2_mu: float) -> tuple[str, str] | None:
    """``"cell"`` or ``"gene"`` if the chain lacks some, with the evidence as a clause. Otherwise None."""
    draws, spikes = chain.draws, "phi" in chain.draws
    if chain.lacks_a_batch:
        return "cell", "it has a batch with no cells"
    if spikes and np.ptp(np.log(draws["phi"].mean(axis=1))) > _ROUNDING and not is_combined(chain):
        return "cell", "its phi do not keep to one mean"

    whole = None if isinstance(counts, MissingCounts) else counts
    kappa = draws["nu"] * draws["phi"] if spikes else draws["nu"]
    estimates = np.median(draws["mu"], axis=0), np.median(draws["delta"], axis=0), np.median(kappa, axis=0)
    genes = _evenly(np.flatnonzero(np.isfinite(estimates[1])))
    information, z = _likelihood(*estimates, whole, genes, np.arange(len(chain.cells)), axis=1)
    if ratio := _excess_precision(np.log(draws["mu"][:, genes]), information + 1 / s2_mu, z):
        return "cell", f"its mu are {ratio:.2g} times as precise as those cells allow"

    if not spikes:
        # The constraint is on the genes with counts. One with none is rarely kept, and has no delta under regression.
        pinned = np.isfinite(estimates[1]) if whole is None else whole.matrix.sum(axis=1) > 0
        drift = min(np.ptp(np.log(draws["mu"][:, among]).mean(axis=1)) for among in (pinned, slice(None)))
        return ("gene", "its log mu do not keep to one mean") if drift > _ROUNDING else None
    if whole is not None:
        genes, cells = np.flatnonzero(np.isfinite(estimates[1])), _evenly(np.arange(len(chain.cells)))
        information, z = _likelihood(*estimates, whole, genes, cells, axis=0)
        if ratio := _excess_precision(np.log(kappa[:, cells]), information + whole.spike_counts.sum(0)[cells], z):
            return "gene", f"its cells' size factors are {ratio:.2g} times as precise as those genes allow"
    return None


def is_combined(chain: SavedChain) -> bool:
    """Whether BASiCS's divide and conquer made it, whose default way of combining the subsets sorts the draws."""
    return bool((np.diff(chain.draws["nu"], axis=0) >= 0).all() or (np.diff(chain.draws["mu"], axis=0) >= 0).all())


def _evenly(positions: NDArray[np.intp]) -> NDArray[np.intp]:
    return positions[:: len(positions) // _SAMPLE + 1]


def _likelihood(
    mu: NDArray, delta: NDArray, kappa: NDArray, counts: Counts | None, genes: NDArray, cells: NDArray, axis: int
) -> tuple[NDArray, NDArray | None]:
    """The Fisher information about the log mean, and its score in sds, over an axis of (gene, cell).

    For a negative binomial count x with mean m the information is m / (1 + delta m), which is the variance of the
    score (x - m) / (1 + delta m).
    """
    mean = np.outer(mu[genes], kappa[cells])
    weight = 1 / (1 + delta[genes, None] * mean)
    information = (weight * mean).sum(axis)
    if counts is None:
        return information, None
    score = (weight * (counts.matrix[genes][:, cells].toarray() - mean)).sum(axis)
    return information, score / np.sqrt(information)


def _excess_precision(log_draws: NDArray, information: NDArray, z: NDArray | None) -> float | None:
    """The posterior precision over the information in the data, if it shows that there were more data.

    A sampler that is merely too narrow is still centred on these data, so their score ``z``, if known, must be off.
    """
    best = information >= np.median(information)  # The prior matters least to these.
    centred = log_draws - log_draws.mean(axis=0)
    centred = (centred - centred.mean(axis=1, keepdims=True))[:, best]  # That takes out the scale which all share.
    variance = centred.var(axis=0, ddof=1)
    if len(centred) < _FEWEST_DRAWS or not variance.all():
        return None
    if np.median((centred[1:] * centred[:-1]).mean(axis=0) / variance) > _MOST_AUTOCORRELATION:
        return None
    if z is not None and np.median(z[best] ** 2) < _OFF_CENTRE:
        return None
    # Taking out the mean of n columns leaves (n - 1) / n of their variance.
    ratio = float(np.median((1 - 1 / log_draws.shape[1]) / (variance * information[best])))
    return ratio if ratio > _MORE_PRECISE else None
