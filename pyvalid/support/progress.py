"""Messages and progress on standard error: a bar on a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

_SECONDS_BETWEEN_LINES = 10

respell: Callable[[str], str] = str
"""What a message goes through before it is shown. The command line sets it, to show Python arguments as flags."""


class Advance(Protocol):
    def __call__(self, done: float, total: float, note: str = "") -> None:
        """Report how far the work is. The total may change. Safe to call from any thread."""


def say(message: str, *, show: bool = True) -> None:
    """Tell the user something that is not the result."""
    if show:
        with suppress(OSError):  # A log that has filled its disk must not cost the user the work.
            print(respell(message), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(label: str, *, show: bool) -> Iterator[Advance]:
    """Yield a function that reports progress under ``label``."""
    if not (show and sys.stderr.isatty()):
        yield _lines(label, show)
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    with Progress(label, *columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total, note="": bar.update(task, completed=done, total=total, description=note)


def _lines(label: str, show: bool) -> Advance:
    last = -float("inf")

    def advance(done: float, total: float, note: str = "") -> None:
        nonlocal last
        if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            say(f"{label}: {done / total:.0%} {note}".rstrip(), show=show)

    return advance
