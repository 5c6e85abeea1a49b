"""``variable`` on a fit of BASiCS, by either rule. Counts alone need none of what this imports."""

import numpy as np

from pyvalid.analysis import draws
from pyvalid.analysis.calls import MIN_ESS
from pyvalid.analysis.variable import MEASURES
from pyvalid.analysis.variable.basics_shares import Decomposition
from pyvalid.analysis.variable.from_draws import FromDraws
from pyvalid.analysis.variable.from_study import FromStudy
from pyvalid.analysis.variable.lists import Evidence
from pyvalid.posterior.excerpts import require_whole
from pyvalid.posterior.fit import Fit
from pyvalid.study.run import fit_batches
from pyvalid.support.errors import InputError


def evidence_in(fit: Fit, by: str | None, rule: str | None, min_ess: float | None) -> tuple[Evidence, str, np.ndarray]:
    """The evidence of the rule that suits the options and the fit, its measure, and which genes have too few draws."""
    if by not in (None, *MEASURES):
        raise InputError(
            f"For a fit, `by` is one of {', '.join(MEASURES)}, not {by!r}. To group cells by a column, give the counts."
        )
    asked_for = rule == "basics" or by not in (None, "epsilon")
    if rule == "counts":
        require_whole(fit, 'variable with `rule="counts"`')
        if asked_for:
            raise InputError(f"`by={by!r}` belongs to BASiCS's rule. Leave out `rule`.")
    evidence: Evidence
    if asked_for or not draws.holds_its_counts(fit):
        shares = Decomposition(fit)
        by = by or ("epsilon" if "epsilon" in fit.draws else "share-from-nu" if shares.theta_is_inflated else "share")
        if by == "epsilon" and by not in fit.draws:
            raise InputError('This fit has no regression, so its draws have no epsilon. Give `by="share"`.')
        evidence, min_ess = FromDraws(fit, by, shares, asked_for), MIN_ESS if min_ess is None else min_ess
    else:
        study, by, shown = fit_batches(fit.counts), "epsilon", np.ones(len(fit.counts.genes), bool)
        evidence = FromStudy(study, study.group(), shown, unit=draws.mean_size_factors(fit).mean())
    blocks = [by] if by in fit.draws else ["mu", "delta"]
    unmixed = [draws.unmixed(fit, name, min_ess) for name in blocks if min_ess is not None]
    return evidence, by, np.any(unmixed, axis=0)
