"""The options of the tests, which ``differential`` and ``check_calls`` share."""

from dataclasses import dataclass

from pyvalid.analysis.calls import MIN_ESS
from pyvalid.analysis.calls.changes import ThresholdOptions, Thresholds
from pyvalid.analysis.calls.efdr import Rule
from pyvalid.analysis.differential import CHANGE_PRIORS, OFFSETS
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
        ``"learned"`` fits the distribution of changes to all the genes. ``"basics"`` calls by the tail probabilities
        of the two separate posteriors, which gives more calls, and more false ones than the EFDR says.
    min_ess
        The effective sample size that a gene needs to be tested.
    """

    offset: str = OFFSETS[0]
    change_prior: str = CHANGE_PRIORS[0]
    min_ess: float = MIN_ESS

    @property
    def rule(self) -> Rule:
        return Rule(self.efdr, self.min_prob, self.min_ess)

    def check(self, *fits: Fit) -> None:
        """Refuse choices that are unknown, or that these fits do not allow."""
        for option, known in {"offset": OFFSETS, "change_prior": CHANGE_PRIORS}.items():
            if (value := getattr(self, option)) not in known:
                raise InputError(f"`{option}` is one of {', '.join(known)}, not {value!r}.")
        if self.offset == "none" and not all("phi" in fit.draws for fit in fits):
            raise InputError("Without spike-ins the scale of mu is arbitrary. Leave out `offset`.")
        if len({"epsilon" in fit.draws for fit in fits}) > 1:
            raise InputError("Only one of the fits has the regression. Fit both with it, or with `regression=False`.")


@options_of(Criteria)
class CriteriaOptions(ThresholdOptions, total=False):
    offset: str
    change_prior: str
    min_ess: float
