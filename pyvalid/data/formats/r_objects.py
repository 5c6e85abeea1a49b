"""R data files, read without R: a Seurat object, a SingleCellExperiment, or a bare matrix or data frame."""

import warnings
from pathlib import Path

from pyvalid.data.assay import Assay
from pyvalid.data.formats import sce, seurat
from pyvalid.data.formats.layers import refuse_layer
from pyvalid.data.formats.memory import from_frame
from pyvalid.data.formats.r_matrices import SAVE_ADVICE, named_or_numbered, read_matrix
from pyvalid.data.formats.r_values import RValue
from pyvalid.support.errors import InputError, some

# The counts in the lists that tximport and Seurat's Read10X return.
_COUNTS = ("counts", "Gene Expression")


def read(path: Path, layer: str | None) -> Assay:
    with warnings.catch_warnings(action="ignore"):  # rdata's, about the file's ending and text that we refuse.
        try:
            found = RValue.read(path)
        except MemoryError:
            raise
        except Exception as error:  # rdata has no error type of its own, and fails in many ways on a damaged file.
            raise InputError(f"Cannot read {path} as an R data file ({error!r}). {SAVE_ADVICE}") from error
        return _assay(_only_object(found, path), layer)


def _only_object(found: RValue, path: Path) -> RValue:
    """Look inside an ``.rda`` file or a plain list."""
    if found.classes or not (objects := found.items()):
        return found
    usable = [(name, value) for name, value in objects if sce.is_experiment(value) or seurat.is_seurat(value)]
    usable = usable or [(name, value) for name, value in objects if name in _COUNTS] or objects
    if len(usable) > 1:
        names = some(name for name, _ in usable)
        raise InputError(f"{path} holds {len(usable)} objects ({names}). Save one alone, with saveRDS().")
    return usable[0][1]


def _assay(found: RValue, layer: str | None) -> Assay:
    if "data.frame" in found.classes:
        return from_frame(found.frame(), layer)
    if sce.is_experiment(found):
        return sce.read(found, layer)
    if seurat.is_seurat(found):
        return seurat.read(found, layer)
    if "seurat" in found.classes:
        raise InputError("This is a Seurat object of version 2. In R, apply UpdateSeuratObject() and save it again.")
    refuse_layer(layer, "an R matrix")
    matrix, genes, cells = read_matrix(found)
    rows, columns = matrix.shape
    return Assay(matrix, named_or_numbered(genes, "gene", rows), named_or_numbered(cells, "cell", columns))
