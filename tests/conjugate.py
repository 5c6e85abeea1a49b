"""A Gamma-Poisson model whose posterior is known exactly, and engines for it with planted faults."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import signal, sparse, special, stats

from pyvalid.data.counts import Counts
from pyvalid.models.model import Parameter
from pyvalid.posterior.fit import Fit, Run


@dataclass(frozen=True)
class GammaPoisson:
    shape: float = 4.0
    rate: float = 1.0

    @property
    def parameters(self):
        return {"mu": Parameter(("gene",), True)}

    def resolve(self, counts):
        return self

    def describe(self):
        return {"family": "gamma-poisson", "priors": {"shape": self.shape, "rate": self.rate}}

    def draw_prior(self, like, rng):
        return {"mu": rng.gamma(self.shape, 1 / self.rate, len(like.genes))}

    def predict(self, values, counts):
        return np.outer(values["mu"], np.ones(len(counts.cells))), np.full((len(counts.genes), 1), 1e-12)

    def draw_counts(self, values, like, rng):
        return replace(like, matrix=sparse.csr_array(rng.poisson(self.predict(values, like)[0])))

    def log_likelihood(self, values, counts):
        """Up to a term that is the same for any values."""
        return float(
            np.log(values["mu"])[counts.matrix.tocoo().row] @ counts.matrix.data
            - len(counts.cells) * values["mu"].sum()
        )


def design(genes=30, cells=20):
    return Counts.from_arrays(np.zeros((genes, cells), dtype=int))


def as_fit(draws, model, counts, thin=1):
    run = Run(engine="test", seed=None, warmup=0, thin=thin, seconds=None, versions={})
    return Fit.from_arrays(draws, model, counts, run, min_ess=100)


def exact(model, counts, settings, *, cells=1.0, width=1.0, shift=0.0, memory=0.0):
    """Independent draws, unless it uses only a share of the cells, distorts the draws, or autocorrelates them."""
    rng, used = np.random.default_rng(settings.seed), int(cells * len(counts.cells))
    shape, rate = model.shape + counts.matrix.toarray()[:, :used].sum(axis=1), model.rate + used
    size, thin = (settings.chains or 1, settings.draws or 200, len(shape)), settings.thin or 1
    if memory:
        rho, noise = memory**thin, rng.standard_normal(size)
        noise[:, 1:] *= np.sqrt(1 - rho**2)
        draws = stats.gamma.ppf(special.ndtr(signal.lfilter([1], [1, -rho], noise, axis=1)), shape) / rate
    else:
        draws = rng.gamma(shape, 1 / rate, size)
    centre, sd = special.digamma(shape) - np.log(rate), np.sqrt(special.polygamma(1, shape))
    return as_fit({"mu": np.exp(centre + width * (np.log(draws) - centre) + shift * sd)}, model, counts, thin)


def diverging(model, counts, settings, *, one_in):
    """Exact draws, with divergences reported in about one fit in so many."""
    fit = exact(model, counts, settings)
    run = replace(fit.run, details={"divergences": 95 * (settings.seed % one_in == 0)})
    return Fit.from_arrays(fit.draws, model, counts, run)


FAULTS = {
    "narrow": partial(exact, width=0.8),
    "shifted": partial(exact, shift=0.2),
    "prior": partial(exact, cells=0.0),
    "half the cells": partial(exact, cells=0.5),
}
QUIET = {"jobs": 1, "progress": False}
