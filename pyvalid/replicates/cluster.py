"""Replicates on a Dask cluster. Results come back to this process, so workers need no shared disk."""

import threading
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import lru_cache
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from pyvalid.engines.memory import SHARED
from pyvalid.replicates.job import Failure, Job
from pyvalid.support import memory
from pyvalid.support.checkpoint import Record
from pyvalid.support.errors import EngineError, InputError

# While no replicate ends, the workers are looked at this often. A run that is stuck at so many looks in a row ends.
SECONDS_BETWEEN_LOOKS = 5.0
_MOST_LOOKS_STUCK = 3
_KILLED = Failure("It killed every Dask worker that tried it, even when it ran alone.")

_fetching = threading.Lock()


def run_on_cluster(
    job: Job, indices: Sequence[int], scheduler: Any, tell: Callable[[str], None]
) -> Generator[tuple[int, Record | Failure]]:
    """Yield each replicate as it ends. ``scheduler`` is an address, or a Dask cluster object."""
    with _connect(scheduler) as client, _deposited(client, job) as key:
        # Dask blames a worker's death on every task that was running or queued there. So each is tried again alone.
        suspects = []
        for index, outcome in _outcomes(client, key, indices, tell):
            if outcome is _KILLED:
                suspects.append(index)
            else:
                yield index, outcome
        for index in suspects:
            yield from _outcomes(client, key, [index], tell)


def _connect(scheduler: Any) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("`scheduler` needs Dask. Install it with: pip install 'dask[distributed]'") from None
    try:
        return Client(scheduler, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error


@contextmanager
def _deposited(client: Any, job: Job) -> Iterator[str]:
    """Leave the job with the scheduler, and yield the key by which workers fetch it.

    So it stays out of the task graph and, unlike scattered data, outlives every worker.
    """
    key = f"pyvalid-{uuid.uuid4().hex}"
    client.set_metadata(key, job.packed())
    try:
        yield key
    finally:
        with suppress(Exception):  # The scheduler may be gone, and the job with it.
            client.set_metadata(key, None)


def _outcomes(
    client: Any, key: str, indices: Sequence[int], tell: Callable[[str], None]
) -> Iterator[tuple[int, Record | Failure]]:
    from distributed import KilledWorker

    ended = SimpleQueue[Any]()
    futures = dict(zip(client.map(_attempt, indices, job=key, pure=False), indices, strict=True))
    for future in futures:
        future.add_done_callback(ended.put)
    while futures:
        future = _next(ended, client, tell)
        try:
            outcome = future.result()
        except KilledWorker:
            outcome = _KILLED
        except CancelledError as error:
            raise EngineError("The Dask scheduler was lost, or cancelled the run.") from error
        except Exception as error:
            raise EngineError(f"A Dask worker cannot run the job. Has it the same packages? {error!r}") from error
        yield futures.pop(future), outcome
        future.release()


def _next(ended: SimpleQueue[Any], client: Any, tell: Callable[[str], None]) -> Any:
    """Wait for a replicate to end, but not for ever if Dask has paused the workers for lack of memory."""
    looks_stuck, told = 0, False
    while True:
        with suppress(Empty):
            return ended.get(timeout=SECONDS_BETWEEN_LOOKS)
        try:
            workers = list(client.scheduler_info(n_workers=-1)["workers"].values())
        except Exception as error:
            raise EngineError("The Dask scheduler was lost.") from error
        if not (workers or told):
            tell("Waiting for a Dask worker to join the scheduler.")
            told = True
        paused = [worker for worker in workers if worker["status"] == "paused"]
        busy = any(worker["metrics"].get("task_counts", {}).get("executing") for worker in workers)
        looks_stuck = looks_stuck + 1 if paused and not busy else 0
        if looks_stuck == _MOST_LOOKS_STUCK:
            used, limit = paused[0]["metrics"]["memory"], paused[0]["memory_limit"]
            raise EngineError(
                f"Dask has paused a worker that holds {used / 1e6:,.0f} MB of its {limit / 1e6:,.0f} MB between fits, "
                "and no fit is running. Start the workers with a larger --memory-limit."
            )


def _attempt(index: int, job: str) -> Record | Failure:
    """What a worker is asked to call. Its threads run a replicate each, so they share its memory."""
    from distributed import get_worker

    with _fetching:
        fetched = _fetch(job)
    worker = get_worker()
    limit, threads = worker.memory_manager.memory_limit or float("inf"), worker.state.nthreads
    whose = "this Dask worker" if threads == 1 else f"each of this Dask worker's {threads} threads"
    with memory.limited(min(limit, SHARED + (limit - SHARED) / threads), whose):
        return fetched.attempt(index)


@lru_cache(maxsize=2)
def _fetch(key: str) -> Job:
    from distributed import get_client

    job = cloudpickle.loads(get_client().get_metadata(key))
    # For good, since one thread that ended its replicate would otherwise lift the limit under the others.
    threadpool_limits(1)
    return job
