"""Which known behaviour of stock BASiCS matches an audit that did not pass. It never changes a verdict."""

from collections.abc import Mapping

import pandas as pd

from pyvalid.checks.crosscheck.departures import REFERENCE_GENE, SLOW_PHI, STALE_DESIGN, reference_candidates
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import some

# The reference genes' mean width must exceed the other genes' by this much.
_WIDER = 0.1


def explain(fit: Fit, blocks: pd.DataFrame, parameters: Mapping[str, pd.DataFrame]) -> list[str]:
    """A paragraph for each match, from the ``blocks`` and ``parameters`` of the fit's Audit."""
    verdicts, found = blocks["verdict"], []
    if fit.run.engine == "basics":
        if verdicts.get("epsilon") == "fail":
            gaps = parameters["epsilon"]["gap"].sort_values(ascending=False)
            found.append(
                f"This matches {STALE_DESIGN} The epsilon of {len(gaps):,} genes is not what their own mu, delta and "
                f"beta imply, by up to {gaps.iloc[0]:.2g} posterior sds. The furthest are {some(gaps.index)}."
            )
        if "phi" not in verdicts and verdicts["mu"] != "pass":
            found += _reference_genes(fit, parameters["mu"]["width"].dropna())
        if verdicts.get("phi") == "inconclusive" and fit.convergence.unconverged("phi").any():
            found.append(f"The result for phi matches {SLOW_PHI}")
    if fit.run.details.get("converted") and not found and (verdicts == "fail").any():
        found.append("These draws' priors were assumed. If their run had others, convert them again with --prior.")
    return found


def _reference_genes(fit: Fit, widths: pd.Series) -> list[str]:
    candidates = widths.index.isin(fit.counts.genes[reference_candidates(fit.counts)])
    inside, outside = widths[candidates], widths[~candidates]
    if not inside.mean() > outside.mean() + _WIDER:
        return []
    return [
        f"This matches {REFERENCE_GENE} The {len(inside):,} audited genes that take turns at it have a mean width of "
        f"{inside.mean():.2f}, against {outside.mean():.2f} for the rest. "
        f"The widest are {some(inside.nlargest(5).index)}."
    ]
