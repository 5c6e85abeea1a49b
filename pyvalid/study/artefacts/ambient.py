"""Ambient RNA: molecules of broken cells, which are in every droplet of a sample.

If a share rho_s of sample s is ambient, with the profile b_s, then gene i takes the share

    (1 - rho_s) p_i + rho_s b_is

of a cell's counts, of which the part u_is = (1 - rho_s) p_i / [that sum] is the cell's own. The rest is Poisson, so the
counts' over-dispersion is delta u_is^2. The genes that the cells do not make, where p_i is 0, give rho_s.

The model takes log((1 - rho_s) / u_is) and 2 log u_is as known offsets of log mu and log delta. It is p_i of the whole
group that stands in them, since subtracting each sample's ambient counts would leave only noise in the very genes that
matter. But p_i may rise and fall with b_is, so that a change which every cell type shares is not taken for ambient RNA.
The offsets are centred, so mu and delta are those of a sample with the study's usual amount, and a study whose samples
are alike is left as it was.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# rho is measured on the genes that are lowest against the ambient profile, each of which must expect so many counts.
_MARKERS, _FEWEST_MARKERS, _ENOUGH_COUNTS = 20, 3, 50
# If even the cleaner samples seem to have more than the first share, then the cells make those genes themselves.
_MOST_CREDIBLE, _MOST_SHARE = 0.25, 0.6
# The profile is never exact, so at least this part of a gene's counts is taken for the cells' own.
_LEAST_OWN = 0.05
# The limit on gamma, which keeps p above 0 in a sample whose tissue has no count of the gene.
_CLOSEST = 0.95


class Ambient(NamedTuple):
    share: NDArray[np.float64]
    """rho of each sample."""
    offsets: NDArray[np.float64]
    """(3, gene, sample): of log mu, of log delta, and of log delta if p_i did not follow the tissue."""


def ambient_of(totals: NDArray, profile: NDArray, genes: NDArray | slice = slice(None)) -> Ambient | None:
    """From (gene, sample) counts of a group and of the ambient RNA. None if no gene can show how much there is.

    The offsets are those of the ``genes`` at these positions.
    """
    sizes = np.maximum(totals.sum(axis=0), 1)
    profile = profile / np.maximum(profile.sum(axis=0), 1e-300)
    markers = _markers(totals.sum(axis=1), profile @ sizes)
    if len(markers) < _FEWEST_MARKERS:
        return None
    # A sample that kept few cells of the other types has no profile of its own.
    held = profile[markers].sum(axis=0)
    profile[:, held < held.mean() / 5] = profile.mean(axis=1, keepdims=True)
    share = _shares(totals[markers], profile[markers] * sizes)
    # Where there is much ambient RNA it hides which genes the cells lack, so the cleaner samples choose them again.
    clean = share <= 1.5 * np.quantile(share, 0.25)
    if len(better := _markers(totals @ clean, profile @ (sizes * clean))) >= _FEWEST_MARKERS:
        share = _shares(totals[better], profile[better] * sizes)
    if np.quantile(share, 0.25) > _MOST_CREDIBLE:
        return None
    return Ambient(share, _offsets(totals[genes] / sizes, profile[genes], np.minimum(share, _MOST_SHARE), sizes))


def _markers(counts: NDArray, expected: NDArray) -> NDArray[np.intp]:
    """The genes with the lowest upper bounds on rho. ``expected`` are their counts if all were ambient."""
    genes = np.flatnonzero(expected >= _ENOUGH_COUNTS)
    bound = (counts + 2 * np.sqrt(counts + 1) + 2)[genes] / expected[genes]
    lowest = np.argsort(bound, kind="stable")[:_MARKERS]
    return genes[lowest[bound[lowest] <= 2 * bound[lowest[:_FEWEST_MARKERS]].max(initial=0)]]


def _shares(counts: NDArray, expected: NDArray) -> NDArray[np.float64]:
    """Each sample's counts of the markers over those expected. A gene that one sample does make counts only so far."""
    kept = counts
    # Highly expressed markers are weighted down, since the profile errs by gene as well as by count.
    weights = 1 / np.sqrt(1 + expected.mean(axis=1, keepdims=True) / np.median(expected.mean(axis=1)))
    for _ in range(4):
        pooled = ((weights * kept).sum() + 0.5) / (weights * expected).sum()
        share = ((weights * kept).sum(axis=0) + 2) / ((weights * expected).sum(axis=0) + 2 / pooled)
        kept = np.minimum(counts, 2 * share * expected + 3 * np.sqrt(share * expected) + 1)
    return np.minimum(share, 1)


def _offsets(observed: NDArray, profile: NDArray, share: NDArray, sizes: NDArray) -> NDArray[np.float64]:
    """``observed`` and ``profile`` are (gene, sample) shares of the counts, of which the samples have ``sizes``."""
    level, ambient = observed.mean(axis=1, keepdims=True) + 1e-12, share * profile
    # No gene can have more ambient counts than it has counts, though a profile that is not the true one may say so.
    ambient *= np.minimum(1, level / (ambient.mean(axis=1, keepdims=True) + 1e-300))
    own = (1 - share) / (1 - share.mean()) * np.maximum(level - ambient.mean(axis=1, keepdims=True), _LEAST_OWN * level)
    ratios = ambient / own
    followed = np.log1p(ratios / _course(observed - own - ambient, own, profile, sizes, level))
    offsets = np.array([np.log(own) + followed, -2 * followed, -2 * np.log1p(ratios)])
    offsets -= offsets.mean(axis=2, keepdims=True)
    # What the typical gene's mean has in common with the rest is already in the size factors.
    offsets[0] -= np.median(offsets[0, level[:, 0] >= np.median(level)], axis=0)
    return offsets


def _course(
    unexplained: NDArray, own: NDArray, profile: NDArray, sizes: NDArray, level: NDArray
) -> NDArray[np.float64]:
    """(gene, sample): p_is / p_i, which is 1 + gamma_i (b_is / b_i - 1).

    gamma is how closely the cells' own share follows the tissue's, by least squares on the shares that are still
    ``unexplained``. Where the tissue has far more of a gene than the cells, an error in rho would look the same. So
    gamma is at most the cells' ``level`` over the tissue's.
    """
    usual = profile.mean(axis=1, keepdims=True) + 1e-12
    swing = profile / usual - 1
    gamma = (unexplained * own * swing) @ sizes / ((own * swing) ** 2 @ sizes + 1e-300)
    return 1 + gamma[:, None].clip(0, np.minimum(level / usual, _CLOSEST)) * swing
