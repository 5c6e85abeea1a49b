"""``variable``: find the highly and the lowly variable genes."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.calls import MIN_ESS, MIN_PROB
from pyvalid.analysis.calls import efdr as calls
from pyvalid.analysis.calls.efdr import Rule
from pyvalid.analysis.draws import in_pieces, load_basics, medians, pooled, rests_on_one_cell, rows
from pyvalid.analysis.variable import EFDR, MEASURES, PERCENTILE, SHARE_CUTS
from pyvalid.analysis.variable.result import HIGH, LOW, Variable
from pyvalid.analysis.variable.shares import FROM_NU, OVERALL, Decomposition
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import median
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike
from pyvalid.support.options import public


@public()
def variable(
    fit: Fit | PathLike,
    *,
    by: str | None = None,
    percentile: float | None = None,
    high: float | None = None,
    low: float | None = None,
    efdr: float = EFDR,
    min_prob: float = MIN_PROB,
    min_ess: float = MIN_ESS,
    jobs: int | None = None,
) -> Variable:
    """Find the highly and the lowly variable genes.

    Parameters
    ----------
    fit
        A fit of BASiCS, or its file.
    by
        ``"epsilon"``, the residual over-dispersion, is the default if the fit has it. Otherwise it is ``"share"``,
        BASiCS's biological share of the variance, or ``"share-from-nu"`` where the prior has inflated theta.
    percentile
        Put the thresholds at this quantile of the genes' estimates, and at 1 minus it. 0.9 is the default for epsilon.
    high, low
        The thresholds themselves. For shares they default to 0.6 and 0.2.
    efdr
        The most that the expected false discovery rate of each list may be.
    min_prob, min_ess
        A call needs a probability above ``min_prob``, and a test needs an effective sample size of ``min_ess``.
    jobs
        How many threads to use: by default, one for each core.

    Returns
    -------
    Variable
        Each gene's estimates, probabilities and call, with the trend and the variance decomposition.
    """
    rule, fit = Rule(efdr, min_prob, min_ess), load_basics(fit)
    shares, shape = Decomposition(fit), pooled(fit, "mu").shape[::-1]
    by = by or ("epsilon" if "epsilon" in fit.draws else "share-from-nu" if shares.theta_is_inflated else "share")
    draws_of, blocks = _measure(fit, by, shares)
    genes = pd.DataFrame({name: medians(fit, name) for name in ("mu", "delta")}, index=fit.counts.genes)
    genes[MEASURES[by]] = estimates = in_pieces(lambda which: median(draws_of(which)), *shape)

    rare = calls.too_rare(calls.cells_seen(fit))
    unmixed = np.isnan(estimates) | np.any([rule.unmixed(fit, name) for name in blocks], axis=0)
    reason = calls.reasons([rare, (calls.LOW_ESS, unmixed)])
    cuts = _thresholds(by, estimates[~rare[1] & ~np.isnan(estimates)], percentile, high, low)

    def tails(which: slice) -> list[NDArray]:
        draws = draws_of(which)
        return [(draws > cuts[HIGH]).mean(axis=1), (draws < cuts[LOW]).mean(axis=1)]

    genes["prob_high"], genes["prob_low"] = np.where(reason == "", in_pieces(tails, *shape), np.nan)
    found = {HIGH: rule.call(genes["prob_high"].to_numpy()), LOW: rule.call(genes["prob_low"].to_numpy())}
    kinds = [reason != "", found[HIGH].called, found[LOW].called]
    genes["one_cell"] = rests_on_one_cell(fit)
    genes = genes.assign(call=np.select(kinds, [calls.NOT_TESTED, HIGH, LOW], calls.NO_CALL), reason=reason)
    order = np.lexsort([-estimates, (genes["prob_low"] - genes["prob_high"]).to_numpy()])
    return Variable(fit, genes.iloc[order], by, cuts, rule, found, shares)


def _measure(fit: Fit, by: str, shares: Decomposition) -> tuple[Callable[[slice], NDArray[np.float64]], list[str]]:
    """A function for the (gene, draw) values that are tested, and the blocks that they come from."""
    if by not in MEASURES:
        raise InputError(f"`by` is one of {', '.join(MEASURES)}, not {by!r}.")
    if by != "epsilon":
        noise = shares.noise[OVERALL if by == "share" else FROM_NU]
        return lambda which: noise.shares(rows(fit, "mu", which), rows(fit, "delta", which))[0], ["mu", "delta"]
    if "epsilon" not in fit.draws:
        raise InputError('This fit has no regression, so no epsilon. Give `by="share"`, or fit with it.')
    return lambda which: rows(fit, "epsilon", which), ["epsilon"]


def _thresholds(
    by: str, estimates: NDArray, percentile: float | None, high: float | None, low: float | None
) -> dict[str, float]:
    if percentile is not None and not 0.5 <= percentile < 1:
        raise InputError(f"`percentile` must be at least 0.5 and below 1, such as 0.9, not {percentile}.")
    if None not in (percentile, high, low):
        raise InputError("`percentile` plays no part once `high` and `low` are given. Leave it out.")
    for name, value in {"high": high, "low": low}.items():
        if value is not None and not (0 < value < 1 if by != "epsilon" else np.isfinite(value)):
            wanted = "a share between 0 and 1" if by != "epsilon" else "a number"
            raise InputError(f"With `by={by!r}`, `{name}` must be {wanted}, not {value}.")
    if not estimates.size:
        raise InputError("No gene of this fit is seen in two cells, so none can be tested.")
    level = percentile or PERCENTILE
    usual = SHARE_CUTS if by != "epsilon" and percentile is None else np.quantile(estimates, [level, 1 - level])
    cuts = {HIGH: float(usual[0] if high is None else high), LOW: float(usual[1] if low is None else low)}
    if cuts[LOW] > cuts[HIGH]:
        raise InputError(f"The low threshold is above the high one ({cuts[HIGH]:.3g}). Give both `high` and `low`.")
    return cuts
