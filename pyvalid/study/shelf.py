"""Finished groups wait in temporary files once they fill their share of memory, so a cohort needs that of one group.

The files are mapped, so their arrays are used as any others are. They have no names, and go when the fit does.
"""

import mmap
import shutil
import tempfile
import weakref

import numpy as np
from numpy.typing import NDArray

from pyvalid.study.records import flatten, rebuild
from pyvalid.support.errors import InputError

MOST_HELD = 2**30
"""Bytes of finished groups that stay in memory."""
_LEAST_SHELVED, _ALIGNMENT = 2**16, 64

_mapped = weakref.WeakSet[mmap.mmap]()


class Shelf:
    def __init__(self) -> None:
        self._held = 0

    def keep[Record](self, record: Record) -> Record:
        """The record itself while there is room, and after that an equal one whose large arrays are in a file."""
        arrays = flatten(record)
        large = {name: array for name, array in arrays.items() if array.nbytes >= _LEAST_SHELVED}
        if self._held + (size := sum(array.nbytes for array in large.values())) <= MOST_HELD or not large:
            self._held += size
            return record
        if size > (free := shutil.disk_usage(tempfile.gettempdir()).free):
            raise InputError(
                f"The next group of this study needs {size / 1e9:.1f} GB of temporary files, and "
                f"{tempfile.gettempdir()} has {free / 1e9:.1f} GB free. Set TMPDIR to a folder with more room."
            )
        return rebuild(type(record), arrays | _on_disk(large))


def _on_disk(arrays: dict[str, NDArray]) -> dict[str, NDArray]:
    with tempfile.TemporaryFile() as file:
        starts = []
        for array in arrays.values():
            starts.append(file.seek(-file.tell() % _ALIGNMENT, 1))
            file.write(np.ascontiguousarray(array).data)
        file.flush()
        _mapped.add(mapped := mmap.mmap(file.fileno(), 0))
    return {
        name: np.ndarray(array.shape, array.dtype, mapped, start)
        for (name, array), start in zip(arrays.items(), starts, strict=True)
    }


def release() -> None:
    """Hand back the pages that have been read from the files. Work that goes through every group calls it."""
    for mapped in [*_mapped] if hasattr(mmap, "MADV_DONTNEED") else ():
        mapped.madvise(mmap.MADV_DONTNEED)
