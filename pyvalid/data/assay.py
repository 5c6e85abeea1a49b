"""What a file holds, before anything is checked or told apart."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data.stored import StoredMatrix
from pyvalid.support.errors import InputError, some
from pyvalid.support.wording import amount

type Tell = Callable[[str], None]

_SAMPLE_RUNS, _RUN_CELLS, _EXTREME_CELLS = 8, 64, 12


@dataclass(frozen=True, eq=False)
class Assay:
    """A matrix with a table for each axis. Every format is read into this, and ``open_counts`` does the rest."""

    matrix: sparse.sparray | StoredMatrix
    """(feature, cell), with the values as they were stored."""
    features: pd.DataFrame
    """Indexed by name. features.py says which columns have a meaning."""
    cells: pd.DataFrame
    place: str = "the counts"
    """The file or object, for messages."""
    layer: str | None = None
    """The name of this matrix, in a container that can hold several."""
    layers: Mapping[str, Callable[[], "Assay"]] = field(default_factory=dict)
    """The functions that read the others."""
    corner: str = ""
    """The heading of a table's column of names."""
    notes: tuple[str, ...] = ()
    """What the user should hear about how the file was read."""
    ambiguity: str | None = None
    """Why the numbers cannot be read for sure, unless the user says that they have decimals."""
    batch: NDArray[np.str_] | None = None
    """Only an assay that was made from Counts has batches. Its genes and cells are not judged again."""

    def __post_init__(self) -> None:
        if self.matrix.shape != (len(self.features), len(self.cells)):
            rows, columns = self.matrix.shape
            raise InputError(
                f"The matrix is {rows:,} by {columns:,}, but there are names for {len(self.features):,} genes and "
                f"{len(self.cells):,} cells. Check that the matrix and its names come from the same export."
            )

    def transposed(self) -> Self:
        layers = {name: partial(lambda read: read().transposed(), read) for name, read in self.layers.items()}
        return replace(self, matrix=self.matrix.T, features=self.cells, cells=self.features, layers=layers, batch=None)

    def take(self, cells: NDArray[np.intp]) -> sparse.sparray:
        """The matrix of the cells at these ascending positions, in memory."""
        if isinstance(self.matrix, StoredMatrix):
            return self.matrix.take(cells)
        return self.matrix if len(cells) == len(self.cells) else self.matrix[:, cells]

    @cached_property
    def sample(self) -> tuple[NDArray[np.intp], sparse.csr_array]:
        """The positions and the matrix of some cells: runs from the first to the last, and the fullest and largest."""
        matrix, size = self.matrix, len(self.cells)
        starts = np.linspace(0, size - _RUN_CELLS, _SAMPLE_RUNS).astype(int)
        extents = [matrix.entries()] if isinstance(matrix, StoredMatrix) else [(matrix != 0).sum(0), matrix.sum(0)]
        extremes = [np.argsort(extent, kind="stable")[-_EXTREME_CELLS:] for extent in extents]
        chosen = np.concat([(starts[:, None] + np.arange(_RUN_CELLS)).ravel(), *extremes])
        chosen = np.unique(chosen.clip(0, size - 1))
        return chosen, self.take(chosen).tocsr()

    def with_spikes(self, spikes: "Assay", *, complete: bool = True) -> Self:
        """Add the rows of ``spikes`` as spike-ins, matching the cells by name.

        Unless it must be ``complete``, a column that it lacks gets zeros, since that may turn out not to be a cell.
        """
        check_names(spikes.cells.index, "cell", "the spike-in counts")
        if complete:
            positions(self.cells.index, spikes.cells.index, "the spike-in counts")
        ours, theirs = (assay.take(np.arange(len(assay.cells))) for assay in (self, spikes))
        padded = sparse.hstack([theirs, sparse.csc_array((theirs.shape[0], 1), dtype=theirs.dtype)], format="csc")
        return replace(
            self,
            matrix=sparse.vstack([ours, padded[:, spikes.cells.index.get_indexer(self.cells.index)]], format="csr"),
            features=pd.concat([self.features, spikes.features.filter(["molecules"]).assign(is_spike=True)]),
        )


def named(names: Iterable[object]) -> pd.DataFrame:
    """A table with these row names and no columns."""
    return pd.DataFrame(index=as_text(names))


def as_text(values: Iterable[object]) -> pd.Index:
    """Names or labels as text. A whole number has no decimal point however it was stored, and a missing one is ''."""
    index = pd.Index(values if hasattr(values, "__len__") else list(values), tupleize_cols=False)
    if isinstance(index.dtype, pd.StringDtype):
        return pd.Index([*map(str, index.fillna("").tolist())], dtype=str)  # NumPy's own strings print badly.
    if index.dtype != object:  # Flags, numbers and categories repeat, so each is spelt once.
        codes, distinct = index.factorize(use_na_sentinel=False)
        return pd.Index([*map(_text, distinct)], dtype=str)[codes]
    return pd.Index([*map(_text, index)], dtype=str)


def check_names(names: pd.Index, kind: str, place: str) -> None:
    """Refuse blank and repeated names."""
    if (names == "").any():
        number = int(np.argmax(names == "")) + 1
        raise InputError(f"{kind.capitalize()} number {number:,} in {place} has no name. Name it or remove it.")
    if len(unstorable := names[names.str.contains("\0", regex=False)]):
        raise InputError(f"The {kind} name {unstorable[0]!r} in {place} holds a NUL character. Remove that character.")
    if names.has_duplicates:
        repeated = names[names.duplicated()].unique()
        raise InputError(
            f"Duplicate {kind} names in {place}: {some(repeated)}. Give each {kind} a name of its own."
            + (" These look like counts: are the names missing?" if repeated.str.isdigit().all() else "")
        )


def positions(cells: pd.Index, listed: pd.Index, place: str) -> NDArray[np.intp]:
    """Where each cell stands in ``listed``, which must have them all."""
    found = listed.get_indexer(cells)
    if (found < 0).any():
        unused = listed.difference(cells, sort=False)
        raise InputError(
            f"{amount((found < 0).sum(), 'cell')} of the counts cannot be found in {place}: {some(cells[found < 0])}. "
            + (f"Its names that match no cell are {some(unused, 3)}. " if len(unused) else "")
            + "List every cell there under the same name."
        )
    return found


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float | np.floating) and float(value).is_integer() else value)
