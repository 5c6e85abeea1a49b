"""Unequal depth: how a gene's over-dispersion seems to change when its samples have fewer counts.

Thinning leaves the delta of a negative binomial as it was, but real genes are not quite that. With many counts the
likelihood describes the bulk of the cells, and with few it sees only the second moment, which a long tail raises. So a
gene's delta moves from its likelihood estimate d to its moment estimate e as depth falls. Both are taken from the
deeper samples, and a sample that has the share r of their depth gets the known offset

    (1 - r) log(e / d)

of log delta. The offsets are centred, and they are nil in a gene that is negative binomial.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pyvalid.study.cells.strays import moment_delta
from pyvalid.study.cells.tally import Tally
from pyvalid.study.model.likelihood import LOG_DELTA, dispersion_table
from pyvalid.support.threads import map_threads, slices

# Samples within this fold of the upper quartile of depth are the deeper ones. If all are, nothing is done.
_ALIKE = 1.6
# The sd of log(e / d) among genes, towards 0 within which an unsure one is shrunk, and the most that is believed.
_USUAL_GAP, _MOST_GAP = 0.3, 0.8
_SITES_AT_ONCE = 2**14


def allow_for_depth(tally: Tally) -> Tally:
    """The tally with those offsets added to its own."""
    depth = tally.exposure / tally.cells
    deep = depth >= np.quantile(depth, 0.75) / _ALIKE
    if deep.all():
        return tally
    blocks = slices(len(tally.totals), int(deep.sum()), values=_SITES_AT_ONCE)
    gap = np.concatenate([*map_threads(lambda genes: _gap(tally.select(genes, deep)), blocks)])
    lost = 1 - np.minimum(depth / np.average(depth[deep], weights=tally.cells[deep]), 1)
    return replace(tally, log_diluted=tally.log_diluted + np.outer(gap, lost - lost.mean()))


def _gap(deeper: Tally) -> NDArray[np.float64]:
    """Each gene's log(e / d)."""
    log_d, variance = _peak(dispersion_table(deeper).sum(axis=1))
    log_e = np.log(moment_delta(np.exp(deeper.log_mu), deeper.weighted, deeper.pairs, deeper.squares))
    return (log_e - log_d).clip(-_MOST_GAP, _MOST_GAP) / (1 + variance / _USUAL_GAP**2)


def _peak(table: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each row's maximum and its variance, from a parabola through three points. At an end, the variance is huge."""
    best, step = table.argmax(axis=1), LOG_DELTA[1] - LOG_DELTA[0]
    at = best.clip(1, len(LOG_DELTA) - 2)
    before, middle, after = np.take_along_axis(table, at[:, None] + np.array([[-1, 0, 1]]), axis=1).T
    bend = np.where(at == best, np.maximum(2 * middle - before - after, 1e-9), 1e-9)
    return LOG_DELTA[at] + step * ((after - before) / (2 * bend)).clip(-1, 1), step**2 / bend
