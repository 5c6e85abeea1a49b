"""Samples that hold the same cells, as when one file was read under several names. They would agree too well."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.support.errors import InputError, some

# Cells with fewer genes than this can have the same counts by chance.
_LEAST_GENES, _LEAST_CELLS = 10, 5


def fingerprints(chunk: sparse.csr_array) -> NDArray[np.int64]:
    """Of each cell of a (cell, gene) matrix: a sum of its counts with fixed random weights, or 0 if it has too few."""
    weights = np.random.default_rng(0).integers(1, 2**40, chunk.shape[1])
    return np.where(np.diff(chunk.indptr) >= _LEAST_GENES, chunk @ weights, 0)


def refuse_copies(prints: NDArray[np.int64], sample: NDArray[np.integer], names: pd.Index) -> None:
    """Refuse samples that have most of their cells in common. A cell that takes no part has the ``sample`` -1."""
    told = (prints != 0) & (sample >= 0)
    cells = pd.DataFrame({"print": prints[told], "sample": sample[told]}).drop_duplicates()
    sizes = np.bincount(cells["sample"], minlength=len(names))
    cells["first"] = cells.groupby("print")["sample"].transform("min")
    shared = cells[cells["first"] != cells["sample"]].groupby(["first", "sample"]).size().reset_index(name="cells")
    smaller = np.minimum(sizes[shared["first"]], sizes[shared["sample"]])
    copies = shared[(2 * shared["cells"] > smaller) & (shared["cells"] >= _LEAST_CELLS)]
    if len(copies):
        sets = [some(names[[first, *others]], 10) for first, others in copies.groupby("first")["sample"]]
        raise InputError(
            f"The samples {sets[0]} are copies of each other: their cells have the very same counts. "
            + "".join(f"So are {each}. " for each in sets[1:5])
            + "Copies are not replicates. Check that each sample was read from its own file, or keep one of each with "
            "`where`."
        )
