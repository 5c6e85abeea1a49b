"""The two groups of a comparison: their names, the genes to test, and any cells that they share."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from pyvalid.analysis.calls.chosen import listed_genes
from pyvalid.analysis.differential.offset import Pair
from pyvalid.data.assay import as_text
from pyvalid.data.sharing import shareable
from pyvalid.posterior.excerpts import has_counts
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.missing_counts import known_counts
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike


def symbols_of(fits: Pair[Fit]) -> pd.Series | None:
    known = [fit.counts.symbols for fit in fits if fit.counts.symbols is not None]
    return pd.concat(known).groupby(level=0).first() if known else None


def chosen_genes(known: pd.Index, symbols: pd.Series | None, genes: Iterable[str] | PathLike | None) -> pd.Index:
    """The names that were given, or those in a file, with each symbol replaced by its genes. By default, all."""
    if genes is None:
        return known
    names = listed_genes(genes).unique().rename("gene")
    if symbols is not None:
        unmatched = names[names.isin(known) | ~names.isin(symbols)]
        names = unmatched.union(symbols.index[symbols.isin(names)], sort=False).rename("gene")
    if not names.isin(known).any():
        raise InputError(f"None of the chosen genes ({some(names, 3)}) is in a fit. They have {some(known, 3)}.")
    return names


def group_labels(given: Sequence[str] | None, fits: Pair[Fit], sources: Pair[Fit | PathLike]) -> Pair[str]:
    """The names that were given, or else from a column that the fits used or from the files' names."""
    if given is not None:
        if isinstance(given, str) or len(given) != 2 or str(given[0]) == str(given[1]):
            raise InputError(f"`labels` takes two different names, one for each group, not {given!r}.")
        return str(given[0]), str(given[1])
    tables = [shareable(known_counts(fit.counts)).cell_table for fit in fits]
    values = [[as_text(table[name]).unique() for table in tables] for name in tables[0] if name in tables[1]]
    columns = [(a[0], b[0]) for a, b in values if len(a) == len(b) == 1 and "" != a[0] != b[0] != ""]
    first, second = ("" if isinstance(source, Fit) else Path(source).stem for source in sources)
    files = [(first, second)] if "" != first != second != "" else []
    # Where several columns tell the groups apart, the files' names are the better guess at what the user means.
    return next(iter([*(columns + files if len(columns) == 1 else files + columns), ("first", "second")]))


def shared_cells(fits: Pair[Fit]) -> int:
    """Cells with the same name and counts. Names alone recur, as barcodes and wells do."""
    first, second = (fit.counts for fit in fits)
    genes, cells = first.genes.intersection(second.genes), first.cells.intersection(second.cells)
    if cells.empty or not all(map(has_counts, fits)):
        return 0
    ours, theirs = (
        each.matrix[each.genes.get_indexer(genes)][:, each.cells.get_indexer(cells)] for each in (first, second)
    )
    return int((((ours != theirs).sum(axis=0) == 0) & (ours.sum(axis=0) > 0)).sum())
