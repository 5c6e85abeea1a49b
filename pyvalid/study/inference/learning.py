"""Empirical Bayes: the Priors under which the genes' counts are most probable.

Each sweep of expectation propagation is followed by one step of Fisher scoring. Weak penalties hold a prior at its
starting value where the data say nothing about it, as with few genes or one sample a side.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from pyvalid.study.cells.tally import Tally
from pyvalid.study.design.matrix import Design
from pyvalid.study.inference.posterior import start_dispersion, start_mean
from pyvalid.study.inference.propagation import Propagation
from pyvalid.study.model.mixed import Conditional
from pyvalid.study.model.priors import Priors, trend_basis

LEAST_COUNTS = 10
"""A gene with fewer counts in all is neither learned from nor tested."""
_MOST_GENES, _FEWEST_GENES, _MOST_SITES = 2000, 500, 40_000
_MEAN_SWEEPS, _DISPERSION_SWEEPS = 6, 10
_KNOTS, _GRADIENT_STEPS = 8, 8
# The scales that are assumed until the samples show otherwise. With one sample a side they allow for the misfit of
# real counts: random halves of one donor's cells differ by about this much beyond what the likelihood explains.
_MEAN_SCALE, _DISPERSION_SCALE = 0.05, 0.12
# The sd of the genes' log scales starts here, and is learned within these limits.
_USUAL_SPREAD, _SPREADS = 0.5, (0.2, 1.2)
# With one sample a side, a long tail on the scales could explain away any change.
_UNREPLICATED_SPREAD = 0.1
# Penalties, as precisions: on the trend's second differences, on its share, on the shifts and on the scales' terms.
_ROUGHNESS, _SHARE_PENALTY, _SHIFT_PENALTY, _SCALE_PENALTY = 4.0, 4.0, (1.0, 25.0), 16.0
# While learning, changes have a Cauchy prior, so that the genes which do change cannot move the shifts.
_TAIL_FREEDOM, _CHANGE_SD, _LEAST_CHANGE_SD = 1, 0.2, 0.1


@threadpool_limits.wrap(limits=1)  # the products are small, and threads would make the sums depend on the machine
def learn(tally: Tally, design: Design) -> Priors:
    """From up to 2,000 of the genes, evenly spread over the levels of expression."""
    usable = tally.totals.sum(axis=1) >= min(LEAST_COUNTS, tally.totals.sum(axis=1).max())
    ranked = np.flatnonzero(usable)[np.argsort(tally.level[usable], kind="stable")]
    most = np.clip(_MOST_SITES // (len(design.subjects) * len(design.effects) ** 2), _FEWEST_GENES, _MOST_GENES)
    tally = tally.select(ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), most)).round().astype(int)])
    level = tally.level
    priors = _first_guess(tally, design)
    position = priors.position(level)

    mean = start_mean(tally, design, priors, level)
    for sweep in range(_MEAN_SWEEPS):
        mean.sweep()
        if sweep:
            scales, spread = _scale_step(mean, design, position, priors.mean_scales, _MEAN_SCALE)
            priors = replace(priors, mean_scales=scales, mean_spread=spread)
            mean.regression = replace(priors.of_mean(design, level), offset=mean.regression.offset)

    dispersion, log_mu = start_dispersion(tally, design, priors, level, mean), mean.z[0]
    changes, change_sd, own_sd = design.tested, _CHANGE_SD, np.full(len(level), priors.dispersion_sd)
    stated = dispersion.regression
    dispersion.sweep()
    for _ in range(_DISPERSION_SWEEPS):
        dispersion.sweep()
        terms = np.column_stack([position, excess := priors.excess(level, tally.rough_delta)])
        scales = np.column_stack([priors.dispersion_scales, priors.scale_rise])
        scales, spread = _scale_step(dispersion, design, terms, scales, _DISPERSION_SCALE)
        normal = Conditional(stated, dispersion.average_sites(), dispersion.centre)
        estimate, variance = dispersion.coefficients
        intercept = normal.coefficients[:, 0], normal.covariance[:, 0, 0]
        priors = replace(
            _offset_step(normal, priors, level, log_mu),
            dispersion_scales=scales[:, :-1],
            scale_rise=scales[:, -1],
            dispersion_spread=spread,
            residual_sd=max(0.2, priors.residual_sd * _sd_step(*intercept, priors.residual_sd)),
            slope_sd=np.clip(priors.slope_sd * _sd_step(estimate[:, -1], variance[:, -1], priors.slope_sd), 0.1, 1),
        )
        stated = priors.of_dispersion(design, level, log_mu, tally.log_diluted, tally.rough_delta)
        if len(design.levels) > 1:
            unit = design.correlation[1, 1]
            estimate, variance = estimate[:, changes] / np.sqrt(unit), variance[:, changes] / unit
            change_sd = np.clip(change_sd * _sd_step(estimate, variance, own_sd[:, None]), _LEAST_CHANGE_SD, 1)
            squares = (estimate**2 + variance).mean(axis=1)
            own_sd = np.sqrt((_TAIL_FREEDOM * change_sd**2 + squares) / (_TAIL_FREEDOM + 1))
            covariance = stated.covariance.copy()
            covariance[:, changes, changes] *= (own_sd[:, None, None] / priors.dispersion_sd) ** 2
            stated = replace(stated, covariance=covariance)
        # The scales must be learned from how the samples differ. They rise with a gene's excess, and where samples are
        # few they would otherwise explain that very excess away. So here the intercept is free to take it.
        covariance = stated.covariance.copy()
        covariance[:, 0, 0] += (2 * excess.clip(0)) ** 2
        dispersion.regression = replace(stated, covariance=covariance)
    return replace(priors, information=dispersion.at_typical_scales().weights.mean(axis=0).clip(1e-6))


def _first_guess(tally: Tally, design: Design) -> Priors:
    level, effects = tally.level, len(design.effects)
    knots = np.linspace(level.min() - 0.1, level.max() + 0.1, _KNOTS)
    basis, log_delta = trend_basis(level, knots), np.log(tally.rough_delta.clip(0.05, 50))
    spread = np.full(effects, _USUAL_SPREAD if design.freedom[0] else _UNREPLICATED_SPREAD)
    return Priors(
        knots=knots,
        trend=np.linalg.solve(basis.T @ basis + _trend_penalty(), basis.T @ log_delta),
        level_range=np.array([np.quantile(level, 0.01), level.mean(), np.quantile(level, 0.99), max(level.std(), 0.5)]),
        shifts=np.zeros((2, len(design.subjects))),
        mean_scales=np.tile([np.log(_MEAN_SCALE * (3 if design.freedom[0] else 1)), 0, 0], (effects, 1)),
        depth=np.log(tally.exposure / tally.cells),
        mean_spread=spread,
        dispersion_scales=np.tile([np.log(_DISPERSION_SCALE), 0, 0], (effects, 1)),
        dispersion_spread=spread,
        scale_rise=np.zeros(effects),
    )


def _trend_penalty() -> NDArray[np.float64]:
    bends = np.diff(np.eye(_KNOTS), 2, axis=0)
    return _ROUGHNESS * bends.T @ bends + 0.01 * np.eye(_KNOTS)


def _sd_step(mean: NDArray, variance: NDArray, sd: NDArray | float) -> float:
    """The factor by which to change the sd of a centred Normal prior, given each gene's posterior under it."""
    informed = (1 - variance / sd**2).clip(0, 1)
    step = ((mean**2 + variance) / sd**2 - 1).sum() / (2 * (informed**2).sum() + 10)
    return float(np.exp(step.clip(-0.4, 0.4)))


