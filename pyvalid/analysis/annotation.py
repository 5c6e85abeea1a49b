"""Adding results to a user's AnnData, in memory or on disk, without touching what is already there."""

import os
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data.assay import as_text
from pyvalid.data.rules.features import distinct_names
from pyvalid.report.result import Result
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike, rewriting
from pyvalid.support.hdf5_output import write_hdf5
from pyvalid.support.threads import slices
from pyvalid.support.wording import amount

if TYPE_CHECKING:
    import h5py
    from anndata import AnnData

# The column that scanpy's PCA looks for.
SCANPY_MASK = "highly_variable"
_AXES = {"var": "gene", "obs": "cell"}

type Additions = dict[str, dict[str, Any]]
"""New entries by name, for each of var, obs, layers and uns."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Annotation:
    """What a result adds. Every name gains the user's key as a prefix."""

    var: pd.DataFrame
    obs: pd.DataFrame | None = None
    layers: Mapping[str, NDArray | sparse.sparray] = field(default_factory=dict)
    """(gene, cell), for the first rows of ``var`` and all of ``obs``."""
    uns: Mapping[str, Mapping[str, Any]]


class Analysis(Result):
    """A result that can be written into an AnnData."""

    @abstractmethod
    def annotation(self) -> Annotation: ...

    def annotate(self, data: "AnnData | PathLike", *, key: str = "basics", force: bool = False) -> str:
        """Add this result to an AnnData or an ``.h5ad`` file, under names that start with ``key``. Say what was added.

        Genes and cells are matched by name. Nothing is replaced, except entries of the same names under ``force``.
        """
        if not re.fullmatch(r"\w[\w.-]*", key):
            raise InputError(f"The key {key!r} must be a name of letters, digits and underscores.")
        write = _into_file if isinstance(data, str | os.PathLike) else _into_memory
        return write(self.annotation(), data, key, force)


def check_annotatable(path: PathLike) -> Path:
    """Refuse a file that results cannot be added to. Call it before the work."""
    path = Path(path).expanduser()
    with _opened(path) as file:
        if "mod" in file:
            raise InputError(f"{path} is a MuData file. Save its RNA as an .h5ad file, and add the results to that.")
        if any(axis not in file or file[axis].attrs.get("encoding-version") != "0.2.0" for axis in _AXES):
            raise InputError(
                f"{path} is not an .h5ad file of anndata 0.8 or later. If it is an older one, save a copy with "
                "anndata.read_h5ad(...).write_h5ad(...), and add the results to that."
            )
    if not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Add the results to a copy of it.")
    return Path(path).resolve()


@contextmanager
def _opened(path: PathLike) -> Iterator["h5py.File"]:
    from pyvalid.data.stored import open_store

    if not os.path.isfile(path):  # noqa: PTH113, as Path.is_file raises in a closed folder
        raise InputError(
            f"There is no file {path}. Results are added to an .h5ad file that you already have, not to a folder."
        )
    with open_store(Path(path), "an AnnData file") as file:
        yield file


def _into_memory(annotation: Annotation, data: Any, key: str, force: bool) -> str:
    import anndata

    if not isinstance(data, anndata.AnnData):
        raise InputError(f"Results can be added to an AnnData or an .h5ad file, not to a {type(data).__name__}.")
    if data.is_view:
        raise InputError("This AnnData is a view of another. Add the results to that one, or to a .copy().")
    held = {"var": data.var, "obs": data.obs, "layers": data.layers, "uns": data.uns}
    additions, message = _plan(annotation, held, key, force)
    for place, entries in additions.items():
        for name, value in entries.items():
            held[place][name] = value
    return message


def _into_file(annotation: Annotation, path: Any, key: str, force: bool) -> str:
    """A copy of the file gains the entries and takes its place. Reading and rewriting it would drop what anndata
    does not know, and change its compression and column types."""
    import h5py
    from anndata.io import read_elem, write_elem

    def add(stream: Any) -> None:
        with h5py.File(stream, "r+") as file:
            for place, entries in additions.items():
                if entries and place not in file:
                    write_elem(file, place, {})
                for name, value in entries.items():
                    write_elem(file[place], name, value)
                if place in _AXES and entries:
                    order = dict.fromkeys([*held[place].columns, *entries])
                    file[place].attrs["column-order"] = np.array(list(order), dtype=h5py.string_dtype())

    with rewriting(check_annotatable(path)) as draft:
        with _opened(draft) as file:
            held: dict[str, Any] = {axis: read_elem(file[axis]) for axis in _AXES}
            held |= {place: list(file.get(place, ())) for place in ("layers", "uns")}
        additions, message = _plan(annotation, held, key, force)
        write_hdf5(draft, add)
    return message


