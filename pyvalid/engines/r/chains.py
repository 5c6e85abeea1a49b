"""What the R engines share: the length of a run, the model in R's terms, and chains side by side."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import bridge
from pyvalid.data.counts import Counts
from pyvalid.engines.settings import Settings
from pyvalid.models.basics.model import Basics
from pyvalid.models.model import Model
from pyvalid.posterior.fit import Fit, Run, library_versions
from pyvalid.support.errors import EngineError, InputError, some
from pyvalid.support.memory import require_memory
from pyvalid.support.progress import progress_bar

PROGRESS_LINE = re.compile(r"Iteration (\d+) out of")
_MOST_ITERATIONS = 2**31 - 1


@dataclass(frozen=True)
class Length:
    """A run in the terms of ``BASiCS_MCMC``. The defaults are the run that BASiCS recommends."""

    chains: int = 2
    burn: int = 10_000
    draws: int = 1_000
    thin: int = 10

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """The nearest run that BASiCS allows: ``Thin`` is at least 2, and ``Burn`` a positive multiple of it."""
        thin = max(2, settings.thin or cls.thin)
        warmup = cls.burn if settings.warmup is None else settings.warmup
        draws = settings.draws or max(4, cls.draws * cls.thin // thin)
        length = cls(settings.chains or cls.chains, thin * max(1, -(-warmup // thin)), draws, thin)
        if length.iterations > _MOST_ITERATIONS:
            raise InputError(f"{length.iterations:,} iterations are past BASiCS's limit of {_MOST_ITERATIONS:,}.")
        return length

    @property
    def iterations(self) -> int:
        return self.burn + self.draws * self.thin


@contextmanager
def using_r(*, instead: str = "") -> Iterator[bridge.Installation]:
    """Make a missing BASiCS or a failing R an EngineError. ``instead`` says how to do without them."""
    if not (found := bridge.installation()).can_run_basics:
        raise EngineError(f"This needs the R package BASiCS. {found.advice} {instead}".strip())
    try:
        yield found
    except bridge.RError as error:
        raise EngineError(str(error)) from error


def basics_model(model: Model, engine: str) -> Basics:
    if not isinstance(model, Basics):
        raise InputError(f'The engine {engine} fits only the BASiCS model. Use `engine="nuts"`.')
    return model


def data_in_r(counts: Counts, *, spikes: bool) -> dict[str, Any]:
    """The arguments of ``as_experiment`` in r/objects.R."""
    totals = {"counts": counts.spike_counts.sum(axis=0), "molecules": counts.molecules.sum()}
    return {"counts": counts.matrix.toarray(), "batch": counts.batch_codes + 1, "spikes": totals if spikes else None}


def run_chains(
    model: Basics,
    counts: Counts,
    settings: Settings,
    *,
    patched: bool = False,
    user_file: Mapping[str, Any] | None = None,
    notes: Sequence[str] = (),
) -> Fit:
    """Sample with ``BASiCS_MCMC_patched``, with a user's file (see r/user_file.R), or else with stock BASiCS."""
    began, length = time.perf_counter(), Length.of(settings)
    engine = user_file["name"] if user_file else "basics-patched" if patched else "basics"
    check_memory(counts, length, settings)
    with using_r() as found, progress_bar(engine, show=settings.progress) as advance:
        done = [0] * length.chains

        def reached(chain: int, iteration: int) -> None:
            done[chain] = iteration
            advance(sum(done), length.chains * length.iterations)

        advance(0, 1, "starting R")
        arguments = chain_arguments(model, counts, settings, length, patched)
        chains = call_chains([{**each, "user_file": user_file} for each in arguments], settings.workers, reached)

    if "refusal" in chains[0]:
        raise InputError(f"Cannot use {engine}: {chains[0]['refusal'][0]}")
    draws = {name: _stacked(name, model, counts, [chain["draws"] for chain in chains]) for name in model.parameters}
    if settings.thin not in (None, length.thin) or settings.warmup not in (None, length.burn):
        used = f"this run had a warm-up of {length.burn} and a thinning of {length.thin}"
        notes = [*notes, f"BASiCS needs a thinning of at least 2 that divides the warm-up, so {used}."]
    times = {f"mcmc_{kind}": [chain[kind].item() for chain in chains] for kind in ("seconds", "cpu_seconds")}
    run = Run(
        engine=engine,
        seed=settings.seed,
        warmup=length.burn,
        thin=length.thin,
        seconds=time.perf_counter() - began,
        versions=library_versions() | found.versions,
        notes=tuple(notes),
        details={"iterations": length.iterations, **times},
    )
    return Fit.from_arrays(draws, model, counts, run, min_ess=settings.min_ess)


