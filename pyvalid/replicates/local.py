"""Replicates on this machine's cores. loky starts fresh processes that need no ``__main__`` guard."""

import os
import signal
import threading
import time
from collections.abc import Generator, Sequence
from concurrent.futures import as_completed

import loky

from pyvalid.replicates.job import Failure, Job, attempt_packed
from pyvalid.support.checkpoint import Record
from pyvalid.support.errors import EngineError

# Workers wait this long for another run, which then skips importing and compiling.
_IDLE_SECONDS = 60
# loky takes growth of 300 MB for a leak and restarts the worker, but compiled programs alone can take that much.
_ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}


def run_locally(job: Job, indices: Sequence[int], workers: int) -> Generator[tuple[int, Record | Failure]]:
    """Yield each replicate as it ends. Closing the generator early stops the workers."""
    if workers == 1 or len(indices) == 1:
        yield from ((index, job.attempt(index)) for index in indices)
        return
    packed = job.packed()
    pool = loky.get_reusable_executor(
        workers, timeout=_IDLE_SECONDS, initializer=_follow, initargs=(os.getpid(),), env=_ENVIRONMENT
    )
    try:
        futures = {pool.submit(attempt_packed, packed, index): index for index in indices}
        for future in as_completed(futures):
            yield futures[future], future.result()
    except BaseException as error:
        pool.shutdown(kill_workers=True)
        if isinstance(error, loky.BrokenProcessPool):
            raise EngineError("A worker process died, perhaps for lack of memory. Try fewer `jobs`.") from error
        raise


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
