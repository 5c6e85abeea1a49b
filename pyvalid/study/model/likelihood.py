"""Each sample's log-likelihood of a gene's mean and of its over-dispersion, from a Tally.

The two are orthogonal in a negative binomial, so each can be had nearly without regard to the other.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from pyvalid.models import negative_binomial
from pyvalid.study.cells.tally import Tally
from pyvalid.study.model.censoring import log_stray, stray_terms
from pyvalid.study.model.splines import Splines

LOG_DELTA = np.linspace(-8.0, 7.0, 31)
"""The grid on which the likelihood of log delta is tabulated. ``Splines`` interpolates it."""
# How far from where it was taken a parabola in log mu is trusted.
_FURTHEST = 1.5
# Where no sample has more counts of a gene than this, single precision errs by about 0.001 in a log-likelihood.
_SINGLE_PRECISION = 2000

type SiteLikelihood = Callable[[NDArray], NDArray]
"""Takes (..., gene, sample) values, and gives each sample's log-likelihood up to a constant of its own."""


def dispersion_table(
    tally: Tally, log_mu: NDArray | None = None, prior: tuple[NDArray, NDArray] | None = None
) -> NDArray[np.float64]:
    """(gene, sample, ``LOG_DELTA``) log-likelihoods, each with a maximum of 0, with log mu integrated out.

    Laplace's method does that from ``log_mu``, under a Normal ``prior`` given as its precision and its log density's
    slope at ``log_mu``. Without a prior this is the adjusted profile likelihood of Cox and Reid (1987):

        l(delta, mu) + score^2 / (2 information) - log(information) / 2.
    """
    log_mu = tally.log_mu if log_mu is None else log_mu
    precision, slope = np.zeros((2, 1, 1)) if prior is None else prior
    log_ratios, tail_slopes = _tails(tally, log_mu, LOG_DELTA[:, None])
    table, few = _rising_table(tally), tally.totals.max(axis=1) <= _SINGLE_PRECISION
    table += log_ratios
    tail_slopes += tally.totals + slope
    terms = tally.node_sizes[:, None, :] * np.exp(log_mu), tally.node_counts, tally.node_cells, tail_slopes, precision
    for genes, kind in [(few, np.float32), (~few, np.float64)]:
        if genes.any():
            own = slice(None) if genes.all() else genes
            table[:, own] += _integrated(*(_of_genes(each, own).astype(kind, order="C") for each in terms))
    table[:, tally.silent] = 0
    table -= table.max(axis=0)
    return np.moveaxis(table, 0, -1)


def _of_genes(values: NDArray, genes: NDArray | slice) -> NDArray:
    """Some rows of (..., gene, sample) values, unless one row serves every gene."""
    return values if values.shape[-2] == 1 else values[..., genes, :]


def _integrated(means: NDArray, counts: NDArray, cells: NDArray, slopes: NDArray, precision: NDArray) -> NDArray:
    """(``LOG_DELTA``, gene, sample): the terms of the table that depend on mu, from those of the tally's nodes."""
    level, score, information = np.empty((3, *slopes.shape), means.dtype)
    for place, delta in enumerate(np.exp(LOG_DELTA).tolist()):
        odds, weight = delta * means, counts + cells / delta
        np.einsum("ngs,ngs->gs", weight, np.log1p(odds), out=level[place])
        total = 1 + odds
        weight *= np.divide(odds, total, out=odds)
        weight.sum(axis=0, out=score[place])
        np.divide(weight, total, out=weight).sum(axis=0, out=information[place])
    score, information = slopes - score, np.maximum(information, 1e-12) + precision
    step = (score / information).clip(-_FURTHEST, _FURTHEST)
    return step * (score - information * step / 2) - np.log(information) / 2 - level


def pooled_log_delta(table: NDArray, guess: NDArray) -> NDArray[np.float64]:
    """The posterior mean of each gene's log delta, if all its samples had one, under a wide prior about a ``guess``."""
    return special.softmax(table.sum(axis=1) - ((LOG_DELTA[None, :] - guess[:, None]) / 2) ** 2 / 2, axis=1) @ LOG_DELTA


