"""The three tests of every gene in one group of cells, as plain arrays that a checkpoint can keep."""

import json
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyvalid.analysis.calls import MIN_ESS, efdr
from pyvalid.analysis.calls.changes import QUANTITIES, Thresholds
from pyvalid.analysis.compare.noise import depth_allowance, overall_changes
from pyvalid.analysis.compare.responses import Widening, has_own_slopes
from pyvalid.study.cells.passes import Tallied
from pyvalid.study.cells.tally import Tally
from pyvalid.study.design.matrix import Design
from pyvalid.study.inference import change_prior as prior
from pyvalid.study.inference.estimates import Estimates, estimate
from pyvalid.study.inference.learning import LEAST_COUNTS, learn
from pyvalid.study.inference.marginals import Contrast, Marginals
from pyvalid.study.inference.posterior import Posterior
from pyvalid.study.model.priors import Priors, departure
from pyvalid.support.errors import InputError

COLUMNS = ("first", "second", "change", "low", "high", "tail_prob", "prob")
FEW_COUNTS = f"fewer than {LEAST_COUNTS} counts in all"
LEAST_GENES = 10
EVIDENCE_WEIGHT = {"mean": 0.9, "dispersion": 0.94, "residual": 0.94}
"""The power to which a gene's likelihood of a change is raised before it is called.

At 1 the false share of real lists averages just under the EFDR, so nearly half of them exceed it. This is the margin.
It is wider for the mean, where it costs almost no power.
"""
_QUANTILES = np.array([0.5, 0.025, 0.975])
_RELABELLED_GENES = 500


@dataclass(frozen=True, kw_only=True)
class Testing:
    """How genes are tested. ``compare`` describes the fields."""

    thresholds: Thresholds = field(default_factory=Thresholds)
    change_prior: str = "learned"
    chosen: NDArray[np.bool_] | None = None
    relabellings: int = 0
    min_ess: float = MIN_ESS
    seed: int = 0


class Measures(NamedTuple):
    """Changes are natural logs. A contrast is a level other than the reference, and a test one of QUANTITIES."""

    values: NDArray[np.float64]
    """(contrast, test, column, gene), with the COLUMNS."""
    reasons: NDArray[np.str_]
    """The distinct reasons for not testing a gene, among them the empty one."""
    reason: NDArray[np.intp]
    """(contrast, test, gene) positions in ``reasons``."""
    noise: NDArray[np.float64]
    """(contrast, 3): the change in the samples' shifts, and the ends of its interval."""
    shift_errors: NDArray[np.float64]
    cells: NDArray[np.intp]
    exposure: NDArray[np.float64]
    own: NDArray[np.float32]
    """(4, gene, sample): each sample's own log mu, its sd, its own log delta and its sd."""
    genes: NDArray[np.float64]
    """(quantity, gene): log mu, log delta, the scales of both, the diagnostic and the ESS of a rerun."""
    set_aside: NDArray[np.int32]
    """(stray count, 4): gene, cell, count and cap."""
    relabelled: NDArray[np.intp]
    """(labelling, test) numbers of calls, the real labelling first."""
    relabelled_genes: NDArray[np.intp]
    """The genes among which those were counted."""
    priors: NDArray[np.str_]
    """As JSON."""


