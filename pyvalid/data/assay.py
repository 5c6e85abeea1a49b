"""What a file holds, before anything is checked or told apart."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.support.errors import InputError, some
from pyvalid.support.memory import require_memory

type Tell = Callable[[str], None]

_BYTES_TO_READ_AN_ENTRY = 28


@dataclass(frozen=True, eq=False)
class Assay:
    """A matrix with a table for each axis. Every format is read into this, and ``read_counts`` does the rest."""

    matrix: sparse.sparray
    """(feature, cell), with the values as they were stored."""
    features: pd.DataFrame
    """Indexed by name. The columns ``molecules``, ``is_spike`` and ``feature_types`` have a meaning if present."""
    cells: pd.DataFrame
    layer: str | None = None
    """The name of this matrix, in a container that can hold several."""
    layers: tuple[str, ...] = ()
    """The names of the others."""
    notes: tuple[str, ...] = ()
    """What the user should hear about how the file was read."""

    def __post_init__(self) -> None:
        if self.matrix.shape != (len(self.features), len(self.cells)):
            rows, columns = self.matrix.shape
            raise InputError(
                f"The matrix is {rows:,} by {columns:,}, but there are names for {len(self.features):,} genes and "
                f"{len(self.cells):,} cells. Check that the matrix and its names come from the same export."
            )

    def transposed(self) -> Self:
        return replace(self, matrix=self.matrix.T, features=self.cells, cells=self.features)

    def with_spikes(self, spikes: "Assay") -> Self:
        """Add the rows of ``spikes`` as spike-ins, matching the cells by name."""
        check_names(spikes.cells.index, "cell", "the spike-in counts")
        order = positions(self.cells.index, spikes.cells.index, "the spike-in counts")
        return replace(
            self,
            matrix=sparse.vstack([self.matrix, spikes.matrix.tocsc()[:, order]], format="csr"),
            features=pd.concat([self.features, spikes.features.assign(is_spike=True)]),
        )


def require_room(entries: int) -> None:
    """Refuse, before reading it, a file with too many counts above zero."""
    work = f"Reading {entries:,} counts above zero"
    require_memory(_BYTES_TO_READ_AN_ENTRY * entries, work, "Save a subset of the cells, and give that.")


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


def amount(number: int | np.integer, thing: str) -> str:
    """'1 gene' or '1,200 genes'."""
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float | np.floating) and float(value).is_integer() else value)