def _plan(annotation: Annotation, held: Mapping[str, Any], key: str, force: bool) -> tuple[Additions, str]:
    """Everything to write, and the message. Whatever can be refused is refused here, before anything changes."""
    tables = {"var": annotation.var} | ({} if annotation.obs is None else {"obs": annotation.obs})
    theirs = {"var": distinct_names(held["var"]), "obs": as_text(held["obs"].index)}
    found = {axis: _positions(table.index, theirs[axis], _AXES[axis]) for axis, table in tables.items()}
    contents: dict[str, Any] = {**tables, "layers": annotation.layers, "uns": annotation.uns}
    names = {place: {f"{key}_{name}": name for name in entries} for place, entries in contents.items()}
    if not force and (taken := [name for place in names for name in names[place] if name in held[place]]):
        raise InputError(
            f"The AnnData already has {some(taken, 3)}. Choose another `key`, or replace them with `force=True`."
        )

    def value(place: str, name: str) -> Any:
        if place in _AXES:
            return _column(tables[place][name], found[place])
        return _layer(annotation.layers[name], **found) if place == "layers" else dict(annotation.uns[name])

    additions = {place: {full: value(place, name) for full, name in names[place].items()} for place in names}
    notes = []
    if SCANPY_MASK in annotation.var:
        var, ours = held["var"], f"{key}_{SCANPY_MASK}"
        if SCANPY_MASK not in var or (ours in var and var[ours].equals(var[SCANPY_MASK])):
            additions["var"][SCANPY_MASK] = additions["var"][ours].copy()
        else:
            notes.append(f"Your own {SCANPY_MASK} is unchanged; give scanpy mask_var={ours!r} to use this one.")
    for axis, at in found.items():
        if missing := int((at < 0).sum()):
            blanks = "NaN or False" + (", and 0 in a sparse layer" if annotation.layers else "")
            notes.append(f"There is no result for {amount(missing, _AXES[axis])} of the AnnData ({blanks}).")
        if absent := len(tables[axis]) - (len(at) - missing):
            notes.append(f"The AnnData lacks {amount(absent, _AXES[axis])} of the result.")
    added = [f"Added to {place}: {', '.join(entries)}." for place, entries in additions.items() if entries]
    return additions, "\n".join(added + notes)


def _positions(ours: pd.Index, theirs: pd.Index, kind: str) -> NDArray[np.intp]:
    """Where each of the AnnData's names stands in the result, or -1."""
    at = ours.get_indexer(theirs)
    if (at < 0).all():
        raise InputError(
            f"None of the result's {kind}s ({some(ours, 3)}) is in the AnnData, whose {kind}s are {some(theirs, 3)}. "
            "Give the AnnData that was fitted."
        )
    if (repeated := theirs.duplicated() & (at >= 0)).any():
        raise InputError(f"The AnnData has several {kind}s called {some(theirs[repeated].unique())}. Rename them.")
    return at


def _column(values: pd.Series, at: NDArray[np.intp]) -> Any:
    if pd.api.types.is_bool_dtype(values):
        return values.to_numpy()[at] & (at >= 0)
    if pd.api.types.is_numeric_dtype(values):
        return np.where(at >= 0, values.to_numpy(dtype=float)[at], np.nan)
    codes, labels = pd.factorize(values.mask(values == ""), sort=True)
    return pd.Categorical.from_codes(np.where(at >= 0, codes[at], -1), pd.Index(labels, dtype=object))


def _layer(matrix: Any, var: NDArray[np.intp], obs: NDArray[np.intp]) -> Any:
    """(cell, gene) in the AnnData's order, as float32.

    Dense values for under half of the AnnData are stored sparse, since a dense layer would be mostly NaN.
    """
    genes, cells = np.flatnonzero((var >= 0) & (var < matrix.shape[0])), np.flatnonzero(obs >= 0)
    shape = len(obs), len(var)
    if sparse.issparse(matrix):
        known = matrix.astype(np.float32)[np.ix_(var[genes], obs[cells])].tocoo()
        return sparse.csr_matrix((known.data, (cells[known.col], genes[known.row])), shape=shape)
    whole = 2 * len(genes) * len(cells) >= len(obs) * len(var)
    layer = np.full(shape if whole else (len(cells), len(genes)), np.nan, dtype=np.float32)
    for part in slices(len(genes), len(cells)):
        place = np.ix_(cells, genes[part]) if whole else (slice(None), part)
        layer[place] = matrix[np.ix_(var[genes[part]], obs[cells])].T
    if whole:
        return layer
    index = sparse.get_index_dtype(maxval=max(layer.size, *shape))
    starts = np.append(0, np.cumsum((obs >= 0) * len(genes))).astype(index)
    return sparse.csr_matrix((layer.ravel(), np.tile(genes.astype(index), len(cells)), starts), shape=shape)
