"""The sampler's state, and the way to and from the model's parameters."""

from typing import NamedTuple, Self

import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.models.backend.layout import Layout
from pyvalid.models.basics.density import s_laplace
from pyvalid.models.basics.guess import Guess
from pyvalid.models.basics.model import Basics
from pyvalid.models.basics.trend import AnyArray, trend
from pyvalid.models.model import Values

# delta is stored as float32. Beyond this its exact value is still in epsilon, and no longer affects the counts.
_LOG_FLOAT32 = 87.0
_LOG_FLOAT64 = 700.0


class State(NamedTuple):
    """The parameters in the coordinates of models.basics.density, in a Layout's slots."""

    log_mu: AnyArray
    log_delta: AnyArray
    trend: AnyArray
    """The regression at the current mu and beta, or zeros."""
    log_kappa: AnyArray
    """kappa is phi nu, or nu itself without spike-ins."""
    log_nu: AnyArray
    s_score: AnyArray
    """The z-score of log s under a Laplace approximation to its conditional given nu and theta."""
    log_theta: AnyArray
    beta: AnyArray
    log_sigma2: AnyArray

    @classmethod
    def at(cls, point: Guess, model: Basics, layout: Layout) -> Self:
        priors, mu = model.priors, layout.by_gene(point.log_mu)
        fitted = trend(mu, point.beta, priors.locations, np.float64(priors.width)) if model.regression else 0 * mu
        cells = (layout.by_cell(values) for values in (point.log_kappa, point.log_nu, point.s_score))
        return cls(
            mu,
            layout.by_gene(point.log_delta),
            fitted,
            *cells,
            point.log_theta,
            point.beta,
            np.float64(point.log_sigma2),
        )  # type: ignore[call-arg]

    def values(self, model: Basics, counts: Counts, layout: Layout) -> Values:
        """The model's parameters, from states stacked along a first axis."""
        mu, delta = (layout.of_genes(values, len(counts.genes)) for values in self[:2])
        kappa, nu, score = (values[:, layout.slot] for values in (self.log_kappa, self.log_nu, self.s_score))
        centre, sd = s_laplace(nu, self.log_theta[:, counts.batch_codes], model.priors.a_s, model.priors.b_s)
        logs = {
            "phi": kappa - nu,
            "nu": nu,
            "s": centre + sd * score,
            "theta": self.log_theta,
            "sigma2": self.log_sigma2,
        }
        values = {name: np.exp(np.maximum(block, -_LOG_FLOAT64)) for name, block in logs.items()} | {
            "mu": np.exp(mu),
            "delta": np.exp(np.clip(delta, -_LOG_FLOAT32, _LOG_FLOAT32)),
            "beta": self.beta,
        }
        values = dict(model.completed(values, counts))
        if model.regression and (cut := np.abs(delta) > _LOG_FLOAT32).any():
            values["epsilon"][cut] = (delta - layout.of_genes(self.trend, len(counts.genes)))[cut]
        return {name: values[name] for name in model.parameters}
