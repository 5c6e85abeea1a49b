"""What is kept of every gene's posterior: the marginals of some contrasts, and each sample's own estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from pyvalid.study.cells.tally import Tally
from pyvalid.study.design.matrix import Change, Design
from pyvalid.study.inference.marginals import Contrast, Marginals, marginals
from pyvalid.study.inference.posterior import Posterior, approximate
from pyvalid.study.inference.screens import estimate_in_blocks, is_screen
from pyvalid.study.model.priors import Priors, departure
from pyvalid.support.progress import Advance
from pyvalid.support.threads import map_threads, slices

# The limit on how far the last sweep or a marginal's correction moved anything, in sds, and those on the coupling.
_MOST_MOVED, _MOST_COUPLING = 0.25, np.array([[0.7], [0.9], [0.45]])
_SITES_AT_ONCE, _PATIENCE = 16_000, 4
# A sample's own estimate of log delta has this wide a prior about the gene's, in case its counts say little.
_OWN_SD = 1.5
# A sample with fewer counts of a gene than this says next to nothing about its delta.
_FEW_COUNTS = 5
_STEP = 0.1


class Summary(NamedTuple):
    """Posterior means, for log mu or for log delta."""

    coefficients: NDArray[np.float64]
    scales: NDArray[np.float64]
    """(gene, effect) geometric means."""
    own: NDArray[np.float32]
    """(gene, sample) estimates from each sample nearly alone. Log delta is NaN where there is no count."""
    own_sd: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Estimates:
    changes: dict[str, dict[str, Marginals]]
    """For each change, those of ``contrasts``."""
    epsilon: Marginals
    """The residual over-dispersion: log delta in the gene's typical sample, less the ``trend``."""
    trend: NDArray[np.float64]
    """The trend across genes, at the gene's own mean in that sample."""
    mean: Summary
    dispersion: Summary
    doubt: NDArray[np.float64]
    """The largest of a gene's diagnostics of the approximation, each over its limit."""


@threadpool_limits.wrap(limits=1)  # the products are small, and the threads here take a block of genes each
def estimate(
    tally: Tally,
    design: Design,
    priors: Priors,
    changes: Mapping[str, Change],
    *,
    level: NDArray | None = None,
    advance: Advance = lambda done, total, note="": None,
) -> Estimates:
    """Genes are independent given the ``priors``, so they are taken in blocks.

    The few that have not settled, as when one cell holds most of a gene's molecules, are done again with more sweeps.
    """
    levels = tally.level if level is None else level
    if is_screen(design):
        return estimate_in_blocks(estimate, tally, design, priors, changes, levels, advance)

    def of_block(genes: NDArray[np.intp], patience: int = 1) -> tuple[Estimates, NDArray[np.intp]]:
        posterior = approximate(tally.select(genes), design, priors, levels[genes], patience)
        found, unsettled = _summarise(posterior, changes)
        return found, genes[unsettled]

    blocks, parts, left = _blocks(order := np.arange(len(levels)), design), [], []
    for part, unsettled in map_threads(of_block, blocks):
        parts.append(part)
        left.append(unsettled)
        advance(len(parts), len(blocks))
    if len(again := np.concatenate(left)):
        parts += [part for part, _ in map_threads(partial(of_block, patience=_PATIENCE), _blocks(again, design))]
        order = order.copy()
        order[again] = len(levels) + np.arange(len(again))
    return _joined(parts, order)


def fitted_log_w(tally: Tally, design: Design, priors: Priors, level: NDArray) -> NDArray[np.float64]:
    """(gene, sample) log w as ``estimate`` takes it, for a model in which it is fixed."""
    found = tally.log_kept.copy()
    for genes in _blocks(np.flatnonzero(np.diff(tally.censored.indptr)), design):
        found[genes] = approximate(tally.select(genes), design, priors, level[genes]).log_w
    return found


def _blocks(genes: NDArray[np.intp], design: Design) -> list[NDArray[np.intp]]:
    return [genes[part] for part in slices(len(genes), len(design.subjects), values=_SITES_AT_ONCE)]


