"""The options of the tests, which ``differential`` and ``check_calls`` share."""

from dataclasses import dataclass, replace
from typing import Self

from pyvalid.analysis.calls import MIN_ESS
from pyvalid.analysis.calls.changes import ThresholdOptions, Thresholds
from pyvalid.analysis.differential import CHANGE_PRIORS, OFFSETS
from pyvalid.analysis.draws import holds_its_counts
from pyvalid.posterior.excerpts import require_whole
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import InputError
from pyvalid.support.options import options_of


@dataclass(frozen=True, kw_only=True)
class Criteria(Thresholds):
    """The thresholds, and the choices that only a test of two fits has.

    Parameters
    ----------
    offset
        How to remove the factor that all means share: ``"ratios"`` (the median of the genes' ratios), ``"basics"``
        (BASiCS's ratio of medians) or ``"none"``, which needs spike-ins in both groups.
    change_prior
        ``"learned"``, the default, tests the fits' counts with their batches as the replicates, and learns how common
        changes are. ``"basics"`` calls by the tail probabilities of the two posteriors, as the R package does. It gives
        more false calls than the EFDR says, and is the default only where a fit lacks its counts.
    min_ess
        The effective sample size that a gene needs in each fit to be tested. By default it is 100 under BASiCS's rule.
    """

    offset: str = OFFSETS[0]
    change_prior: str | None = None
    min_ess: float | None = None

    def suited_to(self, *fits: Fit) -> Self:
        """These choices with the defaults that suit the fits. Those that are unknown or impossible are refused."""
        if self.change_prior is None:
            rule = "learned" if all(map(holds_its_counts, fits)) else "basics"
            return replace(self, change_prior=rule).suited_to(*fits)
        for option, known in {"offset": OFFSETS, "change_prior": CHANGE_PRIORS}.items():
            if (value := getattr(self, option)) not in known:
                raise InputError(f"`{option}` is one of {', '.join(known)}, not {value!r}.")
        if self.offset == "none" and not all("phi" in fit.draws for fit in fits):
            raise InputError("Without spike-ins the scale of mu is arbitrary. Leave out `offset`.")
        if len({"epsilon" in fit.draws for fit in fits}) > 1:
            raise InputError("Only one of the fits has the regression. Fit both with it, or with `regression=False`.")
        for fit in fits if self.change_prior == "learned" else ():
            require_whole(fit, 'differential with `change_prior="learned"`')
        return replace(self, min_ess=MIN_ESS) if self.min_ess is None and self.change_prior == "basics" else self


@options_of(Criteria)
class CriteriaOptions(ThresholdOptions, total=False):
    offset: str
    change_prior: str | None
    min_ess: float | None
