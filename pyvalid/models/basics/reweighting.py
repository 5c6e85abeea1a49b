"""Importance weights, gene by gene, that turn a posterior of BASiCS into that under other priors on the genes.

Given what they share, genes are independent. A draw of gene i, made under the prior p with the shared values h, is
therefore a draw under the prior p' with the shared values h' once it has the weight

    w_i = p'(mu_i, delta_i | h') / p(mu_i, delta_i | h).

The shared values respond to the new prior too, by many times their own sds. So h' is each draw's h moved by one
``Response``: the one that gives each shared parameter's score the mean that it had before, which is about 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from pyvalid.data.counts import Counts
from pyvalid.models.basics.spec import BasicsSpec
from pyvalid.models.basics.trend import design_matrix, trend
from pyvalid.models.model import Reweighting, Values

# These priors act through the cells, or on every gene at once.
_NEED_A_FIT = ("p_phi", "a_s", "b_s", "a_theta", "b_theta", "constraint")
# The response is a sum over the genes, so the more genes there are, the fewer draws it needs.
_VALUES_FOR_RESPONSE, _LEAST_DRAWS = 200_000, 40


class Response(NamedTuple):
    """How the shared parameters move."""

    log_scale: float
    """mu is multiplied by exp of this, and nu and s are divided by it, which leaves the genes' likelihood as it is."""
    tilt: float
    """The change in the Lagrange multiplier that pins the mean of log mu, where there are no spike-ins."""
    log_sigma2: float
    beta: NDArray

    @classmethod
    def of(cls, flat: NDArray) -> "Response":
        return cls(flat[0], flat[1], flat[2], flat[3:])


@dataclass(frozen=True, eq=False)
class _Genes:
    """Draws of some genes, as (draw, gene), and of the regression, as (draw, 1) and (draw, coefficient).

    With the regression only ``epsilon`` is needed, and without it only ``log_delta``.
    """

    which: slice
    log_mu: NDArray
    log_delta: NDArray
    epsilon: NDArray
    sigma2: NDArray
    beta: NDArray


def reweighting(model: BasicsSpec, other: BasicsSpec, draws: Values, counts: Counts) -> Reweighting | None:
    """From ``draws`` (draw, ...) of ``model`` to the posterior of ``other``, or None if that takes a fit."""
    ours, theirs = (
        [each.spikes, each.regression, each.unpinned, *(getattr(each.priors, name) for name in _NEED_A_FIT)]
        for each in (model, other)
    )
    if not all(map(np.array_equal, ours, theirs)):
        return None
    change = _PriorChange(model, other, draws, counts)
    response = change.response()
    return None if response is None else lambda genes: change.apply(response, genes)


