"""Cell Ranger's HDF5 files and Matrix Market folders, and the like from STARsolo, kallisto and alevin."""

import re
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.data.assay import Assay, as_text, named
from pyvalid.data.formats.delimited import open_text
from pyvalid.data.formats.layers import choose_layer, refuse_layer
from pyvalid.data.stored import StoredMatrix, open_store, require_room
from pyvalid.support.errors import InputError, some

_WHAT = "a 10x HDF5 file"
_MATRIX = re.compile(r"(matrix)?\.mtx(\.gz)?$", re.IGNORECASE)
# The lists beside a matrix. Those of kallisto and alevin end in .txt, and their matrices have a row for each cell.
_LISTS = {
    "features": ["features.tsv", "genes.tsv", ".genes.txt", "_cols.txt"],
    "barcodes": ["barcodes.tsv", ".barcodes.txt", "_rows.txt"],
}


def read(path: Path, layer: str | None) -> Assay:
    if path.is_dir() or _MATRIX.search(path.name):
        refuse_layer(layer, "a 10x folder")
        return _read_folder(_find_matrix(path) if path.is_dir() else path)
    with open_store(path, _WHAT) as file:
        if "obs" in file and "var" in file:
            from pyvalid.data.formats import annotated

            return annotated.read(path, layer)
        # Version 3 has one group, `matrix`. Before that there was one for each genome.
        groups = [name for name, node in file.items() if hasattr(node, "keys") and "indptr" in node]
        if not groups:
            raise InputError(f"{path} holds no 10x count matrix, only {some(file)}. Give the feature-barcode matrix.")
    if len(groups) > 1 and layer is None:
        raise InputError(f"{path} holds several genomes: {some(groups)}. Choose one with `layer`.")
    return choose_layer(layer, {name: partial(_read_group, path, name) for name in groups}, groups[0])


def _read_group(path: Path, name: str) -> Assay:
    with open_store(path, _WHAT) as file:
        group = file[name]
        parts = ["features/id", "features/name", "features/feature_type"]
        parts = parts if "features" in group else ["genes", "gene_names"]
        features = _features(*(as_text(group[part][()]) if part in group else None for part in parts))
        rows, columns = map(int, group["shape"])
        matrix = StoredMatrix(path.resolve(), name, _WHAT, (rows, columns), by_cell=True, size=len(group["data"]))
        return Assay(matrix, features, named(group["barcodes"][()]))


def _find_matrix(folder: Path) -> Path:
    found = sorted(folder.glob("*.mtx*")) or sorted(folder.glob("*/*.mtx*"))
    found = [path for path in found if _MATRIX.search(path.name) and not path.name.startswith(".")]
    if not found:
        raise InputError(f"{folder} is a folder with no matrix.mtx in it. Give a file of counts, or a 10x folder.")
    if len({str(path).removesuffix(".gz") for path in found}) > 1:
        raise InputError(f"{folder} holds several matrices: {some(found)}. Give the path of one.")
    return found[0]


def _read_folder(path: Path) -> Assay:
    from scipy.io import mminfo, mmread

    try:
        require_room(mminfo(path)[2])
        matrix = sparse.csr_array(mmread(path, spmatrix=False))
    except InputError:
        raise
    except (ValueError, OSError, EOFError, OverflowError, zlib.error) as error:
        raise InputError(f"Cannot read {path} as a Matrix Market file. It may be cut short ({error}).") from error
    features, barcodes = (_beside(path, kind) for kind in _LISTS)
    genes, cells = _features(*_columns(features)[:3]), named(_columns(barcodes)[0])
    is_turned = matrix.shape == (len(cells), len(genes)) and (len(cells) != len(genes) or ".txt" in barcodes.suffixes)
    return Assay(matrix.T if is_turned else matrix, genes, cells)


def _beside(matrix: Path, kind: str) -> Path:
    """The list that goes with a matrix. In GEO's copies, all three files share a prefix."""
    starts = _MATRIX.sub("", matrix.name), ""
    paths = [matrix.with_name(start + name + end) for start in starts for name in _LISTS[kind] for end in ("", ".gz")]
    if (path := next((path for path in paths if path.is_file()), None)) is None:
        raise InputError(f"{paths[0].name} is missing from {matrix.parent}. A 10x matrix needs its {kind} beside it.")
    return path


def _columns(path: Path) -> list[pd.Index]:
    with open_text(path) as text:
        rows = [line.rstrip("\r\n").split("\t") for line in text if line.strip()]
    if not rows:
        raise InputError(f"{path} is empty.")
    return [as_text(column) for column in zip(*rows, strict=False)]


def _features(ids: pd.Index | None, symbols: pd.Index | None = None, kinds: pd.Index | None = None) -> pd.DataFrame:
    """A feature goes by its symbol if it has one. Without IDs, its row's number tells it from its namesakes."""
    if symbols is not None:
        ids = as_text(np.arange(len(symbols)) + 1) if ids is None else ids
        table = named(symbols.where(symbols != "", ids)).assign(gene_ids=ids, symbol=symbols)
    elif ids is not None:
        table = named(ids)
    else:
        raise KeyError("its features have neither names nor IDs")
    return table if kinds is None else table.assign(feature_types=kinds)
