"""Running NumPyro models from several threads of one process, as on a Dask worker.

NumPyro keeps its effect handlers on one stack for the whole process, so two threads that ran models at once would each
get the other's handlers. A compiled program runs no Python, so only tracing has to take turns.
"""

import threading
from collections.abc import Callable
from functools import wraps

_lock = threading.RLock()


def exclusive[**Args, Found](function: Callable[Args, Found]) -> Callable[Args, Found]:
    """Let one thread at a time into the functions that use NumPyro. Put it inside ``jax.jit``."""

    @wraps(function)
    def in_turn(*args: Args.args, **options: Args.kwargs) -> Found:
        with _lock:
            return function(*args, **options)

    return in_turn