def mean_likelihood(tally: Tally, log_mu: NDArray, log_delta: NDArray) -> SiteLikelihood:
    """The log-likelihood of z = log mu at a fixed delta, as T z - (B / beta) log(1 + exp(beta (z - z0))).

    With T the total count and B = T + cells / delta, it has the true slopes far to either side. It would be exact, with
    a beta of 1, if the cells had one size. beta and z0 match the true slope and curvature at ``log_mu``.
    """
    log_delta = tally.in_likelihood(log_delta)
    odds = tally.node_sizes[:, None, :] * np.exp(log_mu + log_delta)
    success, weight = odds / (1 + odds), tally.node_counts + tally.node_cells * np.exp(-log_delta)
    whole, tail_slope = weight.sum(axis=0), _tails(tally, log_mu, tally.strays.at(log_delta))[1]
    share = (((weight * success).sum(axis=0) - tail_slope) / whole).clip(1e-12, 1 - 1e-12)
    beta = ((weight * success / (1 + odds)).sum(axis=0) / (whole * share * (1 - share))).clip(0.2, 1)
    # The function keeps its form if successes and failures change places. Counting the rarer keeps its terms small.
    sign = np.where(share < 0.5, 1, -1)
    parts = log_mu, sign * beta, np.where(sign > 0, tally.totals, whole - tally.totals) / beta, whole / beta
    centre, rate, rise, scale, rarer = np.array([*parts, np.minimum(share, 1 - share)], np.float32)

    def log_likelihood(z: NDArray) -> NDArray:
        step = np.minimum((z - centre) * rate, 80)  # Beyond that, the exponential would overflow.
        return rise * step - scale * np.log1p(rarer * np.expm1(step))

    return log_likelihood


def joint_likelihood(tally: Tally, near: NDArray) -> Callable[[NDArray, NDArray], NDArray]:
    """The log-likelihood of (log mu, log delta), exact but for a spline through its values where log mu is ``near``."""
    sizes, cells, stray = tally.node_sizes[:, None, :], tally.node_cells, tally.strays

    def at_nodes(log_mu: NDArray, log_delta: NDArray) -> NDArray:
        weight = tally.node_counts + cells * np.exp(-log_delta)[..., None, :, :]
        return (weight * np.log1p(sizes * np.exp(log_mu + log_delta)[..., None, :, :])).sum(axis=-3)

    on_grid = np.stack([at_nodes(near, np.full_like(near, value)) for value in LOG_DELTA])
    reference = Splines(LOG_DELTA, np.moveaxis(_rising_table(tally) - on_grid, 0, -1))

    def log_likelihood(log_mu: NDArray, log_delta: NDArray) -> NDArray:
        log_mu, log_delta = log_mu.clip(-100, 100), tally.in_likelihood(log_delta.clip(-100, 100))
        moved = tally.totals * (log_mu - near) - at_nodes(log_mu, log_delta) + at_nodes(near, log_delta)
        mean, delta = np.exp(stray.at(log_mu)) * stray.size_factor, np.exp(stray.at(log_delta))
        log_mass = negative_binomial.log_mass(stray.cap, mean, delta)
        censoring = log_stray(stray.cap, mean, delta, log_mass, stray.debris) - log_mass
        return reference(log_delta) + moved + stray.total(censoring)

    return log_likelihood


def log_w(tally: Tally, log_mu: NDArray, log_delta: NDArray) -> NDArray[np.float64]:
    """(gene, sample) logs of the share of the molecules that a negative binomial with these parameters accounts for.

    In its mean, each stray count stands for what it is expected to be. That depends on delta, so mu counts every
    molecule once only if w is taken at the same parameters as ``mean_likelihood``.
    """
    if tally.is_w_fixed:
        return tally.log_kept
    excess = tally.strays.total(_of_strays(tally, log_mu, tally.strays.at(tally.in_likelihood(log_delta)))[1])
    return tally.log_kept + np.log(np.maximum(tally.totals + excess, 1) / np.maximum(tally.totals, 1))


def _of_strays(tally: Tally, log_mu: NDArray, log_delta: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The two ``stray_terms`` of each stray count, and its variance over its mean. ``log_delta`` is the strays'."""
    stray, delta = tally.strays, np.exp(log_delta)
    mean = np.minimum(np.exp(stray.at(log_mu)) * stray.size_factor, stray.cap)
    return *stray_terms(stray.cap, mean, delta, stray.debris), 1 + delta * mean


def _tails(tally: Tally, log_mu: NDArray, log_delta: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """What censoring adds to each log-likelihood, and to its slope in log mu. ``log_delta`` is the strays'."""
    log_ratio, excess, fano = _of_strays(tally, log_mu, log_delta)
    return tally.strays.total(log_ratio), tally.strays.total(excess / fano)


def _rising_table(tally: Tally) -> NDArray[np.float64]:
    """(``LOG_DELTA``, gene, sample): the sum over cells, and over n below the cell's count, of log(1 + n delta)."""
    histogram = tally.histogram
    counts, column = np.unique(histogram.indices, return_inverse=True)
    x, size = counts[:, None].astype(float), np.exp(-LOG_DELTA)[None, :]
    rising = special.gammaln(x + size) - special.gammaln(size) - x * np.log(size)
    compact = sparse.csr_array((histogram.data, column, histogram.indptr), shape=(histogram.shape[0], len(counts)))
    return np.ascontiguousarray((compact @ rising).T).reshape(len(LOG_DELTA), *tally.totals.shape)
