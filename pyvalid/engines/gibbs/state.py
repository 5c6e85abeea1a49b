"""The sampler's state, and the way to and from the model's parameters."""

from typing import NamedTuple, Self

import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.models.basics.density import s_laplace
from pyvalid.models.basics.guess import Guess
from pyvalid.models.basics.model import Basics
from pyvalid.models.basics.trend import AnyArray, trend
from pyvalid.models.layout import Layout
from pyvalid.models.model import Values

# delta is stored as float32. Beyond this its exact value is still in epsilon, and no longer affects the counts.
_LOG_FLOAT32 = 87.0
_LOG_FLOAT64 = 700.0


class State(NamedTuple):
    """Positive parameters are on the log scale and s is its z-score (see models.density), in a Layout's slots."""

    mu: AnyArray
    delta: AnyArray
    trend: AnyArray
    """The regression at the current mu and beta, or zeros."""
    kappa: AnyArray
    """phi nu, or nu itself without spike-ins."""
    nu: AnyArray
    s: AnyArray
    theta: AnyArray
    beta: AnyArray
    sigma2: AnyArray

    @classmethod
    def at(cls, point: Guess, model: Basics, layout: Layout) -> Self:
        priors, mu = model.priors, layout.by_gene(point.mu)
        fitted = trend(mu, point.beta, priors.locations, np.float64(priors.width)) if model.regression else 0 * mu
        cells = (layout.by_cell(values) for values in (point.kappa, point.nu, point.s_score))
        return cls(mu, layout.by_gene(point.delta), fitted, *cells, point.theta, point.beta, np.float64(point.sigma2))  # type: ignore[call-arg]

    def values(self, model: Basics, counts: Counts, layout: Layout) -> Values:
        """The model's parameters, from states stacked along a first axis."""
        genes = slice(len(counts.genes))
        kappa, nu, score = (values[:, layout.slot] for values in (self.kappa, self.nu, self.s))
        centre, sd = s_laplace(nu, self.theta[:, counts.batch_codes], model.priors.a_s, model.priors.b_s)
        logs = {"phi": kappa - nu, "nu": nu, "s": centre + sd * score, "theta": self.theta, "sigma2": self.sigma2}
        values = {name: np.exp(np.maximum(block, -_LOG_FLOAT64)) for name, block in logs.items()} | {
            "mu": np.exp(self.mu[:, genes]),
            "delta": np.exp(np.clip(self.delta[:, genes], -_LOG_FLOAT32, _LOG_FLOAT32)),
            "epsilon": self.delta[:, genes] - self.trend[:, genes],
            "beta": self.beta,
        }
        return {name: values[name] for name in model.parameters}
