"""``read_counts``: from any container to checked, unfiltered Counts in memory."""

from typing import Any, Unpack

from pyvalid.data.assay import Tell
from pyvalid.data.counts import Counts
from pyvalid.data.opening import open_counts
from pyvalid.data.options import ReadOptions
from pyvalid.support.options import public


@public()
def read_counts(
    source: Any, *, need_molecules: bool = True, tell: Tell = lambda message: None, **options: Unpack[ReadOptions]
) -> Counts:
    """Read and check raw counts, without filtering them.

    Parameters
    ----------
    source
        A path, an AnnData, a DataFrame with a row for each gene, Counts, or the result of ``open_counts``.
    need_molecules
        If false, spike-ins of unknown amounts are kept with NaN molecules. Such counts can be looked at but not fitted.
    tell
        Called with a line for each thing that was left out or inferred.

    Returns
    -------
    Counts
        The genes and the spike-ins, with the tables of genes and cells.
    """
    return open_counts(source, need_molecules=need_molecules, tell=tell, **options).read()
