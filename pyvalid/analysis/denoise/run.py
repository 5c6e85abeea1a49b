"""``denoise``: counts freed of each cell's size factor, and rates freed of shot noise as well."""

import pandas as pd

from pyvalid.analysis.annotation import check_dense
from pyvalid.analysis.denoise.rates import denoised_rates
from pyvalid.analysis.denoise.result import Denoised
from pyvalid.analysis.draws import cell_scale, in_pieces, load_basics, medians, pooled
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import median
from pyvalid.support.files import PathLike
from pyvalid.support.options import public


@public()
def denoise(fit: Fit | PathLike, *, rates: bool = True, jobs: int | None = None, progress: bool = False) -> Denoised:
    """Denoised counts, ``x / median(phi nu)``, and rates, ``median(mu) E[rho | x]``.

    Parameters
    ----------
    fit
        A fit of BASiCS, or its file.
    rates
        Whether to work out the rates, which are dense and take time in proportion to draws x genes x cells.
    jobs
        How many threads to use: by default, one for each core.
    progress
        Whether to show progress on standard error.

    Returns
    -------
    Denoised
        The counts and rates, and each cell's size factor.
    """
    fit = load_basics(fit)
    sizes = in_pieces(lambda at: median(cell_scale(fit, "nu", cells=at).T.copy()), *pooled(fit, "nu").shape[::-1])
    cells = pd.DataFrame({"size_factor": sizes}, index=fit.counts.cells)
    cells = cells.assign(**{name: medians(fit, name) for name in ("phi", "nu", "s") if name in fit.draws})
    if not rates:
        return Denoised(fit, cells, None)
    check_dense(len(cells), len(fit.counts.genes))
    return Denoised(fit, cells, pd.DataFrame(denoised_rates(fit, progress), fit.counts.genes, cells.index, copy=False))
