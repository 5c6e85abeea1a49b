"""What every engine is asked to do, and the shape of an engine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.engines import GUIDES, INITS, MIN_ESS, SEED
from pyvalid.models.model import Model
from pyvalid.posterior.fit import Fit
from pyvalid.support import threads
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike
from pyvalid.support.options import check_whole, options_of

# Each chain or restart has its own warm-up, so more than this could only be a slip.
_MOST_RUNS = 1000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to run an engine. None leaves the choice to the engine.

    Parameters
    ----------
    chains
        The number of chains.
    warmup
        Iterations of each chain that tune it and are thrown away.
    draws
        Stored draws of each chain. If it is given, the run has exactly this length.
    thin
        Iterations for each stored draw.
    min_ess
        The least bulk ESS that counts as converged. Without ``draws``, the JAX engines sample until they reach it.
    seed
        The same seed gives the same result.
    stream
        Tells apart runs that share a seed. ``fit`` sets it from the counts, so two groups' draws are independent.
    jobs
        How many chains run at once: by default, one on every core. The draws do not depend on it.
    progress
        Whether to show progress on standard error.
    checkpoint
        A folder in which a long run of a JAX engine saves its work. The same call then resumes from it.
    guide, init, restarts, steps
        For the engine vi: its approximation, where it starts, and the number of starts. With ``steps`` it takes exactly
        that many plain Adam steps.
    """

    chains: int | None = None
    warmup: int | None = None
    draws: int | None = None
    thin: int | None = None
    min_ess: float = MIN_ESS
    seed: int = SEED
    stream: tuple[int, ...] = ()
    jobs: int | None = None
    progress: bool = False
    checkpoint: PathLike | None = None
    guide: str | None = None
    init: str | None = None
    restarts: int | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        for name, choices in {"guide": GUIDES, "init": INITS}.items():
            if (choice := getattr(self, name)) not in (None, *choices):
                raise InputError(f"`{name}` must be one of {', '.join(choices)}, not {choice!r}.")
        limits = {"chains": 1, "warmup": 0, "draws": 4, "thin": 1, "seed": 0, "jobs": 1, "restarts": 1, "steps": 1}
        for name, least in limits.items():
            if (value := getattr(self, name)) is not None:
                check_whole(name, value, least=least)
        for name in ("chains", "restarts"):
            if (getattr(self, name) or 0) > _MOST_RUNS:
                raise InputError(f"`{name}` is {getattr(self, name):,}, which is past the limit of {_MOST_RUNS:,}.")
        if not 1 <= self.min_ess < float("inf"):
            raise InputError(f"`min_ess` must be a number of at least 1, not {self.min_ess!r}.")

    @property
    def workers(self) -> int:
        """``jobs``, or the number of cores that this process may use."""
        return threads.workers(self.jobs)

    def suit(self, engine: "PathLike | Engine") -> "Settings":
        """These settings, unless they hold an option of vi that the named engine would ignore."""
        given = [name for name in ("guide", "init", "restarts", "steps") if getattr(self, name) is not None]
        if given and not callable(engine) and engine != "vi":
            raise InputError(f'`{given[0]}` is an option of the engine vi, not of {engine}. Add `engine="vi"`.')
        return self

    def require_no_chain_options(self) -> None:
        """Refuse what a run of vi alone would ignore."""
        for name in ("warmup", "thin"):
            if getattr(self, name) is not None:
                raise InputError(f"The engine vi makes independent draws, so it has no `{name}`. Leave that out.")

    def generators(self, count: int) -> list[np.random.Generator]:
        """Independent random streams that depend on the seed and the stream alone."""
        children = np.random.SeedSequence(self.seed, spawn_key=self.stream).spawn(count)
        return [np.random.Generator(np.random.SFC64(child)) for child in children]


@options_of(Settings)
class ChainOptions(TypedDict, total=False):
    """The settings that decide the draws."""

    chains: int | None
    warmup: int | None
    draws: int | None
    thin: int | None
    min_ess: float
    seed: int
    guide: str | None
    init: str | None
    restarts: int | None
    steps: int | None


@options_of(Settings)
class RunOptions(ChainOptions, total=False):
    jobs: int | None
    progress: bool
    checkpoint: PathLike | None


type Engine = Callable[[Model, Counts, Settings], Fit]
"""Samples the posterior of a resolved model."""
