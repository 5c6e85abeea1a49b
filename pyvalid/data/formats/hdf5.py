"""What the two HDF5 formats share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from pyvalid.support.errors import InputError


@contextmanager
def open_hdf5(path: Path, what: str) -> Iterator[h5py.File]:
    """Open a file that should be ``what``, and explain whatever goes wrong while it is read."""
    try:
        with h5py.File(path, "r") as file:
            yield file
    except (InputError, MemoryError):
        raise
    except Exception as error:  # anndata's error for an encoding that it does not know has no public class.
        raise InputError(f"Cannot read {path} as {what}. {_cause(error)} ({error}).") from error


def _cause(error: Exception) -> str:
    if isinstance(error, BlockingIOError):
        return "Another program has it open for writing. Close it there first"
    if re.search("plugin|filter .* not registered", str(error)) and "read data" in str(error):
        return "It is compressed by a plug-in, such as Zstd or Blosc. Save it again with compression='gzip'"
    return "It may be cut short, or another kind of file"
