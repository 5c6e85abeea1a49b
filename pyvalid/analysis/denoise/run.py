"""``denoise``: counts freed of each cell's size factor, and rates freed of shot noise as well."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.denoise.rates import denoised_rates
from pyvalid.analysis.denoise.result import Denoised
from pyvalid.analysis.differential.offset import commonest_ratio
from pyvalid.analysis.draws import cell_scale, in_pieces, load_basics, medians, pooled
from pyvalid.posterior.excerpts import with_counts
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import median
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike
from pyvalid.support.memory import require_memory
from pyvalid.support.options import public

# Bytes at the peak, which is while the results are saved: for the libraries, for each count above zero, and each rate.
_LIBRARIES, _A_COUNT, _A_RATE = 5e8, 60, 16


@public()
def denoise(
    fit: Fit | PathLike,
    *,
    rates: bool = True,
    by_batch: bool = True,
    reference: Fit | PathLike | None = None,
    jobs: int | None = None,
    progress: bool = False,
) -> Denoised:
    """Denoised counts, ``x / median(phi nu)``, and rates, ``median(mu) E[rho | x]``.

    Parameters
    ----------
    fit
        A fit of BASiCS, or its file.
    rates
        Whether to work out the rates, which are dense and take time in proportion to draws x genes x cells.
    by_batch
        Whether rates are pulled towards the gene's mean in the cell's own batch, so that batches can be compared.
        Otherwise they are pulled towards its mean in all cells, as in BASiCS, which hides differences between batches.
    reference
        Another fit, whose scale the values are put on, so that the two fits' values can be compared.
    jobs
        How many threads to use: by default, one for each core.
    progress
        Whether to show progress on standard error.

    Returns
    -------
    Denoised
        The counts and rates, and each cell's size factor.
    """
    fit = with_counts(load_basics(fit), "denoise")
    offset = 1.0 if reference is None else _offset(fit, load_basics(reference))
    work = f"Denoising {len(fit.counts.genes):,} genes in {len(fit.counts.cells):,} cells"
    require_memory(peak_memory(fit, rates), work, "Give `rates=False`." if rates else "Fit fewer genes or cells.")
    sizes = in_pieces(lambda at: median(cell_scale(fit, "nu", cells=at).T.copy()), *pooled(fit, "nu").shape[::-1])
    cells = pd.DataFrame({"size_factor": sizes * offset}, index=fit.counts.cells)
    cells = cells.assign(**{name: medians(fit, name) for name in ("phi", "nu", "s") if name in fit.draws})
    by_batch = by_batch and len(fit.counts.batches) > 1
    if not rates:
        return Denoised(fit, cells, None, offset, by_batch)
    ratios = _batch_ratios(fit, sizes) if by_batch else np.ones((len(fit.counts.genes), len(fit.counts.batches)))
    values = denoised_rates(fit, ratios, 1 / offset, progress)
    return Denoised(fit, cells, pd.DataFrame(values, fit.counts.genes, cells.index, copy=False), offset, by_batch)


def peak_memory(fit: Fit, rates: bool) -> float:
    """The bytes that the whole process needs, to denoise and then to save the results or add them to a file."""
    for_rates = _A_RATE * np.prod(fit.counts.matrix.shape, dtype=float) + 8 * pooled(fit, "nu").size
    return _LIBRARIES + fit.draws.nbytes + _A_COUNT * fit.counts.matrix.nnz + rates * for_rates


def _batch_ratios(fit: Fit, sizes: NDArray) -> NDArray[np.float64]:
    """(gene, batch): the batch's counts over those that mu expects of it. Half a count is added to each."""
    members = np.eye(len(fit.counts.batches))[fit.counts.batch_codes]
    return (fit.counts.matrix @ members + 0.5) / (np.outer(medians(fit, "mu"), sizes @ members) + 0.5)


def _offset(fit: Fit, reference: Fit) -> float:
    """The fit's scale of mu over the reference's: the offset of ``differential``."""
    genes = fit.counts.genes.intersection(reference.counts.genes)
    if genes.empty:
        ours, theirs = (some(each.counts.genes, 3) for each in (fit, reference))
        raise InputError(f"The fit and `reference` have no gene in common ({ours}; {theirs}). Name them alike.")
    mu = np.array([medians(each, "mu")[each.counts.genes.get_indexer(genes)] for each in (fit, reference)])
    return commonest_ratio((fit, reference), genes, mu)
