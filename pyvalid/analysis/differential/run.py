"""``differential``: genes whose mean or variability differs between two groups of cells."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pyvalid.analysis.calls import efdr as calls
from pyvalid.analysis.calls.efdr import Rule
from pyvalid.analysis.differential.changes import CHANGE_PRIORS, QUANTITIES, UNCHOSEN, Comparison
from pyvalid.analysis.differential.groups import chosen_genes, group_labels
from pyvalid.analysis.differential.offset import METHODS, median_of_ratios, ratio_of_medians
from pyvalid.analysis.differential.result import Differential
from pyvalid.analysis.draws import load_basics
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike

EFDR, FOLD = 0.05, 1.5


def differential(
    first: Fit | PathLike,
    second: Fit | PathLike,
    *,
    labels: Sequence[str] | None = None,
    offset: str = "ratios",
    change_prior: str = "learned",
    mean_fold: float = FOLD,
    dispersion_fold: float = FOLD,
    residual_fold: float = FOLD,
    efdr: float = EFDR,
    min_prob: float = calls.MIN_PROB,
    min_ess: float = calls.MIN_ESS,
    genes: Iterable[str] | PathLike | None = None,
) -> Differential:
    """Test each gene for a change between the fits of two groups, which may differ in genes, chains and draws.

    Parameters
    ----------
    labels
        The groups' names. By default they come from the cell table, or else from the files' names.
    offset
        How to remove the factor that all means share: ``"ratios"`` (the median of the genes' ratios), ``"basics"``
        (BASiCS's ratio of medians) or ``"none"``, which needs spike-ins in both groups.
    change_prior
        ``"learned"`` fits the distribution of changes to all the genes. ``"basics"`` calls by the tail probabilities
        of the two separate posteriors, which gives more calls, and more false ones than the EFDR says.
    mean_fold, dispersion_fold, residual_fold
        The least change that counts in mu, delta and exp(epsilon). 1 tests only the direction.
    efdr
        The most that the expected false discovery rate of each test may be.
    min_prob, min_ess
        A call needs a probability above ``min_prob``, and a test needs an effective sample size of ``min_ess``.
    genes
        Test only these: their names, or a file with a name on each line. The offset still comes from all.
    """
    rule = Rule(efdr, min_prob, min_ess)
    folds = {"mean": mean_fold, "dispersion": dispersion_fold, "residual": residual_fold}
    fits = load_basics(first), load_basics(second)
    check_tests(fits, offset, change_prior, folds)
    ours, theirs = (fit.counts.genes for fit in fits)
    if not ours.isin(theirs).any():
        raise InputError(
            f"The fits have no gene in common: the first has {some(ours, 3)}, and the second {some(theirs, 3)}. "
            "Name the genes in the same way in both."
        )
    known = ours.union(theirs, sort=False)
    chosen, names = chosen_genes(known, genes), group_labels(labels, fits, (first, second))
    comparison = Comparison(fits, names, rule, known.union(chosen, sort=False), chosen, change_prior)

    mu = comparison.estimates("mu")
    shared = np.isfinite(mu[0] + mu[1])
    scales = fits, comparison.genes[shared], (mu[0][shared], mu[1][shared])
    basics, offset_genes = ratio_of_medians(*scales)
    offsets = {"ratios": median_of_ratios(*scales), "basics": basics, "none": 1.0}
    if np.isnan(offsets[offset]):
        raise InputError(
            "BASiCS's offset needs genes with a mean of 1 or more, and there are none. Leave out --offset."
        )

    seen = [comparison.aligned(side, calls.cells_seen(fit), 0) for side, fit in enumerate(fits)]
    empty, rare = ("no counts in either group", seen[0] + seen[1] == 0), calls.too_rare(np.minimum(*seen))
    mean = comparison.test(QUANTITIES["mean"], mu, mean_fold, [empty], offsets[offset])
    untested = ~mean.table["reason"].isin(["", UNCHOSEN]).to_numpy()
    obstacles = {"dispersion": [rare, ("its mean differs", mean.calls.called), ("its mean was not tested", untested)]}
    obstacles |= {"residual": [rare]} if "epsilon" in fits[0].draws else {}
    outcomes = {"mean": mean}
    for test in obstacles:
        quantity = QUANTITIES[test]
        outcomes[test] = comparison.test(quantity, comparison.estimates(quantity.block), folds[test], obstacles[test])
    return Differential(comparison, outcomes, folds, offset, offsets, offset_genes)


def check_tests(fits: Sequence[Fit], offset: str, change_prior: str, folds: Mapping[str, float]) -> None:
    """Refuse options that make no sense, or that these fits do not allow."""
    for option, value, known in [("offset", offset, METHODS), ("change-prior", change_prior, CHANGE_PRIORS)]:
        if value not in known:
            raise InputError(f"--{option} is one of {', '.join(known)}, not {value!r}.")
    for test, fold in folds.items():
        if not 1 <= fold <= 1000:
            raise InputError(f"--{test}-fold is a fold change from 1 to 1,000, such as 1.5, and not a log ({fold}).")
    if offset == "none" and not all("phi" in fit.draws for fit in fits):
        raise InputError("Without spike-ins the scale of mu is arbitrary, so an offset is needed. Leave out --offset.")
    if len({"epsilon" in fit.draws for fit in fits}) > 1:
        raise InputError(
            "Only one of the fits has the regression, so their over-dispersions cannot be compared. "
            "Fit both groups with it, or both with --no-regression."
        )
