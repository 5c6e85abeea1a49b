"""What the two HDF5 formats share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
from scipy import sparse

from pyvalid.data.assay import require_room
from pyvalid.support.errors import InputError


@contextmanager
def open_hdf5(path: Path, what: str) -> Iterator[h5py.File]:
    """Open a file that should be ``what``, and explain whatever goes wrong while it is read."""
    try:
        with h5py.File(path, "r") as file:
            yield file
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Cannot read {path} as {what}. {_cause(error)} ({error}).") from error


def compressed(group: h5py.Group, kind: type[sparse.sparray], shape: tuple[int, ...]) -> sparse.sparray:
    """A CSR or CSC matrix from its three arrays."""
    require_room(len(group["data"]))
    matrix = kind((group["data"][()], group["indices"][()], group["indptr"][()]), shape=shape)
    matrix.check_format(full_check=True)  # SciPy would write out of bounds on a damaged index.
    return matrix


def _cause(error: Exception) -> str:
    if isinstance(error, BlockingIOError):
        return "Another program has it open for writing. Close it there first"
    if re.search("plugin|filter .* not registered", str(error)) and "read data" in str(error):
        return "It is compressed by a plug-in, such as Zstd or Blosc. Save it again with compression='gzip'"
    return "It may be cut short, or another kind of file"
