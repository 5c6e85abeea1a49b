"""Telling a fit from counts, for the functions that take either."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyvalid.support.errors import InputError


def is_fit(source: Any) -> bool:
    """Whether it is a Fit or the file of one. This loads none of the libraries that a Fit needs."""
    if not isinstance(source, str | os.PathLike):
        return hasattr(type(source), "converged")
    import h5py

    path = Path(source).expanduser()
    try:
        with h5py.File(path, "r", locking=False) as file:
            return "posterior" in file
    except OSError:  # Whichever reader the name suggests will say what is wrong with it.
        return path.suffix == ".nc"


def refuse_for_a_fit(options: Mapping[str, Any]) -> None:
    """Refuse any of these options for counts that was given."""
    for name, value in options.items():
        if value is not None:
            raise InputError(
                f"`{name}` is for counts, but this is a fit, which has its cells, genes and batches already."
            )
