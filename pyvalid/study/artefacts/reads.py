"""Recognising counts of reads, as from Smart-seq2, in which one molecule is counted many times.

With UMIs, a gene that is seen in few cells mostly has a count of 1 where it is seen, because that is one molecule.
Without them, the same molecule gives a handful to hundreds of reads.
"""

import numpy as np
from numpy.typing import NDArray

from pyvalid.support.errors import InputError
from pyvalid.support.provenance import note

# A gene is sparse if it is seen in at least so many cells, and in at most this share of them.
_FEWEST_CELLS, _SPARSE = 5, 0.3
_FEWEST_GENES = 10
# Counts are reads if a sparse gene's usual count is above this. With UMIs it is from 1 to 1.5.
_MOST_PER_MOLECULE = 3.0


def counts_per_molecule(totals: NDArray, detected: NDArray, cells: int) -> float:
    """A sparse gene's mean count where it is seen: the lower quartile of such genes. NaN if they are too few to say.

    Markers of rare cells are sparse too, and have high counts with UMIs, so the quartile is taken and not the median.
    """
    sparse = (detected >= _FEWEST_CELLS) & (detected <= _SPARSE * cells)
    return float(np.quantile(totals[sparse] / detected[sparse], 0.25)) if sparse.sum() >= _FEWEST_GENES else np.nan


def check_molecules(totals: NDArray, detected: NDArray, cells: int, rank_reads: bool, show: bool) -> None:
    """Refuse to rank genes by their variability in counts of reads, or warn if that was asked for all the same."""
    if not (usual := counts_per_molecule(totals, detected, cells)) > _MOST_PER_MOLECULE:
        return
    cause = (
        f"These look like counts of reads without UMIs, as from Smart-seq2: a rare gene has about {usual:,.0f} counts "
        "where it is seen at all, and would have 1 or 2 with UMIs. Genes differ in how far a molecule is amplified, "
        "which passes for variability, so most highly variable genes would be artefacts."
    )
    if not rank_reads:
        raise InputError(
            f"{cause} `compare` and `differential` still work, since they set each gene against itself. Give counts of "
            "UMIs if the protocol has them, or rank these all the same with `rank_reads=True`."
        )
    note(f"Warning: {cause}", show=show)
