"""A matrix that stays in its HDF5 file or Zarr store, and is read in parts.

A matrix is stored line after line, and its lines are either the cells or the features. Reading some cells costs only
their own entries in the first case, and a pass over the whole matrix in the second.
"""

import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.support.errors import InputError
from pyvalid.support.hdf5_output import locking
from pyvalid.support.memory import require_memory
from pyvalid.support.threads import slices

CHUNK_ENTRIES = 2**22
_BYTES_TO_READ_AN_ENTRY = 28
# Reading through a gap of this many entries costs about as much as starting another read.
_GAP = 2**15


def require_room(entries: int) -> None:
    """Refuse to read more counts above zero than memory can hold."""
    work = f"Reading {entries:,} counts above zero"
    require_memory(_BYTES_TO_READ_AN_ENTRY * entries, work, "Choose fewer cells.")


def require_numbers(matrix: Any) -> None:
    """Refuse an array that is not a matrix of numbers."""
    if matrix.ndim != 2:
        raise InputError(f"The counts have {matrix.ndim} dimensions, not 2. Give a matrix of genes and cells.")
    if matrix.dtype.kind not in "iuf":
        raise InputError(f"The matrix holds values of type {matrix.dtype}, not numbers. Give raw integer counts.")


def scipy_type(values: Any) -> np.ndarray:
    """The values in a type that SciPy can store. It has no 16-bit floats, and only this machine's byte order."""
    return np.asarray(values, np.promote_types(values.dtype, np.int16))


@contextmanager
def open_store(path: Path, what: str) -> Iterator[Any]:
    """The root of an HDF5 file or a Zarr folder that should be ``what``. Whatever goes wrong inside is explained."""
    try:
        if path.is_dir():
            import zarr

            yield zarr.open_group(path, mode="r", use_consolidated=False)  # The summary goes stale when it is edited.
        else:
            import h5py

            with h5py.File(path, "r", **locking(path)) as file:
                yield file
    except (InputError, MemoryError):
        raise
    except Exception as error:  # anndata, zarr and its codecs have no error type in common.
        raise InputError(f"Cannot read {path} as {what}. {_cause(error)} ({error}).") from error


def _cause(error: Exception) -> str:
    if isinstance(error, BlockingIOError):
        return "Another program has it open for writing. Close it there first"
    if re.search("plugin|filter .* not registered", str(error)) and "read data" in str(error):
        return "It is compressed by a plug-in, such as Zstd or Blosc. Save it again with compression='gzip'"
    return "It may be cut short, or another kind of file"


@dataclass(frozen=True)
class StoredMatrix:
    """A dense array, or a group with the ``data``, ``indices`` and ``indptr`` of a compressed sparse matrix."""

    path: Path
    place: str
    what: str
    """The kind of file, for messages."""
    shape: tuple[int, int]
    """(feature, cell)."""
    by_cell: bool
    """Whether the stored lines are the cells."""
    size: int
    """The number of stored values."""

    @property
    def T(self) -> Self:
        return replace(self, shape=(self.shape[1], self.shape[0]), by_cell=not self.by_cell)

    def entries(self) -> NDArray[np.int64]:
        """The number of each cell's entries, or zeros if the layout does not tell it."""
        with open_store(self.path, self.what) as root:
            if self.by_cell and not hasattr(node := root[self.place], "dtype"):
                return np.diff(node["indptr"][:].astype(np.int64))
        return np.zeros(self.shape[1], np.int64)

    def take(self, cells: NDArray[np.intp]) -> sparse.sparray:
        """The (feature, cell) matrix of the cells at these ascending positions."""
        require_room(int(self.entries()[cells].sum()))
        blocks, entries = [], 0
        for block in self.blocks(cells):
            require_room(entries := entries + block.nnz)
            blocks.append(block)
        return sparse.vstack(blocks, format="csr").T

    def blocks(self, cells: NDArray[np.intp]) -> Iterator[sparse.csr_array]:
        """The same, as (cell, feature) matrices of about CHUNK_ENTRIES entries each."""
        if not len(cells):
            return
        if self.by_cell:
            yield from _gathered(self._lines(cells, self.shape[0]))
            return
        # One pass deals each piece of the features out to the blocks of cells, which wait in a temporary file.
        parts = slices(len(cells), self.size // self.shape[1], values=CHUNK_ENTRIES)
        offsets: list[list[int]] = [[] for _ in parts]
        with SpooledTemporaryFile(max_size=16 * CHUNK_ENTRIES) as waiting:
            for piece in self._lines(np.arange(self.shape[0]), self.shape[1]):
                piece = piece[:, cells].tocsc()
                for part, places in zip(parts, offsets, strict=True):
                    places.append(waiting.tell())
                    pickle.dump(piece[:, part].tocoo(), waiting)
            for places in offsets:
                pieces = []
                for place in places:
                    waiting.seek(place)
                    pieces.append(pickle.load(waiting))
                yield sparse.vstack(pieces).T.tocsr()

    def _lines(self, wanted: NDArray[np.intp], width: int) -> Iterator[sparse.csr_array]:
        """The wanted lines, in order. Lines that lie near each other are read together."""
        with open_store(self.path, self.what) as root:
            node = root[self.place]
            if is_dense := hasattr(node, "dtype"):
                values, starts = node, width * np.arange(node.shape[0] + 1)
            else:
                values, indices, starts = node["data"], node["indices"], node["indptr"][:].astype(np.int64)
                if len(starts) != self.shape[self.by_cell] + 1 or (np.diff(starts) < 0).any():
                    raise ValueError("its indptr does not fit its shape")
            gap = max(_GAP, (values.chunks or [0])[0] * (width if is_dense else 1))
            begins, ends = starts[wanted], starts[wanted + 1]
            is_break = (begins[1:] - ends[:-1] > gap) | (np.diff(begins // CHUNK_ENTRIES) > 0)
            for run in np.split(wanted, np.flatnonzero(is_break) + 1):
                first, stop = int(run[0]), int(run[-1]) + 1
                if is_dense:
                    yield sparse.csr_array(scipy_type(values[first:stop][run - first]))
                    continue
                span = slice(int(starts[first]), int(starts[stop]))
                parts = scipy_type(values[span]), indices[span], starts[first : stop + 1] - span.start
                lines = sparse.csr_array(parts, shape=(stop - first, width))
                lines.check_format(full_check=True)  # SciPy would write out of bounds on a damaged index.
                lines.indices, lines.indptr = sparse.safely_cast_index_arrays(lines)
                yield lines if len(run) == stop - first else lines[run - first]


def _gathered(pieces: Iterator[sparse.csr_array]) -> Iterator[sparse.csr_array]:
    """Stack small pieces, so that scattered cells make few blocks."""
    held, entries = [], 0
    for piece in pieces:
        held.append(piece)
        entries += piece.nnz
        if entries >= CHUNK_ENTRIES // 2:
            yield held[0] if len(held) == 1 else sparse.vstack(held, format="csr")
            held, entries = [], 0
    if held:
        yield sparse.vstack(held, format="csr")
