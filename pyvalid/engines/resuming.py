"""Checkpoints of JAX chains: each finished stretch of a chain is saved, and a later run reads it back.

A run is a function of its seed, so one that is resumed repeats the same stretches in the same order. It ends with the
draws that it would have had without the interruption, and any stretch that is missing is simply computed again.
"""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.engines.settings import Settings
from pyvalid.models.model import Model, Values
from pyvalid.posterior.fit import library_versions
from pyvalid.support.checkpoint import Checkpoint, discard
from pyvalid.support.fingerprint import code_digest
from pyvalid.support.progress import say

# Work before this is quicker to repeat than to guard.
SECONDS_BEFORE_SAVING = 30.0


@cache
def _first_use(folder: Path) -> float:
    """Runs that share a folder share a clock, or a long job made of short runs would save nothing."""
    return time.monotonic()


@dataclass(eq=False)
class Resumable:
    """A chain whose future depends only on its ``state``, a JAX tree, and its random stream."""

    state: Any
    rng: np.random.Generator
    stretches: int = field(default=0, init=False)


class Stretches:
    """Those of one run. None is kept unless the settings name a checkpoint, which other runs may share."""

    def __init__(self, engine: str, model: Model, counts: Counts, settings: Settings) -> None:
        self._saved = None
        if settings.checkpoint is None:
            return
        home = Path(settings.checkpoint).expanduser().absolute()
        self._began = _first_use(home)
        options = asdict(replace(settings, jobs=None, progress=False, checkpoint=None))
        identity = {"engine": engine, "model": model.describe(), "model_code": code_digest(model), **options}
        identity |= {"counts": counts.digest(), "versions": library_versions()}
        self._saved = Checkpoint.within(home, "chain", identity)
        say(f"Resuming from {settings.checkpoint}.", show=settings.progress and self._saved.folder.is_dir())

    def stretch(self, name: int | str, chain: Resumable, run: Callable[[], Values]) -> tuple[Values, bool]:
        """The result of ``run``, which advances the chain of that name, and whether an earlier run saved it."""
        chain.stretches += 1
        if self._saved is None:
            return run(), False
        piece, (leaves, shape) = f"{name}-{chain.stretches}", jax.tree.flatten(chain.state)
        if (saved := self._saved.load(piece)) is not None:
            chain.state = jax.tree.unflatten(shape, [saved.pop(f"arr_{index}") for index in range(len(leaves))])
            chain.rng.bit_generator.state = json.loads(saved.pop("_rng").item())
            return saved, True
        result = run()
        if time.monotonic() - self._began >= SECONDS_BEFORE_SAVING:
            stream = json.dumps(chain.rng.bit_generator.state, default=np.ndarray.tolist)
            state = {f"arr_{index}": leaf for index, leaf in enumerate(jax.tree.leaves(chain.state))}
            self._saved.save(piece, {**state, "_rng": stream, **result})
        return result, False

    def discard(self) -> None:
        """Remove this run's files, and the folder if that leaves it empty."""
        if self._saved is not None:
            with suppress(OSError):
                discard(self._saved.folder)
                self._saved.folder.parent.rmdir()
