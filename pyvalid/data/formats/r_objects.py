"""R data files, read without R: a Seurat object, a SingleCellExperiment, or a bare matrix or data frame."""

import warnings
from dataclasses import replace
from pathlib import Path

from pyvalid.data.assay import Assay
from pyvalid.data.formats import sce, seurat
from pyvalid.data.formats.layers import refuse_layer
from pyvalid.data.formats.memory import from_frame
from pyvalid.data.formats.modalities import split_choice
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
        return _object(found, path, layer)


def _object(found: RValue, path: Path, layer: str | None) -> Assay:
    """Look inside an ``.rda`` file or a plain list. ``layer`` may start with the name of an object there."""
    if found.classes or not found.items():
        return _assay(found, layer)
    objects = {name or str(number): value for number, (name, value) in enumerate(found.items(), 1)}
    chosen, layer = split_choice(layer, objects)
    if chosen is None:
        usable = [name for name, value in objects.items() if sce.is_experiment(value) or seurat.is_seurat(value)]
        chosen, *rivals = usable or [name for name in objects if name in _COUNTS] or objects
        if rivals:
            names = some([chosen, *rivals], 20)
            raise InputError(f"{path} holds {len(rivals) + 1} objects ({names}). Choose one with `layer`.")
    assay, others = _object(objects.pop(chosen), path, layer), [*objects]
    return replace(assay, notes=(f"Read the object {chosen!r}, and not {some(others)}.",) * bool(others) + assay.notes)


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
