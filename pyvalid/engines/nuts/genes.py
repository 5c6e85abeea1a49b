"""NUTS for a program whose genes are independent: each has its own step size, mass matrix and length of run."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.engines import CHAINS
from pyvalid.engines.chains import Sampled, allocate
from pyvalid.engines.lanes import InLanes, LaneRunner, put, random_keys, take
from pyvalid.engines.nuts.kernel import Kernel, Tuning
from pyvalid.engines.settings import Settings
from pyvalid.models.model import Model
from pyvalid.models.program import Program
from pyvalid.posterior.convergence import Convergence
from pyvalid.support.errors import EngineError, some

_WARMUP = 200
_STRIDE = 50
_DRAWS_PER_ESS = 4
# A gene that has not converged is drawn again, this many times at most. If it was slow, its draws are further apart
# each time. If it diverged, its steps are shorter.
_RERUNS, _FURTHER, _SHORTER = 3, 3, 0.4


def sample(model: Model, counts: Counts, settings: Settings, program: Program, plain: bool) -> Sampled:
    """If ``plain``, NumPyro's defaults: the model's own coordinates, a blind start, and no jumps between modes."""
    program = (program.natural or program) if plain else program
    n_genes, n_chains = len(counts.genes), settings.chains or CHAINS
    strides = math.ceil((_WARMUP if settings.warmup is None else settings.warmup) / _STRIDE)
    length = settings.draws or max(_STRIDE, math.ceil(_DRAWS_PER_ESS * settings.min_ess / n_chains))
    tuned = Tuning(step_size=0.3, dense_mass=True, max_tree_depth=6, target_accept_prob=program.acceptance)
    tuning, multimodal = (Tuning(), ()) if plain else (tuned, program.multimodal)
    kernel = Kernel(program.model, tuple(model.parameters), strides * _STRIDE, _STRIDE, tuning, multimodal)
    start, advance = _compile(kernel)
    draws = allocate({name: np.empty((1, n_genes), np.float32) for name in model.parameters}, n_chains, length)
    gene = np.repeat(np.arange(n_genes), n_chains)
    divergences, thins = np.zeros(n_genes, dtype=int), np.full(n_genes, settings.thin or 1)

    with LaneRunner("plain nuts" if plain else "nuts", model, counts, settings) as runner:
        runner.expect(2 * len(gene), "warming up")
        keys = random_keys(settings.generators(1)[0], len(gene))
        state = start(runner, program, gene, (None if plain else take(dict(program.start), gene), keys))
        if (broken := ~np.isfinite(state.potential_energy)).any():
            names = some(counts.genes[np.unique(gene[broken])])
            raise EngineError(f"The log density of {names} is not finite where NUTS starts. Check the priors.")
        state, _ = advance(runner, program, gene, state, strides)

        def draw(genes: NDArray, note: str) -> None:
            lanes = np.flatnonzero(np.isin(gene, genes))
            runner.expect(len(lanes) * math.ceil(length / _STRIDE), note)
            moving, divergences[genes] = take(state, lanes), 0
            for first in range(0, length, _STRIDE):
                moving, (values, diverged) = advance(runner, program, gene[lanes], moving, int(thins[genes[0]]))
                divergences[genes] += diverged.reshape(len(genes), -1).sum(axis=1)
                for name, block in values.items():
                    block = block.reshape(len(genes), n_chains, -1).transpose(1, 2, 0)
                    draws[name][:, first : first + _STRIDE, genes] = block[:, : length - first]
            put(state, lanes, moving)

        draw(np.arange(n_genes), "sampling")
        convergence = Convergence.of(draws, min_ess=settings.min_ess)
        for _ in range(_RERUNS if settings.draws is None else 0):
            slow = convergence.unconverged_genes(draws)
            if not len(again := np.flatnonzero(slow | (divergences > 0))):
                break
            thins[slow] *= _FURTHER
            state.adapt_state.step_size[divergences[gene] > 0] *= _SHORTER
            for thin in np.unique(thins[again]):
                draw(again[thins[again] == thin], f"sampling again for {len(again):,} genes")
            fresh = Convergence.of(take(draws, np.s_[:, :, again]), min_ess=settings.min_ess)
            put((convergence.ess, convergence.rhat), again, (fresh.ess, fresh.rhat))

    details = {"divergences": int(divergences.sum()), "gene_divergences": divergences.tolist()}
    details["gene_thin"] = thins.tolist()
    return draws, convergence, {"warmup": kernel.warmup, "thin": settings.thin or 1, "details": details}


@lru_cache(maxsize=16)
def _compile(kernel: Kernel) -> tuple[InLanes, InLanes]:
    return InLanes(kernel.start), InLanes(kernel.advance)
