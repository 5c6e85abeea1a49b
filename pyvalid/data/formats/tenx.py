"""Cell Ranger's output: a Matrix Market folder or an HDF5 file, from before or after version 3."""

import re
import zlib
from pathlib import Path

import h5py
import pandas as pd
from scipy import sparse

from pyvalid.data.assay import Assay, as_text, named, require_room
from pyvalid.data.delimited import open_text
from pyvalid.data.formats.hdf5 import open_hdf5
from pyvalid.data.formats.layers import choose_layer, refuse_layer
from pyvalid.support.errors import InputError, some

_MATRIX = re.compile(r"(matrix)?\.mtx(\.gz)?$", re.IGNORECASE)


def read(path: Path, layer: str | None) -> Assay:
    if not (path.is_dir() or _MATRIX.search(path.name)):
        return _read_hdf5(path, layer)
    refuse_layer(layer, "a 10x folder")
    return _read_folder(_find_matrix(path) if path.is_dir() else path)


def _read_hdf5(path: Path, layer: str | None) -> Assay:
    with open_hdf5(path, "a 10x HDF5 file") as file:
        if "obs" in file and "var" in file:
            from pyvalid.data.formats import h5ad  # It imports anndata, which is slow.

            return h5ad.read(path, layer)
        # Version 3 has one group, `matrix`. Before that there was one for each genome.
        groups = [name for name, node in file.items() if isinstance(node, h5py.Group) and "indptr" in node]
        if not groups:
            raise InputError(f"{path} holds no 10x count matrix, only {some(file)}. Give the feature-barcode matrix.")
        if len(groups) > 1 and layer is None:
            raise InputError(f"{path} holds several genomes: {some(groups)}. Choose one with `layer`.")
        chosen, others = choose_layer(layer, groups, groups[0])
        group = file[chosen]
        parts = (
            ["features/id", "features/name", "features/feature_type"]
            if "features" in group
            else ["genes", "gene_names"]
        )
        features = _features([as_text(group[part][()]) for part in parts])
        require_room(len(group["data"]))
        matrix = sparse.csc_array(
            tuple(group[part][()] for part in ("data", "indices", "indptr")), tuple(group["shape"])
        )
        matrix.check_format(full_check=True)  # SciPy would write out of bounds on a damaged index.
        return Assay(matrix, features, named(group["barcodes"][()]), chosen, others)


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
    return Assay(matrix, _features(_beside(path, "features", "genes")), named(_beside(path, "barcodes")[0]))


def _beside(matrix: Path, *names: str) -> list[pd.Index]:
    """The columns of the list that goes with a matrix. In GEO's copies, all three files share a prefix."""
    prefix = _MATRIX.sub("", matrix.name)
    paths = [
        matrix.with_name(f"{start}{name}.tsv{end}") for start in (prefix, "") for name in names for end in ("", ".gz")
    ]
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        raise InputError(
            f"{paths[0].name} is missing from {matrix.parent}. A 10x matrix needs its {names[0]} beside it."
        )
    with open_text(path) as text:
        rows = [line.rstrip("\r\n").split("\t") for line in text if line.strip()]
    if not rows:
        raise InputError(f"{path} is empty.")
    return [as_text(column) for column in zip(*rows, strict=False)]


def _features(columns: list[pd.Index]) -> pd.DataFrame:
    """From IDs, symbols and types. A gene goes by its symbol, or by ``symbol_ID`` where genes share one."""
    ids, symbols = columns[0], columns[:2][-1]
    table = named(symbols.where(~symbols.duplicated(keep=False), symbols + "_" + ids).where(symbols != "", ids))
    return table.assign(feature_types=columns[2]) if len(columns) > 2 else table
