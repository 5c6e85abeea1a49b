"""Rank-normalised bulk ESS and R-hat (Vehtari et al. 2021) for many parameters at once.

ArviZ computes the same numbers one parameter at a time, which takes longer than sampling a real data set.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyvalid.support.threads import map_threads, slices

# Parameters are taken in blocks of about this many values, which stay in the processor's cache.
_BLOCK = 2**17
_FIRST_LAGS = 12


def bulk_ess_and_rhat(draws: NDArray) -> tuple[NDArray, NDArray]:
    """Both diagnostics of ``draws`` (chain, draw, ...). They are NaN for a constant or one with a missing value."""
    chains, length, *shape = draws.shape
    flat = draws.reshape(chains, length, -1)
    parts = map_threads(lambda part: _diagnose(flat[:, :, part]), slices(flat.shape[2], chains * length, values=_BLOCK))
    ess, rhat = np.concatenate(list(parts), axis=1)
    return ess.reshape(shape), rhat.reshape(shape)


def split_chains(draws: NDArray) -> NDArray:
    """(chain, draw, parameter) to (parameter, half chain, draw). An odd chain loses its middle draw."""
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    return np.ascontiguousarray(halves.transpose(2, 0, 1))


def effective_size(series: NDArray) -> NDArray:
    """ESS of the mean of each (parameter, chain, draw) series, by Geyer's initial monotone sequence."""
    return _effective_size(*_variances(series))


def _effective_size(centred: NDArray, within: NDArray, pooled: NDArray) -> NDArray:
    parameters, chains, length = centred.shape
    time = np.empty(parameters)
    todo, lags = np.arange(parameters), _FIRST_LAGS
    while todo.size:  # most series need a few lags, and only the others pay for more
        lags = min(lags, max(2, (length - 1) // 2 * 2))
        with np.errstate(invalid="ignore", divide="ignore"):
            rho = 1 - (within[todo, None] - _autocovariance(centred, lags)) / pooled[todo, None]
        rho[:, 0] = 1
        pairs = rho[:, 0::2] + rho[:, 1::2]
        stops = ~(pairs > 0)
        stops[:, -1] |= lags >= length - 2
        stop, rows = stops.argmax(axis=1), np.arange(len(todo))
        kept = np.where(np.arange(lags // 2) < stop[:, None], np.minimum.accumulate(pairs, axis=1), 0)
        last = np.where(pairs[rows, stop] >= 0, rho[rows, 2 * stop], np.maximum(rho[rows, 2 * stop], 0))
        time[todo] = 2 * kept.sum(axis=1) - 1 + last
        open_ended = ~stops.any(axis=1)
        todo, centred, lags = todo[open_ended], centred[open_ended], 3 * lags
    total = chains * length
    return np.where(pooled > 0, total / np.maximum(time, 1 / np.log10(total)), np.nan)


def _diagnose(draws: NDArray) -> NDArray:
    series = split_chains(draws)
    flat = series.reshape(len(series), -1)
    flat[~np.isfinite(flat).all(axis=1)] = 0
    bulk, ordered = _normal_scores(flat)
    middle = flat.shape[1] // 2
    median = (ordered[:, middle - 1 : middle + 1] / 2).sum(axis=1, keepdims=True).astype(flat.dtype)
    tail, _ = _normal_scores(np.abs(flat - median))
    both = [_variances(scores.reshape(series.shape)) for scores in (bulk, tail)]
    with np.errstate(invalid="ignore", divide="ignore"):
        rhat = np.fmax(*(np.sqrt(pooled / within) for _, within, pooled in both))
    return np.where(ordered[:, 0] < ordered[:, -1], [_effective_size(*both[0]), rhat], np.nan)


def _normal_scores(rows: NDArray) -> tuple[NDArray, NDArray]:
    """Replace each row's values by the normal quantiles of their average ranks; also give the sorted rows."""
    size, table = rows.shape[1], _score_table(rows.shape[1])
    order, ordered = _sorted(rows)
    in_order = np.tile(table[::2], len(rows))

    # Ties are few, so they are mended afterwards. Each of these places has the same value as the next.
    same = ordered.ravel()[:-1] == ordered.ravel()[1:]
    same[size - 1 :: size] = False
    tied = np.flatnonzero(same)
    firsts = np.flatnonzero(np.diff(tied, prepend=-2) > 1)
    lengths = np.diff(firsts, append=len(tied))
    in_order[tied] = in_order[tied + 1] = np.repeat(table[2 * (tied[firsts] % size) + lengths], lengths)

    scores = np.empty_like(in_order)
    scores[order.ravel()] = in_order
    return scores.reshape(rows.shape), ordered


def _sorted(rows: NDArray) -> tuple[NDArray, NDArray]:
    """The positions in the flattened array that sort each row, and the sorted rows.

    Sorting doubles that carry their position in their last bits takes under half the time of ``argsort``.
    """
    size = rows.shape[1]
    last_bits, starts = (1 << size.bit_length()) - 1, np.arange(0, rows.size, size)[:, None]
    keys = rows.astype(float)
    order = keys.view(np.int64)
    order &= ~last_bits
    order |= np.arange(size)
    keys.sort()
    order &= last_bits
    order += starts
    ordered = rows.take(order, mode="wrap")
    # Values that differ only in those bits may be left out of order.
    for row in np.flatnonzero((ordered[:, :-1] > ordered[:, 1:]).any(axis=1)):
        order[row], ordered[row] = rows[row].argsort() + starts[row], np.sort(rows[row])
    return order, ordered


@lru_cache(maxsize=8)
def _score_table(size: int) -> NDArray:
    """The normal quantile of each rank: 1, 1.5, 2 and so on."""
    ranks = np.arange(2 * size - 1) / 2 + 1
    return special.ndtri((ranks - 3 / 8) / (size + 1 / 4)).astype(np.float32)


def _variances(series: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The series about each chain's mean, the variance within chains, and the estimate that pools in that between."""
    length = series.shape[2]
    means = series.mean(axis=2, keepdims=True)
    centred = series - means
    within = np.vecdot(centred, centred).mean(axis=1, dtype=float) / (length - 1)
    return centred, within, within * (length - 1) / length + means[:, :, 0].var(axis=1, ddof=1)


def _autocovariance(centred: NDArray, lags: int) -> NDArray:
    """(parameter, lag), averaged over the chains."""
    length = centred.shape[2]
    if lags <= 3 * _FIRST_LAGS:
        sums = np.stack([np.vecdot(centred[:, :, lag:], centred[:, :, : length - lag]) for lag in range(lags)], axis=2)
        return sums.mean(axis=1, dtype=float) / length
    size = 1 << (length + lags).bit_length()
    power = (np.abs(np.fft.rfft(centred, size)) ** 2).mean(axis=1, dtype=float)
    return np.fft.irfft(power, size)[:, :lags] / length
