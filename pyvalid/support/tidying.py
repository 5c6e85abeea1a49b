"""Checkpoints go when their work is done or, in a command, only once its result is safely saved."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_waiting: ContextVar[list[Callable[[], None]] | None] = ContextVar("waiting", default=None)


def tidy(discard: Callable[[], None]) -> None:
    """Call ``discard`` now, or at the end of the enclosing ``tidying_last``."""
    if (waiting := _waiting.get()) is None:
        discard()
    else:
        waiting.append(discard)


@contextmanager
def tidying_last() -> Iterator[None]:
    """Put off ``tidy`` until the block has ended well. If it fails, nothing is discarded."""
    waiting: list[Callable[[], None]] = []
    token = _waiting.set(waiting)
    try:
        yield
    finally:
        _waiting.reset(token)
    for discard in waiting:
        tidy(discard)  # an outer block puts it off again
