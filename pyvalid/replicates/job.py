"""One replicate, run the same way in this process, in a local worker and on a cluster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from pyvalid.support import provenance, threads
from pyvalid.support.checkpoint import Record
from pyvalid.support.errors import EngineError, InputError

type Task = Callable[[int, np.random.Generator], Mapping[str, ArrayLike]]
"""Takes a replicate's number and its own random stream, and gives named arrays."""


@dataclass(frozen=True)
class Failure:
    reason: str
    refused: bool = False
    """Whether it was an InputError: the engine would not take the data, as opposed to breaking on them."""


def generator(seed: int, index: int) -> np.random.Generator:
    """The random stream of one replicate."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index,)))


@dataclass(frozen=True)
class Job:
    task: Task
    seed: int

    def attempt(self, index: int) -> Record | Failure:
        try:
            # Replicates are what runs in parallel, and threaded sums would make results depend on the machine.
            with self._libraries.limit(limits=1), threads.limited(1), provenance.apart():
                found = self.task(index, generator(self.seed, index))
            return {name: np.asarray(value) for name, value in found.items()}
        except (InputError, EngineError) as error:
            return Failure(str(error), isinstance(error, InputError))
        except Exception as error:  # a user's model or engine may raise anything, and the other replicates still count
            return Failure(f"{type(error).__name__}: {error}")

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController()

    def packed(self) -> bytes:
        try:
            return cloudpickle.dumps(Job(self.task, self.seed))
        except Exception as error:
            raise InputError(
                f"The model or engine cannot be sent to other processes ({error}). Run it here, with `jobs=1`."
            ) from error


def attempt_packed(packed: bytes, index: int) -> Record | Failure:
    """What a worker is asked to call."""
    return _unpacked(packed).attempt(index)


@lru_cache(maxsize=2)
def _unpacked(packed: bytes) -> Job:
    """A function from a notebook is rebuilt by each unpickling, and JAX would compile each copy."""
    return cloudpickle.loads(packed)
