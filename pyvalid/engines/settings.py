"""What every engine is asked to do, and the shape of an engine."""

from collections.abc import Callable
from dataclasses import dataclass

import loky
import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.engines import GUIDES, INITS
from pyvalid.errors import InputError
from pyvalid.files import PathLike
from pyvalid.models.model import Model
from pyvalid.posterior.convergence import MIN_ESS
from pyvalid.posterior.fit import Fit


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to run an engine. None leaves the choice to the engine."""

    chains: int | None = None
    warmup: int | None = None
    """Iterations of each chain that tune it and are thrown away."""
    draws: int | None = None
    """Stored draws of each chain. If it is given, the run has exactly this length."""
    thin: int | None = None
    """Iterations for each stored draw."""
    min_ess: float = MIN_ESS
    """The least bulk ESS that counts as converged. Without ``draws``, the JAX engines sample until they reach it."""
    seed: int = 0
    stream: tuple[int, ...] = ()
    """Tells apart runs that share a seed. ``fit`` sets it from the counts, so two groups' draws are independent."""
    jobs: int | None = None
    """How many chains run at once. The draws do not depend on it."""
    progress: bool = False
    checkpoint: PathLike | None = None
    """A folder in which a long run of a JAX engine saves its work. The same call then resumes from it."""
    guide: str | None = None
    init: str | None = None
    restarts: int | None = None
    steps: int | None = None
    """These four are for the engine vi. With ``steps`` it takes exactly that many plain Adam steps."""

    def __post_init__(self) -> None:
        for name, choices in {"guide": GUIDES, "init": INITS}.items():
            if (choice := getattr(self, name)) not in (None, *choices):
                raise InputError(f"--{name} must be one of {', '.join(choices)}, not {choice!r}.")
        limits = {"chains": 1, "warmup": 0, "draws": 4, "thin": 1, "seed": 0, "jobs": 1, "restarts": 1, "steps": 1}
        for name, least in limits.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | np.integer) and value >= least):
                raise InputError(f"--{name} must be a whole number of at least {least}, not {value!r}.")
        if not 1 <= self.min_ess < float("inf"):
            raise InputError(f"--min-ess must be a number of at least 1, not {self.min_ess!r}.")

    @property
    def workers(self) -> int:
        """``jobs``, or the number of cores that this process may use."""
        return self.jobs or loky.cpu_count()

    def suit(self, engine: "str | Engine") -> "Settings":
        """These settings, unless they hold an option of vi that the named engine would ignore."""
        given = [name for name in ("guide", "init", "restarts", "steps") if getattr(self, name) is not None]
        if given and isinstance(engine, str) and engine != "vi":
            raise InputError(f"--{given[0]} is an option of the engine vi, not of {engine}. Add --engine vi.")
        return self

    def generators(self, count: int) -> list[np.random.Generator]:
        """Independent random streams that depend on the seed and the stream alone."""
        children = np.random.SeedSequence(self.seed, spawn_key=self.stream).spawn(count)
        return [np.random.Generator(np.random.SFC64(child)) for child in children]


type Engine = Callable[[Model, Counts, Settings], Fit]
"""Samples the posterior of a resolved model."""
