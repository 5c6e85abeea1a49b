"""From what a file holds to a stream of counts: its lines are sorted, and its names and values are checked."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.data.assay import Assay, Tell, check_names, positions
from pyvalid.data.counts import Counts
from pyvalid.data.formats.layers import other_layers_advice, refuse_rival_layer
from pyvalid.data.rules.features import gene_table, mark_features, usable_spikes
from pyvalid.data.rules.sorting import sort_lines
from pyvalid.data.rules.values import NotCountsError, is_normalised, whole_counts
from pyvalid.data.stored import CHUNK_ENTRIES, StoredMatrix
from pyvalid.data.stream import CountStream, Unread
from pyvalid.support.errors import InputError, some


@dataclass(frozen=True, eq=False)
class Wishes:
    """The options of ``open_counts`` that bear on the matrix."""

    listed: pd.Series | None
    spikes: Assay | None
    no_spikes: bool
    chose_layer: bool
    rounding: bool
    keep: list[str]
    leave_out: list[str]


def checked(assay: Assay, wishes: Wishes, tell: Tell) -> CountStream:
    """The assay's genes, spike-ins and cells. A large stored matrix stays unread, and a sample of it is judged."""
    is_large = isinstance(assay.matrix, StoredMatrix) and assay.matrix.size > CHUNK_ENTRIES
    if not is_large or wishes.spikes is not None:
        assay = replace(assay, matrix=assay.take(np.arange(len(assay.cells))).tocsr())
    for part in filter(None, [assay, wishes.spikes]):
        if part.ambiguity and not wishes.rounding:
            raise InputError(part.ambiguity)
        for note in part.notes:
            tell(note)
    own, assay = assay, assay if wishes.spikes is None else assay.with_spikes(wishes.spikes, complete=False)
    named = pd.Index([*wishes.keep, *wishes.leave_out], dtype=str)
    if len(named) and len(unknown := named.difference(assay.features.index.append(assay.cells.index))):
        raise InputError(f"No gene or cell in {assay.place} is called {some(unknown)}. Check `keep` and `leave_out`.")

    features = mark_features(assay.features, wishes.listed, keep=wishes.keep, tell=tell)
    genes, cells = sort_lines(assay, features, keep=wishes.keep, leave_out=wishes.leave_out, tell=tell)
    is_spike = usable_spikes(features, leave_out=wishes.leave_out, no_spikes=wishes.no_spikes, tell=tell)
    about_genes = gene_table(assay.features[genes.kept], assay.place, tell)
    check_names(features.molecules.index[is_spike], "spike-in", assay.place)
    check_names(cells.names[cells.kept], "cell", assay.place)
    if wishes.spikes is not None:
        positions(cells.names[cells.kept], wishes.spikes.cells.index, "the spike-in counts")
    if not cells.kept.any():
        raise InputError(f"No column of {assay.place} is a cell. Give a table with a column of counts for each cell.")

    def counts_in(matrix: sparse.sparray, rows: np.ndarray, at: np.ndarray) -> sparse.sparray:
        kept = matrix if rows.all() else matrix[rows]
        kept = kept if cells.kept[at].all() else kept[:, cells.kept[at]]
        names = genes.names[rows], cells.names[at[cells.kept[at]]]
        try:
            if wishes.rounding and is_normalised(kept):
                raise NotCountsError(
                    f"Cannot use {assay.place}. Every cell has the same total, so the data look normalised, and "
                    "rounding would not make counts of them. Give the raw counts."
                )
            return whole_counts(kept, *names, place=assay.place, rounding=wishes.rounding)
        except NotCountsError as error:
            raise NotCountsError(f"{error}{other_layers_advice(own)}") from None

    at, matrix = assay.sample if isinstance(assay.matrix, StoredMatrix) else (np.arange(len(cells.kept)), assay.matrix)
    gene_counts, spike_counts = counts_in(matrix, genes.kept, at), counts_in(matrix, is_spike, at).toarray()
    genes.refuse_doubts(assay.place)
    cells.refuse_doubts(assay.place)
    if not wishes.chose_layer:
        refuse_rival_layer(own)
    if wishes.rounding and (share := np.mean(np.nan_to_num(assay.sample[1].data, posinf=0) % 1 != 0)):
        tell(f"Rounded the counts, since about {share:.1%} of those above zero were not whole numbers.")

    unread = None
    if isinstance(assay.matrix, StoredMatrix):
        genes_at, spikes_at, cells_at = map(np.flatnonzero, (genes.kept, is_spike, cells.kept))
        unread = Unread(assay.matrix, genes_at, spikes_at, cells_at, wishes.rounding)
        gene_counts, spike_counts = sparse.csr_array((len(unread.genes), len(unread.cells))), None
    known = Counts.from_arrays(
        gene_counts,
        genes=about_genes.index,
        cells=cells.names[cells.kept],
        batch=None if assay.batch is None else assay.batch[cells.kept],
        spike_counts=spike_counts,
        molecules=features.molecules[is_spike],
        cell_table=assay.cells[cells.kept],
        gene_table=about_genes,
    )
    return CountStream(known, unread)
