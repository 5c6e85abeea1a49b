"""The user's own ambient profile: a table of the genes' amounts, or a raw matrix whose empty droplets give it."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data.assay import as_text
from pyvalid.data.cells import columns_of
from pyvalid.data.droplets import EMPTY_TOTAL
from pyvalid.data.formats import load
from pyvalid.data.opening import open_counts
from pyvalid.data.stream import CountStream
from pyvalid.support.errors import InputError, some

_FEWEST_DROPLETS, _FEWEST_GENES = 50, 10
# More columns than this are droplets, unless most name samples. Droplets that are numbered can hold donors' numbers.
_MOST_PROFILES = 1000


def read_profiles(source: Any, stream: CountStream) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """(gene, profile) amounts of the stream's genes, and which profile is each cell's."""
    source = source.to_frame("ambient") if isinstance(source, pd.Series) else source
    assay, which = load(source), np.zeros(len(stream.cells), np.intp)
    names = as_text(assay.cells.index)
    named = _named_by(names, columns_of(stream)) if len(names) > 1 else which
    if named is None:
        return _of_genes(_empty_droplets(source, names).to_frame(), stream), which
    amounts = sparse.csr_array(assay.take(np.arange(len(names)))).toarray().astype(float)
    if not (np.isfinite(amounts) & (amounts >= 0)).all():
        raise InputError("`ambient` holds an amount that is negative or missing. Give counts or shares, not logs.")
    return _of_genes(pd.DataFrame(amounts, as_text(assay.features.index)), stream), named


def _named_by(names: pd.Index, table: pd.DataFrame) -> NDArray[np.intp] | None:
    """Each cell's position among the names, if they hold every value of some column of the cell table."""
    for _, values in table.items():
        codes, distinct = values.factorize(use_na_sentinel=False)
        in_number = len(distinct) <= len(names) <= max(_MOST_PROFILES, 2 * len(distinct))
        if names.is_unique and in_number and (at := names.get_indexer(as_text(distinct))).min() >= 0:
            # Barcodes name the columns of a raw matrix, and may be a column of the table too.
            return at[codes] if len(distinct) < len(table) else None
    return None


def _empty_droplets(source: Any, names: pd.Index) -> pd.Series:
    """The summed counts of the barcodes that have too few to hold a cell."""
    totals, droplets = 0.0, 0
    if len(names) >= _FEWEST_DROPLETS:
        raw = open_counts(source, need_molecules=False)
        for chunk in raw.chunks():
            sizes = chunk.matrix.sum(axis=1)
            empty = (sizes > 0) & (sizes <= EMPTY_TOTAL)
            totals, droplets = totals + empty.astype(float) @ chunk.matrix, droplets + int(empty.sum())
    if droplets < _FEWEST_DROPLETS:
        raise InputError(
            f"`ambient` has {len(names):,} columns ({some(names, 3)}), of which {droplets} are empty droplets, with "
            f"1 to {EMPTY_TOTAL} counts. Give a raw matrix, one column of amounts, or a column for each value of a "
            "column of the cell table, such as the sample."
        )
    return pd.Series(totals, raw.genes)


def _of_genes(amounts: pd.DataFrame, stream: CountStream) -> NDArray[np.float64]:
    """Matched by name or else by symbol. A gene that the profile lacks has no ambient RNA."""
    amounts = amounts.groupby(level=0).sum()
    known = [stream.genes] if stream.symbols is None else [stream.genes, pd.Index(stream.symbols)]
    names = max(known, key=lambda names: names.isin(amounts.index).sum())
    matched = amounts.reindex(names, fill_value=0).to_numpy(float)
    if np.count_nonzero(matched, axis=0).min() < min(_FEWEST_GENES, len(names)):
        raise InputError(
            f"`ambient` has amounts for too few of the study's genes. It has {some(amounts.index, 3)}, and the counts "
            f"have {some(names, 3)}."
        )
    return matched