def measure(tallied: Tallied, design: Design, testing: Testing) -> Measures:
    """Learn the priors, then test each gene. It reads no cell, so another ``design`` of the same samples is cheap."""
    whole = tallied.tally
    usable = np.flatnonzero(whole.totals.sum(axis=1) >= LEAST_COUNTS)
    if len(usable) < LEAST_GENES:
        raise InputError(
            f"Only {len(usable)} genes have {LEAST_COUNTS} counts, and the priors are learned from at least "
            f"{LEAST_GENES}. Give all the genes, and name those to test with `genes`."
        )
    tally, priors = whole.select(usable), learn(whole, design)
    chosen = np.ones(len(usable), bool) if testing.chosen is None else testing.chosen[usable]
    tested = _test(tally, design, priors, testing, chosen, rerun=True)
    found, level = tested.estimates, tally.level

    def spread(values: NDArray, fill: object = np.nan) -> NDArray:
        """Along the last axis, from the usable genes to all."""
        full = np.full((*values.shape[:-1], len(whole.totals)), fill, values.dtype)
        full[..., usable] = values
        return full

    reasons = np.array(sorted({*tested.reasons.ravel(), FEW_COUNTS}), dtype=str)
    own = spread(np.array([*found.mean[2:], *found.dispersion[2:]], np.float32).mT).mT
    log_mu = level + found.mean.coefficients[:, 0]
    log_delta = _log_delta(
        priors, level, log_mu[:, None], found.dispersion.coefficients, np.eye(design.matrix.shape[1])[:1]
    )
    ess = np.min([*found.ess.values()], axis=0)
    few = np.linspace(0, len(usable) - 1, min(len(usable), _RELABELLED_GENES)).round().astype(int)
    others = design.relabellings(testing.relabellings, np.random.default_rng(testing.seed))
    calls = [_test(tally.select(few), other, priors, testing, chosen[few], rerun=False).called for other in others]
    return Measures(
        values=spread(tested.values),
        reasons=reasons,
        reason=spread(reasons.searchsorted(tested.reasons.astype(str)), reasons.searchsorted(FEW_COUNTS)),
        noise=tested.noise,
        shift_errors=tested.shift_errors,
        cells=whole.cells,
        exposure=whole.exposure,
        own=own,
        genes=spread(
            np.vstack([log_mu, log_delta.T, found.mean.scales.T, found.dispersion.scales.T, found.doubt, ess])
        ),
        set_aside=tallied.set_aside.to_numpy(np.int32),
        relabelled=np.array([each.sum(axis=(0, 2)) for each in [tested.called[..., few], *calls]]),
        relabelled_genes=usable[few],
        priors=np.array(json.dumps(priors.describe())),
    )


class _Tested(NamedTuple):
    values: NDArray[np.float64]
    reasons: NDArray[np.object_]
    called: NDArray[np.bool_]
    noise: NDArray[np.float64]
    shift_errors: NDArray[np.float64]
    estimates: Estimates


def _test(tally: Tally, design: Design, priors: Priors, testing: Testing, chosen: NDArray, *, rerun: bool) -> _Tested:
    found = estimate(tally, design, priors, _contrasts, seed=testing.seed, min_ess=testing.min_ess, rerun=rerun)
    level, rule, profiles = tally.level, testing.thresholds.rule, design.profiles
    errors = (1 / (found.dispersion.own_sd**2 + found.dispersion.scales[:, :1] ** 2)).sum(axis=0) ** -0.5
    # The change that all genes share, for the average gene and along the levels of expression.
    shared = np.array([overall_changes(design, shifts, errors, _QUANTILES) for shifts in priors.shifts])
    if has_own_slopes(design):
        found = _widened(found, design, priors, level)
        growth = Widening.of(design, priors.shifts[:1], errors[None] ** 2).of_interval()
        shared[0] += (growth - 1) * (shared[0] - shared[0, :, :1])
    shared[0, :, 1:] += depth_allowance(design, tally.exposure / tally.cells)
    estimated, sure = (priors.position(level)[:, :2] @ each for each in (shared[..., 0], np.clip(0, *shared.T[1:].mT)))
    log_mu = level[:, None] + found.mean.coefficients @ profiles.T
    log_delta = _log_delta(priors, level, log_mu, found.dispersion.coefficients, profiles)
    log_delta += np.pad(estimated, ((0, 0), (1, 0))) + (estimated @ profiles[0, 1 : len(profiles)])[:, None]
    at_levels = np.exp(log_mu), np.exp(log_delta), found.dispersion.coefficients[:, :-1] @ profiles.T

    shape, detected = (len(profiles) - 1, len(QUANTITIES), len(level)), tally.detected
    values, reasons, called = (
        np.empty((*shape[:2], len(COLUMNS), shape[2])),
        np.empty(shape, object),
        np.zeros(shape, bool),
    )
    for contrast in range(shape[0]):
        rare = efdr.too_rare(np.minimum(*(detected[:, side].sum(axis=1) for side in design.sides(contrast + 1))))
        for place, (test, fold) in enumerate(testing.thresholds.folds.items()):
            marginal, shift, sure_shift = found.marginals[contrast + 1, test], 0.0, 0.0
            unmixed = efdr.LOW_ESS, found.ess[contrast + 1, test] < testing.min_ess
            obstacles = [unmixed] if test == "mean" else [rare, unmixed]
            if test == "dispersion":
                # An error in the shared change would be common to all genes, so calls count only its sure part.
                shift, sure_shift = estimated[:, contrast], sure[:, contrast].copy()
                # Nor do they count what a change in mean brings, further than that change is sure.
                brought = marginal.centre - found.marginals[contrast + 1, "residual"].centre
                doubtful = brought * _doubtful_share(*values[contrast, 0, 2:5])
                sure_shift -= doubtful.clip(np.minimum(marginal.centre, 0), np.maximum(marginal.centre, 0))
                obstacles.append((efdr.MEAN_DIFFERS, called[contrast, 0]))
            change, low, high = marginal.shifted(shift).quantiles(_QUANTILES).T
            usable = efdr.reasons(obstacles) == ""
            weight = EVIDENCE_WEIGHT[test] if testing.change_prior == "learned" else None
            tail, prob = _probabilities(marginal.shifted(sure_shift), change, np.log(fold), usable, weight)
            reason = reasons[contrast, place] = efdr.reasons([(efdr.UNCHOSEN, ~chosen), *obstacles])
            sides = at_levels[place][:, contrast + 1], at_levels[place][:, 0]
            values[contrast, place] = *sides, change, low, high, tail, prob
            if test != "mean":  # the estimates would be the prior's
                values[contrast, place][:, rare[1]] = np.nan
            called[contrast, place] = rule.call(np.where(reason == "", prob, np.nan)).called
    return _Tested(values, reasons, called, shared[0], errors, found)