def contrasts(posterior: Posterior, change: Change) -> dict[str, Contrast]:
    """The three quantities that are tested. With w the change's weights, and m = l + X a in each kind of sample,

        mean        w'a
        residual    w'c
        dispersion  w'c + the signed sum of [b f(m) + g h(m - l)], which leaves out the shift that all genes share.

    The last is linear in c and g at the posterior mean of a, and the doubt about a enters by its first-order term.
    """
    priors, level, (mean, _) = posterior.priors, posterior.level, posterior.mean.coefficients
    slope, log_mu = posterior.dispersion.coefficients[0][:, -1:], level[:, None] + mean @ change.rows.T

    def brought(at: NDArray) -> NDArray[np.float64]:
        return priors.expected(level, at) + slope * departure(at - level[:, None])

    gradient = ((brought(log_mu + _STEP) - brought(log_mu - _STEP)) / (2 * _STEP) * change.signs) @ change.rows
    normal = posterior.mean.conditional
    doubt = np.vecdot(np.matvec(normal.covariance, gradient), gradient)
    by_slope = departure(log_mu - level[:, None]) @ change.signs
    return {
        "mean": Contrast("mean", change.weights),
        "dispersion": Contrast(
            "dispersion",
            np.column_stack([np.tile(change.weights, (len(level), 1)), by_slope]),
            priors.expected(level, log_mu) @ change.signs,
            posterior.mean.moments(np.vecdot(normal.coefficients, gradient), doubt)[1],
        ),
        "residual": Contrast("dispersion", np.append(change.weights, 0)),
    }


def _epsilon(posterior: Posterior) -> tuple[Contrast, NDArray[np.float64]]:
    """The average over samples of log delta less the trend at the sample's own mean, and the average of that trend.

    The shifts and the random effects are left out. A sample has the weight of its cells, or less if it has few counts.
    """
    tally, priors, level, log_mu = posterior.tally, posterior.priors, posterior.level, posterior.assumed
    weights = tally.cells[None, :] / (1 + (_FEW_COUNTS / (tally.totals + 0.1)) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    trend, expected = (np.vecdot(weights, each) for each in (priors.trend_at(log_mu), priors.expected(level, log_mu)))
    return Contrast("dispersion", np.vecmat(weights, posterior.dispersion.regression.matrix), expected - trend), trend


def _summarise(posterior: Posterior, changes: Mapping[str, Change]) -> tuple[Estimates, NDArray[np.bool_]]:
    """The estimates, and which genes have not settled."""
    found = {
        name: {test: marginals(posterior, contrast) for test, contrast in contrasts(posterior, change).items()}
        for name, change in changes.items()
    }
    residual, trend = _epsilon(posterior)
    epsilon = marginals(posterior, residual)
    every = [epsilon, *(marginal for tests in found.values() for marginal in tests.values())]
    corrected = np.max([marginal.discrepancy() for marginal in every], axis=0)
    unsettled = posterior.mean.is_unsettled | posterior.dispersion.is_unsettled | (corrected > _MOST_MOVED)
    moved = [posterior.mean.error, posterior.dispersion.error, corrected]
    doubts = np.vstack([np.array(moved) / _MOST_MOVED, posterior.coupling / _MOST_COUPLING])

    tally, log_delta, sites = posterior.tally, posterior.dispersion.z[0], posterior.dispersion.average_sites()
    precision = np.where(tally.silent, np.nan, sites.precision + _OWN_SD**-2)
    own = [
        (tally.log_mu - tally.log_kept, np.sqrt(1 / (tally.totals + 0.5) + np.exp(log_delta) / tally.cells)),
        ((sites.shift + log_delta.mean(axis=1, keepdims=True) / _OWN_SD**2) / precision, precision**-0.5),
    ]
    mean, dispersion = (
        Summary(
            layer.coefficients[0],
            np.exp(layer.average(np.log(layer.regression.scales(layer.conditional.scores)))),
            *np.array(each, np.float32),
        )
        for layer, each in zip((posterior.mean, posterior.dispersion), own, strict=True)
    )
    return Estimates(found, epsilon, trend, mean, dispersion, np.max(doubts, axis=0)), unsettled


def _joined(parts: Sequence[Any], order: NDArray[np.intp]) -> Any:
    """Records of the same form for several blocks of genes, as one that has the genes at these positions."""
    first: Any = parts[0]
    if isinstance(first, dict):
        return {name: _joined([part[name] for part in parts], order) for name in first}
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)[order]
    names = [field.name for field in fields(first)] if is_dataclass(first) else first._fields
    return parts[0].__class__(*(_joined([getattr(part, name) for part in parts], order) for name in names))