class _PriorChange:
    """One posterior's draws, with the model that they belong to and the model that they are to stand for."""

    def __init__(self, model: BasicsSpec, other: BasicsSpec, draws: Values, counts: Counts) -> None:
        self.model, self.other, self.draws = model, other, draws
        self.pinned = model.pinned(len(counts.genes)) & (not model.spikes)
        self.old_centre, self.new_centre = self._centre(model), self._centre(other)
        # Along the common scale c, the spike-ins' likelihood and the prior on s add a c - stiffness exp(-c).
        totals = {name: draws[name].sum(axis=1, dtype=float).mean() for name in ("nu", "s")}
        self.stiffness = model.spikes * counts.molecules.sum() * totals["nu"] + model.priors.b_s * totals["s"]
        bases = [(*each.priors.locations, each.priors.width) if each.regression else () for each in (model, other)]
        self.same_bases = bases[0] == bases[1]
        self.beta = draws["beta"].astype(float) if model.regression else np.zeros((len(draws["mu"]), 0))
        self.new_beta = self.beta if self.same_bases else self.beta @ self._projection()

    def apply(self, response: Response, which: slice) -> tuple[NDArray, Values]:
        """The log weights of these genes' draws, and the draws as the response moves them."""
        genes = self._genes(slice(None), which)
        moved = {"mu": self.draws["mu"][:, which] * np.exp(response.log_scale), "delta": self.draws["delta"][:, which]}
        change: NDArray | float = 0.0
        if self.model.regression:
            if self.same_bases:
                change = _trend(self.model, genes.log_mu, response.beta[None])
            else:
                change = _trend(self.other, genes.log_mu, self.new_beta + response.beta)
                change -= _trend(self.model, genes.log_mu, self.beta)
            moved["epsilon"] = self.draws["epsilon"][:, which] - change
        old = _log_prior(self.model, self.old_centre, genes)
        return self._log_prior(_moved(genes, response, change, genes.beta), response) - old, moved

    def response(self) -> Response | None:
        """Solve the score equations, or give None if they have no solution near by."""
        size, n_genes = self.draws["mu"].shape
        rows = np.unique(np.linspace(0, size - 1, max(_LEAST_DRAWS, _VALUES_FOR_RESPONSE // n_genes)).astype(int))
        equations = self._equations(rows)
        found = optimize.root(equations, np.zeros(3 + self.new_beta.shape[1]), options={"xtol": 1e-4, "factor": 0.5})
        return Response.of(found.x) if np.abs(found.fun).max() < 1e-4 else None

    def _equations(self, rows: NDArray) -> Callable[[NDArray], NDArray]:
        """The change in each mean score, for each gene, as a function of the response."""
        genes = self._genes(rows, slice(None))
        old_design = _design(self.model, genes.log_mu)
        design = old_design if self.same_bases else _design(self.other, genes.log_mu)
        beta, old = self.new_beta[rows], _log_prior(self.model, self.old_centre, genes)
        rebased = np.einsum("dk,kdg->dg", beta, design) - np.einsum("dk,kdg->dg", genes.beta, old_design)
        before = self._scores(self.model, self.old_centre, genes, old_design, np.full(old.shape, 1 / len(rows)))
        if not self.same_bases:
            before = np.r_[before[:3], np.zeros(len(design))]

        def equations(flat: NDArray) -> NDArray:
            response = Response.of(flat)
            moved = _moved(genes, response, rebased + np.tensordot(response.beta, design, 1), beta + response.beta)
            weights = special.softmax(self._log_prior(moved, response) - old, axis=0)
            change = self._scores(self.other, self.new_centre, moved, design, weights) - before
            change[0] += self.pinned.sum() * response.tilt + self.stiffness * np.expm1(-response.log_scale)
            # A part of the response that this variant lacks stays at 0.
            change[1] += self.model.spikes * response.tilt
            change[2] += (not self.model.regression) * response.log_sigma2
            return change / len(self.pinned)

        return equations

    def _scores(self, model: BasicsSpec, centre: NDArray, genes: _Genes, design: NDArray, weights: NDArray) -> NDArray:
        """The mean derivatives of the log prior with respect to each part of a Response, in its order."""
        priors, log_mu = model.priors, (weights * genes.log_mu).sum(axis=0)
        scale, tilt = -(log_mu - centre).sum() / priors.s2_mu, log_mu[self.pinned].sum()
        if not model.regression:
            return np.array([scale, tilt, 0.0])
        pull = weights * (priors.eta + 1) * genes.epsilon / (priors.eta * genes.sigma2 + genes.epsilon**2)
        shrinkage = genes.beta / (genes.sigma2 * priors.s2_beta)
        squares = np.vdot(pull, genes.epsilon) + np.vdot(shrinkage, genes.beta) / len(weights)
        own = (priors.b_sigma2 / genes.sigma2).mean() - priors.a_sigma2
        log_sigma2 = (squares - len(log_mu) - priors.k) / 2 + own
        return np.r_[scale, tilt, log_sigma2, np.tensordot(design, pull, 2) - shrinkage.mean(axis=0)]

    def _log_prior(self, moved: _Genes, response: Response) -> NDArray:
        return _log_prior(self.other, self.new_centre, moved) + response.tilt * self.pinned[moved.which] * moved.log_mu

    def _genes(self, rows: slice | NDArray, which: slice) -> _Genes:
        """A value that the engine left out, as BASiCS does for a rare gene's delta, counts as 0 here."""
        log_mu = np.log(self.draws["mu"][rows, which], dtype=float)
        log_delta, epsilon, sigma2 = np.zeros(1), np.zeros(1), np.ones(1)
        if self.model.regression:
            epsilon, sigma2 = self.draws["epsilon"][rows, which].astype(float), self.draws["sigma2"][rows, None]
        else:
            log_delta = np.log(self.draws["delta"][rows, which], dtype=float)
        log_mu, log_delta, epsilon = (np.where(np.isnan(each), 0, each) for each in (log_mu, log_delta, epsilon))
        return _Genes(which, log_mu, log_delta, epsilon, sigma2.astype(float), self.beta[rows])

    def _centre(self, model: BasicsSpec) -> NDArray:
        """Each gene's prior mean of log mu, given the constraint."""
        centre = np.full(len(self.pinned), model.priors.mu_mu)
        if self.pinned.any():
            centre[self.pinned] += model.priors.pinned_mean - centre[self.pinned].mean()
        return centre

    def _projection(self) -> NDArray:
        """The matrix that takes the coefficients of a trend to those of the nearest trend in the other bases."""
        typical = np.nan_to_num(np.log(self.draws["mu"].mean(axis=0, dtype=float)))[None]
        old, new = (_design(each, typical)[:, 0] for each in (self.model, self.other))
        return np.linalg.solve(new @ new.T + np.eye(len(new)) / self.other.priors.s2_beta, new @ old.T).T


def _moved(genes: _Genes, response: Response, change_of_trend: NDArray | float, beta: NDArray) -> _Genes:
    log_mu, sigma2 = genes.log_mu + response.log_scale, genes.sigma2 * np.exp(response.log_sigma2)
    return _Genes(genes.which, log_mu, genes.log_delta, genes.epsilon - change_of_trend, sigma2, beta)


def _log_prior(model: BasicsSpec, centre: NDArray, genes: _Genes) -> NDArray:
    """log p(log mu, log delta | shared values) for each draw and gene, up to a constant."""
    priors, log_delta = model.priors, genes.log_delta
    total = (genes.log_mu - centre[genes.which]) ** 2 / (-2 * priors.s2_mu)
    if model.regression:
        tail = np.log1p(genes.epsilon**2 / (priors.eta * genes.sigma2))
        return total - (np.log(genes.sigma2) + (priors.eta + 1) * tail) / 2
    normal = -(log_delta**2 / priors.s2_delta + np.log(2 * np.pi * priors.s2_delta)) / 2
    scaled = log_delta + np.log(priors.b_delta)
    gamma = priors.a_delta * scaled - np.exp(scaled) - special.gammaln(priors.a_delta)
    with np.errstate(divide="ignore"):
        return total + np.logaddexp(np.log1p(-model.contamination) + normal, np.log(model.contamination) + gamma)


def _design(model: BasicsSpec, log_mu: NDArray) -> NDArray:
    """(coefficient, draw, gene), with no coefficients if the model has no regression."""
    if not model.regression:
        return np.zeros((0, *log_mu.shape))
    return design_matrix(log_mu.ravel(), model.priors.locations, model.priors.width).reshape(-1, *log_mu.shape)


def _trend(model: BasicsSpec, log_mu: NDArray, beta: NDArray) -> NDArray:
    """``log_mu`` is (draw, gene), and ``beta`` (draw, coefficient)."""
    return trend(log_mu, beta.T[:, :, None], model.priors.locations, model.priors.width)
