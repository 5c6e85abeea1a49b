"""``differential``: genes whose mean or variability differs between two groups of cells."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Unpack, overload

import numpy as np

from pyvalid.analysis.compare.result import Comparison
from pyvalid.analysis.compare.run import compare
from pyvalid.analysis.differential.from_counts import sample_outcomes
from pyvalid.analysis.differential.from_draws import AlignedFits, basics_outcomes
from pyvalid.analysis.differential.groups import chosen_genes, group_labels, symbols_of
from pyvalid.analysis.differential.offset import commonest_ratio, ratio_of_medians
from pyvalid.analysis.differential.options import Criteria, CriteriaOptions
from pyvalid.analysis.differential.result import Differential
from pyvalid.analysis.draws import load_basics
from pyvalid.posterior.fit import Fit
from pyvalid.study.fit import StudyFit, is_study
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike
from pyvalid.support.options import public


@overload
def differential(
    first: Fit | PathLike,
    second: Fit | PathLike,
    *,
    labels: Sequence[str] | None = None,
    genes: Iterable[str] | PathLike | None = None,
    jobs: int | None = None,
    **options: Unpack[CriteriaOptions],
) -> Differential: ...
@overload
def differential(
    first: StudyFit | PathLike,
    *,
    genes: Iterable[str] | PathLike | None = None,
    jobs: int | None = None,
    **options: Unpack[CriteriaOptions],
) -> Comparison: ...
@public()
def differential(
    first: Fit | StudyFit | PathLike,
    second: Fit | PathLike | None = None,
    *,
    labels: Sequence[str] | None = None,
    genes: Iterable[str] | PathLike | None = None,
    jobs: int | None = None,
    **options: Unpack[CriteriaOptions],
) -> Differential | Comparison:
    """Test each gene for a change between the fits of two groups, which may differ in genes, chains and draws.

    Each fit's batches are its replicates, and a batch label that is in both fits pairs them.

    Parameters
    ----------
    first, second
        The groups' fits of BASiCS, or their files. Changes are of the first over the second. Or a fitted study
        alone, or its file, whose lists are then those of ``compare``.
    labels
        The groups' names. By default they come from the cell table, or else from the files' names.
    genes
        Test only these: their names or symbols, or a file with one on each line. The offset still comes from all.
    jobs
        How many threads to use: by default, one for each core.

    Returns
    -------
    Differential
        A table of calls for the mean, the over-dispersion and the residual over-dispersion, with the ``study`` that
        they were read from. For a study that was given, a Comparison.
    """
    if second is None:
        return _of_study(first, {"labels": labels, "genes": genes, "jobs": jobs, **options})
    if isinstance(first, StudyFit) or is_study(first) or is_study(second):
        raise InputError("A study already holds both groups. Give it alone, or give two fits of BASiCS.")
    fits = load_basics(first), load_basics(second)
    criteria = Criteria(**options).suited_to(*fits)
    ours, theirs = (fit.counts.genes for fit in fits)
    if not ours.isin(theirs).any():
        raise InputError(f"The fits have no gene in common ({some(ours, 3)}; {some(theirs, 3)}). Name them alike.")
    known = ours.union(theirs, sort=False)
    chosen, names = chosen_genes(known, symbols_of(fits), genes), group_labels(labels, fits, (first, second))
    aligned = AlignedFits(fits, names, criteria, known.union(chosen, sort=False), chosen)

    mu = aligned.mu
    shared = np.isfinite(mu[0] + mu[1])
    scales = fits, aligned.genes[shared], mu[:, shared]
    basics, offset_genes = ratio_of_medians(*scales)
    offsets = {"ratios": commonest_ratio(*scales), "basics": basics, "none": 1.0}
    if np.isnan(offset := offsets[criteria.offset]):
        raise InputError("BASiCS's offset needs genes with a mean of 1 or more, and there are none. Omit `offset`.")

    if criteria.change_prior == "basics":
        return Differential(fits, names, criteria, basics_outcomes(aligned, offset), offsets, offset_genes)
    outcomes, comparison = sample_outcomes(aligned, offset)
    return Differential(fits, names, criteria, outcomes, offsets, offset_genes, comparison)


def _of_study(source: Fit | StudyFit | PathLike, options: dict[str, Any]) -> Comparison:
    if not isinstance(source, Fit | StudyFit) and not Path(source).expanduser().exists():
        raise InputError(f"There is no file {source}.")
    if not is_study(source):
        raise InputError("Give two fits, one of each group, or one study that `fit_study` fitted or --save wrote.")
    given = {name: value for name, value in options.items() if value is not None}
    if for_fits := [name for name in ("labels", "offset", "min_ess") if name in given]:
        raise InputError(f"`{for_fits[0]}` is for two fits, but this is a study that is already fitted. Leave it out.")
    return compare(source, **given)
