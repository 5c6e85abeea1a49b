"""``read_counts``: from any container to checked, unfiltered Counts."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.data import cells
from pyvalid.data.assay import Assay, Tell, amount, check_names
from pyvalid.data.counts import Counts
from pyvalid.data.delimited import TableSource, read_table
from pyvalid.data.features import is_total, sort_features
from pyvalid.data.formats import load
from pyvalid.data.formats.layers import says_counts
from pyvalid.data.molecules import ercc_molecules, read_molecules
from pyvalid.data.orientation import orient
from pyvalid.data.values import fault_in_values
from pyvalid.support.errors import InputError, some
from pyvalid.support.options import public

MOLECULES_ADVICE = "Give their molecules with `spike_ins` or `ercc_table`, or leave them out with `no_spikes=True`."


@public()
def read_counts(
    source: Any,
    *,
    spike_ins: TableSource | Mapping[str, float] | None = None,
    spike_counts: Any = None,
    ercc_table: TableSource | None = None,
    ercc_mix: int | None = None,
    ercc_dilution: float | None = None,
    ercc_volume: float | None = None,
    no_spikes: bool = False,
    cell_table: TableSource | None = None,
    batch: str | None = None,
    where: Mapping[str, Any] | None = None,
    layer: str | None = None,
    transpose: bool | None = None,
    need_molecules: bool = True,
    tell: Tell = lambda message: None,
) -> Counts:
    """Read and check raw counts, without filtering them.

    Parameters
    ----------
    source
        A path, an AnnData, a DataFrame with a row for each gene, or Counts.
    spike_ins
        Each spike-in's name and molecules per cell. It replaces any molecules in ``source``.
    spike_counts
        The spike-ins' counts, if they are not rows of ``source``. Cells are matched by name.
    ercc_table, ercc_mix, ercc_dilution, ercc_volume
        In place of ``spike_ins``: the vendor's concentrations, the mix (1 or 2), its dilution, and the µl per cell.
    no_spikes
        Leave the spike-ins out.
    cell_table
        A table with a row for each cell, which adds to the columns in ``source``.
    batch
        The column that holds each cell's batch.
    where
        Keep the cells that have these values: a column's name to a value, or to a list of them.
    layer
        The matrix to read: a layer or ``"raw"`` of an AnnData, or an assay of a SingleCellExperiment.
    transpose
        Whether genes and cells are swapped. By default the names decide.
    need_molecules
        If false, spike-ins of unknown amounts are kept with NaN molecules. Such counts can be looked at but not fitted.
    tell
        Called with a line for each thing that was left out or inferred.

    Returns
    -------
    Counts
        The genes, the spike-ins and the table of cells.
    """
    if where is not None and not isinstance(where, Mapping):
        raise InputError(f"`where` maps columns to values, like {{'condition': '2i'}}; it cannot be {where!r}.")
    if isinstance(getattr(source, "counts", None), Counts):  # A Simulation, for one.
        source = source.counts
    listed = _listed_molecules(spike_ins, ercc_table, ercc_mix, ercc_dilution, ercc_volume)
    table = None if cell_table is None else read_table(cell_table)
    if isinstance(source, Counts) and listed is None and spike_counts is None and layer is None and not transpose:
        counts = source.without_spikes() if no_spikes else source
    else:
        spike_names = None if listed is None else listed.index
        assay = load(source, layer)
        rival = _rival_layer(assay, source) if layer is None else None
        assay = orient(assay, transpose=transpose, cell_table=table, spike_names=spike_names, tell=tell)
        assay = _checked(replace(assay, matrix=assay.matrix.tocsr()), source, tell)
        if rival:
            raise InputError(
                f"X and the layer {rival!r} both hold whole numbers, but they differ. "
                f"Say which has the raw counts: `layer={rival!r}` or `layer='X'`."
            )
        if spike_counts is not None:
            assay = assay.with_spikes(_checked(_spike_assay(spike_counts, assay.cells.index), spike_counts, tell))
            check_names(assay.features.index, "spike-in", "the counts and the spike-in counts together")
        counts = _as_counts(assay, listed, no_spikes, tell)
        counts = replace(counts, batch=source.batch) if isinstance(source, Counts) else counts
    if need_molecules and counts.molecules.isna().any():
        found = f"{amount(len(counts.molecules), 'spike-in')} ({some(counts.molecules.index, 3)})"
        raise InputError(f"The counts include {found} of unknown amounts. {MOLECULES_ADVICE}")
    if table is not None:
        joined = cells.join(counts.cell_table, table, from_text=isinstance(cell_table, str | os.PathLike))
        counts = replace(counts, cell_table=joined)
    for name in dict.fromkeys([*(where or ()), *([] if batch is None else [batch])]):
        if alike := cells.near_duplicates(cells.columns_of(counts), name):
            tell(f"Warning: Column {name!r} has labels that look alike but count as different: {some(alike)}.")
    if where:
        counts = counts.select(cells=cells.matching(cells.columns_of(counts), where))
    return counts if batch is None else replace(counts, batch=cells.labels(cells.columns_of(counts), batch))


def _listed_molecules(
    spike_ins: Any, ercc_table: TableSource | None, mix: int | None, dilution: float | None, volume: float | None
) -> pd.Series | None:
    if ercc_table is not None:
        if spike_ins is not None:
            raise InputError("Give the spike-ins' molecules with either `spike_ins` or `ercc_table`, not both.")
        return ercc_molecules(ercc_table, mix, dilution, volume)
    if (mix, dilution, volume) != (None, None, None):
        raise InputError("`ercc_mix`, `ercc_dilution` and `ercc_volume` need the vendor's table, as `ercc_table`.")
    return None if spike_ins is None else read_molecules(spike_ins)


def _spike_assay(source: Any, cell_names: pd.Index) -> Assay:
    assay = load(source)
    in_rows, in_columns = (names.isin(cell_names).sum() for names in (assay.features.index, assay.cells.index))
    return assay.transposed() if in_rows > in_columns else assay


def _checked(assay: Assay, source: Any, tell: Tell) -> Assay:
    place = str(source) if isinstance(source, str | os.PathLike) else f"the {type(source).__name__}"
    if 0 in assay.matrix.shape:
        raise InputError(f"There are {len(assay.features):,} genes and {len(assay.cells):,} cells in {place}.")
    check_names(assay.features.index, "gene", place)
    check_names(assay.cells.index, "cell", place)
    if fault := fault_in_values(assay):
        usable = [name for name in assay.layers if _counts_in(source, name) is not None]
        if usable:
            fault += f" There are raw counts in {some(usable)}: give `layer={usable[0]!r}`."
        elif assay.layers:
            fault += f" No other layer ({some(assay.layers)}) holds raw counts."
        raise InputError(f"Cannot use {place}. {fault}")
    for note in assay.notes:
        tell(note)
    return assay


def _rival_layer(assay: Assay, source: Any) -> str | None:
    """Whole numbers in X can be rounded or corrected values, with the raw counts kept in a layer beside them."""
    for name in filter(says_counts, assay.layers if assay.layer == "X" else ()):
        if (matrix := _counts_in(source, name)) is not None and (matrix != assay.matrix).nnz:
            return name
    return None


def _counts_in(source: Any, layer: str) -> sparse.sparray | None:
    """A layer's matrix, if it holds raw counts."""
    try:
        assay = load(source, layer)
    except InputError:
        return None
    return None if fault_in_values(assay) else assay.matrix


def _as_counts(assay: Assay, listed: pd.Series | None, no_spikes: bool, tell: Tell) -> Counts:
    is_gene, is_spike, molecules = sort_features(assay, listed, no_spikes=no_spikes, tell=tell)
    matrix = assay.matrix
    counts = Counts.from_arrays(
        matrix if is_gene.all() else matrix[is_gene],
        genes=assay.features.index[is_gene],
        cells=assay.cells.index,
        spike_counts=matrix[is_spike].toarray(),
        molecules=molecules,
        cell_table=assay.cells,
    )
    if np.any(totals := is_total(counts.cells)):
        tell(f"Left out {some(counts.cells[totals])}, which is a sum and not a cell.")
        counts = counts.select(cells=~totals)
    return counts