def _scale_step(
    propagation: Propagation, design: Design, position: NDArray, scales: NDArray, usual: float
) -> tuple[NDArray, NDArray]:
    """Move the prior on each scale towards where the genes' scores have a mean of 0 and a variance of 1.

    The median of log tau is P t, for a gene's ``position`` P. If its score has the posterior mean m and variance v, its
    log evidence has the slope P m / spread in t, and the information P P' (1 - v) / spread^2.
    """
    scales, spread = scales.copy(), propagation.regression.spread.copy()
    means, variances = propagation.moments(propagation.conditional.scores)
    others = np.arange(position.shape[1]) > 0
    penalty, start = np.where(others, _SCALE_PENALTY, 1.0), np.where(others, 0, np.log(usual))
    for effect in np.flatnonzero(design.freedom):
        mean, variance = means[:, effect], variances[:, effect]
        information = (position.T * (1 - variance).clip(0.02, 1)) @ position / spread[effect] ** 2 + np.diag(penalty)
        slope = position.T @ mean / spread[effect] - penalty * (scales[effect] - start)
        step = np.linalg.solve(information, slope)
        scales[effect] += step / max(1, np.abs(position @ step).max() / 0.7)
        scales[effect, 0] = max(scales[effect, 0], np.log(usual / 3))
        spread[effect] = np.clip(spread[effect] * _sd_step(mean - mean.mean(), variance, 1.0), *_SPREADS)
    return scales, spread


