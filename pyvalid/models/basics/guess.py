"""Quick moment estimates of BASiCS's parameters with rough posterior sds, from which every engine can start."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyvalid.data.counts import Counts
from pyvalid.models.basics.density import s_laplace
from pyvalid.models.basics.priors import capture_rates, moments
from pyvalid.models.basics.spec import BasicsSpec
from pyvalid.models.basics.trend import design_matrix
from pyvalid.models.model import Values

_SIGMA2 = 0.5
_SCATTER = 1.5


@dataclass(frozen=True, eq=False)
class Guess:
    """A point in the coordinates of models.basics.density, with the sd of each log. kappa is phi nu."""

    log_mu: NDArray
    log_delta: NDArray
    log_kappa: NDArray
    log_nu: NDArray
    s_score: NDArray
    log_theta: NDArray
    beta: NDArray
    log_sigma2: float
    mu_sd: NDArray
    delta_sd: NDArray
    kappa_sd: NDArray
    nu_sd: NDArray

    @classmethod
    def of(cls, model: BasicsSpec, counts: Counts) -> Self:
        """Estimate from sparse products alone, so the cost follows the number of non-zero counts."""
        priors, n_cells = model.priors, len(counts.cells)
        kappa, mean, delta, weight = moments(counts)
        kappa_sd = np.minimum(np.sqrt(np.maximum(1, 1 / kappa) / (weight @ mean)), 2.0)

        if model.spikes:
            nu, nu_sd = np.log(capture_rates(counts)), np.sqrt(special.polygamma(1, counts.spike_counts.sum(0) + 0.7))
            level = np.log(np.mean(kappa / np.exp(nu)))
        else:
            level = priors.pinned_mean - np.log(mean)[model.pinned(len(mean))].mean()
            nu, nu_sd = np.log(kappa) - level, kappa_sd
        mu = np.log(mean) + level
        log_delta, delta_sd, beta = _shrink(delta, mean, mu, n_cells, model)
        mu_sd = 1 / np.sqrt(n_cells * mean / (1 + np.exp(log_delta) * mean) + 1 / priors.s2_mu)
        rest = np.zeros(n_cells), np.full(len(counts.batches), -1.0), beta, np.log(_SIGMA2)
        return cls(mu, log_delta, np.log(kappa) - level, nu, *rest, mu_sd, delta_sd, kappa_sd, nu_sd)

    def scattered(self, model: BasicsSpec, rng: np.random.Generator) -> Self:
        """A start that is further from the guess than a posterior draw would be, and meets the constraints."""
        mu, delta = rng.normal(self.log_mu, _SCATTER * self.mu_sd), rng.normal(self.log_delta, _SCATTER * self.delta_sd)
        kappa = rng.normal(self.log_kappa, _SCATTER * self.kappa_sd)
        if model.spikes:
            nu = rng.normal(self.log_nu, np.minimum(_SCATTER * self.nu_sd, 0.3))
            excess = np.log(np.mean(np.exp(kappa - nu)))
        else:
            excess = model.priors.pinned_mean - mu[model.pinned(len(mu))].mean()
            nu = kappa - excess
        return replace(
            self,
            log_mu=mu + excess,
            log_delta=delta,
            log_kappa=kappa - excess,
            log_nu=nu,
            s_score=rng.standard_normal(len(nu)),
            log_theta=rng.normal(self.log_theta),
            log_sigma2=rng.normal(self.log_sigma2, 0.5),
        )

    def moved_to(self, values: Values, model: BasicsSpec, counts: Counts) -> Self:
        """The point at given parameter values."""
        positive = [name for name, block in model.parameters.items() if block.positive]
        logs: dict[str, Any] = {f"log_{name}": np.log(values[name], dtype=float) for name in positive}
        centre, sd = s_laplace(
            logs["log_nu"], logs["log_theta"][counts.batch_codes], model.priors.a_s, model.priors.b_s
        )
        cells = {"log_kappa": logs["log_nu"] + logs.pop("log_phi", 0), "s_score": (logs.pop("log_s") - centre) / sd}
        return replace(self, **logs, **cells, beta=values.get("beta", self.beta))


def delta_information(delta: NDArray, mean: NDArray, n_cells: int) -> NDArray:
    """Roughly, the Fisher information about log delta in a gene with this mean count."""
    excess = delta * mean
    return n_cells / 2 * (excess / (1 + excess)) ** 2 / (1 + delta * excess / (1 + excess))


def _shrink(
    moment: NDArray, mean: NDArray, log_mu: NDArray, n_cells: int, model: BasicsSpec
) -> tuple[NDArray, NDArray, NDArray]:
    """log delta, its sd and beta, from moment estimates of delta that may be negative or wild, by Fisher scoring."""
    priors, variance = model.priors, _SIGMA2 if model.regression else model.priors.s2_delta
    design = design_matrix(log_mu, priors.locations, priors.width) if model.regression else np.zeros((0, len(mean)))
    beta, log_delta = np.zeros(len(design)), np.zeros(len(mean))
    for _ in range(12):
        delta = np.exp(log_delta)
        information = delta_information(delta, mean, n_cells)
        noise = np.maximum(1, information**-0.5)
        working = log_delta + np.clip(moment / delta - 1, -2 * noise, noise)
        weight = information / (1 + information * variance)
        ridge = np.eye(len(beta)) / (priors.s2_beta * variance)
        beta = (beta + np.linalg.solve(design * weight @ design.T + ridge, design @ (weight * working))) / 2
        log_delta = beta @ design + weight * variance * (working - beta @ design)
    return log_delta, (information + 1 / variance) ** -0.5, beta
