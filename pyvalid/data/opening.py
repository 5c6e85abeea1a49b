"""``open_counts``: from any container to checked genes and cells, under one set of rules."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyvalid.data import cells
from pyvalid.data.assay import Assay, Tell, as_text
from pyvalid.data.counts import Counts
from pyvalid.data.formats import load
from pyvalid.data.formats.delimited import TableSource, read_table
from pyvalid.data.joins import join
from pyvalid.data.libraries import library_sheet, open_libraries
from pyvalid.data.molecules import listed_molecules
from pyvalid.data.panels import unmeasured
from pyvalid.data.rules.checking import Wishes, checked
from pyvalid.data.rules.orientation import needs_turning
from pyvalid.data.stream import CountStream
from pyvalid.data.where import column_of, matching
from pyvalid.support.errors import InputError, some
from pyvalid.support.options import public
from pyvalid.support.provenance import noting
from pyvalid.support.wording import amount

MOLECULES_ADVICE = "Give their molecules with `spike_ins` or `ercc_table`, or leave them out with `no_spikes=True`."


@public()
def open_counts(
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
    round: bool = False,
    keep: str | Sequence[str] | None = None,
    leave_out: str | Sequence[str] | None = None,
    columns: Sequence[str | None] = (),
    need_molecules: bool = True,
    tell: Tell = lambda message: None,
) -> CountStream:
    """Find the genes and cells of a source, so that its counts can be read in chunks or for some cells only.

    Of a large .h5ad, .h5mu, .zarr or 10x HDF5 file, only the tables and a sample of about 500 cells are read here.

    Parameters
    ----------
    source
        A path, an AnnData, a DataFrame with a row for each gene, or Counts. Or a sample sheet, whose column ``path``
        names each library's file or folder.
    spike_ins
        Each spike-in's name and molecules per cell. It replaces any molecules in ``source``.
    spike_counts
        The spike-ins' counts, if they are not rows of ``source``. Cells are matched by name.
    ercc_table, ercc_mix, ercc_dilution, ercc_volume
        In place of ``spike_ins``: the vendor's concentrations, the mix (1 or 2), its dilution, and the µl per cell.
    no_spikes
        Leave the spike-ins out.
    cell_table
        A table with a row for each cell, sample or donor, which adds to the columns in ``source``.
    batch
        The column that holds each cell's batch.
    where
        Keep the cells that have these values, as in ``{"cell_type": "B cells", "donor": [101, 107]}``. A key that ends
        in ``!=``, as in ``{"donor!=": 101}``, keeps the cells that do not.
    layer
        The matrix to read: a layer or ``"raw"`` of an AnnData, an assay of an R object, or a sheet of a workbook.
    transpose
        Whether genes and cells are swapped. By default the names decide.
    round
        Round estimated counts, as from salmon, alevin or kallisto, to whole numbers.
    keep
        Names of genes or cells to keep although they look like annotations.
    leave_out
        Names of genes, cells or annotations to leave out.
    columns
        Columns that the cell table must have. One that it lacks is refused before any count is read.
    need_molecules
        If false, spike-ins of unknown amounts are kept with NaN molecules. Such counts can be looked at but not fitted.
    tell
        Called with a line for each thing that was left out or inferred.

    Returns
    -------
    CountStream
        The tables of genes and cells, with ``select``, ``chunks`` and ``read``. Nothing is filtered.
    """
    tell = noting(tell)
    if where is not None and not isinstance(where, Mapping):
        raise InputError(f"`where` maps columns to values, like {{'condition': '2i'}}; it cannot be {where!r}.")
    if isinstance(getattr(source, "counts", None), Counts):  # A Simulation, for one.
        source = source.counts
    listed = listed_molecules(spike_ins, ercc_table, ercc_mix, ercc_dilution, ercc_volume)
    table = None if cell_table is None else read_table(cell_table)
    kept, unwanted = ([] if names is None else [*as_text(np.ravel(names))] for names in (keep, leave_out))

    def grouping_columns(known: pd.DataFrame) -> list[str]:
        present = known.columns if table is None else known.columns.append(table.columns.drop("", errors="ignore"))
        wanted = [*(column_of(key, present) for key in where or ()), batch, *columns]
        for name in (names := [name for name in dict.fromkeys(wanted) if name is not None]):
            cells.require_column(name, present.unique())
        return names

    is_reread = any(each is not None for each in (listed, spike_counts, layer)) or transpose or unwanted
    if (sheet := library_sheet(source)) is not None:
        if spike_counts is not None or kept or unwanted:
            raise InputError("`spike_counts`, `keep` and `leave_out` are for one file, not for a sheet of libraries.")
        shared: dict[str, Any] = {
            "spike_ins": listed,
            "no_spikes": no_spikes,
            "layer": layer,
            "transpose": transpose,
            "round": round,
        }
        stream = open_libraries(
            sheet,
            source,
            lambda path, tell: open_counts(path, need_molecules=False, tell=tell, **shared),
            tell,
            need_spikes=need_molecules,
        )
        used = grouping_columns(stream.cell_table)
    elif isinstance(source, Counts | CountStream) and not is_reread:
        stream = CountStream(source) if isinstance(source, Counts) else source
        stream = stream.select(spikes=np.arange(0)) if no_spikes else stream
        used = grouping_columns(cells.columns_of(stream))
    else:
        source = source.read() if isinstance(source, CountStream) else source
        assay, spike_names = load(source, layer), None if listed is None else listed.index
        turn = bool(transpose) if isinstance(source, Counts) else transpose
        if needs_turning(assay, transpose=turn, cell_table=table, spike_names=spike_names, tell=tell):
            assay = assay.transposed()
        used = grouping_columns(assay.cells if assay.batch is None else cells.columns_of(source))
        spikes = None if spike_counts is None else _spike_assay(spike_counts, assay.cells.index)
        wishes = Wishes(listed, spikes, no_spikes, layer is not None, round, kept, unwanted)
        stream = checked(assay, wishes, tell)

    if need_molecules and stream.molecules.isna().any():
        found = f"{amount(len(stream.molecules), 'spike-in')} ({some(stream.molecules.index, 3)})"
        raise InputError(f"The counts include {found} of unknown amounts. {MOLECULES_ADVICE}")
    if table is not None:
        joined = join(stream.cell_table, table, from_text=isinstance(cell_table, str | os.PathLike), tell=tell)
        stream = replace(stream, known=replace(stream.known, cell_table=joined))
    for name in used:
        for doubt in cells.doubts(cells.columns_of(stream), name):
            tell(doubt)
    if where:
        stream = stream.select(cells=matching(cells.columns_of(stream), where))
    if (lacking := unmeasured(stream.gene_table, stream.cell_table)).any():
        if lacking.all():
            raise InputError("No gene was measured in every sample. Choose samples that share genes, with `where`.")
        tell(
            f"Left out {amount(lacking.sum(), 'gene')} that some samples never measured: {some(stream.genes[lacking])}."
        )
        stream = stream.select(genes=~lacking)
    if batch is not None:
        stream = replace(stream, known=replace(stream.known, batch=cells.labels(cells.columns_of(stream), batch)))
    if not stream.known.used_columns.issuperset(used):
        stream = replace(stream, known=replace(stream.known, used_columns=stream.known.used_columns.union(used)))
    return stream


def _spike_assay(source: Any, cell_names: pd.Index) -> Assay:
    assay = load(source)
    in_rows, in_columns = (names.isin(cell_names).sum() for names in (assay.features.index, assay.cells.index))
    return assay.transposed() if in_rows > in_columns else assay
