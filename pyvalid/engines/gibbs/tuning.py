"""The proposals and reference values that warm-up fits, and the coordinates that they are fitted in."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from pyvalid.engines.gibbs.proposals import Proposal
from pyvalid.engines.gibbs.state import State
from pyvalid.models.backend.layout import Layout
from pyvalid.models.basics.guess import Guess, delta_information
from pyvalid.models.basics.model import Basics
from pyvalid.models.basics.trend import AnyArray, design_matrix

_BLOCKS = ("genes", "cells", "theta", "level")
# However many cells there are, a few outlying counts can put a moment estimate of log delta this far out.
_MOMENT_ERROR = 0.3


class Tuning(NamedTuple):
    """Proposals are made for the products mu kappa, which the counts pin down whatever the common scale."""

    gene_weight: NDArray
    cell_weight: NDArray
    """Inverse-variance weights, which define the average log mu and log kappa."""
    following: NDArray
    """How closely each gene's log delta follows the trend: 1 where the counts say nothing about it."""
    log_sigma2: NDArray
    """A typical value."""
    beta_directions: NDArray
    """Rows that are uncorrelated changes of beta, one posterior sd long."""
    beta_share: NDArray
    """For each, beta's information with delta integrated out, over that with delta known."""
    genes: Proposal
    cells: Proposal
    theta: Proposal
    level: Proposal

    @classmethod
    def first(cls, guess: Guess, model: Basics, layout: Layout) -> Self:
        """Proposals before any warm-up."""
        state = State.at(guess, model, layout)
        gene_weight, cell_weight = (sd**-2 / (sd**-2).sum() for sd in (guess.mu_sd, guess.kappa_sd))
        weights = layout.by_gene(gene_weight), layout.by_cell(cell_weight)
        tuning = cls(*weights, *_regression_geometry(state, 0.0, *weights, model), *[Proposal.diagonal([], [])] * 4)
        cell_sds = [guess.kappa_sd, np.ones(len(guess.log_nu)), *[guess.nu_sd] * model.spikes]
        sds = (
            [layout.by_gene(sd, 1.0) for sd in (guess.mu_sd, np.hypot(guess.delta_sd, _MOMENT_ERROR))],
            [layout.by_cell(sd, 1.0) for sd in cell_sds],
            [np.ones(len(guess.log_theta))],
            [np.array([(guess.nu_sd**-2).sum() ** -0.5])],
        )
        blocks = zip(_BLOCKS, tuning._coordinates(state, model.spikes), sds, strict=True)
        return tuning._replace(**{name: Proposal.diagonal(centre, sd) for name, centre, sd in blocks})

    def refit(self, history: State, model: Basics) -> Self:
        """Fit to states stacked along a first axis."""
        typical = State(*(values.mean(axis=0, dtype=float) for values in history))
        spread, weights = np.minimum(history.log_delta.var(axis=0), 2), (self.gene_weight, self.cell_weight)
        tuning = type(self)(*weights, *_regression_geometry(typical, spread, *weights, model), *self[-4:])
        # A new ``following`` changes the genes' coordinates, so their old centres must move with it.
        shift = np.subtract(*(each._coordinates(typical, model.spikes)[0] for each in (tuning, self)))
        tuning = tuning._replace(genes=self.genes._replace(centre=self.genes.centre + shift))
        blocks = zip(_BLOCKS, tuning._coordinates(history, model.spikes), strict=True)
        return tuning._replace(**{name: getattr(tuning, name).refit(draws) for name, draws in blocks})

    def average_log_mu(self, state: State) -> AnyArray:
        """The genes' average log mu, with a last axis of length one."""
        return (state.log_mu @ self.gene_weight)[..., None]

    def average_log_kappa(self, state: State) -> AnyArray:
        return (state.log_kappa @ self.cell_weight)[..., None]

    def with_genes(self, change: Callable[[AnyArray], AnyArray]) -> Self:
        """As for a Density."""
        arrays = {name: change(getattr(self, name)) for name in ("gene_weight", "following")}
        return self._replace(**arrays, genes=self.genes.with_units(change))

    def with_cells(self, change: Callable[[AnyArray], AnyArray]) -> Self:
        return self._replace(cell_weight=change(self.cell_weight), cells=self.cells.with_units(change))

    def _coordinates(self, state: State, spikes: bool) -> list[list[AnyArray]]:
        level = self.average_log_mu(state)
        kind = state.log_mu.dtype  # A history's genes are in single precision, which is quicker and is enough.
        genes = gene_coordinates(state, self.average_log_kappa(state).astype(kind), self.following.astype(kind))
        return [genes, cell_coordinates(state, level, spikes), [state.log_theta], [level]]


def gene_coordinates(genes: Any, average_log_kappa: AnyArray, following: AnyArray) -> list[AnyArray]:
    return [genes.log_mu + average_log_kappa, genes.log_delta - following * genes.trend]


def cell_coordinates(cells: Any, average_log_mu: AnyArray, spikes: bool) -> list[AnyArray]:
    return [cells.log_kappa + average_log_mu, cells.s_score, *[cells.log_nu] * spikes]


def _regression_geometry(
    state: State, spread: AnyArray, gene_weight: NDArray, cell_weight: NDArray, model: Basics
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """``following``, ``log_sigma2``, ``beta_directions`` and ``beta_share``, from Fisher information near one state.

    ``spread`` is the variance of each log delta about it.
    """
    priors, genes, kappa = model.priors, gene_weight > 0, np.exp(state.log_kappa[cell_weight > 0])
    if not model.regression:
        return np.zeros(len(genes)), np.array(0.0), np.zeros((0, 0)), np.zeros(0)
    precision = (priors.eta + 1) / (priors.eta + 3) * np.exp(-state.log_sigma2)
    # The t prior hardly holds an outlier, which therefore does not follow the trend.
    precision = precision / (1 + (state.log_delta - state.trend) ** 2 * np.exp(-state.log_sigma2) / priors.eta) ** 2
    delta = np.exp(np.clip(state.log_delta + spread / 2, -50, 50))
    information = delta_information(delta, np.exp(state.log_mu) * kappa.mean(), len(kappa))
    following = genes * precision / (precision + information)
    design = design_matrix(state.log_mu, priors.locations, priors.width) * genes
    ridge = np.eye(priors.k) * np.exp(-state.log_sigma2) / priors.s2_beta
    marginal, conditional = (design * (precision * part) @ design.T + ridge for part in (1 - following, 1))
    share, directions = linalg.eigh(marginal, conditional)
    share = np.maximum(share, 1e-12)
    return following, np.array(state.log_sigma2), directions.T / np.sqrt(share)[:, None], share
