"""Replicates on a Dask cluster. Results come back to this process, so workers need no shared disk."""

from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from pyvalid.replicates.checkpoint import Record
from pyvalid.replicates.job import Failure, Job, attempt_packed
from pyvalid.support.errors import EngineError, InputError


def run_on_cluster(job: Job, indices: Sequence[int], scheduler: Any) -> Generator[tuple[int, Record | Failure]]:
    """Yield each replicate as it ends. ``scheduler`` is an address, or a Dask cluster object."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError("`scheduler` needs Dask. Install it with: pip install 'dask[distributed]'") from None
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        # As a task's result the job reaches each worker once and, unlike scattered data, survives a worker's loss.
        packed = client.submit(bytes, job.packed(), pure=False)
        futures = client.map(attempt_packed, [packed] * len(indices), indices, pure=False)
        numbers = {future.key: index for future, index in zip(futures, indices, strict=True)}
        for future in as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = Failure("It killed every Dask worker that tried it.")
            except CancelledError as error:
                raise EngineError(f"The Dask scheduler at {scheduler} was lost, or cancelled the run.") from error
            except Exception as error:
                raise EngineError(f"A Dask worker cannot run the job. Has it the same packages? {error!r}") from error
            yield numbers[future.key], outcome
