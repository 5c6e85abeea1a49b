"""Each independent gene's marginal likelihood, by importance sampling from a Student t around any fit's draws."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray
from scipy import special, stats

from pyvalid.engines.lanes import InLanes, LaneRunner, Tree
from pyvalid.engines.positions import Space
from pyvalid.engines.settings import Settings
from pyvalid.posterior.fit import Fit

_PROPOSALS = 1000
_DEGREES = 4
_MOST_DRAWS = 400


def log_evidence(fit: Fit, settings: Settings) -> tuple[NDArray, NDArray]:
    """The log of it, but for a constant that every response shares, and the Monte Carlo error of that."""
    program, names = fit.model.program(fit.counts), list(fit.model.parameters)
    program, genes = program.natural or program, np.arange(len(fit.counts.genes))
    total = fit.draws.sizes["chain"] * fit.draws.sizes["draw"]
    kept = np.arange(_MOST_DRAWS) * total // _MOST_DRAWS
    draws = {name: fit.flat(name).reshape(total, -1)[kept].T.astype(float) for name in names}
    proposal = stats.multivariate_t(np.zeros(len(names)), df=_DEGREES)
    noise = proposal.rvs(_PROPOSALS, random_state=settings.generators(2)[1])
    # The name keeps the checkpoints of different draws apart.
    with LaneRunner(f"evidence from {fit.run.engine}", fit.model, fit.counts, settings) as runner:
        runner.expect(len(genes), "")
        log_weights = _compile(program.model)(runner, program, genes, draws, noise) - proposal.logpdf(noise)
    log_weights[np.isnan(log_weights)] = -np.inf  # so far out that the mean overflows
    with np.errstate(invalid="ignore"):
        estimate = special.logsumexp(log_weights, axis=1) - np.log(_PROPOSALS)
        return estimate, np.exp(log_weights - estimate[:, None]).std(axis=1) / np.sqrt(_PROPOSALS)


@lru_cache(maxsize=16)
def _compile(model: Callable[..., None]) -> InLanes:
    def log_densities(args: tuple[Any, ...], draws: Tree, noise: Array) -> Array:
        space = Space(model, args)
        # Draws are stored in single precision, where one may round to the end of its support.
        positions = jnp.clip(jax.vmap(space.at)(draws), -50, 50)
        factor = jnp.linalg.cholesky(jnp.cov(positions.T) + 1e-12 * jnp.eye(space.size))
        proposals = positions.mean(axis=0)[None, :] + noise @ factor.T
        return jnp.log(jnp.diag(factor)).sum() - lax.map(space.energy, proposals)

    return InLanes(log_densities)
