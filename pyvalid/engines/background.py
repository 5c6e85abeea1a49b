"""Fits that run beside other work, so that one core compiles while the others compute."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any

from threadpoolctl import threadpool_limits

type Start = Callable[[Callable[[], Any]], Callable[[], Any]]
"""Takes work, and gives the function that returns its result or raises its error."""

abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
"""In the background, it is set once nobody waits for the work any more. A Runner then stops."""


@contextmanager
def background() -> Iterator[Start]:
    """Do work in turn on one other thread. Whatever is unfinished at the end of the block is stopped."""
    over = threading.Event()

    def start(work: Callable[[], Any]) -> Callable[[], Any]:
        context = copy_context()
        context.run(abandoned.set, over)
        return pool.submit(context.run, work).result

    # The limit on BLAS is the whole process's. Two threads that each set it and put it back could leave it set.
    with threadpool_limits(1), ThreadPoolExecutor(1) as pool:
        try:
            yield start
        finally:
            over.set()
            pool.shutdown(cancel_futures=True)
