"""Writing HDF5 to a disk that may fill up.

After one failed write the HDF5 library cannot close its file, and it crashes the interpreter. So it is never told.
"""

import io
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyvalid.support.files import can_lock

if TYPE_CHECKING:
    from anndata import AnnData

STUDY_MARK = "pyvalid_study_format"
"""The attribute that holds a saved study's format. It tells that file from a fit's, whose name also ends in .nc."""


def locking(path: Path) -> dict[str, bool]:
    """The options with which h5py can open this file. HDF5 refuses to read where it cannot lock, unless it is told."""
    return {} if can_lock(path) else {"locking": False}


def write_hdf5(path: Path, write: Callable[[Any], object]) -> None:
    """Call ``write`` with ``path`` open for reading and writing. Raise the disk's first error once it has returned."""
    path.touch()
    with _interrupt_deferred(), _Unfailing(path, "r+") as file:
        write(file)
    if file.failure is not None:
        raise file.failure


def write_anndata(data: "AnnData", path: Path) -> None:
    """Like ``data.write_h5ad(path)``, which takes no open file."""
    import h5py
    from anndata.io import write_elem

    def write(stream: Any) -> None:
        with h5py.File(stream, "w") as file:
            write_elem(file, "/", data)

    data.strings_to_categoricals()
    write_hdf5(path, write)


@contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Ctrl-C would make a write fail too."""
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield
        return
    caught: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, frame: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if caught:
            signal.raise_signal(signal.SIGINT)


class _Unfailing(io.FileIO):
    """From the first failure on, writes are held in memory, where later reads find them."""

    def __init__(self, path: Path, mode: str) -> None:
        super().__init__(path, mode)
        self.failure: OSError | None = None
        self._held: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        while rest and self.failure is None:
            try:
                rest = rest[super().write(rest) :]
            except OSError as error:
                self.failure = error
        if rest:
            self._held.append((self.tell(), bytes(rest)))
            self.seek(len(rest), io.SEEK_CUR)
        return len(whole)

    def readinto(self, buffer: Any) -> int:
        view, start = memoryview(buffer).cast("B"), self.tell()
        found = super().readinto(view) or 0
        view[found:] = bytes(len(view) - found)
        for at, data in self._held:
            low, high = max(at, start), min(at + len(data), start + len(view))
            if low < high:
                view[low - start : high - start] = data[low - at : high - at]
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return self.tell()
