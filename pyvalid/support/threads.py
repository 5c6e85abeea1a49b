"""Sharing work among threads, within the user's ``jobs``."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from itertools import batched

# Values that are worked on at once. They stay in the processor's cache.
_SLICE = 2**18
# Results that each thread may have ready before they are asked for, which bounds the memory that they hold.
_AHEAD = 12

_limit: ContextVar[int | None] = ContextVar("jobs", default=None)


def workers(jobs: int | None = None) -> int:
    """``jobs`` if it is given, or else the enclosing ``limited``, or else every core that this process may use."""
    import loky  # It respects a container's or a cluster job's limit, which os.cpu_count does not.

    return jobs or _limit.get() or loky.cpu_count()


@contextmanager
def limited(jobs: int | None) -> Iterator[None]:
    """Let the work in this block use at most ``jobs`` threads. None keeps the enclosing limit."""
    token = _limit.set(jobs or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def slices(size: int, width: int, *, values: int = _SLICE) -> list[slice]:
    """Split ``size`` rows of ``width`` values each into ranges of about ``values`` values."""
    step = max(1, values // max(width, 1))
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def map_threads[Item, Found](
    function: Callable[[Item], Found], items: Iterable[Item], *, jobs: int | None = None
) -> Iterator[Found]:
    """Yield ``function`` of each item, in order. Work that ``function`` shares out in its turn stays on its thread."""
    if (count := workers(jobs)) == 1:
        yield from map(function, items)
        return
    with limited(1):
        context = copy_context()  # It also holds the caller's record, which the threads' notes must reach.
    with ThreadPoolExecutor(count) as pool:
        for batch in batched(items, _AHEAD * count):
            yield from pool.map(lambda item: context.copy().run(function, item), batch)


def map_groups[Item, Found](function: Callable[[Item], Found], items: Sequence[Item]) -> Iterator[Found]:
    """``map_threads`` for large pieces of work, if there are enough to go round. Otherwise each shares out its own."""
    if not 1 < workers() <= len(items):
        yield from map(function, items)
        return
    from threadpoolctl import threadpool_limits

    # BLAS has one limit for the whole process, which threads that each set and restore it would leave wrong.
    with threadpool_limits(1):
        yield from map_threads(function, items)
