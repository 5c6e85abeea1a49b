"""One module for each container. A reader is imported only when it is needed."""

import os
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from pyvalid.data.assay import Assay
from pyvalid.data.counts import Counts
from pyvalid.data.formats import memory
from pyvalid.data.formats.delimited import existing
from pyvalid.support.errors import InputError
from pyvalid.support.files import ZARR_MARKS

# Each module has a function `read(path, layer)`. Any other ending is taken for a table.
_READERS = {
    "annotated": [".h5ad", ".h5mu", ".zarr"],
    "tenx": [".h5", ".hdf5", ".mtx"],
    "r_objects": [".rds", ".rda", ".rdata", ".robj"],
}
_EXPORT_FIRST = {
    **dict.fromkeys([".xls", ".xlsb", ".ods"], "a spreadsheet in a format that is not read. Save it as .xlsx"),
    ".loom": "a loom file. Convert it to .h5ad with anndata",
    ".h5seurat": "a Seurat file. Save the object with saveRDS()",
    ".qs": "an R object in the qs format. Save it with saveRDS()",
    **dict.fromkeys([".zip", ".tar", ".tgz"], "an archive. Unpack it first"),
    ".nc": "a netCDF file, such as a fit. Give the counts instead",
}


def load(source: Any, layer: str | None = None) -> Assay:
    """Read a path, an AnnData, a DataFrame or Counts, without checking the values or the names."""
    assay = _load(source, layer)
    place = str(source) if isinstance(source, str | os.PathLike) else f"the {type(source).__name__}"
    if 0 in assay.matrix.shape:
        raise InputError(f"There are {len(assay.features):,} genes and {len(assay.cells):,} cells in {place}.")
    return replace(assay, place=place)


def holds_cell_table(source: Any) -> bool:
    """Whether it is counts of a kind that describes its cells too, as opposed to a plain table."""
    if isinstance(source, str | os.PathLike):
        return _reader(existing(source)) in ("annotated", "r_objects")
    return not isinstance(source, pd.DataFrame)


def _load(source: Any, layer: str | None) -> Assay:
    if isinstance(source, str | os.PathLike):
        path = existing(source)
        try:
            return import_module(f"{__name__}.{_reader(path)}").read(path, layer)
        except MemoryError:
            raise InputError(f"{path} does not fit in memory. Save a subset of its cells, and give that.") from None
    if isinstance(source, Counts):
        return memory.from_counts(source, layer)
    if isinstance(source, pd.DataFrame):
        return memory.from_frame(source, layer)
    if "anndata" in sys.modules and isinstance(source, sys.modules["anndata"].AnnData):
        return memory.from_anndata(source, layer)
    raise InputError(
        f"Cannot read counts from an object of type {type(source).__name__}. "
        "Give a path, an AnnData, or a DataFrame with a row for each gene."
    )


def _reader(path: Path) -> str:
    name = path.name.lower()
    ending = Path(name.removesuffix(".gz")).suffix
    if ending in _EXPORT_FIRST:
        raise InputError(f"{path} is {_EXPORT_FIRST[ending]}.")
    if name.endswith((".h5ad.gz", ".h5mu.gz", ".h5.gz", ".xlsx.gz")):
        raise InputError(f"{path} is compressed. Unpack it first, with gunzip.")
    if path.is_dir():
        return "annotated" if ending == ".zarr" or any((path / mark).exists() for mark in ZARR_MARKS) else "tenx"
    return next((name for name in _READERS if ending in _READERS[name]), "text")
