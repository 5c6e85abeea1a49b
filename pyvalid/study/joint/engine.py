"""Engine ``quadrature``: exact joint draws of the multi-sample model, from the chain that quadrature preconditions."""

import time
from math import ceil

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.engines import CHAINS
from pyvalid.engines.settings import Settings
from pyvalid.models.model import Model
from pyvalid.posterior.convergence import Convergence
from pyvalid.posterior.fit import Fit, Run
from pyvalid.study.inference.posterior import approximate
from pyvalid.study.joint.exact import sample_exactly
from pyvalid.study.joint.model import MultiSample
from pyvalid.support.errors import InputError
from pyvalid.support.memory import require_memory
from pyvalid.support.progress import progress_bar
from pyvalid.support.threads import map_threads, slices

_WARMUP, _THIN, _DRAWS_PER_ESS = 30, 3, 4
# A gene that has not converged starts again, with its draws this many times further apart.
_LONGER = (3, 9, 27)
_SITES_AT_ONCE, _SHORTEST_RUN = 1000, 25


def sample(model: Model, counts: Counts, settings: Settings) -> Fit:
    """Sample the posterior of a resolved multi-sample model."""
    if not isinstance(model, MultiSample):
        raise InputError(f"The engine quadrature is for the multi-sample model, not for {model}. Leave out `engine`.")
    began, fixed, chains = time.perf_counter(), model.fixed, settings.chains or CHAINS
    tally, warmup = fixed.tally(counts), _WARMUP if settings.warmup is None else settings.warmup
    length, thin = settings.draws or ceil(_DRAWS_PER_ESS * max(settings.min_ess, 50) / chains), settings.thin or _THIN
    labels = model.labels(counts)
    shapes = {
        name: (chains, length, *(len(labels[dim]) for dim in block.dims)) for name, block in model.parameters.items()
    }
    require_memory(8 * sum(map(np.prod, shapes.values())), f"A fit of {counts}", "Fit fewer genes, or use `compare`.")
    draws = {name: np.empty(shape, np.float32) for name, shape in shapes.items()}

    def run(work: tuple[NDArray, int, np.random.Generator]) -> None:
        genes, longer, rng = work
        posterior = approximate(tally.select(genes), fixed.design, fixed.priors, fixed.level[genes])
        # With few genes a step is mostly overhead, so each chain is made of several short runs that advance together.
        runs = int(np.clip(_SITES_AT_ONCE // (posterior.assumed.size * chains), 1, ceil(length / _SHORTEST_RUN)))
        steps = {"warmup": warmup * longer, "draws": ceil(length / runs), "thin": thin * longer}
        mean, dispersion = sample_exactly(posterior, rng, chains=chains * runs, **steps).values()
        own, slope = dispersion.coefficients[..., :-1], dispersion.coefficients[..., -1]
        mu, delta = np.exp(mean.z - posterior.tally.log_kept), np.exp(dispersion.z)
        blocks = mu, delta, mean.coefficients, own, slope, mean.scales, dispersion.scales
        for name, block in zip(model.parameters, blocks, strict=True):
            draws[name][:, :, genes] = block.reshape(chains, -1, *block.shape[2:])[:, :length]

    todo, (rng,) = np.arange(len(counts.genes)), settings.generators(1)
    for longer in (1, *(_LONGER if settings.draws is None else ())):
        parts = slices(len(todo), len(fixed.design.subjects), values=_SITES_AT_ONCE)
        work = [(todo[part], longer, stream) for part, stream in zip(parts, rng.spawn(len(parts)), strict=True)]
        with progress_bar("quadrature", show=settings.progress and bool(work)) as advance:
            for done, _ in enumerate(map_threads(run, work, jobs=settings.jobs)):
                advance(done + 1, len(work))
        if settings.draws is None and work:
            so_far = Convergence.of(draws, min_ess=settings.min_ess)
            short = np.hstack([so_far.unconverged(name).reshape(len(counts.genes), -1) for name in draws])
            todo = np.flatnonzero(short.any(axis=1))

    seconds = time.perf_counter() - began
    record = Run(engine="quadrature", seed=settings.seed, warmup=warmup, thin=thin, seconds=seconds)
    return Fit.from_arrays(draws, model, counts, record, min_ess=settings.min_ess)
