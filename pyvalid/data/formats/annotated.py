"""AnnData and MuData, in HDF5 or Zarr. The tables are decoded, and the matrix stays where it is."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pyvalid.data.assay import Assay, as_text
from pyvalid.data.formats.encoded import decode, sparse_form
from pyvalid.data.formats.layers import choose_layer
from pyvalid.data.formats.memory import by_short_name, cells_by_genes, from_anndata, with_marks
from pyvalid.data.formats.modalities import split_choice
from pyvalid.data.rules.names import RNA
from pyvalid.data.stored import StoredMatrix, open_store, require_numbers
from pyvalid.support.errors import InputError, some

_WHAT = "an AnnData file"


def read(path: Path, layer: str | None) -> Assay:
    # anndata's warnings are about old encodings and duplicate names.
    with open_store(path, _WHAT) as root, warnings.catch_warnings(action="ignore"):
        if "mod" in root:
            modality, layer = _modality(sorted(root["mod"]), layer, path)
            start = f"mod/{modality}/"
            tables = {name: decode(root[f"mod/{name}/obs"]) for name in sorted(root["mod"])}
            obs, notes = _all_columns(decode(root["obs"]), tables, modality)
        elif hasattr(root["obs"], "dtype"):  # Before anndata 0.7, a table's categories were kept apart from it.
            from anndata.io import read_h5ad

            return from_anndata(read_h5ad(path), layer)
        else:
            start, obs, notes = "", decode(root["obs"]), ()
        var = decode(root[f"{start}var"])
        places = ["X", *(f"layers/{name}" for name in sorted(root.get(f"{start}layers", ()))), "raw/X"]
        places = [at for at in places if start + at in root and root[start + at].attrs.get("encoding-type") != "null"]
    layers = {place: partial(_layer, path, start, place, obs, var) for place in places}
    return replace(choose_layer(layer, by_short_name(layers), "X"), notes=notes)


def _layer(path: Path, start: str, place: str, obs: pd.DataFrame, var: pd.DataFrame) -> Assay:
    with open_store(path, _WHAT) as root, warnings.catch_warnings(action="ignore"):
        var = with_marks(decode(root[f"{start}raw/var"]), var) if place == "raw/X" else var
        node = root[start + place]
        if hasattr(node, "dtype"):
            require_numbers(node)
            shape, by_cell, size = node.shape, True, node.size
        else:
            _check_sparse(node)
            (shape, by_cell), size = sparse_form(node), node["data"].size
        stored = StoredMatrix(path.resolve(), start + place, _WHAT, (shape[1], shape[0]), by_cell, int(size))
    return cells_by_genes(stored, obs, var)


def _check_sparse(node: Any) -> None:
    if (version := node.attrs.get("encoding-version", "0.1.0")) != "0.1.0":
        raise ValueError(f"its sparse matrix has the unknown encoding {version}")
    if node["data"].dtype.kind not in "iuf":
        raise InputError(f"The matrix holds values of type {node['data'].dtype}, not numbers. Give raw integer counts.")
    for part in node["data"], node["indices"]:
        # Zarr reads a missing chunk as zeros. Only a tiny matrix can have a chunk of zeros, which is not written.
        if hasattr(part, "nchunks") and part.size >= node["indptr"].size and part.nchunks_initialized < part.nchunks:
            raise ValueError(f"{part.path} lacks some of its chunks")


def _modality(modalities: list[str], layer: str | None, path: Path) -> tuple[str, str | None]:
    """The modality to read, and the layer in it. ``layer`` may start with a modality, as in ``rna/counts``."""
    chosen, layer = split_choice(layer, modalities)
    if chosen is not None:
        return chosen, layer
    found = [*filter(RNA.fullmatch, modalities)] or modalities
    if len(found) != 1:
        raise InputError(f"Cannot tell which modality of {path} is the RNA. Choose one of {some(found)} with `layer`.")
    return found[0], layer


def _all_columns(
    shared: pd.DataFrame, tables: dict[str, pd.DataFrame], modality: str
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """A modality's cells with all that the MuData knows about them, matched by name, and the notes on that.

    A plain name means the shared column, or else the modality's own, or else what the other modalities agree on.
    MODALITY:NAME always means that modality's. The shared table may have copies under such names, which may be stale.
    """
    own = tables[modality]

    def matched(table: pd.DataFrame) -> dict[str, pd.Series]:
        return {str(name): each for name, each in table[~table.index.duplicated()].reindex(own.index).items()}

    columns, conflicts = {str(name): each for name, each in own.items()}, []
    for name, column in matched(shared).items():
        if name in own and not _agree(own[name], column):
            conflicts.append(name)
            columns |= {name: column, f"{modality}:{name}": own[name]}
        else:
            columns.setdefault(name, column)
    for name in [name for name in columns if name.startswith(f"{modality}:") and name not in own]:
        if (plain := name.removeprefix(f"{modality}:")) not in conflicts:
            columns.setdefault(plain, columns.pop(name))
    elsewhere: dict[str, list[pd.Series]] = {}
    for other in (others := [name for name in tables if name != modality]):
        for name, column in matched(tables[other]).items():
            columns[f"{other}:{name}"] = column
            elsewhere.setdefault(name, []).append(column)
    for name, (first, *rest) in elsewhere.items():
        if all(_agree(first, each) and _agree(each, first) for each in rest):
            columns.setdefault(name, first)
    notes = [f"Read the modality {modality!r}, and not {some(others)}."] * bool(others)
    notes += [
        f"The shared column {name!r} differs from that of the modality {modality!r}. {name!r} means the shared one, "
        f"and '{modality}:{name}' the other."
        for name in conflicts
    ]
    return pd.DataFrame({name: each.array for name, each in columns.items()}, own.index), tuple(notes)


def _agree(column: pd.Series, other: pd.Series) -> bool:
    """Whether ``other`` has no value that ``column`` lacks or contradicts."""
    ours, theirs = as_text(column), as_text(other)
    return bool(((ours == theirs) | (theirs == "")).all())
