"""What the checks that fit many times share: their options, their engine, and their account of failures."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.engines import ENGINES
from pyvalid.engines.fitting import find_engine
from pyvalid.engines.settings import ChainOptions, Engine, Settings
from pyvalid.models.model import Model
from pyvalid.posterior.fit import Fit
from pyvalid.replicates.runner import Placement, PlacementOptions, Replicates
from pyvalid.report.page import Table
from pyvalid.support.errors import EngineError
from pyvalid.support.files import PathLike
from pyvalid.support.fingerprint import code_digest, function_name

# Fits that break or diverge may be the very ones that would show a fault, so a pass allows only this share of each.
MOST_BROKEN = 0.02
DIVERGENCE_ADVICE = (
    "A fit that diverges may miss part of the posterior. Try a longer --warmup, or a non-centred form of the model."
)


class RepeatOptions(ChainOptions, PlacementOptions):
    """The options of a check that fits many times."""


@dataclass(frozen=True)
class Fitter:
    """An engine and its settings. Each fit takes its seed from the replicate's stream, and one core."""

    engine: str | Engine
    """The name of a built-in engine, or else the function. An R file has been opened, so it has a whole path."""
    settings: Settings

    @classmethod
    def from_options(cls, engine: PathLike | Engine, options: dict[str, Any]) -> tuple[Self, Placement]:
        """Remove the RepeatOptions from ``options``."""
        sample = find_engine(engine)
        placement = Placement(**_remove(options, PlacementOptions))
        settings = Settings(**_remove(options, ChainOptions), jobs=1).suit(engine)
        return cls(engine if isinstance(engine, str) and engine in ENGINES else sample, settings), placement

    @property
    def name(self) -> str:
        return self.engine if isinstance(self.engine, str) else function_name(self.engine)

    def fit(self, model: Model, counts: Counts, rng: np.random.Generator, **changes: Any) -> Fit:
        fit = find_engine(self.engine)(model, counts, replace(self.settings, seed=int(rng.integers(2**31)), **changes))
        if not isinstance(fit, Fit):
            raise EngineError(f"The engine {self.name} gave a {type(fit).__name__}. Return Fit.from_arrays(...).")
        return fit

    def identity(self) -> dict[str, Any]:
        settings = {name: np.asarray(value).tolist() for name, value in asdict(self.settings).items()}
        code = None if isinstance(self.engine, str) else code_digest(self.engine)
        return {"engine": self.name, "engine_code": code, **settings}


def too_many_broke(runs: Replicates) -> bool:
    """A data set that an engine refuses does not count: leaving it out whole biases nothing."""
    broken = sum(not failure.refused for failure in runs.failures.values())
    return broken > MOST_BROKEN * (broken + len(runs.records))


def diverged(*runs: Replicates) -> int:
    """How many of the fits had a divergent trajectory. Their records must hold ``divergences``."""
    return sum(int(np.count_nonzero(each.stack("divergences"))) for each in runs)


def too_many_diverged(*runs: Replicates) -> bool:
    return diverged(*runs) > MOST_BROKEN * sum(len(each.records) for each in runs)


def divergence_note(*runs: Replicates) -> str:
    """A sentence to add to a headline if any fit diverged."""
    count, total = diverged(*runs), sum(len(each.records) for each in runs)
    return f" In {count:,} of {total:,} fits some trajectories diverged." * bool(count)


def failure_parts(runs: Replicates, name: str = "failures") -> list[Table]:
    """The table of failed fits, if there are any."""
    return [Table(name, "Fits that failed, and were left out.", runs.failure_table())] if runs.failures else []


def _remove(options: dict[str, Any], kind: type) -> dict[str, Any]:
    return {name: options.pop(name) for name in kind.__annotations__ if name in options}
