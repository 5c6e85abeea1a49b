"""``replicate``: run a task many times, with results that depend on the seed alone."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import pyvalid
from pyvalid.replicates.cluster import run_on_cluster
from pyvalid.replicates.job import Failure, Job, Task
from pyvalid.replicates.local import run_locally
from pyvalid.support.checkpoint import Checkpoint, Record
from pyvalid.support.errors import EngineError, InputError
from pyvalid.support.files import PathLike
from pyvalid.support.fingerprint import package_digest
from pyvalid.support.options import options_of
from pyvalid.support.progress import progress_bar, say
from pyvalid.support.threads import workers

MOST_REPLICATES = 100_000


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Where replicates run and are kept. None of it changes their results.

    Parameters
    ----------
    jobs
        Local processes: every core by default. With 1, replicates run in this process.
    scheduler
        A Dask scheduler's address, or a cluster object, to use instead.
    checkpoint
        A folder that keeps each finished replicate, and from which a later run resumes.
    progress
        Whether to show progress on standard error.
    """

    jobs: int | None = None
    scheduler: Any = None
    checkpoint: PathLike | None = None
    progress: bool = True

    def within(self, name: str) -> Self:
        """The same for one of several runs, with a checkpoint folder of its own."""
        return replace(self, checkpoint=None if self.checkpoint is None else Path(self.checkpoint) / name)


@options_of(Placement)
class PlacementOptions(TypedDict, total=False):
    jobs: int | None
    scheduler: Any
    checkpoint: PathLike | None
    progress: bool


@dataclass(frozen=True, eq=False)
class Replicates:
    """What each replicate gave or why it failed, by its number and in that order."""

    records: Mapping[int, Record]
    failures: Mapping[int, Failure]

    def stack(self, name: str) -> NDArray:
        """One array of every record, along a new first axis."""
        return np.stack([record[name] for record in self.records.values()])

    def followed_by(self, more: "Replicates") -> "Replicates":
        """Both, with the others numbered on from these."""
        start = len(self.records) + len(self.failures)
        return Replicates(
            {**self.records, **{start + index: each for index, each in more.records.items()}},
            {**self.failures, **{start + index: each for index, each in more.failures.items()}},
        )

    def failure_table(self) -> pd.DataFrame:
        rows = [(index, failure.refused, failure.reason) for index, failure in self.failures.items()]
        return pd.DataFrame(rows, columns=["replicate", "refused", "reason"]).set_index("replicate")

    def failure_tables(self, name: str) -> dict[str, pd.DataFrame]:
        """The table of failures under this name, if there are any."""
        return {name: self.failure_table()} if self.failures else {}

    def __str__(self) -> str:
        total = len(self.records) + len(self.failures)
        if not self.failures:
            return f"None of the {total:,} fits failed."
        first = next(iter(self.failures.values()))
        return f"{len(self.failures):,} of {total:,} fits failed. The first: {first.reason}"


def check_count(count: int, option: str, least: int = 1) -> None:
    """Refuse a number of replicates under the name that the user knows it by."""
    if not (isinstance(count, Integral) and least <= count <= MOST_REPLICATES):
        raise InputError(f"{option} must be a whole number from {least} to {MOST_REPLICATES:,}, not {count!r}.")


def replicate(
    task: Task, count: int, *, seed: int, identity: Mapping[str, Any], label: str, placement: Placement
) -> Replicates:
    """Call ``task(index, rng)`` for each index below ``count``.

    ``identity`` holds, as JSON values, whatever besides the seed decides a replicate's result. A checkpoint with
    another identity is refused, while one of another ``count`` is used as far as it goes. A replicate that raises
    is recorded as failed, and tried again on resuming. If every one fails, that is an error.
    """
    check_count(count, "The number of replicates")
    saved, done = None, dict[int, Record | Failure]()
    if placement.checkpoint is not None:
        ours = {"pyvalid": pyvalid.__version__, "pyvalid_code": package_digest(), "seed": int(seed)}
        saved = Checkpoint.at(placement.checkpoint, "replicate", {**ours, **identity})
        done = {index: record for index in range(count) if (record := saved.load(index)) is not None}
        say(f"{label}: resuming with {len(done):,} of {count:,} done.", show=placement.progress and bool(done))
    job, todo = Job(task, seed), [index for index in range(count) if index not in done]
    if todo:
        if placement.scheduler is None:
            outcomes = run_locally(job, todo, workers(placement.jobs))
        else:
            outcomes = run_on_cluster(job, todo, placement.scheduler, partial(say, show=placement.progress))
        try:
            with closing(outcomes), progress_bar(label, show=placement.progress) as advance:
                advance(len(done), count, "starting")
                for index, outcome in outcomes:
                    if saved is not None and not isinstance(outcome, Failure):
                        saved.save(index, outcome)
                    done[index] = outcome
                    advance(len(done), count, f"{len(done):,} of {count:,}")
        except KeyboardInterrupt as interrupt:
            if saved is not None:
                interrupt.add_note(f"Finished replicates are in {saved.folder}. Run the same command to resume.")
            raise
    ordered = sorted(done.items())
    failures = {index: outcome for index, outcome in ordered if isinstance(outcome, Failure)}
    found = Replicates({index: outcome for index, outcome in ordered if not isinstance(outcome, Failure)}, failures)
    if not found.records:
        raise (InputError if all(failure.refused for failure in failures.values()) else EngineError)(str(found))
    return found
