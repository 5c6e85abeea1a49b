"""Named arrays in a file, as the checkpoints of chains and of replicates keep them."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyvalid.support.files import writing


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an ``.npz`` file, whole or not at all."""
    with writing(path, force=True) as draft:
        np.savez(draft, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> dict[str, NDArray] | None:
    """None if there is no such file, or if a power cut damaged it."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None
