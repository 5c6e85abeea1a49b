"""Checkpoints of JAX chains: each finished stretch of a chain is saved, and a later run reads it back.

A run is a function of its seed, so one that is resumed repeats the same stretches in the same order. It ends with the
draws that it would have had without the interruption, and any stretch that is missing is simply computed again.
"""

import hashlib
import json
import shutil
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
from pyvalid.support.archives import load_arrays, save_arrays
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


class ChainCheckpoint:
    """Does nothing unless the settings name a folder. Runs that differ in any way keep apart within it."""

    def __init__(self, engine: str, model: Model, counts: Counts, settings: Settings) -> None:
        self._folder = None
        if settings.checkpoint is None:
            return
        home = Path(settings.checkpoint).expanduser().absolute()
        self._began = _first_use(home)
        options = asdict(replace(settings, jobs=None, progress=False, checkpoint=None))
        identity = json.dumps(
            [engine, model.describe(), code_digest(model), counts.digest(), options, library_versions()], default=str
        )
        self._folder = home / hashlib.sha256(identity.encode()).hexdigest()[:16]
        say(f"Resuming from {settings.checkpoint}.", show=settings.progress and self._folder.is_dir())

    def stretch(self, name: str, chain: Resumable, run: Callable[[], Values]) -> tuple[Values, bool]:
        """The result of ``run``, which advances the chain of that name, and whether an earlier run saved it."""
        chain.stretches += 1
        if self._folder is None:
            return run(), False
        path, (leaves, shape) = self._folder / f"{name}-{chain.stretches}.npz", jax.tree.flatten(chain.state)
        if (saved := load_arrays(path)) is not None:
            chain.state = jax.tree.unflatten(shape, [saved.pop(f"arr_{index}") for index in range(len(leaves))])
            chain.rng.bit_generator.state = json.loads(saved.pop("_rng").item())
            return saved, True
        result = run()
        if time.monotonic() - self._began >= SECONDS_BEFORE_SAVING:
            stream = json.dumps(chain.rng.bit_generator.state, default=np.ndarray.tolist)
            state = {f"arr_{index}": leaf for index, leaf in enumerate(jax.tree.leaves(chain.state))}
            save_arrays(path, {**state, "_rng": stream, **result})
        return result, False

    def discard(self) -> None:
        """Remove this run's files, and the folder if that leaves it empty."""
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)
            with suppress(OSError):
                self._folder.parent.rmdir()