def _widened(found: Estimates, design: Design, priors: Priors, level: NDArray) -> Estimates:
    """With each test of a quantity allowing for subjects that respond to it in their own ways."""
    mean, marginals = found.mean, {}
    log_delta = found.dispersion.own - priors.shift(level)
    tested = {"mean": mean.own, "dispersion": log_delta, "residual": log_delta - priors.expected(level, mean.own)}
    for test, own in tested.items():
        layer = mean if test == "mean" else found.dispersion
        widening = Widening.of(design, own, layer.own_sd**2 + layer.scales[:, :1] ** 2)
        marginals[1, test] = found.marginals[1, test].widened(*widening)
    return replace(found, marginals=marginals)


def _doubtful_share(change: NDArray, low: NDArray, high: NDArray) -> NDArray[np.float64]:
    """The share of a change that lies beyond the end of its interval nearer 0. It is 1 if the interval holds 0."""
    return 1 - np.divide(np.clip(0, low, high), change, out=np.zeros_like(change), where=change != 0)


def _log_delta(priors: Priors, level: NDArray, log_mu: NDArray, coefficients: NDArray, rows: NDArray) -> NDArray:
    """(gene, row): log delta without the shifts, in a sample that has that row of X and that log mu."""
    own = coefficients[:, :-1] @ rows.T + coefficients[:, -1:] * departure(log_mu - level[:, None])
    return priors.expected(level, log_mu) + own


def _contrasts(posterior: Posterior) -> dict[tuple[int, str], Contrast]:
    """For each level but the reference, its change in log mu, in log delta without the shifts, and in residual."""
    profiles, level = posterior.design.profiles, posterior.level
    log_mu = level[:, None] + posterior.mean.coefficients[0] @ profiles.T
    expected, departed, wanted = posterior.priors.expected(level, log_mu), departure(log_mu - level[:, None]), {}
    for at in range(1, len(profiles)):
        change = profiles[at] - profiles[0]
        with_slope = np.column_stack([np.tile(change, (len(level), 1)), departed[:, at] - departed[:, 0]])
        wanted[at, "mean"] = Contrast("mean", change)
        wanted[at, "dispersion"] = Contrast("dispersion", with_slope, expected[:, at] - expected[:, 0])
        wanted[at, "residual"] = Contrast("dispersion", np.append(change, 0))
    return wanted


def _probabilities(
    marginal: Marginals, change: NDArray, threshold: float, usable: NDArray, weight: float | None
) -> tuple[NDArray, NDArray]:
    """``tail_prob``, and ``prob``: that of a change beyond the threshold, in the direction estimated.

    With the ``weight`` of the evidence, ``prob`` is under the prior learned from the ``usable`` genes.
    """
    down, not_up = marginal.below(np.array([-threshold, threshold])).T
    tail = down + 1 - not_up if threshold else np.abs(1 - 2 * down)
    prob = np.where(change > 0, 1 - not_up, down)
    if weight and usable.any():
        edges = prior.interval_edges(threshold)
        weighed = replace(marginal, log_density=weight * marginal.log_density, prior_sd=marginal.prior_sd / weight**0.5)
        posterior = prior.change_posterior(weighed.likelihood(edges)[usable], edges)
        prob[usable] = np.where(change[usable] > 0, *prior.beyond(posterior, edges, threshold))
    return tail.clip(0, 1), prob.clip(0, 1)
