"""Engine ``vi``: NumPyro's stochastic variational inference on any model's program.

docs/validating/vi.md explains its design.
"""

import math
import time
from dataclasses import dataclass, replace

import jax
import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.engines import CHAINS, GUIDES, INITS, RESTARTS
from pyvalid.engines.chains import Draws, allocate
from pyvalid.engines.lanes import LaneRunner, put, random_keys, take
from pyvalid.engines.memory import require_fit_memory
from pyvalid.engines.settings import Settings
from pyvalid.engines.vi.kernels import STRIDE, Kernels, OptimiserState, kernels
from pyvalid.models.model import Model, derived_blocks
from pyvalid.models.program import Program
from pyvalid.posterior.convergence import Convergence
from pyvalid.posterior.fit import Fit, Run
from pyvalid.posterior.importance import K_HAT_LIMIT, pareto_k
from pyvalid.support.errors import EngineError

# Every start takes these steps at these rates, and the one with the best ELBO in the last stretch goes on.
_TRIAL = ((60, 0.1), (40, 0.04))
_WINDOW = 100
_MOST_WINDOWS = 40
_SLOWER = 0.5
_TOLERANCE = 0.05
_PAPER_RATE = 0.01
_DRAWS_PER_ESS = 4
_DRAWS_FOR_K_HAT = 1000


def sample(model: Model, counts: Counts, settings: Settings) -> Fit:
    """Fit a guide to the posterior of a resolved model, and draw from it. The draws are independent."""
    require_fit_memory("vi", model, counts, settings)
    began = time.perf_counter()
    guide, program = settings.guide or GUIDES[0], model.program(counts)
    if guide == "mean-field":
        program = program.natural or program
    program = replace(program, args=jax.device_put(program.args))
    compiled = kernels(
        program.model, tuple(model.parameters), tuple(program.groups.items()), program.multimodal, guide == "structured"
    )
    units, n_chains = np.arange(len(counts.genes) if program.independent else 1), settings.chains or CHAINS
    length = settings.draws or max(STRIDE, math.ceil(_DRAWS_PER_ESS * settings.min_ess / n_chains))
    with LaneRunner("vi", model, counts, settings) as runner:
        job = _Optimisation(runner, program, compiled, units, settings.generators(1)[0])
        restarts = settings.restarts or RESTARTS
        state = job.start(settings.init or INITS[0], restarts, trial=restarts > 1 or settings.steps is None)
        state, steps, settled = job.take_fixed_steps(state, settings.steps) if settings.steps else job.converge(state)
        if not np.isfinite(state.loss).all():
            raise EngineError("The ELBO is not finite, so VI has no result. Check the priors, or try another `init`.")
        draws, unit_k, gene_k = job.draw(state, n_chains, length)
        convergence = Convergence.of(draws, min_ess=settings.min_ess, derived=derived_blocks(model))

    for rhat in convergence.rhat.values():  # independent draws always look converged, whatever the optimiser did
        rhat[~settled if program.independent else np.full(rhat.shape, not settled[0])] = np.inf
    details = {"guide": guide, "steps": int(steps.max()), "elbo": float(-state.loss.sum())}
    details |= {"k_hat": None if program.independent else float(unit_k[0])}
    details |= {"gene_k_hat": None if gene_k is None else gene_k.round(3).tolist()}
    run = Run(
        engine="vi",
        seed=settings.seed,
        warmup=None,
        thin=None,
        seconds=time.perf_counter() - began,
        notes=_notes(guide, settled, gene_k),
        details=details,
    )
    return Fit.from_arrays(draws, model, counts, run, convergence=convergence)


def _notes(guide: str, settled: NDArray, gene_k: NDArray | None) -> tuple[str, ...]:
    notes = [f"These draws are from a {guide} approximation. ESS and R-hat cannot judge it; vi-check can."]
    if gene_k is not None and (poor := int((~(gene_k <= K_HAT_LIMIT)).sum())):
        notes.append(f"Pareto k-hat is above {K_HAT_LIMIT} for {poor:,} of {len(gene_k):,} genes.")
    if not settled.all():
        where = f" for {(~settled).sum():,} of {len(settled):,} genes" if len(settled) > 1 else ""
        notes.append(f"The optimiser was still moving when it stopped{where}.")
    return tuple(notes)


