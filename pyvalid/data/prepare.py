"""``prepare_counts``: read, filter and describe, as every command that fits does first."""

from collections.abc import Mapping, Sequence
from typing import Any

from pyvalid.data import cells
from pyvalid.data.assay import Tell
from pyvalid.data.counts import Counts
from pyvalid.data.droplets import refuse_empty_droplets
from pyvalid.data.filters import filter_counts
from pyvalid.data.opening import open_counts
from pyvalid.data.quality import cell_lines, spike_lines
from pyvalid.data.where import matching
from pyvalid.support.errors import InputError
from pyvalid.support.options import described
from pyvalid.support.provenance import noting
from pyvalid.support.wording import amount


def prepare_counts(
    source: Any, *, tell: Tell, no_filter: bool = False, columns: Sequence[str] = (), **options: Any
) -> Counts:
    """Read and filter counts, so that they can be fitted.

    Parameters
    ----------
    source
        A path, an AnnData, a DataFrame with a row for each gene, or Counts.
    tell
        Called with a line for each thing that was read, removed or doubted.
    no_filter
        Keep every gene and cell.
    columns
        Further columns of the cell table that are in use.
    **options
        Those of ``read_counts`` and ``filter_counts``.
    """
    tell = noting(tell)
    options = {name: value for name, value in options.items() if value is not None}
    thresholds = {name: options.pop(name) for name in described(filter_counts) if name in options}
    if no_filter and thresholds:
        raise InputError(f"`no_filter=True` cannot go with `{next(iter(thresholds))}`. Leave one out.")

    # A joint filter has to see every group, so the choice of one group waits until after it.
    group, where, last = thresholds.get("filter_by"), options.get("where"), {}
    if group and isinstance(where, Mapping) and group in where:
        options["where"] = dict(where)
        last = {group: options["where"].pop(group)}
    stream = open_counts(source, columns=[group, *columns], tell=tell, **options)
    if group and last:
        table = cells.columns_of(stream)
        if cells.spelt(table, group)[chosen := matching(table, last)].nunique() > 1:
            stream, last = stream.select(cells=chosen), {}
    counts = stream.read()
    tell(f"Read {counts}.")
    _check_fittable(counts, "Check the file and the data options.")
    if not (no_filter or "min_cell_counts" in thresholds):
        refuse_empty_droplets(counts.matrix.sum(axis=0))
    if not no_filter:
        if counts.has_spikes and not counts.spike_counts.any():
            raise InputError("No spike-in has a count in any cell. Fit without them, with `no_spikes=True`.")
        filtered = filter_counts(counts, **thresholds)
        kept = filtered.counts
        _check_fittable(kept, " ".join([*filtered.lines(), "Lower the filter's thresholds, or give `no_filter=True`."]))
        if last:
            kept = kept.select(cells=matching(cells.columns_of(kept), last))
        if kept is not counts:
            for line in [*filtered.lines(), f"Kept {kept}."]:
                tell(line)
        counts = kept
    for line in spike_lines(counts) + cell_lines(counts):
        tell(line)
    return counts


def _check_fittable(counts: Counts, advice: str) -> None:
    if not len(counts.genes) or len(counts.cells) < 2:
        left = f"{amount(len(counts.genes), 'gene')} and {amount(len(counts.cells), 'cell')}"
        raise InputError(f"A fit needs at least one gene and two cells, but has {left}. {advice}")
    if not counts.matrix.nnz:
        raise InputError(f"Every gene's count is zero in every cell, so there is nothing to fit. {advice}")
