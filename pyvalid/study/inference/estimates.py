"""The marginals of some contrasts for every gene, with an exact rerun of the genes whose approximation is in doubt."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from pyvalid.study.cells.tally import Tally
from pyvalid.study.design.matrix import Design
from pyvalid.study.inference.marginals import Contrast, Marginals, marginals
from pyvalid.study.inference.posterior import Posterior, approximate
from pyvalid.study.joint.exact import sample_exactly
from pyvalid.study.model.priors import Priors
from pyvalid.support.threads import map_threads, slices

type Contrasts = Callable[[Posterior], Mapping[Any, Contrast]]
"""Names the contrasts that are wanted. Their weights may depend on the genes' posterior."""

# The limit on how far the last sweep or a marginal's correction moved anything, in sds, and those on the coupling.
_MOST_MOVED, _MOST_COUPLING = 0.25, np.array([[0.7], [0.9], [0.45]])
_SITES_AT_ONCE, _SITES_RERUN_AT_ONCE = 3000, 300
_CHAINS, _WARMUP, _DRAWS, _THINS = 24, 20, 50, (1, 4)
# A sample's own estimate of log delta has this wide a prior about the gene's, in case its counts say nothing.
_OWN_SD = 1.5


class Summary(NamedTuple):
    """Posterior means, for log mu or for log delta."""

    coefficients: NDArray[np.float64]
    scales: NDArray[np.float64]
    """(gene, effect) geometric means."""
    own: NDArray[np.float64]
    """(gene, sample) estimates from each sample nearly alone, which is what a plot should show."""
    own_sd: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Estimates:
    marginals: dict[Any, Marginals]
    mean: Summary
    dispersion: Summary
    doubt: NDArray[np.float64]
    """The largest of a gene's diagnostics, each over its limit."""
    ess: dict[Any, NDArray[np.float64]]
    """Each marginal's effective sample size in a gene that was rerun, and infinity in the others."""

    @property
    def doubtful(self) -> NDArray[np.bool_]:
        return ~(self.doubt <= 1)


@threadpool_limits.wrap(limits=1)  # the products are small, and the threads here take a block of genes each
def estimate(
    tally: Tally,
    design: Design,
    priors: Priors,
    contrasts: Contrasts,
    *,
    level: NDArray | None = None,
    seed: int = 0,
    min_ess: float = 100.0,
    rerun: bool = True,
) -> Estimates:
    """``seed`` matters only to genes that are rerun. They run four times as long if their ESS is below ``min_ess``."""
    levels, samples = tally.level if level is None else level, len(design.subjects)

    def posterior_of(genes: NDArray | slice) -> Posterior:
        return approximate(tally.select(genes), design, priors, levels[genes])

    blocks = slices(len(levels), samples, values=_SITES_AT_ONCE)
    found: Estimates = _joined(list(map_threads(lambda genes: _summarise(posterior_of(genes), contrasts), blocks)))

    def exactly(work: tuple[NDArray, int]) -> dict[Any, NDArray]:
        genes, thin = work
        posterior, rng = posterior_of(genes), np.random.default_rng([seed, genes[0], thin])
        layers = sample_exactly(posterior, rng, chains=_CHAINS, warmup=_WARMUP * thin, draws=_DRAWS, thin=thin)
        wanted = contrasts(posterior).items()
        return {name: np.vecdot(layers[c.layer].coefficients, c.weights) + c.offset for name, c in wanted}

    doubtful = np.flatnonzero(found.doubtful & rerun)
    for thin in _THINS:
        work = [(doubtful[some], thin) for some in slices(len(doubtful), samples, values=_SITES_RERUN_AT_ONCE)]
        for (genes, _), draws in zip(work, map_threads(exactly, work), strict=True):
            for name, values in draws.items():
                found.ess[name][genes] = _ess(values)
                found.marginals[name] = found.marginals[name].with_draws(genes, values.reshape(-1, len(genes)))
        doubtful = doubtful[np.min([*found.ess.values()], axis=0)[doubtful] < min_ess]
    return found


def _summarise(posterior: Posterior, contrasts: Contrasts) -> Estimates:
    found = {name: marginals(posterior, contrast) for name, contrast in contrasts(posterior).items()}
    moved = [posterior.mean.error, posterior.dispersion.error, *(each.discrepancy() for each in found.values())]
    doubts = np.vstack([np.array(moved) / _MOST_MOVED, posterior.coupling / _MOST_COUPLING])
    tally, log_delta, sites = posterior.tally, posterior.dispersion.z[0], posterior.dispersion.average_sites()
    precision = sites.precision + _OWN_SD**-2
    own = [
        (tally.log_mu, np.sqrt(1 / (tally.totals + 0.5) + np.exp(log_delta) / tally.cells)),
        ((sites.shift + log_delta.mean(axis=1, keepdims=True) / _OWN_SD**2) / precision, precision**-0.5),
    ]
    mean, dispersion = (
        Summary(
            layer.coefficients[0],
            np.exp(layer.average(np.log(layer.regression.scales(layer.conditional.scores)))),
            *each,
        )
        for layer, each in zip((posterior.mean, posterior.dispersion), own, strict=True)
    )
    return Estimates(
        found, mean, dispersion, np.max(doubts, axis=0), {name: np.full(len(log_delta), np.inf) for name in found}
    )


def _joined(parts: Sequence[Any]) -> Any:
    """Records of the same form for several blocks of genes, as one."""
    first: Any = parts[0]
    if isinstance(first, dict):
        return {name: _joined([part[name] for part in parts]) for name in first}
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    names = [field.name for field in fields(first)] if is_dataclass(first) else first._fields
    return parts[0].__class__(*(_joined([getattr(part, name) for part in parts]) for name in names))


def _ess(draws: NDArray) -> NDArray[np.float64]:
    """Of (chain, draw, gene) values, from how far the means of many short chains agree."""
    chains, length = draws.shape[:2]
    return chains * np.minimum(draws.var(axis=(0, 1)) / draws.mean(axis=1).var(axis=0, ddof=1), length)
