"""Unequal depth: how a gene's over-dispersion seems to change when its samples have fewer counts.

Thinning leaves the delta of a negative binomial as it was, but real genes are not quite that. With many counts the
likelihood describes the bulk of the cells, and with few it sees only the second moment, which a long tail raises. So a
gene's estimate of delta moves as depth falls. How far is worked out from the deeper samples: the likelihood is linear
in their tally, so the expected tally after thinning gives the estimate that they would have had, with nothing random.

That is done once, at the usual share r0 of their depth that the other samples have. If log delta moves by g there, then
a sample with the share r gets the known offset

    g (1 - r) / (1 - r0).

The offsets are centred, and they are nil in a gene that is negative binomial.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from pyvalid.study.cells.tally import Tally
from pyvalid.study.model.likelihood import LOG_DELTA, dispersion_table
from pyvalid.support.threads import map_threads, slices

# Samples within this fold of the upper quartile of depth are the deeper ones. If all are, nothing is done.
_ALIKE = 1.6
# The sd of g among genes, towards 0 within which an unsure one is shrunk, and the most that is believed.
_USUAL_GAP, _MOST_GAP = 0.3, 0.8
_SITES_AT_ONCE = 2**14
# A thinned count is spread over this many steps to either side of its mean, which reach at least 6 sds.
_STEPS = 12


def allow_for_depth(tally: Tally) -> Tally:
    """The tally with those offsets added to its own."""
    depth = tally.exposure / tally.cells
    deep = depth >= np.quantile(depth, 0.75) / _ALIKE
    if deep.all():
        return tally
    share = np.minimum(depth / np.average(depth[deep], weights=tally.cells[deep]), 1)
    usual = min(float(np.exp(np.log(share[~deep]).mean())), 1 / _ALIKE)
    blocks = slices(len(tally.totals), int(deep.sum()), values=_SITES_AT_ONCE)
    gap = np.concatenate([*map_threads(lambda genes: _gap(tally.select(genes, deep), usual), blocks)])
    return replace(tally, log_diluted=tally.log_diluted + np.outer(gap, (share.mean() - share) / (1 - usual)))


def _gap(deeper: Tally, share: float) -> NDArray[np.float64]:
    """Each gene's g. A stray count is thinned from its cap and then believed, as it would no longer stand out."""
    (before, variance), (after, _) = (
        _peak(dispersion_table(each).sum(axis=1)) for each in (deeper, _thinned(deeper, share))
    )
    return (after - before).clip(-_MOST_GAP, _MOST_GAP) / (1 + variance / _USUAL_GAP**2)


def _thinned(tally: Tally, share: float) -> Tally:
    """The expected tally, if each molecule were kept with this probability.

    A count x becomes Binomial(x, share). Where that is wide, its mass is summed in steps of one sd, which is as exact.
    """
    histogram = tally.histogram
    counts, column = np.unique(histogram.indices, return_inverse=True)
    x = counts[:, None].astype(float)
    step = np.maximum(np.floor(np.sqrt(x * share * (1 - share))), 1)
    y = np.round(x * share) + step * np.arange(-_STEPS, _STEPS + 1)[None, :]
    ways = special.gammaln(x + 1) - special.gammaln(y + 1) - special.gammaln(x - y + 1)  # -inf outside 0 to x
    mass = step * np.exp(ways + y * np.log(share) + (x - y) * np.log1p(-share))
    kept = (y >= 2) & (mass > 1e-12)
    entries = kept.nonzero()[0], y[kept].astype(np.int32)
    moves = sparse.csr_array((mass[kept], entries), (len(x), counts.max(initial=0) + 1))
    compact = sparse.csr_array((histogram.data, column, histogram.indptr), (histogram.shape[0], len(x)))
    return replace(
        tally,
        totals=share * tally.totals,
        node_sizes=share * tally.node_sizes,
        node_counts=share * tally.node_counts,
        histogram=compact @ moves,
        censored=sparse.csr_array(tally.censored.shape),
    )


def _peak(table: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each row's maximum and its variance, from a parabola through three points. At an end, the variance is huge."""
    best, step = table.argmax(axis=1), LOG_DELTA[1] - LOG_DELTA[0]
    at = best.clip(1, len(LOG_DELTA) - 2)
    before, middle, after = np.take_along_axis(table, at[:, None] + np.array([[-1, 0, 1]]), axis=1).T
    bend = np.where(at == best, np.maximum(2 * middle - before - after, 1e-9), 1e-9)
    return LOG_DELTA[at] + step * ((after - before) / (2 * bend)).clip(-1, 1), step**2 / bend