@dataclass(frozen=True, eq=False)
class _Optimisation:
    runner: LaneRunner
    program: Program
    compiled: Kernels
    units: NDArray
    rng: np.random.Generator

    def _optimise(self, state: OptimiserState, units: NDArray, steps: int, *, plain: bool = False) -> OptimiserState:
        return self.compiled.optimise(self.runner, self.program, units, state, (steps, plain))

    def start(self, init: str, restarts: int, *, trial: bool) -> OptimiserState:
        """The best of several starts. All but the first are scattered, and spread evenly over the multimodal sites."""
        lanes, number = np.repeat(self.units, restarts), np.tile(np.arange(restarts), len(self.units))
        known = jax.tree.map(np.asarray, dict(self.program.start))
        known = take(known if self.program.independent else take(known, np.newaxis), lanes)
        place = np.abs(number - 0.5) / max(restarts - 1, 1)
        self.runner.expect(len(lanes) * (1 + len(_TRIAL)), "comparing starts")
        own = known, random_keys(self.rng, len(lanes)), (number > 0).astype(float), place
        state = self.compiled.start[init](self.runner, self.program, lanes, own)
        if not trial:
            return state
        for steps, rate in _TRIAL:
            state = self._optimise(state._replace(rate=np.full(len(lanes), rate)), lanes, steps)
        return take(state, self.units * restarts + state.loss.reshape(-1, restarts).argmin(axis=1))

    def converge(self, state: OptimiserState) -> tuple[OptimiserState, NDArray, NDArray]:
        """Slow down whenever the ELBO stops rising, and stop once the guide is still too."""
        steps, moving = np.full(len(self.units), sum(steps for steps, _ in _TRIAL)), self.units
        for window in range(1, _MOST_WINDOWS + 1):
            self.runner.expect(len(moving), f"optimising, step {steps.max():,}")
            before = take(state, moving)
            after = self._optimise(before, moving, _WINDOW)
            flat = _plateaued(before, after)
            put(state, moving, after._replace(rate=after.rate * np.where(flat, _SLOWER, 1)))
            steps[moving] += _WINDOW
            if not len(moving := moving[~(flat & (after.movement < _TOLERANCE) & (window > 1))]):
                break
        return state, steps, ~np.isin(self.units, moving)

    def take_fixed_steps(self, state: OptimiserState, steps: int) -> tuple[OptimiserState, NDArray, NDArray]:
        """The second paper's way: a fixed number of plain Adam steps, ending on the last iterate."""
        before = state = state._replace(rate=np.full(len(self.units), _PAPER_RATE))
        self.runner.expect(len(self.units) * math.ceil(steps / _WINDOW), "optimising")
        for left in range(steps, 0, -_WINDOW):
            before, state = state, self._optimise(state, self.units, min(left, _WINDOW), plain=True)
        return state._replace(average=state.last), np.array(steps), _plateaued(before, state)

    def draw(self, state: OptimiserState, chains: int, length: int) -> tuple[Draws, NDArray, NDArray | None]:
        """Draws, each unit's k-hat, and each gene's. In a joint program that is with all else at the guide's centre."""
        total, draws, ratios = chains * length, dict[str, NDArray](), []
        for_genes = _DRAWS_FOR_K_HAT if self.program.groups.get("gene") else 0
        self.runner.expect(len(self.units) * math.ceil((total + for_genes) / STRIDE), "drawing")
        for first in range(0, total, STRIDE):
            values, ratio = self._stride(state, genes_only=False)
            values = {
                name: block.swapaxes(0, 1) if self.program.independent else block[0] for name, block in values.items()
            }
            draws = draws or allocate(values, chains, length)
            for name, block in values.items():
                draws[name].reshape(total, *block.shape[1:])[first : first + STRIDE] = block[: total - first]
            ratios.append(ratio["unit"])
        unit_k = pareto_k(np.concatenate(ratios, axis=1))
        if not for_genes:
            return draws, unit_k, unit_k if self.program.independent else None
        by_gene = [self._stride(state, genes_only=True)[1]["gene"][0] for _ in range(0, for_genes, STRIDE)]
        return draws, unit_k, pareto_k(np.concatenate(by_gene).T)

    def _stride(self, state: OptimiserState, *, genes_only: bool) -> tuple[Draws, Draws]:
        own = state.average, random_keys(self.rng, len(self.units))
        return self.compiled.draw(self.runner, self.program, self.units, own, genes_only)


def _plateaued(before: OptimiserState, after: OptimiserState) -> NDArray[np.bool_]:
    """Whether the ELBO rose by no more than its noise."""
    with np.errstate(invalid="ignore"):
        return np.asarray(before.loss - after.loss < 0.01 + 2 * np.sqrt(2) * after.loss_error)