def _stacked(name: str, model: Basics, counts: Counts, chains: list[dict[str, NDArray]]) -> NDArray[np.floating]:
    """One block of every chain, as (chain, draw, ...). The chains' own copies are let go."""
    sizes = {dim: len(labels) for dim, labels in counts.coords.items()} | {"coefficient": model.priors.k}
    shape = [sizes[dim] for dim in model.parameters[name].dims]
    blocks = [chain.pop(name, np.empty(0)) for chain in chains]
    if len(blocks[0]) < 4 or any(block.shape != (len(blocks[0]), *(shape or [1])) for block in blocks):
        raise EngineError(
            f"{model} needs {name} as a matrix of {(shape or [1])[0]:,} columns, with the same 4 or more rows in each "
            f"chain, but R gave {some(block.shape if block.size else 'none' for block in blocks)}."
        )
    return np.stack(blocks).reshape(len(blocks), -1, *shape)


def call_chains(arguments: list[Mapping[str, Any]], workers: int, reached: Callable[[int, int], None]) -> list[Any]:
    """Call ``run_chain`` for each chain. ``reached`` is told a chain's number and each iteration that it reports."""

    def on_line(chain: int, line: str) -> None:
        if progress := PROGRESS_LINE.match(line):
            reached(chain, int(progress[1]))

    return bridge.call_each("run_chain", arguments, workers=workers, on_line=on_line)


def chain_arguments(
    model: Basics, counts: Counts, settings: Settings, length: Length, patched: bool
) -> list[Mapping[str, Any]]:
    """The arguments of ``run_chain`` in r/engine.R, for each chain."""
    priors = model.priors
    assert priors.mu_mu is not None, "resolve the model first"
    names = "s2_mu s2_delta a_delta b_delta a_s b_s a_theta b_theta k eta a_sigma2 b_sigma2".split()
    prior = {name.replace("_", "."): getattr(priors, name) for name in names}
    prior |= {"mu.mu": np.full(len(counts.genes), priors.mu_mu), "p.phi": np.full(len(counts.cells), priors.p_phi)}
    if model.regression:
        prior |= {"RBFLocations": priors.locations, "variance": priors.basis_width}
        prior["V"] = priors.s2_beta * np.eye(priors.k)
    pinned = model.pinned(len(counts.genes))
    run = {"N": length.iterations, "Thin": length.thin, "Burn": length.burn}
    shared = data_in_r(counts, spikes=model.spikes) | {
        "prior": prior,
        "constraint": priors.constraint,
        "pinned": pinned,
        "run": run | {"Regression": model.regression, "PrintProgress": settings.progress},
        "patched": {"Contamination": model.contamination, "Pinned": pinned} if patched else None,
    }
    return [shared | {"seed": rng.integers(2**31 - 1)} for rng in settings.generators(length.chains)]


def check_memory(counts: Counts, length: Length, settings: Settings) -> None:
    genes, cells = len(counts.genes), len(counts.cells)
    # R holds about eight dense copies of the counts, and three of a chain on its way out.
    chain = 3 * (genes + cells) * length.draws
    needed = 8 * (min(length.chains, settings.workers) * (8 * genes * cells + 3 * chain) + length.chains * chain)
    work = f"BASiCS, with {counts} and {length.draws:,} draws a chain,"
    require_memory(needed, work, 'Use fewer genes, `draws` or `jobs`, or `engine="gibbs"`.')
