"""AnnData files. ``anndata.io`` decodes the two tables and the one matrix that is wanted, and nothing else is read."""

import warnings
from pathlib import Path

import h5py
from anndata.io import read_elem, read_h5ad

from pyvalid.data.assay import Assay, require_room
from pyvalid.data.formats.hdf5 import open_hdf5
from pyvalid.data.formats.layers import choose_place
from pyvalid.data.formats.memory import cells_by_genes, from_anndata, with_marks


def read(path: Path, layer: str | None) -> Assay:
    # anndata's warnings are about old encodings and duplicate names.
    with open_hdf5(path, "an AnnData file") as file, warnings.catch_warnings(action="ignore"):
        if isinstance(file["obs"], h5py.Dataset):  # Before anndata 0.7, a table's categories were kept elsewhere.
            return from_anndata(read_h5ad(path), layer)
        places = ["X", *(f"layers/{name}" for name in file.get("layers", ())), "raw/X"]
        places = [place for place in places if place in file and file[place].attrs.get("encoding-type") != "null"]
        place, chosen, others = choose_place(layer, places)
        obs, var, matrix = read_elem(file["obs"]), read_elem(file["var"]), file[place]
        if isinstance(matrix, h5py.Group):
            require_room(len(matrix["data"]))
            matrix = read_elem(matrix)
            matrix.check_format(full_check=True)  # SciPy would write out of bounds on a damaged index.
        var = with_marks(read_elem(file["raw/var"]), var) if place == "raw/X" else var
        return cells_by_genes(matrix, obs, var, chosen, others)
