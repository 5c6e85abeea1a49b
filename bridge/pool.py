"""Calls to R, on workers that stay warm: loading BASiCS takes seconds, and is paid once for each."""

import atexit
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any

from bridge.process import Worker

_lock = threading.Lock()
_idle: list[Worker] = []
_busy: set[Worker] = set()
_inherited: list[Worker] = []


def call(function: str, /, **arguments: Any) -> Any:
    """Call an R function with named arguments: ``call("dnbinom", x=counts, size=2.0, mu=means, log=True)``.

    ``function`` is R code for a function: a name, one from ``r/``, or ``"function(x) ..."``. Data belongs in
    ``arguments``, which are never parsed. ``bridge.values`` says how values cross. Raises RError.
    """
    return call_each(function, [arguments])[0]


def call_each(
    function: str,
    arguments: Sequence[Mapping[str, Any]],
    *,
    workers: int = 1,
    on_line: Callable[[int, str], None] | None = None,
) -> list[Any]:
    """Call a function once for each set of arguments, in up to ``workers`` R processes at a time.

    ``on_line`` receives a call's position and each line that it prints. An error or Ctrl-C stops all the calls.
    """
    running: set[Worker] = set()
    stopped = threading.Event()

    def run(position: int) -> Any:
        with _lock:
            if stopped.is_set():
                raise CancelledError
            worker = _take()
            running.add(worker)
        try:
            return worker.call(function, arguments[position], partial(on_line, position) if on_line else None)
        finally:
            with _lock:
                running.remove(worker)
                _give_back(worker, keep=not stopped.is_set())

    with ThreadPoolExecutor(workers) as threads:
        try:
            futures = [threads.submit(run, position) for position in range(len(arguments))]
            for future in as_completed(futures):
                future.result()
        except BaseException as error:
            with _lock:
                stopped.set()
                output = max((worker.output for worker in running), key=len, default="")
                for worker in running:
                    worker.kill()
            if isinstance(error, KeyboardInterrupt):
                error.add_note(f"R was stopped. Its last output:\n{output}" if output else "R was stopped.")
            raise
    return [future.result() for future in futures]


def shut_down() -> None:
    """End the warm workers and free their memory. The next call starts a new one."""
    with _lock:
        while _idle:
            _idle.pop().close()


def _take() -> Worker:
    while _idle and not _idle[-1].alive:
        _idle.pop().close()
    worker = _idle.pop() if _idle else Worker()
    _busy.add(worker)
    return worker


def _give_back(worker: Worker, *, keep: bool) -> None:
    _busy.remove(worker)
    if keep and worker.alive:
        _idle.append(worker)
    else:
        worker.close()


def _start_afresh() -> None:
    """A forked child must start its own workers. It keeps the parent's handles, whose finalisers would complain."""
    global _lock
    _lock = threading.Lock()
    for worker in (*_idle, *_busy):
        worker.disown()
        _inherited.append(worker)
    _idle.clear()
    _busy.clear()


atexit.register(shut_down)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
