"""R objects, read without R: a SingleCellExperiment, or a bare matrix or data frame."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.data.assay import Assay, as_text, named
from pyvalid.data.formats.layers import choose_layer, refuse_layer
from pyvalid.data.formats.memory import as_sparse, from_frame
from pyvalid.data.formats.r_values import RValue
from pyvalid.support.errors import InputError, some

_SPIKES = re.compile("spike|ercc|sirv", re.IGNORECASE)
_ADVICE = "Save a SingleCellExperiment with its counts in memory, or the count matrix alone, with saveRDS()."


def read(path: Path, layer: str | None) -> Assay:
    with warnings.catch_warnings(action="ignore"):  # rdata's, about the file's ending and text that we refuse.
        try:
            found = RValue.read(path)
        except MemoryError:
            raise
        except Exception as error:  # rdata has no error type of its own, and fails in many ways on a damaged file.
            raise InputError(f"Cannot read {path} as an R data file ({error!r}). {_ADVICE}") from error
        return _assay(_only_object(found, path), layer)


def _only_object(found: RValue, path: Path) -> RValue:
    """Look inside an ``.rda`` file or a plain list."""
    if found.classes or not (objects := found.items()):
        return found
    usable = [(name, value) for name, value in objects if _is_experiment(value)] or objects
    if len(usable) > 1:
        names = some(name for name, _ in usable)
        raise InputError(f"{path} holds {len(usable)} objects ({names}). Save one alone, with saveRDS().")
    return usable[0][1]


def _assay(found: RValue, layer: str | None) -> Assay:
    if "data.frame" in found.classes:
        return from_frame(found.frame(), layer)
    if _is_experiment(found):
        return _with_alternatives(found, layer)
    refuse_layer(layer, "an R matrix")
    matrix, genes, cells = _matrix(found)
    return Assay(matrix, _named(genes, "gene", matrix.shape[0]), _named(cells, "cell", matrix.shape[1]))


def _is_experiment(value: RValue) -> bool:
    return bool(value.at("colData", "nrows"))


def _with_alternatives(experiment: RValue, layer: str | None) -> Assay:
    """The main experiment, with the spike-ins of its alternative experiments as further rows."""
    assay = _experiment(experiment, layer)
    for name, holder in experiment.at("int_colData", "listData", "altExps", "listData").items():
        if _SPIKES.search(name):
            spikes = _experiment(holder.at("se"), None)
            known = spikes.features
            listed = experiment.at("metadata", "SpikeInput")
            if "data.frame" in listed.classes and known.columns.empty:  # Where BASiCS 2.0 kept them.
                table = listed.frame()
                known = table.set_axis(as_text(table.iloc[:, 0])).reindex(known.index)
            assay = assay.with_spikes(replace(spikes, features=_with_molecules(known), cells=assay.cells))
    return assay


def _with_molecules(known: pd.DataFrame) -> pd.DataFrame:
    columns = [name for name in known if str(name).lower() == "molecules"]
    # BASiCS takes a table of names and molecules, whatever its two columns are called.
    if not columns and known.shape[1] == 2 and as_text(known.iloc[:, 0]).equals(known.index):
        columns = [known.columns[1]]
    return named(known.index).assign(molecules=known[columns[0]].to_numpy() if columns else np.nan)


def _experiment(experiment: RValue, layer: str | None) -> Assay:
    assays: dict[str, RValue] = {}
    for number, (name, value) in enumerate(experiment.at("assays", "data", "listData").items(), 1):
        assays[name if name and name not in assays else str(number)] = value
    if not assays:
        raise InputError(f"The experiment holds no assay, or is from before Bioconductor 3.10. {_ADVICE}")
    chosen, others = choose_layer(layer, [*assays], "counts" if "counts" in assays else next(iter(assays)))
    matrix, genes, cells = _matrix(assays[chosen])
    ranges, about_cells = experiment.at("rowRanges"), experiment.at("colData")
    gene_names = experiment.at("NAMES") or ranges.at("partitioning", "NAMES") or ranges.at("ranges", "NAMES")
    features = _named(gene_names.text() or genes, "gene", matrix.shape[0])
    cell_table = _named(about_cells.at("rownames").text() or cells, "cell", matrix.shape[1])
    about_genes = (ranges or experiment).at("elementMetadata")
    return Assay(matrix, _with_columns(features, about_genes), _with_columns(cell_table, about_cells), chosen, others)


def _matrix(value: RValue) -> tuple[sparse.sparray, list, list]:
    """A dense or sparse R matrix, and the names on its two axes."""
    dense, kind = value.numbers(), (value.classes or ["list or vector"])[0]
    x, i, j, p, shape = (value.at(slot).numbers() for slot in ("x", "i", "j", "p", "Dim"))
    if dense is not None and dense.ndim == 2:
        matrix = as_sparse(dense)
    elif x is not None and shape is not None and kind in ("dgCMatrix", "dgRMatrix", "dgTMatrix", "dgeMatrix"):
        matrix = {
            "C": lambda: sparse.csc_array((x, i, p), shape=tuple(shape)),
            "R": lambda: sparse.csr_array((x, j, p), shape=tuple(shape)),
            "T": lambda: sparse.coo_array((x, (i, j)), shape=tuple(shape)).tocsr(),
            "e": lambda: as_sparse(x.reshape(shape, order="F")),
        }[kind[2]]()
    else:
        raise InputError(f"Cannot read counts from an R object of class {kind}. {_ADVICE}")
    genes, cells = [names.text() for _, names in (value.at("dimnames") or value.at("Dimnames")).items()] or [[], []]
    return matrix, genes, cells


def _named(names: list, kind: str, size: int) -> pd.DataFrame:
    return named(names or [f"{kind}_{number}" for number in range(1, size + 1)])


def _with_columns(table: pd.DataFrame, frame: RValue) -> pd.DataFrame:
    """Add the plain columns of an S4 DataFrame. Of those that share a name the first counts, as in R."""
    for name, value in frame.at("listData").items():
        if name not in table and (column := value.column()) is not None and len(column) == len(table):
            table[name] = column
    return table