def _offset_step(normal: Conditional, priors: Priors, level: NDArray, log_mu: NDArray) -> Priors:
    """Newton's step for the trend and its share, and one for the shifts.

    Each term t moves the offset of log delta along some direction D. With g and C the slope and the curvature of a
    gene's log evidence in that offset, and Q the penalty, the step is (sum D' C D + Q)^-1 (sum D' g - Q t).
    """
    slope = normal.slope
    across = trend_basis(level, priors.knots)[..., None]
    within = trend_basis(log_mu, priors.knots).mT - across
    directions = np.concatenate([across + priors.trend_share * within, priors.trend[None] @ within], axis=1)
    penalty = np.pad(_trend_penalty(), (0, 1))
    penalty[-1, -1] = _SHARE_PENALTY
    pull = np.matvec(directions, slope).sum(axis=0) - penalty @ np.append(priors.trend, priors.trend_share - 1)
    information = (directions @ normal.curvature(directions).mT).sum(axis=0) + penalty
    share = np.clip(priors.trend_share + np.linalg.solve(information, pull)[-1], -1.5, 1.5)
    step = np.linalg.solve(information[:-1, :-1], pull[:-1] - information[:-1, -1] * (share - priors.trend_share))
    shifts = _shift_step(normal, slope, priors.position(level)[:, :2], priors.shifts)
    return replace(
        priors,
        trend=priors.trend + step.clip(-1, 1),
        trend_covariance=np.linalg.inv(information)[:-1, :-1],
        trend_share=float(share),
        shifts=priors.shifts + shifts / max(1, np.abs(shifts).max() / 0.5),
    )


def _shift_step(normal: Conditional, slope: NDArray, position: NDArray, shifts: NDArray) -> NDArray[np.float64]:
    """The shifts sum to 0 over the samples. Conjugate gradients solve for them in time proportional to the samples."""
    penalty = np.array(_SHIFT_PENALTY)[:, None]

    def centred(values: NDArray) -> NDArray[np.float64]:
        return values - values.mean(axis=1, keepdims=True)

    diagonal = position.T**2 @ normal.weights + penalty
    left = centred(position.T @ slope - penalty * shifts)
    step, direction, before = np.zeros_like(shifts), np.zeros_like(shifts), 1.0
    for _ in range(_GRADIENT_STEPS):
        scaled = centred(left / diagonal)
        if (size := (left * scaled).sum()) < 1e-3:  # about twice the log evidence that is left to gain
            break
        direction, before = scaled + size / before * direction, size
        bent = centred(position.T @ normal.curvature((position @ direction)[:, None])[:, 0] + penalty * direction)
        length = size / (direction * bent).sum()
        step, left = step + length * direction, left - length * bent
    return step
